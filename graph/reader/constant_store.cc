#include "graph/reader/constant_store.h"

#include <cstdint>
#include <cstring>
#include <memory>

#include "graph/base/buffer.h"

namespace treadle {

std::optional<Tensor> ConstantStore::adopt(std::string_view content, DType dtype,
                                           const Shape& shape) {
  const bool first = moves_.empty();
  char* to =
      first ? static_cast<char*>(file_.data()) : moves_.back().to + moves_.back().from.size();
  to += -reinterpret_cast<uintptr_t>(to) % Buffer::kAlignment;
  const bool in_order = first || content.data() > moves_.back().from.data();
  if (content.size() < WeightCache::kLeastEvictedBytes || !in_order || to > content.data()) {
    return std::nullopt;
  }
  Tensor tensor = Tensor::view(dtype, shape, to, std::make_shared<Tensor>(file_));
  moves_.push_back({content, to});
  return tensor;
}

void ConstantStore::finish(WeightCache& weights) {
  if (moves_.empty()) return;
  for (const auto& [from, to] : moves_) std::memmove(to, from.data(), from.size());
  weights.adopt(file_,
                moves_.back().to + moves_.back().from.size() - static_cast<char*>(file_.data()));
}

}  // namespace treadle
