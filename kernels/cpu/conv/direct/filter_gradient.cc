// Fixed shares of the blocks each sum a partial gradient of the packed filter, and those are added
// up and unpacked.
#include <algorithm>
#include <memory>
#include <new>

#include "kernels/cpu/base/stop_signal.h"
#include "kernels/cpu/conv/direct/blocking.h"
#include "kernels/cpu/conv/direct/convolve.h"
#include "kernels/cpu/conv/direct/packed_filter.h"
#include "kernels/cpu/conv/direct/patch_gradient.h"
#include "kernels/cpu/conv/direct/sums.h"
#include "kernels/cpu/conv/direct/tiling.h"

namespace treadle {
namespace {

constexpr int64_t kMaxPartials = 64;
constexpr double kMinPieceCost = 1e4;
constexpr double kMaxBlockCost = 1e6;
constexpr double kMaxPartialBytes = 4 << 20;  // of all together, unless one alone is larger

// A tile is loaded and stored for each patch, and one at an edge has a single term for each line.
constexpr int64_t kBlockLines = 32;

// As many as repay their clearing and adding twenty times over.
int64_t most_partials(const Tiling& tiling, double cost) {
  const double bytes = static_cast<double>(tiling.packed_size()) * sizeof(float);
  const double repaid = cost / std::max(kMinPieceCost, 20 * packing_cost(tiling));
  return static_cast<int64_t>(
      std::clamp(std::min(repaid, kMaxPartialBytes / bytes), 1.0, double{kMaxPartials}));
}

class FilterGradient final : public Kernel {
 public:
  explicit FilterGradient(const ConvGeometry& geometry)
      : tiling_(geometry, Direction::kForward),
        cost_(tiling_.cost()),
        partials_(most_partials(tiling_, cost_)),
        blocking_(tiling_, std::min(cost_ / static_cast<double>(partials_), kMaxBlockCost),
                  kBlockLines) {
    partials_ = std::min(partials_, blocking_.blocks());
  }

  KernelTraits traits() const override {
    return {.cost = cost_ + packing_cost(tiling_), .table_bytes = tiling_.table_bytes()};
  }

  void prepare(Preparation& preparation) override {
    preparation.reserve_scratch(partials_ * tiling_.packed_size() * sizeof(float));
  }

  void run(const KernelContext& context) const override {
    // A part takes some of a partial's slabs: those of whole outer taps, as far as it can.
    const int64_t panels = std::ssize(tiling_.panels);
    const int64_t slabs = tiling_.outer_taps() * panels;
    const auto most_parts = static_cast<int64_t>(std::clamp(
        cost_ / static_cast<double>(partials_) / kMinPieceCost, 1.0, static_cast<double>(slabs)));
    context.parallel_parts(partials_, most_parts, [&](const Part& part, Worker& worker) {
      for (auto [slab, end] = part.of(slabs); slab < end;) {
        const Interval some{slab % panels, std::min(panels, slab % panels + end - slab)};
        const int64_t taps = some.size() == panels ? (end - slab) / panels : 1;
        sum(context, part.piece, some, {slab / panels, slab / panels + taps}, worker);
        slab += taps * some.size();
      }
    });
    sums_.add_partials(context.scratch<float>(), partials_, tiling_.packed_size(), context);
    unpack_filter_gradient(tiling_, context.scratch<float>(), context.output<float>(), context);
  }

 private:
  void sum(const KernelContext& context, int64_t partial, Interval panels, Interval taps,
           Worker& worker) const {
    float* sums = context.scratch<float>() + partial * tiling_.packed_size();
    for (const Panel& panel : std::span(tiling_.panels).subspan(panels.begin, panels.size())) {
      std::fill(sums + tiling_.slab_offset(panel, taps.begin),
                sums + tiling_.slab_offset(panel, taps.end), 0.0F);
    }
    std::byte* scratch =
        worker.scratch(sizeof(PatchGradient) + blocking_.scratch_size() * sizeof(simd::Offsets));
    auto* gradient = new (scratch)
        PatchGradient(tiling_, context.input<float>(0), context.input<float>(1), sums);
    auto* offsets = reinterpret_cast<simd::Offsets*>(gradient + 1);
    const Interval blocks = blocking_.blocks_of(partial, partials_);
    for (int64_t block = blocks.begin; block < blocks.end; ++block) {
      if (context.stop != nullptr) context.stop->poll();
      for (int64_t first = panels.begin; first < panels.end;) {
        const std::span<const Panel> alike = gradient->alike({first, panels.end});
        blocking_.for_each_patch(block, {first, first + 1}, taps, offsets,
                                 [&](const Patch& patch) { gradient->add(patch, alike); });
        first += std::ssize(alike);
      }
    }
  }

  Tiling tiling_;
  double cost_;
  int64_t partials_;
  ConvBlocking blocking_;
  Sums sums_;
};

}  // namespace

KernelPtr make_filter_gradient_kernel(const ConvGeometry& geometry) {
  return std::make_unique<FilterGradient>(geometry);
}

}  // namespace treadle
