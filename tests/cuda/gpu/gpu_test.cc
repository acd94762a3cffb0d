#include "tests/cuda/gpu/gpu_test.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace treadle::test {
namespace {

// Small integers decide shapes and axes, so they stay as they are.
bool can_shift(const Tensor& tensor) {
  return tensor.elements() > 0 && (is_floating(tensor.dtype()) || tensor.elements() > 16);
}

Graph graph_of(const std::string& op, const std::vector<Tensor>& inputs, const Attrs& attributes,
               bool shifted) {
  GraphBuilder builder;
  std::vector<std::string> names;
  for (const Tensor& input : inputs) {
    std::string name = builder.placeholder("x" + std::to_string(names.size()), input.dtype());
    if (shifted && can_shift(input)) {
      name = builder.add({}, "Slice",
                         {name, builder.constant(ints({1})), builder.constant(ints({-1}))});
      name = builder.add(
          {}, "Reshape",
          {name, builder.constant(ints_of({input.shape().begin(), input.shape().end()}))});
    }
    names.push_back(name);
  }
  builder.add("node", op, names, attributes);
  return builder.build();
}

const DeviceInfo& the_gpu() {
  static const DeviceInfo found =
      Session(graph_of("NoOp", {}, {}, false), {.device = "auto"}).device();
  return found;
}

}  // namespace

Tensor ints_of(const Ints& values) {
  const std::vector<int32_t> narrow(values.begin(), values.end());
  return Tensor::of<int32_t>({std::ssize(narrow)}, narrow);
}

OneNode::OneNode(const std::string& op, const std::vector<Tensor>& inputs, const Attrs& attributes,
                 int outputs, bool shifted)
    : graph(graph_of(op, inputs, attributes, shifted)) {
  for (int port = 0; port < outputs; ++port) fetches.push_back("node:" + std::to_string(port));
  for (const Tensor& input : inputs) {
    Tensor feed = input;
    if (shifted && can_shift(input)) {
      feed = Tensor::zeros(input.dtype(), {input.elements() + 1});
      std::memcpy(feed.part(input.shape(), 1).data(), input.data(), input.bytes());
    }
    feeds.emplace_back("x" + std::to_string(feeds.size()), feed);
  }
}

std::vector<Tensor> OneNode::run(const SessionOptions& options) const {
  return Session(graph, options).run(fetches, feeds);
}

bool OneNode::is_on_gpu() const {
  const Placement placement = placement_of(graph, "cuda", fetches, feeds);
  return placement.undecided.empty() &&
         std::ranges::any_of(placement.steps, [](const Placement::Step& step) {
           return step.node == "node" && step.device != "cpu";
         });
}

void Gpu::SetUp() {
  if (the_gpu().name == "cpu") GTEST_SKIP() << "it needs a GPU, and " << the_gpu().reason;
}

bool Gpu::simulate(const char* trouble) {
  return the_gpu().model == "Simulated GPU" && setenv("SIMULATED_GPU", trouble, 1) == 0;
}

Tensor Gpu::some(const Shape& shape, DType dtype) {
  Tensor drawn = random_tensor(random, dtype, shape);
  if (options.allow_tf32 && dtype == DType::kFloat32) {
    for (float& value : drawn.values<float>()) value = std::round(16 * value) / 16;
  }
  return drawn;
}

void Gpu::expect_as_on_cpu(const std::string& op, const std::vector<Tensor>& inputs,
                           const Attrs& attributes, int outputs, double tolerance) const {
  testing::Message what;
  what << op;
  for (const Tensor& input : inputs) {
    what << " " << name_of(input.dtype()) << to_string(input.shape());
  }
  SCOPED_TRACE(what);
  const std::vector<Tensor> want = OneNode(op, inputs, attributes, outputs).run({});
  for (const bool shifted : {false, true}) {
    const OneNode node(op, inputs, attributes, outputs, shifted);
    EXPECT_TRUE(node.is_on_gpu());
    const std::vector<Tensor> got = node.run(options);
    for (int port = 0; port < outputs; ++port) {
      const bool rounds = is_floating(want[port].dtype()) && size_of(want[port].dtype()) > 2;
      EXPECT_TRUE(rounds ? near(got[port], want[port], tolerance)
                         : identical(got[port], want[port]))
          << "output " << port << (shifted ? ", from unaligned inputs" : "");
    }
  }
}

void Gpu::expect_the_cpus_error(const std::string& op, const std::vector<Tensor>& inputs) {
  const OneNode node(op, inputs);
  EXPECT_TRUE(node.is_on_gpu()) << op;
  EXPECT_EQ(error_of([&] { node.run({.device = "cuda"}); }), error_of([&] { node.run({}); }));
}

}  // namespace treadle::test
