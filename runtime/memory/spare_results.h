#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <list>

#include "graph/base/buffer.h"
#include "graph/base/pages.h"
#include "runtime/memory/account.h"

namespace treadle {

// The memory of results that their caller has dropped, kept for later ones: a large block is new
// from the system each time, which costs more than filling it. Thread-safe.
class SpareResults {
 public:
  explicit SpareResults(MemoryAccount& account) : account_(account) {}

  // A spare of about this size, or else new memory. It does not count until it is given back.
  Buffer take(size_t bytes);
  void give_back(Buffer buffer) noexcept;

  // Says how large a run's results are. About that much is kept.
  void expect(size_t bytes) {
    bytes |= (size_t{1} << 20) - 1;  // so that small calls on many threads only read it
    if (bytes != expected_) expected_ = bytes;
  }

  size_t bytes() const { return bytes_; }

  // Frees the oldest until at most `kept` bytes are left, and returns whether it freed any.
  bool free_over(size_t kept) noexcept;

 private:
  struct Spare {
    ~Spare() { discard_pages({buffer.data(), buffer.size()}); }

    Buffer buffer;
    Charge charge;
  };

  // How much of `wanted` is kept for other calls than the latest.
  size_t allowance(size_t wanted) const {
    return account_.limit().share(std::min(wanted, size_t{32} << 20), 8);
  }

  MemoryAccount& account_;
  std::list<Spare> spares_;  // the latest first
  std::atomic<size_t> bytes_ = 0;
  std::atomic<size_t> expected_ = 0;
};

}  // namespace treadle
