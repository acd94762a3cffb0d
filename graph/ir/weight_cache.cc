#include "graph/ir/weight_cache.h"

#include "graph/base/fork_safety.h"

namespace treadle {

std::shared_ptr<const Buffer> WeightCache::get(const Tensor& weights, std::string_view format,
                                               size_t bytes, FunctionRef<void(void*)> fill) {
  return std::static_pointer_cast<const Buffer>(keep(weights, format, [&] {
    const auto packed = std::make_shared<const Buffer>(bytes);
    fill(packed->data());
    return packed;
  }));
}

std::shared_ptr<const void> WeightCache::keep(const Tensor& weights, std::string_view format,
                                              FunctionRef<std::shared_ptr<const void>()> make) {
  std::tuple key(weights.data(), weights.bytes(), std::string(format));
  {
    const auto lock = lock_briefly(this);
    if (const auto found = entries_.find(key); found != entries_.end()) return found->second.packed;
  }
  const std::shared_ptr<const void> packed = make();
  const auto lock = lock_briefly(this);
  return entries_.try_emplace(std::move(key), Entry{weights, packed}).first->second.packed;
}

}  // namespace treadle
