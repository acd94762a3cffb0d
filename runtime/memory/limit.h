#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <string>

namespace treadle {

// A session's memory limit. Thread-safe.
//
// To read the limits of the process's cgroups takes a tenth of a small model's load. So each is
// taken to be at least kLeastOfCgroup, and they are read only for a question that this leaves open.
class MemoryLimit {
 public:
  static constexpr size_t kLeastOfCgroup = size_t{32} << 20;

  // 0 is what the process is allowed. `root` is that of memory_allowed_by_cgroups().
  explicit MemoryLimit(size_t bytes, std::string root = {});

  size_t bytes() const noexcept { return found_ != 0 ? found_.load() : find(); }

  // What it is so far known to reach.
  size_t at_least() const noexcept { return found_ != 0 ? found_.load() : least_; }

  // The smaller of `wanted` and one of that many parts of the limit.
  size_t share(size_t wanted, size_t parts) const noexcept {
    return wanted <= least_ / parts ? wanted : std::min(wanted, bytes() / parts);
  }

  // Whether `more` fits beside `held`.
  bool allows(size_t more, size_t held = 0) const noexcept {
    const auto fits = [&](size_t limit) { return held <= limit && more <= limit - held; };
    return fits(least_) || fits(bytes());
  }

 private:
  size_t find() const noexcept;

  size_t most_;
  size_t least_;
  mutable std::atomic<size_t> found_;  // 0 until it has been
  std::string root_;
};

}  // namespace treadle
