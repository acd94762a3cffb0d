#include "kernels/cpu/conv/direct/patch_gradient.h"

#include <algorithm>

#include "graph/base/interval.h"

namespace treadle {
namespace {

using simd::Offsets;

constexpr int64_t kCacheLine = 16;  // floats
constexpr Epilogue kNoEpilogue;

}  // namespace

// NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): each use of a stage writes it first
PatchGradient::PatchGradient(const Tiling& tiling, const float* input, const float* gradient,
                             float* sums)
    : tiling_(tiling), input_(input), gradient_(gradient), sums_(sums) {}

std::span<const Panel> PatchGradient::alike(Interval panels) const {
  const auto rest = std::span(tiling_.panels).subspan(panels.begin, panels.size());
  const auto differs = [&](const Panel& panel) {
    return panel.sources != rest[0].sources || panel.targets.size() != rest[0].targets.size();
  };
  const auto count = static_cast<size_t>(std::ranges::find_if(rest, differs) - rest.begin());
  return rest.first(std::min(count, kMaxPanels));
}

void PatchGradient::add(const Patch& patch, std::span<const Panel> panels) {
  if (patch.weights.size() == 0) return;
  const auto& [lines, cells, step] = patch.cells;
  // This decides the order of the sums, so it must not depend on how many panels are in hand.
  const int64_t cached = kCachedElements / (round_up(patch.columns, tiling_.kernel.lanes) +
                                            (are_many(tiling_.panels) ? kStagedWeights : 0));
  const int64_t cells_at_once = ceil_div(cells, ceil_div(cells, cached));
  const auto lines_at_once = static_cast<size_t>(std::min(cached / cells_at_once, kMaxLines));
  for (size_t line = 0; line < lines.size(); line += lines_at_once) {
    for (int64_t cell = 0; cell < cells; cell += cells_at_once) {
      add_cells({.left = input_ + cell * step.left,
                 .right = gradient_ + cell * step.other,
                 .rows = patch.weights,
                 .terms = {lines.subspan(line, std::min(lines_at_once, lines.size() - line)),
                           std::min(cells_at_once, cells - cell), step},
                 .columns = patch.columns,
                 .lanewise = tiling_.lanewise,
                 .prefetch = simd::Prefetch::kTerms,
                 .accumulate = true,
                 .epilogue = &kNoEpilogue},
                panels);
    }
  }
}

// The gradient's rows become consecutive whole vectors, unless they are that already.
void PatchGradient::add_cells(simd::GridProduct product, std::span<const Panel> panels) {
  const auto [lines, cells, step] = product.terms;
  const int64_t length = round_up(product.columns, tiling_.kernel.lanes);
  if (product.lanewise ||
      (length == product.columns && step.other == length && panels.size() == 1)) {
    return multiply(product, 0);
  }
  for (size_t i = 0; i < panels.size(); ++i) {
    float* to = staged_gradient_[i].data();
    if (length > product.columns) std::fill_n(to, product.terms.size() * length, 0.0F);
    stage(product.right + i * product.columns, product.terms, &Offsets::other, product.columns, to,
          length);
  }
  for (int64_t i = 0; i < std::ssize(lines); ++i) {
    staged_lines_[i] = {lines[i].left, i * cells * length};
  }
  product.terms = {{staged_lines_.data(), lines.size()}, cells, {step.left, length}};
  if (are_many(panels) && product.rows.step.left == 1 && product.rows.count >= kStagedWeights) {
    return add_staging_input(product, panels);
  }
  for (size_t i = 0; i < panels.size(); ++i) multiply_staged(product, panels, i);
}

// A few weights at a time, whose inputs stay in the L1 cache while all the panels pass. Those of
// the next few are fetched meanwhile.
void PatchGradient::add_staging_input(simd::GridProduct product, std::span<const Panel> panels) {
  const simd::GridProduct whole = product;
  const auto [runs, count, step] = whole.rows;
  const auto [lines, cells, cell_step] = whole.terms;
  constexpr Offsets kOrigin{0, 0};
  product.left = staged_input_.data();
  product.terms = {{&kOrigin, 1}, whole.terms.size(), {kStagedWeights, cell_step.other}};
  product.prefetch = simd::Prefetch::kNothing;
  product.prefetch_sums = true;
  for (size_t run = 0; run < runs.size(); ++run) {
    for (int64_t first = 0; first < count; first += kStagedWeights) {
      const int64_t weights = std::min(kStagedWeights, count - first);
      const float* from = whole.left + runs[run].left + first;
      const float* next = first + weights < count
                              ? from + weights
                              : whole.left + runs[std::min(run + 1, runs.size() - 1)].left;
      stage(from, whole.terms, &Offsets::left, weights, staged_input_.data(), kStagedWeights);
      const Offsets start{0, runs[run].other + first * step.other};
      product.rows = {{&start, 1}, weights, step};
      for (size_t panel = 0; panel < panels.size(); ++panel) {
        for (size_t line = panel; line < lines.size(); line += panels.size()) {
          for (int64_t cell = 0; cell < cells; ++cell) {
            const float* row = next + lines[line].left + cell * cell_step.left;
            __builtin_prefetch(row + kStagedWeights - 1 - kCacheLine, 0, 2);
            __builtin_prefetch(row + kStagedWeights - 1, 0, 2);
          }
        }
        multiply_staged(product, panels, panel);
      }
    }
  }
}

// Copies `columns` floats from each of the cells, into rows that are `length` apart.
void PatchGradient::stage(const float* from, const simd::Grid& cells, int64_t Offsets::* side,
                          int64_t columns, float* to, int64_t length) const {
  for (const Offsets& line : cells.starts) {
    copy_({from + line.*side, cells.step.*side, 1}, cells.count, columns, to, length);
    to += cells.count * length;
  }
}

void PatchGradient::multiply_staged(simd::GridProduct product, std::span<const Panel> panels,
                                    size_t panel) const {
  product.right = staged_gradient_[panel].data();
  multiply(product, panels[panel].offset - panels[0].offset);
}

void PatchGradient::multiply(simd::GridProduct product, int64_t offset) const {
  product.sums = sums_ + offset;
  tiling_.kernel.multiply(product);
}

}  // namespace treadle
