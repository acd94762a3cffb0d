#include "cuda/kernels/kernels.h"

namespace treadle::cuda {
namespace {

using Form = work::BatchNorm::Form;

// The persistent mode is quicker, but may overflow.
constexpr cudnnBatchNormMode_t kMode = CUDNN_BATCHNORM_SPATIAL;

// cuDNN fails past this, so with the channels last all pixels make one image.
constexpr int64_t kMaxImages = 65535;

Layout layout_of(const AxisView& view) {
  return view.inner == 1 ? Layout::channels_last({1, view.length, view.outer, 1})
                         : Layout::channels_first({view.outer, view.length, view.inner, 1});
}

class BatchNorm {
 public:
  explicit BatchNorm(const work::BatchNorm& work)
      : work_(work),
        tensor_(describe(layout_of(work.view))),
        vector_(describe(Layout::channels_first({1, work.view.length, 1, 1}))) {}

  void operator()(Stream& stream, const DeviceOperands& operands) const {
    const std::span in = operands.inputs;
    const std::span out = operands.outputs;
    cudnnTensorDescriptor_t tensor = tensor_.get();
    if (work_.form == Form::kTrain) {
      // The statistics are running averages that give the past no weight, but 0 * NaN is NaN.
      for (void* average : out.subspan(1)) {
        stream.fill(average, 0, work_.view.length * sizeof(float));
      }
      TREADLE_CHECKED(cudnnBatchNormalizationForwardTraining, stream.cudnn(), kMode, &kOne, &kZero,
                      tensor, in[0], tensor, out[0], vector_.get(), in[1], in[2], 1.0, out[1],
                      out[2], work_.epsilon, nullptr, nullptr);
    } else {
      TREADLE_CHECKED(cudnnBatchNormalizationBackward, stream.cudnn(), kMode, &kOne, &kZero, &kOne,
                      &kZero, tensor, in[1], tensor, in[0], tensor, out[0], vector_.get(), in[2],
                      out[1], out[2], work_.epsilon, in[3], in[4]);
    }
  }

 private:
  work::BatchNorm work_;
  TensorDescriptor tensor_;
  TensorDescriptor vector_;
};

}  // namespace

// What is declined comes back as maps and reductions. One sample has no unbiased variance.
bool takes(const work::BatchNorm& work) {
  const AxisView& view = work.view;
  return fits({view.outer, view.length, view.inner}) &&
         (view.inner == 1 || view.outer <= kMaxImages) && work.epsilon >= CUDNN_BN_MIN_EPSILON &&
         view.outer * view.inner > 1;
}

KernelPtr kernel_for(const work::BatchNorm& work, const Setting& setting) {
  const AxisView& view = work.view;
  std::vector<int64_t> elements(work.form == Form::kGradient ? 2 : 1,
                                view.outer * view.length * view.inner);
  elements.resize(work.form == Form::kTrain ? 3 : 5, view.length);
  return with_aligned_inputs(kernel_of({}, BatchNorm(work)), setting, elements);
}

}  // namespace treadle::cuda
