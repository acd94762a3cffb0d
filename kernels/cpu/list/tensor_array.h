// The resource behind a TensorFlow 1 TensorArray's handle.
#pragma once

#include <cstdint>
#include <memory_resource>
#include <mutex>
#include <vector>

#include "kernels/cpu/list/tensor_list.h"

namespace treadle {

// Unlike a list it is no value: every copy of its handle names the same items, which steps change
// in place. So a step sees each write that any edge puts before it. A handle travels through a plan
// as the ListRef of those items.
class TensorArray {
 public:
  explicit TensorArray(std::pmr::memory_resource* memory) : items_(memory), read_(memory) {}

  // Makes `handle` name a new array with no item written.
  static void open(ListRef& handle, const TensorList::Rules& rules, int64_t size,
                   bool clear_after_read, std::pmr::memory_resource* memory);

  // Throws Error if it is a plain list.
  static TensorArray& of(const ListRef& handle);

  // Steps with no edge between them may use one array at once, so each holds this while it does.
  [[nodiscard]] std::unique_lock<std::mutex> lock() { return std::unique_lock(mutex_); }

  TensorList& items() { return items_; }

  // Each throws Error where TensorFlow would, given what has been read.
  void begin_read(int64_t index);
  void begin_write(int64_t index) const;

 private:
  bool was_read(int64_t index) const {
    return index >= 0 && index < std::ssize(read_) && read_[index];
  }

  std::mutex mutex_;
  TensorList items_;
  std::pmr::vector<bool> read_;  // up to the last item that has been
  bool clear_after_read_ = true;
};

}  // namespace treadle
