#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <mutex>

namespace treadle {

// Of the errors of numbered items that run in parallel, the one that a serial loop would have met.
// Items before a failed one still run, since one of them may fail too.
class FirstError {
 public:
  bool skips(int64_t item) const { return item > item_; }

  // Call from a catch block.
  void record(int64_t item) noexcept {
    const std::scoped_lock lock(mutex_);
    if (skips(item)) return;
    item_ = item;
    error_ = std::current_exception();
  }

  // Call once every item has ended.
  void rethrow() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  std::atomic<int64_t> item_ = INT64_MAX;
  std::mutex mutex_;
  std::exception_ptr error_;
};

}  // namespace treadle
