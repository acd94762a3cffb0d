// The CPU's kernel for each kind of work. Each is defined in the folder of its family, and throws
// Error for a type that it does not compute in.
#pragma once

#include "kernels/cpu/base/kernel.h"
#include "kernels/work/backend.h"

namespace treadle {

KernelPtr kernel_for(const Formula& work);
KernelPtr kernel_for(const work::Truncate& work);
KernelPtr kernel_for(const work::RangeCoefficients& work);
KernelPtr kernel_for(const work::Matmul& work, const KernelOptions& options);
KernelPtr kernel_for(const work::Convolution& work, const KernelOptions& options);
KernelPtr kernel_for(const work::Pool& work);
KernelPtr kernel_for(const work::Resize& work);
KernelPtr kernel_for(const work::Resample& work);
KernelPtr kernel_for(const work::Crop& work);
KernelPtr kernel_for(const work::Warp& work);
KernelPtr kernel_for(const work::Suppression& work);
KernelPtr kernel_for(const work::CombinedSuppression& work);
KernelPtr kernel_for(const work::Fourier& work);
KernelPtr kernel_for(const work::DecodeWav& work);
KernelPtr kernel_for(const work::Reduce& work);
KernelPtr kernel_for(const work::Cumsum& work);
KernelPtr kernel_for(const work::SegmentSum& work);
KernelPtr kernel_for(const work::Softmax& work);
KernelPtr kernel_for(const work::LayerNorm& work);
KernelPtr kernel_for(const work::SparseLoss& work);
KernelPtr kernel_for(const work::Locate& work);
KernelPtr kernel_for(const work::TopK& work);
KernelPtr kernel_for(const work::Copies& work);
KernelPtr kernel_for(const work::Concatenation& work);
KernelPtr kernel_for(const work::Gather& work);
KernelPtr kernel_for(const work::Scatter& work);
KernelPtr kernel_for(const work::Update& work);
KernelPtr kernel_for(const work::SlidingSlice& work);
KernelPtr kernel_for(const work::Slice& work);
KernelPtr kernel_for(const work::SliceGradient& work);
KernelPtr kernel_for(const work::Stitch& work);
KernelPtr kernel_for(const work::Band& work);
KernelPtr kernel_for(const work::OneHot& work);
KernelPtr kernel_for(const work::Range& work);
KernelPtr kernel_for(const work::Where& work);
KernelPtr kernel_for(const work::InvertPermutation& work);
KernelPtr kernel_for(const work::ReversedPositions& work);
KernelPtr kernel_for(const work::Partition& work);
KernelPtr kernel_for(const work::Unique& work);
KernelPtr kernel_for(const work::Difference& work);
KernelPtr kernel_for(const work::Search& work);
KernelPtr kernel_for(const work::List& work);
KernelPtr kernel_for(const work::Array& work);
KernelPtr kernel_for(const work::Random& work);
KernelPtr kernel_for(const work::KeyAndCounter& work);
KernelPtr kernel_for(const work::Categorical& work);
KernelPtr kernel_for(const work::Shuffle& work);
KernelPtr kernel_for(const work::PendingGather& work);
KernelPtr kernel_for(const work::PendingSqueeze& work);
KernelPtr kernel_for(const work::Lookup& work);
KernelPtr kernel_for(const work::HashStrings& work);
KernelPtr kernel_for(const work::Print& work);
KernelPtr kernel_for(const work::Assert& work);
KernelPtr kernel_for(const work::RequireAll& work);
KernelPtr kernel_for(const work::Pipeline& work, const KernelOptions& options);
KernelPtr kernel_for(const work::Scan& work, const KernelOptions& options);
inline KernelPtr kernel_for(const work::Custom& work) { return work.make_kernel(); }

// Whether an epilogue is worth fusing into that kernel. It applies one in any case.
bool takes_epilogue(const work::Matmul& work);
bool takes_epilogue(const work::Convolution& work);

// Whether work that has rows loses nothing by being a stage of a pipeline.
bool runs_in_bands(const Work& work);

// A kernel whose only preparation is to ask for scratch.
template <class Run>
KernelPtr make_scratch_kernel(double cost, size_t scratch_bytes, Run run) {
  class Scratching final : public Kernel {
   public:
    Scratching(double cost, size_t bytes, Run run) : cost_(cost), bytes_(bytes), run_(run) {}
    KernelTraits traits() const override { return {.cost = cost_}; }
    void prepare(Preparation& preparation) override { preparation.reserve_scratch(bytes_); }
    void run(const KernelContext& context) const override { run_(context); }

   private:
    double cost_;
    size_t bytes_;
    Run run_;
  };
  return std::make_unique<Scratching>(cost, scratch_bytes, run);
}

// A kernel that shares out independent items of one cost, as body(context, begin, end).
template <class Body>
KernelPtr make_range_kernel(int64_t items, double item_cost, Body body, uint32_t in_place = 0) {
  const KernelTraits traits{.cost = item_cost * static_cast<double>(items), .in_place = in_place};
  return make_kernel(traits, [=, grain = grain_for(item_cost)](const KernelContext& context) {
    context.parallel_ranges(items, grain,
                            [&](int64_t begin, int64_t end) { body(context, begin, end); });
  });
}

}  // namespace treadle
