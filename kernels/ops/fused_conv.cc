// What TensorFlow's optimize_for_inference makes of a resize, a mirror padding and a convolution.
// They are lowered as those ops again.
#include <memory>
#include <optional>

#include "graph/base/fail.h"
#include "kernels/ops/families.h"
#include "kernels/ops/table.h"

namespace treadle {
namespace {

// Another op, as a part of this one.
class Part {
 public:
  Part(std::string_view name, std::vector<AttributeMap::Entry> entries) {
    const AttributeMap map(std::move(entries));
    Attributes attributes(map);
    op_ = op_table().find(name)->make(attributes);
  }

  Value operator()(Lowering& op, std::initializer_list<Value> inputs) const {
    return op.nested(inputs, [&] { op_->lower(op); })[0];
  }

 private:
  std::unique_ptr<const Op> op_;
};

struct FusedConv {
  FusedConv(Attributes& attributes, bool resizes)
      : pad("MirrorPad", {{"mode", attributes.get<std::string>("mode")}}),
        convolve("Conv2D", {{"strides", attributes.get<std::vector<int64_t>>("strides")},
                            {"padding", attributes.choice("padding", {"SAME", "VALID"})}}) {
    if (!resizes) return;
    const bool corners = attributes.get<bool>("resize_align_corners", false);
    resize = Part("ResizeBilinear", {{"align_corners", corners}});
  }

  void lower(Lowering& op) const {
    const Value filter = op.inputs().back();
    const Value paddings = op.input(resize ? 2 : 1);
    const Value images = resize ? (*resize)(op, {op.input(0), op.input(1)}) : op.input(0);
    if (filter.dtype() != DType::kFloat32) {
      fail("type {} is not supported: convolution computes in float32", filter.dtype());
    }
    op.output(convolve(op, {pad(op, {images, paddings}), filter}));
  }

  static OpenSizes infer(Inference& op) {
    return {op.sizes(0, 4)[0], kOpenSize, kOpenSize, op.sizes(op.num_inputs() - 1, 4)[3]};
  }

  std::optional<Part> resize;
  Part pad;
  Part convolve;
};

}  // namespace

template <>
void add_ops<OpFamily::kFusedConv>(OpTable& table) {
  table.add<FusedConv>("FusedResizeAndPadConv2D", "T, int32, int32, T -> T", /*resizes=*/true)
      .with(kWidensHalves);
  table.add<FusedConv>("FusedPadConv2D", "T, int32, T -> T", /*resizes=*/false).with(kWidensHalves);
}

}  // namespace treadle
