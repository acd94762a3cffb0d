#include "tools/cli/base/output_file.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <optional>
#include <utility>
#include <vector>

#include "tools/cli/base/fail.h"
#include "tools/cli/base/scanner.h"
#include "tools/cli/base/scratch_file.h"
#include "tools/cli/base/write_some.h"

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

// Gives a draft the owner, mode and access list of the file at `path`, or else a new file's mode.
// Some file systems have none of these, and the draft then stays as it was made, which is private.
void copy_permissions(const fs::path& path, int draft) {
  struct stat existing = {};
  if (::stat(path.c_str(), &existing) != 0) {
    const mode_t mask = ::umask(0);
    ::umask(mask);
    ::fchmod(draft, 0666 & ~mask);
    return;
  }
  // Only root may give a file away, and only a member may give it to a group.
  const bool same_group = ::fchown(draft, existing.st_uid, existing.st_gid) == 0 ||
                          ::fchown(draft, static_cast<uid_t>(-1), existing.st_gid) == 0;
  constexpr const char* kAccessList = "system.posix_acl_access";
  std::vector<char> list(XATTR_SIZE_MAX);
  const ssize_t size = ::getxattr(path.c_str(), kAccessList, list.data(), list.size());
  if (size > 0) {
    ::fsetxattr(draft, kAccessList, list.data(), size, 0);
  } else {
    ::fremovexattr(draft, kAccessList);  // one that the folder passed on
  }
  // Another group gets only what everybody had.
  const mode_t of_others = (existing.st_mode & S_IRWXO) << 3;
  ::fchmod(draft, existing.st_mode & (same_group ? 0777 : 0707 | of_others));
}

// Through symbolic links, hard links and descriptors, and also if it is yet to be made.
bool is_same_file(const fs::path& a, const fs::path& b) {
  std::error_code ignored;
  if (fs::equivalent(a, b, ignored)) return true;
  const auto folder = [&](const fs::path& path) {
    return fs::absolute(path, ignored).parent_path();
  };
  return a.filename() == b.filename() && fs::equivalent(folder(a), folder(b), ignored);
}

}  // namespace

std::string_view remedy_for_writing(int error) {
  switch (error) {
    case ENOENT: return "; make its folder first";
    case EACCES:
    case EPERM:
    case EROFS: return "; choose a file and a folder that you may write to";
    case ENOSPC:
    case EDQUOT: return "; free some space, or choose another disk";
    case EFBIG: return "; raise the limit on a file's size (ulimit -f)";
    default: return "";
  }
}

fs::path scratch_folder_for(const fs::path& output) {
  const fs::path target = follow_links(output);
  if (descriptor_named(target) || is_stream(output)) return temporary_folder();
  return target.has_parent_path() ? target.parent_path() : ".";
}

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
  if (fs::is_directory(target_, ignored)) {
    fail("cannot write '{}': it is a folder; name a file in it", path_.native());
  }
  // Renaming would replace even a file that its owner has protected.
  require(::access(target_.c_str(), W_OK) == 0 || errno == ENOENT);

  signals_.hold();
  std::string draft = target_.parent_path() / ".treadle-XXXXXX";
  descriptor_ = ::mkostemp(draft.data(), O_CLOEXEC);
  require(descriptor_ >= 0);
  draft_ = std::move(draft);
  copy_permissions(target_, descriptor_);
}

OutputFile::~OutputFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
  if (!draft_.empty()) ::unlink(draft_.c_str());
}

void OutputFile::check_writable(std::initializer_list<fs::path> paths,
                                std::span<const InputFile> inputs) {
  std::vector<std::pair<fs::path, bool>> earlier;  // with whether each is replaced
  for (const fs::path& path : paths) {
    // Opening and closing a named pipe would tell its reader that all is written.
    if (path.empty() || is_stream(path)) continue;
    const OutputFile trial(path);
    for (const InputFile& input : inputs) {
      if (is_same_file(trial.target_, input.path)) {
        fail("cannot write '{}': it is {}; choose another path", path.native(), input.role);
      }
    }
    // Two outputs may follow one another through a descriptor.
    const bool replaced = !trial.draft_.empty();
    for (const auto& [other, other_replaced] : earlier) {
      if ((replaced || other_replaced) && is_same_file(trial.target_, other)) {
        fail("cannot write '{}': it is named for two outputs; give each its own path",
             path.native());
      }
    }
    earlier.emplace_back(trial.target_, replaced);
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
  if (succeeded) return;
  const int error = errno;
  fail("cannot write '{}': {}{}", path_.native(), std::strerror(error), remedy_for_writing(error));
}

void OutputFile::stop_if_signalled() const {
  if (signals_.any_arrived()) fail("interrupted while writing '{}'", path_.native());
}

}  // namespace treadle::cli
