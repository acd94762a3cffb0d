// cuDNN pools, and gives the gradient of an average. That of a maximum is ours: TensorFlow's goes
// to every tie in three dimensions, and in two to a NaN only if it comes first in its window, and
// cuDNN has a mode for neither.
#include <algorithm>
#include <optional>

#include "cuda/kernels/padding.h"

namespace treadle::cuda {
namespace {

int64_t elements_of(const PoolGeometry& g, bool of_output) {
  return g.batch * product_of(g.window, of_output ? &WindowAxis::output : &WindowAxis::input) *
         g.channels;
}

void run_task(Stream& stream, const work::Pool& work, const DeviceOperands& operands, bool mends) {
  const PoolGeometry& g = work.geometry;
  const std::span inputs = operands.inputs;
  stream.run(
      PoolTask{.pooling = work.pooling,
               .walk = walk_of(g.window),
               .channels = static_cast<Index>(g.channels),
               .constant = work.constant,
               .mends = mends,
               .source = static_cast<const float*>(inputs[0]),
               .choices = inputs.size() > 1 ? inputs[1] : nullptr,
               .original = static_cast<const float*>(inputs.size() > 2 ? inputs[2] : nullptr),
               .target = operands.outputs[0]},
      elements_of(g, is_forward(work.pooling)));
}

std::optional<cudnnPoolingMode_t> mode_for(Pooling pooling) {
  switch (pooling) {
    case Pooling::kMax: return CUDNN_POOLING_MAX_DETERMINISTIC;
    case Pooling::kAverage: return CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING;
    // A plain sum, as the gradient's op has already divided by each window's own size.
    case Pooling::kScaledSum: return CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING;
    default: return std::nullopt;
  }
}

bool suits_cudnn(const PoolGeometry& g) {
  constexpr int64_t kMaxGrid = 65535;  // blocks along a grid's y or z, where cuDNN may put these
  constexpr int64_t kMaxTaps = 1000;   // beyond this, its users report failures and wrong maxima
  return fits(g.batch, g.window, g.channels, g.channels) && elements_of(g, true) > 0 &&
         std::max(g.batch, g.channels) <= kMaxGrid &&
         product_of(g.window, &WindowAxis::taps) <= kMaxTaps;
}

class CudnnPool {
 public:
  CudnnPool(const work::Pool& work, const EvenPadding& even, cudnnPoolingMode_t mode)
      : work_(work),
        copy_bytes_(even.copy_bytes()),
        move_(even.move(!is_forward(work.pooling))),
        input_(tensor(even.window(), &WindowAxis::input)),
        output_(tensor(even.window(), &WindowAxis::output)) {
    const auto ints = [&](WindowField field) {
      const std::vector<int64_t> values = listed(even.window(), field);
      return std::vector<int>(values.begin(), values.end());
    };
    const std::vector<int> taps = ints(&WindowAxis::taps);
    cudnnPoolingDescriptor_t window = nullptr;
    TREADLE_CHECKED(cudnnCreatePoolingDescriptor, &window);
    window_.reset(window);
    TREADLE_CHECKED(cudnnSetPoolingNdDescriptor, window, mode, CUDNN_PROPAGATE_NAN,
                    static_cast<int>(taps.size()), taps.data(), ints(&WindowAxis::pad).data(),
                    ints(&WindowAxis::stride).data());
  }

  bool operator()(Stream& stream, const DeviceOperands& operands) const {
    return is_forward(work_.pooling) ? forward(stream, operands) : backward(stream, operands);
  }

 private:
  // TensorFlow's maximum passes over NaN, and has a value of its own for a window with nothing else
  // but -inf. So NaN is made to show in cuDNN's result, and our task does those few windows again.
  // A copy is padded with NaN, which marks in the same way the windows that reach into its padding.
  bool forward(Stream& stream, const DeviceOperands& operands) const {
    constexpr uint8_t kBitsOfNan = 0xff;
    void* const x = copy_bytes_ > 0 ? operands.workspace : operands.inputs[0];
    if (copy_bytes_ > 0) {
      stream.fill(x, kBitsOfNan, copy_bytes_);
      move_.launch(stream, operands.inputs[0], x);
    }
    if (!TREADLE_SUPPORTED(cudnnPoolingForward, stream.cudnn(), window_.get(), &kOne, input_.get(),
                           x, &kZero, output_.get(), operands.outputs[0])) {
      return false;
    }
    if (copy_bytes_ > 0 || work_.pooling == Pooling::kMax) run_task(stream, work_, operands, true);
    return true;
  }

  bool backward(Stream& stream, const DeviceOperands& operands) const {
    const void* const dy = operands.inputs[0];
    void* const dx = copy_bytes_ > 0 ? operands.workspace : operands.outputs[0];
    const float scale =
        work_.constant * static_cast<float>(product_of(work_.geometry.window, &WindowAxis::taps));
    // The gradient of an average reads neither x nor y, so the gradients stand in for them.
    if (!TREADLE_SUPPORTED(cudnnPoolingBackward, stream.cudnn(), window_.get(), &scale,
                           output_.get(), dy, output_.get(), dy, input_.get(), dx, &kZero,
                           input_.get(), dx)) {
      return false;
    }
    if (copy_bytes_ > 0) move_.launch(stream, dx, operands.outputs[0]);
    return true;
  }

  TensorDescriptor tensor(const Window& window, WindowField field) const {
    const PoolGeometry& g = work_.geometry;
    return describe(Layout::channels_last(listed(window, field, {g.batch, g.channels})));
  }

  work::Pool work_;
  size_t copy_bytes_;
  Move move_;
  TensorDescriptor input_;
  TensorDescriptor output_;
  Owned<cudnnPoolingDescriptor_t, cudnnDestroyPoolingDescriptor> window_;
};

}  // namespace

bool takes(const work::Pool& work) {
  const PoolGeometry& g = work.geometry;
  return fits(g.batch, g.window, g.channels, g.channels);
}

KernelPtr kernel_for(const work::Pool& work, const Setting& setting) {
  KernelPtr ours = kernel_of({}, [work](Stream& stream, const DeviceOperands& operands) {
    run_task(stream, work, operands, false);
  });
  const PoolGeometry& g = work.geometry;
  const EvenPadding even(g.batch, g.window, g.channels);
  const std::optional<cudnnPoolingMode_t> mode = mode_for(work.pooling);
  if (!mode || !suits_cudnn({g.batch, even.window(), g.channels})) return ours;
  return with_aligned_inputs(
      with_fallback(even.copy_bytes(), CudnnPool(work, even, *mode), std::move(ours)), setting,
      {elements_of(g, !is_forward(work.pooling))});
}

}  // namespace treadle::cuda
