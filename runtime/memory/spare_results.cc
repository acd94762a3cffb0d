#include "runtime/memory/spare_results.h"

#include <new>

#include "graph/base/fork_safety.h"

namespace treadle {

Buffer SpareResults::take(size_t bytes) {
  {
    const auto lock = lock_briefly(this);
    const auto spare = std::ranges::find_if(spares_, [&](const Spare& each) {
      return each.buffer.size() >= bytes && each.buffer.size() <= bytes + bytes / 8;
    });
    if (spare != spares_.end()) {
      Buffer buffer = std::move(spare->buffer);
      spares_.erase(spare);
      bytes_ -= buffer.size();
      return buffer;
    }
  }
  free_over(allowance(bytes_));       // first, so that keeping them hardly raises the peak
  return Buffer(bytes + bytes / 32);  // so that it will also do for a slightly larger one
}

void SpareResults::give_back(Buffer buffer) noexcept {
  const size_t bytes = buffer.size();
  Spare spare{std::move(buffer)};
  const size_t most = expected_ + expected_ / 8 + allowance(bytes_ + bytes);
  if (bytes > most) return;
  free_over(most - bytes);
  std::optional<Charge> charge = account_.take_if_free(bytes);
  if (!charge) return;
  try {
    const auto lock = lock_briefly(this);
    spares_.emplace_front().buffer = std::move(spare.buffer);
    spares_.front().charge = *std::move(charge);
    bytes_ += bytes;
  } catch (const std::bad_alloc&) {
    return;  // and the buffer is freed instead
  }
}

bool SpareResults::free_over(size_t kept) noexcept {
  std::list<Spare> outside;  // destroyed after the lock is released
  const auto lock = lock_briefly(this);
  while (bytes_ > kept) {
    bytes_ -= spares_.back().buffer.size();
    spares_.back().charge.release();
    outside.splice(outside.end(), spares_, std::prev(spares_.end()));
  }
  return !outside.empty();
}

}  // namespace treadle
