#include "tools/cli/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <optional>
#include <set>
#include <utility>

#include "tools/cli/fail.h"
#include "tools/cli/scanner.h"
#include "tools/cli/write_some.h"

namespace treadle::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::array kEndingSignals = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU};
constexpr size_t kBytesBetweenSignalChecks = size_t{16} << 20;

bool is_stream(const fs::path& path) {
  std::error_code ignored;
  return fs::is_other(path, ignored);
}

// The descriptor that a path such as /dev/fd/3 stands for.
std::optional<int> descriptor_named(const fs::path& path) {
  std::error_code ignored;
  if (!fs::equivalent(path.parent_path(), "/proc/self/fd", ignored)) return {};
  return parse_number<int>(path.filename().native());
}

// Also to a file that is yet to be made, but not past a descriptor.
fs::path follow_links(fs::path path) {
  constexpr int kMostLinks = 40;  // as in Linux, which reports a longer chain
  for (int links = 0; links < kMostLinks && !descriptor_named(path); ++links) {
    std::error_code no_link;
    const fs::path next = fs::read_symlink(path, no_link);
    if (no_link) break;
    path = path.parent_path() / next;
  }
  return path;
}

// The mode of the file that is there, or else that of a new one.
mode_t mode_for(const fs::path& path) {
  struct stat existing = {};
  if (::stat(path.c_str(), &existing) == 0) return existing.st_mode & 0777;
  const mode_t mask = ::umask(0);
  ::umask(mask);
  return 0666 & ~mask;
}

}  // namespace

void HeldSignals::hold() {
  for (const int number : kEndingSignals) {
    // A blocked signal becomes pending even if it is ignored, as SIGHUP is under nohup.
    struct sigaction action = {};
    ::sigaction(number, nullptr, &action);
    if (action.sa_handler != SIG_IGN) ::sigaddset(&held_, number);
  }
  ::pthread_sigmask(SIG_BLOCK, &held_, nullptr);
}

HeldSignals::~HeldSignals() { ::pthread_sigmask(SIG_UNBLOCK, &held_, nullptr); }

bool HeldSignals::any_arrived() const {
  sigset_t pending;
  ::sigpending(&pending);
  return std::ranges::any_of(kEndingSignals, [&](int number) {
    return ::sigismember(&held_, number) == 1 && ::sigismember(&pending, number) == 1;
  });
}

OutputFile::OutputFile(fs::path path) : path_(std::move(path)), target_(follow_links(path_)) {
  // A file behind /dev/stdout is the shell's, which may be appending to it.
  if (const std::optional<int> open = descriptor_named(target_); open || is_stream(path_)) {
    descriptor_ =
        open ? ::fcntl(*open, F_DUPFD_CLOEXEC, 0) : ::open(path_.c_str(), O_WRONLY | O_CLOEXEC);
    require(descriptor_ >= 0);
    return;
  }
  std::error_code ignored;
  if (fs::is_directory(target_, ignored)) fail("cannot write '{}': it is a folder", path_.native());
  // Renaming would replace even a file that its owner has protected.
  require(::access(target_.c_str(), W_OK) == 0 || errno == ENOENT);

  signals_.hold();
  std::string draft = target_.parent_path() / ".treadle-XXXXXX";
  descriptor_ = ::mkostemp(draft.data(), O_CLOEXEC);
  require(descriptor_ >= 0);
  draft_ = std::move(draft);
  ::fchmod(descriptor_, mode_for(target_));  // some file systems have no modes
}

OutputFile::~OutputFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
  if (!draft_.empty()) ::unlink(draft_.c_str());
}

void OutputFile::check_writable(std::initializer_list<fs::path> paths, const fs::path& graph) {
  std::error_code ignored;
  std::set<fs::path> replaced;
  for (const fs::path& path : paths) {
    // Opening and closing a named pipe would tell its reader that all is written.
    if (path.empty() || is_stream(path)) continue;
    const OutputFile trial(path);
    if (trial.draft_.empty()) continue;
    const fs::path target = fs::weakly_canonical(fs::absolute(trial.target_, ignored), ignored);
    if (target.empty()) continue;
    if (target == fs::canonical(graph, ignored)) {
      fail("cannot write '{}': it is the graph", path.native());
    }
    if (!replaced.insert(target).second) {
      fail("cannot write '{}': it is named for two outputs", path.native());
    }
  }
}

void OutputFile::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    stop_if_signalled();
    const ssize_t count =
        write_some(descriptor_, bytes.data(), std::min(bytes.size(), kBytesBetweenSignalChecks));
    require(count >= 0);
    bytes = bytes.subspan(count);
    size_ += count;
  }
}

void OutputFile::commit() {
  require(::close(std::exchange(descriptor_, -1)) == 0);  // NFS reports a full disk only here
  if (draft_.empty()) return;
  stop_if_signalled();
  require(::rename(draft_.c_str(), target_.c_str()) == 0);
  draft_.clear();
}

void OutputFile::require(bool succeeded) const {
  if (!succeeded) fail("cannot write '{}': {}", path_.native(), std::strerror(errno));
}

void OutputFile::stop_if_signalled() const {
  if (signals_.any_arrived()) fail("interrupted while writing '{}'", path_.native());
}

}  // namespace treadle::cli
