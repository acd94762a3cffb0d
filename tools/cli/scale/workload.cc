#include "tools/cli/scale/workload.h"

#include <algorithm>
#include <cstring>
#include <random>

#include "tools/cli/base/fail.h"
#include "treadle/graph_builder.h"

namespace treadle::cli {
namespace {

using Ints = GraphBuilder::Ints;

Tensor random_floats(const Shape& shape) {
  Tensor tensor = Tensor::uninitialized(DType::kFloat32, shape);
  std::minstd_rand random;
  std::uniform_real_distribution<float> uniform(-1, 1);
  for (float& value : tensor.values<float>()) value = uniform(random);
  return tensor;
}

Tensor repeated(const Tensor& tensor, int copies) {
  Shape shape = tensor.shape();
  shape.set(0, shape[0] * copies);
  Tensor all = Tensor::uninitialized(tensor.dtype(), shape);
  for (int copy = 0; copy < copies; ++copy) {
    std::memcpy(static_cast<std::byte*>(all.data()) + copy * tensor.bytes(), tensor.data(),
                tensor.bytes());
  }
  return all;
}

}  // namespace

Workload Workload::matmul() {
  constexpr int64_t kSize = 768;
  GraphBuilder builder;
  const std::string x = builder.placeholder("x", DType::kFloat32, {-1, kSize});
  builder.add("y", "MatMul", {x, builder.constant(random_floats({kSize, kSize}))});
  return {fmt::format("matmul, {} cubed", kSize),
          builder.build(),
          {.fetches = {"y"}},
          {{x}, {random_floats({kSize, kSize})}}};
}

Workload Workload::conv3d() {
  GraphBuilder builder;
  const GraphBuilder::Attributes same = {{"strides", Ints{1, 1, 1, 1, 1}},
                                         {"padding", std::string("SAME")}};
  const std::string x = builder.placeholder("x", DType::kFloat32, {-1, 16, 32, 32, 16});
  const std::string filter = builder.constant(random_floats({3, 3, 3, 16, 32}));
  const std::string y = builder.add("y", "Conv3D", {x, filter}, same);
  builder.add("dx", "Conv3DBackpropInputV2", {builder.add("", "Shape", {x}), filter, y}, same);
  builder.add("dw", "Conv3DBackpropFilterV2", {x, builder.add("", "Shape", {filter}), y}, same);
  return {"Conv3D with both gradients, 16x32x32 by 16 to 32 channels",
          builder.build(),
          {.fetches = {"dx", "dw"}},
          {{x}, {random_floats({1, 16, 32, 32, 16})}}};
}

Workload Workload::load(const CallOptions& options) {
  Graph graph = load_graph(options);
  Goals goals = choose_goals(options.goals, graph);
  Feeds feeds = gather_feeds(options.feeds, graph, goals);
  return {options.graph, std::move(graph), std::move(goals), std::move(feeds)};
}

BoundCall Workload::side_by_side(const Session& replicas, int copies) const {
  // The copies have no signature.
  const auto tensor_of = [&](const std::string& name, auto ends) {
    if (graph.signature() == nullptr) return name;
    const auto end = std::ranges::find(graph.signature()->*ends, name, &SignatureInfo::End::key);
    return end != (graph.signature()->*ends).end() ? end->tensor : name;
  };
  Goals all;
  Feeds all_feeds;
  for (int copy = 0; copy < copies; ++copy) {
    const std::string prefix = fmt::format("{}/", copy);
    for (const std::string& name : goals.fetches) {
      all.fetches.push_back(prefix + tensor_of(name, &SignatureInfo::outputs));
    }
    for (const std::string& name : goals.targets) {
      all.targets.push_back(prefix + tensor_of(name, &SignatureInfo::outputs));
    }
    for (const std::string& name : feeds.names) {
      all_feeds.names.push_back(prefix + tensor_of(name, &SignatureInfo::inputs));
    }
    all_feeds.tensors.insert(all_feeds.tensors.end(), feeds.tensors.begin(), feeds.tensors.end());
  }
  return {replicas, std::move(all), std::move(all_feeds)};
}

BoundCall Workload::batched(const Session& session, int copies) const {
  Feeds all = feeds;
  bool grew = copies == 1;
  for (size_t i = 0; i < all.names.size() && copies > 1; ++i) {
    Tensor& tensor = all.tensors[i];
    const auto declared = describe_tensor(graph, all.names[i]).shape.sizes;
    if (tensor.shape().rank() == 0 || tensor.elements() == 0) continue;
    if (declared && (declared->empty() || declared->front() >= 0)) continue;
    tensor = repeated(tensor, copies);
    grew = true;
  }
  if (!grew) fail("no input has an open first size, so the batch cannot grow; use --strong");
  return {session, goals, std::move(all)};
}

}  // namespace treadle::cli
