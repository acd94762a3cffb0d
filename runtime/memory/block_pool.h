#pragma once

#include <array>
#include <cstddef>
#include <memory_resource>

#include "runtime/memory/account.h"
#include "runtime/schedule/waiting.h"

namespace treadle {

// Where one caller's runs get their arenas, heap values and lists. A block that is given back stays
// as a spare, so a warm run allocates nothing; spares are freed once the pool would hold much more
// than its runs have ever needed at once. Blocks are aligned to a cache line, and taking one throws
// Error if it would pass the memory limit.
//
// Thread-safe. Only the threads of one run share its lock, unless memory is short.
class BlockPool final : public std::pmr::memory_resource {
 public:
  explicit BlockPool(MemoryAccount& account) : account_(account) {}
  ~BlockPool() override { free_spares(); }

  // As allocate(), but a far larger spare will do. For a block that is given back before much else
  // is taken.
  void* allocate_briefly(size_t bytes) { return take(bytes, account_.limit().at_least() / 16); }

  // Returns whether there were any.
  bool free_spares() noexcept;

  // The most bytes that were in use at once since the last call. Only between runs.
  size_t take_peak() { return std::exchange(recent_peak_, 0); }

 private:
  struct Header;

  void* do_allocate(size_t bytes, size_t alignment) override;
  void do_deallocate(void* data, size_t bytes, size_t alignment) override;
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }

  void* take(size_t bytes, size_t slack);
  void* take_spare(size_t bytes, size_t slack);
  bool free_spares_over(size_t kept) noexcept;

  MemoryAccount& account_;
  const uint32_t born_ = fork_depth();
  SpinLock lock_;
  size_t spare_bytes_ = 0;
  size_t in_use_ = 0;  // these three count the bytes that were asked for
  size_t recent_peak_ = 0;
  size_t peak_ = 0;
  std::array<Header*, 512> spares_{};  // by size class, the latest first
};

}  // namespace treadle
