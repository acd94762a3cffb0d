#include "tools/cli/base/scratch_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <string>
#include <utility>

#include "tools/cli/base/fail.h"
#include "tools/cli/base/output_file.h"

namespace treadle::cli {

ScratchFile::ScratchFile(std::filesystem::path folder) : folder_(std::move(folder)) {
  HeldSignals signals;  // for the moment in which it has a name
  signals.hold();
  std::string name = folder_ / ".treadle-XXXXXX";
  const int descriptor = ::mkostemp(name.data(), O_CLOEXEC);
  require(descriptor >= 0);
  ::unlink(name.c_str());
  file_.reset(::fdopen(descriptor, "w+"));
  require(file_ != nullptr);
}

void ScratchFile::append(std::span<const std::byte> bytes) {
  require(bytes.empty() || std::fwrite(bytes.data(), bytes.size(), 1, file_.get()) == 1);
}

void ScratchFile::read_at(uint64_t offset, std::span<std::byte> buffer) const {
  require(std::fflush(file_.get()) == 0);
  if (read_file_at(::fileno(file_.get()), offset, buffer) != buffer.size()) {
    fail("a temporary file in '{}' has been cut short", folder_.native());
  }
}

void ScratchFile::require(bool succeeded) const {
  if (succeeded) return;
  const int error = errno;
  fail("cannot write a temporary file in '{}': {}{}", folder_.native(), std::strerror(error),
       remedy_for_writing(error));
}

std::filesystem::path temporary_folder() {
  const char* chosen = std::getenv("TMPDIR");
  return chosen != nullptr && *chosen != '\0' ? chosen : "/tmp";
}

size_t read_file_at(int descriptor, uint64_t offset, std::span<std::byte> buffer) {
  size_t filled = 0;
  while (filled < buffer.size()) {
    const ssize_t count = ::pread(descriptor, &buffer[filled], buffer.size() - filled,
                                  static_cast<off_t>(offset + filled));
    if (count < 0) fail("{}", std::strerror(errno));
    if (count == 0) break;
    filled += count;
  }
  return filled;
}

}  // namespace treadle::cli
