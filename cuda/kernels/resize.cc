#include "cuda/kernels/kernels.h"

namespace treadle::cuda {

bool takes(const work::Resize& work) {
  constexpr int64_t kLongest = 1 << 20;  // so that a float32 place is good to a fraction of a pixel
  const auto& [batch, height, width, channels, alignment] = work.geometry;
  const auto [shortest, longest] =
      std::minmax({height.input, height.output, width.input, width.output});
  return shortest > 0 && longest <= kLongest &&
         fits({batch, height.input, width.input, channels}) &&
         fits({batch, height.output, width.output, channels});
}

KernelPtr kernel_for(const work::Resize& work, const Setting& /*setting*/) {
  const ResizeGeometry& g = work.geometry;
  const auto axis_of = [&](const ResizeGeometry::Axis& axis) {
    const int64_t less = g.alignment == Alignment::kCorners && axis.output > 1 ? 1 : 0;
    return ResizeTask::Axis{
        static_cast<int>(axis.input), static_cast<int>(axis.output),
        static_cast<float>(axis.input - less) / static_cast<float>(axis.output - less)};
  };
  const ResizeTask task{axis_of(g.height),
                        axis_of(g.width),
                        Divisor(g.channels),
                        g.alignment,
                        work.interpolation == Interpolation::kNearest,
                        work.gradient,
                        static_cast<int>(size_of(work.dtype))};
  const int64_t pixels =
      work.gradient ? g.height.input * g.width.input : g.height.output * g.width.output;
  return kernel_of({}, [task, threads = g.batch * pixels * g.channels](
                           Stream& stream, const DeviceOperands& operands) {
    ResizeTask bound = task;
    bound.source = operands.inputs[0];
    bound.target = operands.outputs[0];
    stream.run(bound, threads);
  });
}

}  // namespace treadle::cuda
