#include "kernels/cpu/conv/joined.h"

#include <algorithm>
#include <array>

#include "kernels/cpu/base/inner_preparation.h"
#include "kernels/cpu/base/kernel_for.h"
#include "kernels/cpu/conv/direct/source_parts.h"
#include "kernels/simd/winograd_transforms.h"

namespace treadle {
namespace {

constexpr int64_t kFloat = sizeof(float);
constexpr size_t kInputs = kSourceParts.back() + 1;

// Puts a pipeline's inputs where the convolution expects them.
class JoinedConvolution final : public Kernel {
 public:
  JoinedConvolution(const work::Pipeline& pipeline, KernelPtr kernel) : kernel_(std::move(kernel)) {
    inputs_.fill(-1);
    std::ranges::transform(pipeline.stages[1].inputs, inputs_.begin(),
                           &work::PipelineStage::Input::input);
    for (int part = 0; part < 2; ++part) {
      inputs_[kSourceParts[part]] = pipeline.stages[0].inputs[part].input;
    }
  }

  KernelTraits traits() const override { return kernel_->traits(); }

  void prepare(Preparation& preparation) override {
    InnerPreparation own(preparation, inputs_);
    kernel_->prepare(own);
    preparation.reserve_scratch(own.scratch_bytes);
  }

  void run(const KernelContext& context) const override {
    std::array<void*, kInputs> inputs;
    std::ranges::transform(inputs_, inputs.begin(),
                           [&](int input) { return input >= 0 ? context.inputs[input] : nullptr; });
    KernelContext own = context;
    own.inputs = inputs.data();
    kernel_->run(own);
  }

 private:
  KernelPtr kernel_;
  std::array<int, kInputs> inputs_{};
};

}  // namespace

KernelPtr joined_convolution(const work::Pipeline& pipeline, const KernelOptions& options) {
  if (pipeline.stages.size() != 2) return nullptr;
  const work::PipelineStage& first = pipeline.stages[0];
  const work::PipelineStage& second = pipeline.stages[1];
  const auto* join = std::get_if<work::Concatenation>(&first.work);
  const auto* conv = std::get_if<work::Convolution>(&second.work);
  if (join == nullptr || conv == nullptr || first.output >= 0 || join->widths.size() != 2 ||
      conv->result != work::Convolution::Result::kOutput || runs_in_bands(second.work) ||
      second.inputs[0].stage != 0 ||
      std::ranges::count(second.inputs, 0, &work::PipelineStage::Input::stage) != 1) {
    return nullptr;
  }
  const ConvGeometry& geometry = conv->geometry;
  const auto& [depth, height, width] = geometry.window;
  const int64_t half = join->widths[0];
  const int64_t vector = simd::winograd_expansions({}, half / kFloat).lanes * kFloat;
  if (join->rows != geometry.batch * depth.input * height.input * width.input ||
      join->widths[1] != half || 2 * half != geometry.in_channels * kFloat || half % vector != 0) {
    return nullptr;
  }
  KernelPtr kernel = convolve_halves(*conv, options);
  return kernel ? std::make_unique<JoinedConvolution>(pipeline, std::move(kernel)) : nullptr;
}

}  // namespace treadle
