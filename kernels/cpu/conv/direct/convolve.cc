#include "kernels/cpu/conv/direct/convolve.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "graph/base/interval.h"
#include "kernels/cpu/conv/direct/packed_filter.h"
#include "kernels/cpu/conv/direct/sweep.h"
#include "kernels/cpu/conv/direct/tiling.h"

namespace treadle {
namespace {

constexpr int kSource = 0;
constexpr int kFilter = 1;

// Two pieces each for 64 threads, if they are worth handing over, and no piece so long that the
// others wait for it.
double piece_cost(double total) { return std::clamp(total / 128, 5e3, 1e5); }

// What hardware prefetchers follow, and what a core's own cache holds.
constexpr int64_t kFollowedStreams = 16;
constexpr int64_t kCachedElements = 1 << 18;

bool is_cached(const Tiling& tiling, int64_t AxisWalk::* size, int64_t channels) {
  int64_t elements = tiling.geometry.batch * channels;
  for (const AxisWalk& axis : tiling.axes) elements *= axis.*size;
  return elements <= kCachedElements;
}

// Large panels are shared out, so that each thread keeps its own in its cache. Each share is a
// pass over the source, and where that comes from memory it takes 64 columns to cover the wait.
int64_t count_passes(const Tiling& tiling) {
  const Panel& panel = tiling.panels.front();
  if (tiling.outer_slots() * tiling.slab_size(panel) < 4096) return 1;
  const bool cached = is_cached(tiling, &AxisWalk::sources, tiling.source_channels);
  return ceil_div(std::ssize(tiling.panels),
                  cached ? 1 : std::max<int64_t>(64 / panel.row_length, 1));
}

// A step's epilogue for cells of several positions, which need their channels' operands repeated.
class CellEpilogue {
 public:
  CellEpilogue(const Epilogue& epilogue, const KernelContext& context, const Tiling& tiling)
      : epilogue_(epilogue) {
    for (int i = 0; i < epilogue.size; ++i) {
      const auto [kind, input] = epilogue.stages[i];
      epilogue_.stages[i].input = i;
      operands_[i] = context.inputs[input];
      if (tiling.inner().fold == 1 ||
          (kind != Epilogue::Kind::kAddChannel && kind != Epilogue::Kind::kMulChannel)) {
        continue;
      }
      float* to = repeated_[i].data();
      operands_[i] = to;
      for (int64_t position = 0; position < tiling.inner().fold; ++position) {
        to = std::copy_n(context.input<float>(input), tiling.target_channels, to);
      }
    }
  }
  CellEpilogue(const CellEpilogue&) = delete;
  CellEpilogue& operator=(const CellEpilogue&) = delete;

  const Epilogue* epilogue() const { return &epilogue_; }
  void* const* operands() const { return operands_.data(); }

 private:
  Epilogue epilogue_;
  std::array<void*, Epilogue::kMaxStages> operands_;
  std::array<std::array<float, simd::kMaxGridColumns>, Epilogue::kMaxStages> repeated_;
};

// Visits, as patches of their own, the cells of `patch` that have a wanted position. With a stride
// of 1, the cells of a line follow one another in the target.
void for_wanted_cells(const Tiling& tiling, Patch patch, const uint8_t* wanted,
                      FunctionRef<void(const Patch&)> visit) {
  const auto [lines, count, step] = patch.cells;
  const int64_t channels = tiling.target_channels;
  const int64_t width = ceil_div(patch.columns, channels);
  std::array<simd::Offsets, 96> cells;
  size_t listed = 0;
  const auto flush = [&] {
    patch.cells = {{cells.data(), std::exchange(listed, 0)}, 1, {}};
    visit(patch);
  };
  for (const simd::Offsets& line : lines) {
    const uint8_t* const first = wanted + line.other / channels;
    for (int64_t cell = 0; cell < count; ++cell) {
      const void* found = std::memchr(first + cell * width, 1, (count - cell) * width);
      if (found == nullptr) break;
      cell = (static_cast<const uint8_t*>(found) - first) / width;
      cells[listed++] = {line.left + cell * step.left, line.other + cell * step.other};
      if (listed == cells.size()) flush();
    }
  }
  if (listed > 0) flush();
}

class Convolve final : public ConvolveKernel {
 public:
  Convolve(const ConvGeometry& geometry, Direction direction, const Epilogue& epilogue)
      : tiling_(geometry, direction),
        cost_(tiling_.cost()),
        passes_(count_passes(tiling_)),
        sweep_(tiling_, piece_cost(cost_) * static_cast<double>(passes_), tiling_.kernel.tile_rows),
        cached_target_(is_cached(tiling_, &AxisWalk::targets, tiling_.target_channels)),
        epilogue_(epilogue) {}

  KernelTraits traits() const override {
    return {.cost = cost_, .table_bytes = tiling_.table_bytes()};
  }

  void prepare(Preparation& preparation) override {
    const size_t bytes = tiling_.packed_size() * sizeof(float);
    packed_ = preparation.pack(kFilter, packed_format(tiling_), bytes,
                               [&](const void* filter, void* packed) {
                                 pack_filter(tiling_, static_cast<const float*>(filter),
                                             static_cast<float*>(packed), nullptr);
                               });
    if (!packed_) preparation.reserve_scratch(bytes);
  }

  void run(const KernelContext& context) const override { run_at(context, nullptr); }

  void run_at(const KernelContext& context, const uint8_t* wanted) const override {
    float* filter = packed_ ? packed_->data<float>() : context.scratch<float>();
    if (!packed_) pack_filter(tiling_, context.input<float>(kFilter), filter, &context);
    const CellEpilogue epilogue(epilogue_, context, tiling_);

    const auto multiply = [&](const Patch& patch) {
      tiling_.kernel.multiply({.left = context.input<float>(kSource),
                               .right = filter,
                               .sums = context.output<float>(),
                               .rows = patch.cells,
                               .terms = patch.weights,
                               .columns = patch.columns,
                               .lanewise = tiling_.lanewise,
                               .gaps = tiling_.gaps,
                               .prefetch = tiling_.outer_slots() > kFollowedStreams
                                               ? simd::Prefetch::kRuns
                                               : simd::Prefetch::kNothing,
                               .prefetch_sums = !cached_target_,
                               .epilogue = epilogue.epilogue(),
                               .operands = epilogue.operands(),
                               .channel = patch.channel});
    };
    const auto multiply_wanted = [&](const Patch& patch) {
      if (wanted == nullptr) return multiply(patch);
      for_wanted_cells(tiling_, patch, wanted, multiply);
    };
    context.parallel_for(passes_ * sweep_.blocks(), [&](int64_t piece, Worker& worker) {
      const Interval panels =
          share_of(std::ssize(tiling_.panels), piece / sweep_.blocks(), passes_);
      sweep_.for_each_patch(piece % sweep_.blocks(), panels, {0, tiling_.outer_slots()},
                            worker.scratch<simd::Offsets>(sweep_.scratch_size()), multiply_wanted);
    });
  }

 private:
  Tiling tiling_;
  double cost_;
  int64_t passes_;  // over the source
  Sweep sweep_;
  bool cached_target_;
  Epilogue epilogue_;
  std::shared_ptr<const Buffer> packed_;
};

}  // namespace

std::unique_ptr<ConvolveKernel> make_convolve_kernel(const ConvGeometry& geometry,
                                                     Direction direction,
                                                     const Epilogue& epilogue) {
  return std::make_unique<Convolve>(geometry, direction, epilogue);
}

}  // namespace treadle
