#include "bench/call.h"

#include <random>
#include <type_traits>

#include "kernels/ops/lowering/arguments.h"

namespace treadle::bench {
namespace {

std::vector<std::string> names_of(const Session::Feeds& feeds) {
  std::vector<std::string> names;
  names.reserve(feeds.size());
  for (const auto& feed : feeds) names.push_back(feed.first);
  return names;
}

}  // namespace

Tensor random_tensor(DType dtype, const Shape& shape) {
  Tensor tensor = Tensor::uninitialized(dtype, shape);
  std::minstd_rand random(static_cast<uint32_t>(shape.elements()));
  std::uniform_real_distribution<float> uniform(-1, 1);
  dispatch<float, double, int32_t>(dtype, [&]<class T>(T) {
    const float scale = std::is_integral_v<T> ? 100 : 1;
    for (T& value : tensor.values<T>()) value = static_cast<T>(scale * uniform(random));
  });
  return tensor;
}

Call::Call(const Graph& graph, const std::vector<std::string>& fetches, const Session::Feeds& feeds,
           const SessionOptions& options)
    : call_(Session(graph, options).prepare(fetches, names_of(feeds))), outputs_(fetches.size()) {
  for (const auto& feed : feeds) inputs_.push_back(feed.second);
  (*this)();
}

}  // namespace treadle::bench
