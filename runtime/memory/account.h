// The one count of what a session holds against its memory limit.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <utility>

#include "graph/base/fork_safety.h"
#include "runtime/memory/limit.h"

namespace treadle {

class MemoryAccount;

// Bytes that count for as long as this lives. It must not outlive its account.
class Charge {
 public:
  Charge() = default;
  Charge(Charge&& other) noexcept { *this = std::move(other); }
  Charge& operator=(Charge&& other) noexcept;
  ~Charge() { release(); }

  size_t bytes() const { return bytes_; }
  void release() noexcept;

 private:
  friend class MemoryAccount;
  Charge(MemoryAccount* account, size_t bytes)
      : account_(account), bytes_(bytes), born_(fork_depth()) {}

  MemoryAccount* account_ = nullptr;
  size_t bytes_ = 0;
  uint32_t born_ = 0;
};

// Thread-safe. A warm call takes no new memory, and so only reads it.
class MemoryAccount {
 public:
  // A `limit` of 0 is what the process is allowed. `give_way` frees something that is merely kept,
  // and returns false if there is nothing. It is called on any thread that lacks room, with no lock
  // held.
  explicit MemoryAccount(
      size_t limit, std::function<bool()> give_way = [] { return false; })
      : limit_(limit), give_way_(std::move(give_way)) {}

  const MemoryLimit& limit() const { return limit_; }
  size_t held() const { return born_ == fork_depth() ? held_.load() : 0; }

  // For memory that a run needs. Throws Error if there is no room once all else has given way.
  Charge take(size_t bytes);

  // For memory that is merely kept. Nothing gives way to it.
  std::optional<Charge> take_if_free(size_t bytes) noexcept;

  // As take(), for memory that passes to the caller at once and so is not counted.
  void require_room(size_t bytes);

 private:
  friend class Charge;

  [[noreturn]] void refuse(size_t bytes) const;

  MemoryLimit limit_;
  std::function<bool()> give_way_;
  std::atomic<size_t> held_ = 0;
  // A forked child abandons the parent's run states, so its count starts anew.
  std::atomic<uint32_t> born_ = fork_depth();
};

}  // namespace treadle
