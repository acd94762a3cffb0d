#include "graph/base/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "graph/base/fail.h"

namespace treadle {

// Without O_NONBLOCK, opening a pipe that stands in a file's place would wait for ever.
File::File(std::filesystem::path path, int flags)
    : path_(std::move(path)),
      descriptor_(open(path_.c_str(), flags | O_CLOEXEC | O_NONBLOCK, 0666)) {
  if (descriptor_ < 0) fail_to((flags & O_CREAT) != 0 ? "write" : "read");
}

File::File(File&& other) noexcept
    : path_(std::move(other.path_)), descriptor_(std::exchange(other.descriptor_, -1)) {}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

uint64_t File::size() const {
  struct stat status{};
  if (fstat(descriptor_, &status) != 0) fail_to("read");
  if (!S_ISREG(status.st_mode)) fail("'{}' is no plain file", path_.native());
  return status.st_size;
}

bool File::is_current() const {
  struct stat own{};
  struct stat named{};
  return fstat(descriptor_, &own) == 0 && stat(path_.c_str(), &named) == 0 &&
         own.st_ino == named.st_ino;
}

void File::read(uint64_t offset, std::span<char> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count =
        pread(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count == 0) fail("'{}' is cut short; copy it again", path_.native());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_to("read");
    offset += count;
    bytes = bytes.subspan(count);
  }
}

std::string File::read(uint64_t offset, uint64_t size) const {
  std::string bytes(size, '\0');
  read(offset, bytes);
  return bytes;
}

void File::write(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_to("write");
    bytes.remove_prefix(count);
  }
}

void File::sync() const {
  if (fsync(descriptor_) != 0 && errno != EINVAL) fail_to("write");  // some file systems cannot
}

void File::fail_to(std::string_view verb) const {
  const std::string cause = std::generic_category().message(errno);
  fail("cannot {} '{}': {}", verb, path_.native(), cause);
}

}  // namespace treadle
