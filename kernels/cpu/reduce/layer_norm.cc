#include "kernels/simd/layer_norm.h"

#include "kernels/cpu/base/kernel_for.h"

namespace treadle {

KernelPtr kernel_for(const work::LayerNorm& work) {
  constexpr int64_t kPieceElements = 8192;
  const int64_t grain = round_up(ceil_div(kPieceElements, work.length), 4);
  const KernelTraits traits{
      .cost = 30 + static_cast<double>(work.rows) * (5 + 0.2 * static_cast<double>(work.length)),
      .in_place = 1};
  const auto run = [=, normalize = simd::layer_norm_function()](const KernelContext& context) {
    context.parallel_for(ceil_div(work.rows, grain), [&](int64_t piece, Worker& /*worker*/) {
      const int64_t row = piece * grain;
      const auto optional = [&](int input, int64_t first) {
        return input > 0 ? context.input<float>(input) + first : nullptr;
      };
      normalize({.count = std::min(grain, work.rows - row),
                 .length = work.length,
                 .centres = work.centres,
                 .epsilon = *context.input<float>(1),
                 .in = context.input<float>(0) + row * work.length,
                 .row_scale = optional(work.row_scale, row),
                 .row_offset = optional(work.row_offset, row),
                 .scale = optional(work.scale, 0),
                 .offset = optional(work.offset, 0),
                 .out = context.output<float>() + row * work.length});
    });
  };
  return make_kernel(traits, run);
}

}  // namespace treadle
