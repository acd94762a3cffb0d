#include "graph/reader/output_names.h"

#include <algorithm>
#include <array>

#include "graph/base/fail.h"

namespace treadle {
namespace {

// Every supported op that can give several tensors, as a test of the command checks.
struct NamedOutputs {
  std::string_view op;
  std::array<std::string_view, 6> outputs;
  std::string_view length = {};  // of an op that gives one list: the attribute that tells how long
};
constexpr std::array<std::string_view, 6> kBatchNormOutputs{
    "y", "batch_mean", "batch_variance", "reserve_space_1", "reserve_space_2", "reserve_space_3"};
constexpr auto kNamedOutputs = std::to_array<NamedOutputs>({
    {"BroadcastGradientArgs", {"r0", "r1"}},
    {"ConcatOffset", {"offset"}, "N"},
    {"FusedBatchNorm", kBatchNormOutputs},
    {"FusedBatchNormGradV3",
     {"x_backprop", "scale_backprop", "offset_backprop", "reserve_space_4", "reserve_space_5"}},
    {"FusedBatchNormV2", kBatchNormOutputs},
    {"FusedBatchNormV3", kBatchNormOutputs},
    {"IdentityN", {"output"}, "T"},
    {"If", {"output"}, "Tout"},
    {"Merge", {"output", "value_index"}},
    {"PartitionedCall", {"output"}, "Tout"},
    {"ShapeN", {"output"}, "N"},
    {"SoftmaxCrossEntropyWithLogits", {"loss", "backprop"}},
    {"SparseSoftmaxCrossEntropyWithLogits", {"loss", "backprop"}},
    {"Split", {"output"}, "num_split"},
    {"SplitV", {"output"}, "num_split"},
    {"StatefulPartitionedCall", {"output"}, "Tout"},
    {"StatelessIf", {"output"}, "Tout"},
    {"StatelessRandomGetKeyCounter", {"key", "counter"}},
    {"StatelessWhile", {"output"}, "T"},
    {"Switch", {"output_false", "output_true"}},
    {"TensorArrayV3", {"handle", "flow"}},
    {"TensorListPopBack", {"output_handle", "tensor"}},
    {"TopKV2", {"values", "indices"}},
    {"Unpack", {"output"}, "num"},
    {"While", {"output"}, "T"},
});

std::optional<int64_t> length_of(const AttributeMap& attributes, std::string_view name) {
  if (const auto* count = attributes.find_as<int64_t>(name)) return *count;
  if (const auto* types = attributes.find_as<std::vector<DType>>(name)) return std::ssize(*types);
  if (attributes.find_as<EmptyList>(name) != nullptr) return 0;
  return std::nullopt;
}

}  // namespace

Ports ports_among(std::span<const std::string_view> names, std::string_view op,
                  std::string_view output) {
  const auto found = std::ranges::find(names, output);
  if (output.empty() || found == names.end()) fail("{} has no output '{}'", op, output);
  return {.first = found - names.begin()};
}

Ports ports_of(const NamedNode& node, std::string_view output) {
  const auto* named = std::ranges::find(kNamedOutputs, node.op, &NamedOutputs::op);
  // The op has one output or is not supported, and either is judged once the node is needed.
  if (named == kNamedOutputs.end()) return {.count = std::nullopt};
  Ports ports = ports_among(named->outputs, node.op, output);
  ports.list = !named->length.empty();
  if (ports.list) ports.count = length_of(node.attributes, named->length);
  return ports;
}

}  // namespace treadle
