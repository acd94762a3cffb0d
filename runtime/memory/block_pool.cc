#include "runtime/memory/block_pool.h"

#include <algorithm>
#include <bit>
#include <mutex>
#include <new>

#include "graph/base/buffer.h"
#include "graph/base/pages.h"

namespace treadle {
namespace {

constexpr size_t kLine = Buffer::kAlignment;

// Eight classes to each doubling, so that a tensor that grows in a loop seldom needs a new block.
int class_shift(size_t bytes) { return std::max<int>(std::bit_width(bytes - 1), 10) - 4; }
size_t class_of(size_t bytes) {
  return 8 * (class_shift(bytes) - 6) + ((bytes - 1) >> class_shift(bytes));
}
size_t largest_in_class(size_t bytes) {
  return (((bytes - 1) >> class_shift(bytes)) + 1) << class_shift(bytes);
}

}  // namespace

// The line before a block's bytes.
struct alignas(kLine) BlockPool::Header {
  size_t capacity() const { return buffer.size() - sizeof(Header); }

  Buffer buffer;  // which holds this header too
  Charge charge;
  Header* next = nullptr;
};

// Slack counts against the limit, so it must stay a small part of that.
void* BlockPool::do_allocate(size_t bytes, size_t /*alignment*/) {
  return take(bytes, account_.limit().share(bytes + kLine, 256));
}

void BlockPool::do_deallocate(void* data, size_t bytes, size_t /*alignment*/) {
  Header* block = static_cast<Header*>(data) - 1;
  const std::scoped_lock lock(lock_);
  block->next = std::exchange(spares_[class_of(block->capacity())], block);
  spare_bytes_ += block->capacity();
  in_use_ -= bytes;
}

void* BlockPool::take(size_t bytes, size_t slack) {
  const size_t least = std::max<size_t>(bytes, 1);
  std::unique_lock lock(lock_);
  void* data = take_spare(least, slack);
  if (data == nullptr) {
    const size_t needed = in_use_ + bytes;
    const size_t kept = std::max(peak_, needed) / 2 * 3 + (size_t{1} << 20) - needed;
    lock.unlock();
    free_spares_over(kept);  // first, so that a block and the one it outgrew are not held together
    const MemoryLimit& limit = account_.limit();
    const size_t rounded = least + limit.share(largest_in_class(least) - least, 256);
    Charge charge = account_.take(limit.share(rounded, 2) == rounded ? rounded : least);
    Buffer buffer(sizeof(Header) + charge.bytes());
    void* start = buffer.data();
    data = new (start) Header{std::move(buffer), std::move(charge)} + 1;
    lock.lock();
  }
  in_use_ += bytes;
  recent_peak_ = std::max(recent_peak_, in_use_);
  peak_ = std::max(peak_, in_use_);
  return data;
}

void* BlockPool::take_spare(size_t bytes, size_t slack) {
  if (bytes > spare_bytes_) return nullptr;
  const size_t last = class_of(std::min(bytes + slack, spare_bytes_));
  for (size_t size_class = class_of(bytes); size_class <= last; ++size_class) {
    for (Header** link = &spares_[size_class]; *link != nullptr; link = &(*link)->next) {
      Header* block = *link;
      if (block->capacity() < bytes || block->capacity() > bytes + slack) continue;
      *link = block->next;
      spare_bytes_ -= block->capacity();
      return block + 1;
    }
  }
  return nullptr;
}

// In a forked child, a thread that no longer exists may hold the lock.
bool BlockPool::free_spares() noexcept { return born_ == fork_depth() && free_spares_over(0); }

bool BlockPool::free_spares_over(size_t kept) noexcept {
  Header* unwanted = nullptr;
  {
    const std::scoped_lock lock(lock_);
    for (auto first = spares_.rbegin(); spare_bytes_ > kept;) {
      while (*first == nullptr) ++first;
      Header* block = std::exchange(*first, (*first)->next);
      spare_bytes_ -= block->capacity();
      block->charge.release();  // at once, or another caller could find neither spares nor room
      block->next = std::exchange(unwanted, block);
    }
  }
  const bool any = unwanted != nullptr;
  while (unwanted != nullptr) {
    const Buffer freed = std::move(unwanted->buffer);
    unwanted = unwanted->next;
    discard_pages({freed.data(), freed.size()});
  }
  return any;
}

}  // namespace treadle
