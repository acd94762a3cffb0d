#include "graph/ir/weight_cache.h"

#include "graph/base/fork_safety.h"
#include "graph/base/pages.h"
#include "graph/base/scope_exit.h"

namespace treadle {
namespace {

bool is_large(const Tensor& weights) { return weights.bytes() >= kLeastDiscardedBytes; }

}  // namespace

const void* WeightCache::get(const Tensor& weights, std::string_view format, size_t bytes,
                             FunctionRef<void(void*)> fill, const Unpack& unpack) {
  std::span<std::byte> own;
  const auto make = [&] {
    {
      const auto lock = lock_briefly(this);
      own = {arena_.allocate(bytes), bytes};
    }
    fill(own.data());
    return std::shared_ptr<const void>(std::shared_ptr<void>(), own.data());
  };
  const void* packed = keep(weights, format, make).get();
  if (packed != own.data()) {
    discard_pages(own);
  } else if (unpack && is_large(weights)) {
    const auto lock = lock_briefly(this);
    Residence& residence = *residence_of(weights);
    if (!residence.unpack) {
      residence.unpack = unpack;
      residence.packed = packed;
    }
  }
  return packed;
}

std::shared_ptr<const void> WeightCache::keep(const Tensor& weights, std::string_view format,
                                              FunctionRef<std::shared_ptr<const void>()> make) {
  std::tuple key(weights.data(), weights.bytes(), std::string(format));
  {
    const auto lock = lock_briefly(this);
    if (const auto found = entries_.find(key); found != entries_.end()) return found->second.packed;
  }
  std::shared_ptr<const void> packed;
  read(weights, [&] { packed = make(); });
  const auto lock = lock_briefly(this);
  return entries_.try_emplace(std::move(key), Entry{weights, packed}).first->second.packed;
}

void WeightCache::read(const Tensor& weights, FunctionRef<void()> reader) {
  if (!is_large(weights)) return reader();
  auto lock = lock_briefly(this);
  Residence& residence = *restore(weights);
  ++residence.readers;
  lock.unlock();
  const ScopeExit done([&] {
    lock.lock();
    --residence.readers;
  });
  reader();
}

void WeightCache::pin(const Tensor& weights) {
  if (!is_large(weights)) return;
  const auto lock = lock_briefly(this);
  restore(weights)->pinned = true;
}

void WeightCache::evict(const Tensor& weights) noexcept {
  if (!is_large(weights)) return;
  const auto lock = lock_briefly(this);
  const auto found =
      residences_.find(static_cast<const std::byte*>(weights.data()) + weights.bytes());
  if (found == residences_.end()) return;
  Residence& residence = found->second;
  if (residence.pinned || residence.readers > 0 || !residence.unpack || residence.evicted) return;
  residence.evicted = true;
  discard_pages(std::span(static_cast<std::byte*>(residence.weights.data()), weights.bytes()));
}

// A part of a constant finds the whole, which has been pinned.
WeightCache::Residence* WeightCache::residence_of(const Tensor& weights) {
  if (!is_large(weights)) return nullptr;
  const auto* begin = static_cast<const std::byte*>(weights.data());
  const auto next = residences_.upper_bound(begin);
  if (next != residences_.end() && !std::less<>()(begin, next->second.weights.data())) {
    return &next->second;
  }
  return &residences_.try_emplace(begin + weights.bytes(), Residence{weights}).first->second;
}

WeightCache::Residence* WeightCache::restore(const Tensor& weights) {
  Residence* residence = residence_of(weights);
  if (residence == nullptr) return nullptr;
  if (std::exchange(residence->evicted, false)) {
    residence->unpack(residence->packed, residence->weights.data());
  }
  return residence;
}

}  // namespace treadle
