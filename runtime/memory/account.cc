#include "runtime/memory/account.h"

#include "graph/base/fail.h"

namespace treadle {

Charge& Charge::operator=(Charge&& other) noexcept {
  release();
  account_ = other.account_;
  bytes_ = std::exchange(other.bytes_, 0);
  born_ = other.born_;
  return *this;
}

void Charge::release() noexcept {
  if (bytes_ > 0 && born_ == fork_depth()) account_->held_ -= bytes_;
  bytes_ = 0;
}

Charge MemoryAccount::take(size_t bytes) {
  for (;;) {
    require_room(bytes);
    // Another caller may have taken the room meanwhile.
    if (std::optional<Charge> charge = take_if_free(bytes)) return *std::move(charge);
  }
}

std::optional<Charge> MemoryAccount::take_if_free(size_t bytes) noexcept {
  if (born_ != fork_depth()) {
    const auto lock = lock_briefly(this);
    if (born_ != fork_depth()) held_ = 0;
    born_ = fork_depth();
  }
  for (size_t held = held_; limit_.allows(bytes, held);) {
    if (held_.compare_exchange_weak(held, held + bytes)) return Charge(this, bytes);
  }
  return std::nullopt;
}

void MemoryAccount::require_room(size_t bytes) {
  const auto fits = [&] { return limit_.allows(bytes, held()); };
  while (!fits()) {
    if (!limit_.allows(bytes) || (!give_way_() && !fits())) refuse(bytes);
  }
}

void MemoryAccount::refuse(size_t bytes) const {
  fail(
      "it needs {} bytes while the session's runs hold {}, over the memory limit of {}. Use a "
      "smaller batch or fewer calls at once, or raise the limit",
      bytes, held(), limit_.bytes());
}

}  // namespace treadle
