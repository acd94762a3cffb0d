#pragma once

#include <memory_resource>
#include <mutex>
#include <string_view>

namespace treadle {

// Owns the characters of the strings that a run's steps make, since an element only points to
// them. Thread-safe.
class TextStore {
 public:
  explicit TextStore(std::pmr::memory_resource* memory) : characters_(memory) {}

  // A copy that lasts until clear().
  std::string_view keep(std::string_view text) {
    if (text.empty()) return {};
    const std::scoped_lock lock(mutex_);
    auto* copy = static_cast<char*>(characters_.allocate(text.size(), 1));
    return {copy, text.copy(copy, text.size())};
  }

  // Call once the run has ended.
  void clear() noexcept { characters_.release(); }

 private:
  std::mutex mutex_;
  std::pmr::monotonic_buffer_resource characters_;
};

}  // namespace treadle
