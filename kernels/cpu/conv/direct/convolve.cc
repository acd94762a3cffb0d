#include "kernels/cpu/conv/direct/convolve.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <functional>

#include "graph/base/interval.h"
#include "kernels/cpu/base/finite.h"
#include "kernels/cpu/conv/direct/blocking.h"
#include "kernels/cpu/conv/direct/packed_filter.h"
#include "kernels/cpu/conv/direct/pixel_epilogue.h"
#include "kernels/cpu/conv/direct/prepared_filter.h"
#include "kernels/cpu/conv/direct/source_parts.h"
#include "kernels/cpu/conv/direct/tiling.h"

namespace treadle {
namespace {

// Two pieces each for 64 threads, if they are worth handing over, and no piece so long that the
// others wait for it.
double piece_cost(double total) { return std::clamp(total / 128, 5e3, 1e5); }

// What hardware prefetchers follow, and what a core's own cache holds.
constexpr int64_t kFollowedStreams = 16;
constexpr int64_t kCachedElements = 1 << 18;

constexpr int64_t kMostSkippingWeights = 1 << 15;

bool is_cached(const Tiling& tiling, int64_t AxisWalk::* size, int64_t channels) {
  int64_t elements = tiling.geometry.batch * channels;
  for (const AxisWalk& axis : tiling.axes) elements *= axis.*size;
  return elements <= kCachedElements;
}

// Large panels are shared out, so that each thread keeps its own in its cache. Each share is a
// pass over the source, and where that comes from memory it takes 64 columns to cover the wait.
int64_t count_passes(const Tiling& tiling) {
  const Panel& panel = tiling.panels.front();
  if (tiling.outer_taps() * tiling.slab_size(panel) < 4096) return 1;
  const bool cached = is_cached(tiling, &AxisWalk::sources, tiling.source_channels);
  return ceil_div(std::ssize(tiling.panels),
                  cached ? 1 : std::max<int64_t>(64 / panel.row_length, 1));
}

Tiling cheapest_tiling(const ConvGeometry& geometry, Direction direction, simd::Operands operands,
                       int parts) {
  Tiling tiling(geometry, direction, operands);
  if (operands == simd::Operands::kFloat32 && parts == 1) tiling.consider_permuting();
  return tiling;
}

// Visits, as patches of their own, the pixels of `patch` that have a wanted position. With a stride
// of 1, the pixels of a line follow one another in the target.
void for_wanted_pixels(const Tiling& tiling, Patch patch, const uint8_t* wanted,
                       FunctionRef<void(const Patch&)> visit) {
  const auto [lines, count, step] = patch.pixels;
  const int64_t width = ceil_div(patch.columns, tiling.target_channels);
  std::array<simd::Offsets, 96> pixels;
  size_t listed = 0;
  const auto flush = [&] {
    patch.pixels = {{pixels.data(), std::exchange(listed, 0)}, 1, {}};
    visit(patch);
  };
  for (const simd::Offsets& line : lines) {
    const uint8_t* const first = wanted + line.other / tiling.target_stride();
    for (int64_t pixel = 0; pixel < count; ++pixel) {
      const void* found = std::memchr(first + pixel * width, 1, (count - pixel) * width);
      if (found == nullptr) break;
      pixel = (static_cast<const uint8_t*>(found) - first) / width;
      pixels[listed++] = {line.left + pixel * step.left, line.other + pixel * step.other};
      if (listed == pixels.size()) flush();
    }
  }
  if (listed > 0) flush();
}

class Convolve final : public ConvolveKernel {
 public:
  Convolve(const ConvGeometry& geometry, Direction direction, const Epilogue& epilogue,
           simd::Operands operands, int parts, bool sparse_source)
      : tiling_(cheapest_tiling(geometry, direction, operands, parts)),
        cost_(tiling_.cost()),
        passes_(count_passes(tiling_)),
        blocking_(tiling_, piece_cost(cost_) * static_cast<double>(passes_),
                  tiling_.kernel.tile_rows, parts),
        cached_target_(is_cached(tiling_, &AxisWalk::targets, tiling_.target_channels)),
        epilogue_(epilogue),
        sparse_source_(sparse_source) {}

  KernelTraits traits() const override {
    return {.cost = cost_, .table_bytes = tiling_.table_bytes()};
  }

  void prepare(Preparation& preparation) override {
    filter_.prepare(preparation, packed_format(tiling_), tiling_.packed_size(),
                    std::bind_front(pack_filter, std::cref(tiling_)), filter_unpacker(tiling_));
    // An infinite weight makes NaN of a zero. A large filter is not worth reading once more for
    // that.
    skips_zeros_ = sparse_source_ && filter_.packed() != nullptr &&
                   tiling_.packed_size() <= kMostSkippingWeights &&
                   all_finite(filter_.packed(), tiling_.packed_size());
  }

  void run(const KernelContext& context) const override { run_at(context, nullptr); }

  void run_at(const KernelContext& context, const uint8_t* wanted) const override {
    const float* filter = filter_.get(context, std::bind_front(pack_filter, std::cref(tiling_)));
    const PixelEpilogue epilogue(epilogue_, context, tiling_.inner().fold, tiling_.target_channels);

    const auto* const source = context.input<float>(kSourceParts[0]);
    const auto address = [&](int part) {
      return std::bit_cast<intptr_t>(context.inputs[kSourceParts[part]]);
    };
    const int64_t apart = (address(blocking_.parts() - 1) - address(0)) / int64_t{sizeof(float)};

    const auto multiply = [&](const Patch& patch, simd::Prefetcher* later_weights) {
      tiling_.kernel.multiply({.left = source,
                               .right = filter,
                               .sums = context.output<float>(),
                               .rows = patch.pixels,
                               .terms = patch.weights,
                               .columns = patch.columns,
                               .lanewise = tiling_.lanewise,
                               .gaps = tiling_.gaps,
                               .skips_zeros = skips_zeros_,
                               .prefetch = tiling_.outer_taps() > kFollowedStreams
                                               ? simd::Prefetch::kRuns
                                               : simd::Prefetch::kNothing,
                               .later_right = later_weights,
                               .prefetch_sums = !cached_target_,
                               .epilogue = epilogue.epilogue(),
                               .operands = epilogue.operands(),
                               .channel = patch.channel,
                               .permutation = patch.permutation});
    };
    // A small image has more to share in its channels.
    const int64_t panels = std::ssize(tiling_.panels);
    const int64_t blocks = blocking_.blocks();
    context.parallel_parts(
        passes_ * blocks, panels / passes_, [&](const Part& part, Worker& worker) {
          const Interval pass = share_of(panels, part.piece / blocks, passes_);
          simd::Prefetcher later = next_pass(filter, pass, part.piece % blocks);
          const auto visit = [&](const Patch& patch) {
            if (wanted == nullptr) return multiply(patch, later.stride > 0 ? &later : nullptr);
            for_wanted_pixels(tiling_, patch, wanted,
                              [&](const Patch& some) { multiply(some, nullptr); });
          };
          blocking_.for_each_patch(part.piece % blocks, part.of(pass), {0, tiling_.outer_taps()},
                                   worker.scratch<simd::Offsets>(blocking_.scratch_size()), visit,
                                   apart);
        });
  }

 private:
  // A large filter comes from memory. While the blocks go through one pass, they each fetch a share
  // of the next one's panels, or else its first tile would wait for all of them.
  simd::Prefetcher next_pass(const float* filter, Interval pass, int64_t block) const {
    if (pass.end == std::ssize(tiling_.panels) || tiling_.packed_size() < kCachedElements / 2) {
      return {};
    }
    const Panel& next = tiling_.panels[pass.end];
    const int64_t size = next.offset - tiling_.panels[pass.begin].offset;
    const auto fetched =
        static_cast<int64_t>(blocking_.share_before(block) * static_cast<double>(size));
    const auto& [depth, height, inner] = tiling_.axes;
    const int64_t pixels = tiling_.geometry.batch * depth.targets * height.targets * inner.pixels();
    // Edges and short tiles take no steps, so the others take longer ones.
    const int64_t floats = ceil_div(3 * next.row_length * tiling_.kernel.tile_rows, 2 * pixels);
    return {reinterpret_cast<const char*>(filter + next.offset + fetched),
            std::min<int64_t>(floats * sizeof(float), 64)};
  }

  Tiling tiling_;
  double cost_;
  int64_t passes_;  // over the source
  ConvBlocking blocking_;
  bool cached_target_;
  Epilogue epilogue_;
  bool sparse_source_;
  bool skips_zeros_ = false;
  PreparedFilter filter_;
};

}  // namespace

std::unique_ptr<ConvolveKernel> make_convolve_kernel(const ConvGeometry& geometry,
                                                     Direction direction, const Epilogue& epilogue,
                                                     simd::Operands operands, int parts,
                                                     bool sparse_source) {
  return std::make_unique<Convolve>(geometry, direction, epilogue, operands, parts, sparse_source);
}

}  // namespace treadle
