// Local response normalisation, as in AlexNet.
#include <algorithm>
#include <array>

#include "kernels/ops/families.h"
#include "kernels/ops/lowering/arguments.h"
#include "kernels/ops/lowering/map.h"
#include "kernels/ops/lowering/rearrange.h"

namespace treadle {
namespace {

using enum Elementwise;

struct LocalResponse {
  static constexpr int64_t kMaxRadius = 4096;  // each channel of a window is a step to plan

  explicit LocalResponse(Attributes& attributes)
      : radius(attributes.get<int64_t>("depth_radius", 5)),
        bias(attributes.get<float>("bias", 1)),
        alpha(attributes.get<float>("alpha", 1)),
        beta(attributes.get<float>("beta", 0.5F)) {
    if (radius < 0) fail("depth_radius is {}, but must not be negative", radius);
  }

  // With zeros between the pixels, the sums are those of shifted views, which fuse into one pass.
  Value window_sums(Lowering& op, Value x) const {
    const int64_t channels = x.shape().back();
    const int64_t reach = std::min(radius, channels - 1);
    if (reach > kMaxRadius) fail("depth_radius is {}, over the limit of {}", radius, kMaxRadius);
    const Shape dense{x.elements() / channels, channels};
    const Strides apart{channels + reach, 1};
    const Shape spread{dense[0] * apart[0]};
    const Shape padded{spread[0] + 2 * reach};
    CopyGeometry place = CopyGeometry::of(dense, strides_of(dense), apart);
    place.to = reach;
    const Value squares = assemble(op, {map(op, kSquare, {x}), zero(op, x.dtype())}, padded,
                                   embedding(dense, padded, {&place, 1}));
    Value sums = op.view(squares, spread, 0);
    for (int64_t shift = 1; shift <= 2 * reach; ++shift) {
      sums = map(op, kAdd, {sums, op.view(squares, spread, shift)});
    }
    return op.reshape(strided(op, sums, dense, apart, 0), x.shape());
  }

  void lower(Lowering& op) const {
    const Value x = op.input(0);
    require_rank(x, 4, "the input");
    require_floating(x);
    if (x.elements() == 0) return op.output(x);
    const auto number = [&](float value) { return scalar(op, x.dtype(), value); };
    const Value base =
        map(op, kAdd, {map(op, kMul, {window_sums(op, x), number(alpha)}), number(bias)});
    op.output(map(op, kMul, {x, map(op, kPow, {base, number(-beta)})}));
  }
  static constexpr auto infer = like_first_input;

  int64_t radius;
  float bias;
  float alpha;
  float beta;
};

}  // namespace

template <>
void add_ops<OpFamily::kLocalResponse>(OpTable& table) {
  table.add<LocalResponse>("LRN", "T -> T").with(kWidensHalves);
}

}  // namespace treadle
