#include "graph/ir/weight_cache.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <utility>

#include "graph/base/fork_safety.h"
#include "graph/base/pages.h"
#include "graph/base/scope_exit.h"

namespace treadle {
namespace {

std::span<std::byte> bytes_of(const Tensor& tensor) {
  return {static_cast<std::byte*>(const_cast<void*>(tensor.data())), tensor.bytes()};
}

// The whole cache lines of `file` from the first at `begin` or after it, to the one with `end`.
std::span<std::byte> lines_of(std::span<std::byte> file, std::byte* begin, std::byte* end) {
  const auto line_after = [](std::byte* at) {
    return at + -reinterpret_cast<uintptr_t>(at) % Buffer::kAlignment;
  };
  std::byte* const last = line_after(file.data() + file.size() + 1 - Buffer::kAlignment);
  return {std::min(line_after(begin), last), std::min(line_after(end), last)};
}

}  // namespace

void WeightCache::adopt(Tensor file, size_t used) {
  const std::span<std::byte> bytes = bytes_of(file);
  // The packed forms of a larger file come in huge pages, which are cheap, and faster to read.
  if (bytes.size() > HugeArena::kSmallTotal) {
    arena_.start_large();
    return discard_pages(bytes.subspan(used));
  }
  file_ = std::move(file);
  free_.add(lines_of(bytes, bytes.data() + used, bytes.data() + bytes.size()));
}

const void* WeightCache::get(const Tensor& weights, std::string_view format, size_t bytes,
                             FunctionRef<void(const void*, void*)> fill, const Unpack& unpack) {
  Key key(weights.data(), weights.bytes(), format);
  const bool replaces = unpack && may_evict(weights);
  auto lock = lock_briefly(this);
  if (const auto found = entries_.find(key); found != entries_.end()) {
    return found->second.packed.get();
  }
  Residence* const residence = replaces ? &residence_of(weights) : nullptr;
  std::byte* own = free_.take(bytes);
  // Evicting the constant may make room. Until then the form needs memory that can be freed.
  std::shared_ptr<Buffer> interim;
  if (own == nullptr && replaces && is_in_file(weights) && !residence->pinned &&
      !residence->unpack) {
    interim = std::make_shared<Buffer>(bytes);
    own = interim->data();
  }
  if (own == nullptr) own = arena_.allocate(bytes);
  lock.unlock();

  read(weights, [&](const void* elements) { fill(elements, own); });
  Unpack own_unpack = replaces ? unpack : nullptr;
  lock.lock();
  const auto [entry, is_first] =
      entries_.try_emplace(std::move(key), Entry{weights, {interim, own}});
  if (!is_first) {
    discard_pages({own, bytes});
  } else if (replaces && !residence->unpack) {
    residence->unpack = std::move(own_unpack);
    if (interim) evict(*residence);
    if (std::byte* const room = interim ? free_.take(bytes) : nullptr) {
      entry->second.packed = {std::shared_ptr<void>(), std::memcpy(room, own, bytes)};
    }
    residence->packed = entry->second.packed.get();
  }
  return entry->second.packed.get();
}

const void* WeightCache::derive(const Tensor& weights, std::string_view format, size_t bytes,
                                FunctionRef<void(void*)> fill) {
  // A part without elements has the same address, and nothing to restore.
  return get(
      weights.part({0}), fmt::format("{} from {}", format, weights.bytes()), bytes,
      [&](const void* /*elements*/, void* packed) { fill(packed); }, nullptr);
}

const void* WeightCache::rearrange(const Tensor& weights, std::string_view format,
                                   FunctionRef<void(void*)> in_place, const Unpack& unpack) {
  if (!is_in_file(weights) || !may_evict(weights)) return nullptr;
  void* const home = bytes_of(weights).data();
  // All that may fail comes first.
  decltype(entries_) made;
  made.try_emplace(Key(home, weights.bytes(), format),
                   Entry{weights, {std::shared_ptr<void>(), home}});
  Unpack own_unpack = unpack;
  const auto lock = lock_briefly(this);
  Residence& residence = residence_of(weights);
  if (residence.pinned || residence.readers > 0 || residence.unpack) return nullptr;
  in_place(home);
  entries_.merge(made);
  residence.evicted = true;
  residence.packed = home;
  residence.unpack = std::move(own_unpack);
  return home;
}

std::shared_ptr<const void> WeightCache::keep(
    const Tensor& weights, std::string_view format,
    FunctionRef<std::shared_ptr<const void>(const void*)> make) {
  Key key(weights.data(), weights.bytes(), format);
  {
    const auto lock = lock_briefly(this);
    if (const auto found = entries_.find(key); found != entries_.end()) return found->second.packed;
  }
  std::shared_ptr<const void> packed;
  read(weights, [&](const void* elements) { packed = make(elements); });
  const auto lock = lock_briefly(this);
  return entries_.try_emplace(std::move(key), Entry{weights, packed}).first->second.packed;
}

void WeightCache::read(const Tensor& weights, FunctionRef<void(const void*)> reader) {
  if (!may_evict(weights)) return reader(weights.data());
  auto lock = lock_briefly(this);
  Residence& residence = residence_of(weights);
  const void* elements = restore(weights, residence);
  ++residence.readers;
  lock.unlock();
  const ScopeExit done([&] {
    lock.lock();
    --residence.readers;
  });
  reader(elements);
}

void* WeightCache::pin(const Tensor& weights) {
  if (!may_evict(weights)) return bytes_of(weights).data();
  const auto lock = lock_briefly(this);
  Residence& residence = residence_of(weights);
  void* const elements = restore(weights, residence);
  // A later stage is given the copy as weights of its own, and must not evict them.
  if (const std::span<std::byte> copy = bytes_of(residence.copy); !copy.empty()) {
    residences_.try_emplace(copy.data() + copy.size(),
                            Residence{.home = residence.copy, .pinned = true});
  }
  residence.pinned = true;
  return elements;
}

void WeightCache::evict(const Tensor& weights) noexcept {
  if (!may_evict(weights)) return;
  const auto lock = lock_briefly(this);
  const auto found = residences_.find(bytes_of(weights).data() + weights.bytes());
  if (found != residences_.end()) evict(found->second);
}

void WeightCache::evict(Residence& residence) noexcept {
  if (residence.pinned || residence.readers > 0 || !residence.unpack || residence.evicted) return;
  residence.evicted = true;
  if (residence.copy.bytes() > 0) {
    discard_pages(bytes_of(std::exchange(residence.copy, {})));
  } else if (const std::span<std::byte> home = bytes_of(residence.home);
             is_in_file(residence.home)) {
    free_.add(lines_of(bytes_of(file_), home.data(), home.data() + home.size()));
  } else {
    discard_pages(home);
  }
}

void WeightCache::trim() noexcept {
  const auto lock = lock_briefly(this);
  free_.trim();
}

bool WeightCache::is_in_file(const Tensor& weights) const {
  return reinterpret_cast<uintptr_t>(weights.data()) - reinterpret_cast<uintptr_t>(file_.data()) <
         file_.bytes();
}

bool WeightCache::may_evict(const Tensor& weights) const {
  return weights.bytes() >= (is_in_file(weights) ? kLeastEvictedBytes : kLeastDiscardedBytes);
}

// A part of a constant finds the whole, which has been pinned.
WeightCache::Residence& WeightCache::residence_of(const Tensor& weights) {
  const std::span<std::byte> bytes = bytes_of(weights);
  const auto next = residences_.upper_bound(bytes.data());
  if (next != residences_.end() && !std::less<>()(weights.data(), next->second.home.data())) {
    return next->second;
  }
  return residences_.try_emplace(bytes.data() + bytes.size(), Residence{weights}).first->second;
}

void* WeightCache::restore(const Tensor& weights, Residence& residence) {
  const Tensor& home = residence.home;
  if (residence.evicted && is_in_file(home)) {
    residence.copy = Tensor::uninitialized(home.dtype(), home.shape());
  }
  std::byte* const whole = bytes_of(residence.copy.bytes() > 0 ? residence.copy : home).data();
  if (std::exchange(residence.evicted, false)) residence.unpack(residence.packed, whole);
  return whole + (bytes_of(weights).data() - bytes_of(home).data());
}

}  // namespace treadle
