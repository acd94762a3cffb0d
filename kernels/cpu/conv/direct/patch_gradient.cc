#include "kernels/cpu/conv/direct/patch_gradient.h"

#include <algorithm>

#include "graph/base/interval.h"

namespace treadle {
namespace {

using simd::Offsets;

constexpr int64_t kCacheLine = 16;  // floats
constexpr Epilogue kNoEpilogue;

}  // namespace

// NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): each use of a buffer writes it first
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
  const auto& [lines, pixels, step] = patch.pixels;
  // This decides the order of the sums, so it must not depend on how many panels are in hand.
  const int64_t cached = kCachedElements / (round_up(patch.columns, tiling_.kernel.lanes) +
                                            (are_many(tiling_.panels) ? kPackedWeights : 0));
  const int64_t pixels_at_once = ceil_div(pixels, ceil_div(pixels, cached));
  const auto lines_at_once = static_cast<size_t>(std::min(cached / pixels_at_once, kMaxLines));
  for (size_t line = 0; line < lines.size(); line += lines_at_once) {
    for (int64_t pixel = 0; pixel < pixels; pixel += pixels_at_once) {
      const auto some = lines.subspan(line, std::min(lines_at_once, lines.size() - line));
      const int64_t count = std::min(pixels_at_once, pixels - pixel);
      // What follows in the gradient is most likely the next to be read.
      simd::Prefetcher later{
          reinterpret_cast<const char*>(gradient_ + some.back().other +
                                        (pixel + count) * step.other),
          std::min(step.other, int64_t{patch.columns}) * int64_t{sizeof(float)} *
                  tiling_.kernel.tile_rows /
                  std::max<int64_t>(patch.weights.size(), tiling_.kernel.tile_rows) +
              1};
      add_pixels({.left = input_ + pixel * step.left,
                  .right = gradient_ + pixel * step.other,
                  .sums = sums_,
                  .rows = patch.weights,
                  .terms = {some, count, step},
                  .columns = patch.columns,
                  .lanewise = tiling_.lanewise,
                  .prefetch = simd::Prefetch::kTerms,
                  .later_right = &later,
                  .accumulate = true,
                  .epilogue = &kNoEpilogue},
                 panels);
    }
  }
}

// The gradient's rows become consecutive whole vectors, unless they are that already.
void PatchGradient::add_pixels(simd::GridProduct product, std::span<const Panel> panels) {
  const auto [lines, pixels, step] = product.terms;
  const int64_t length = round_up(product.columns, tiling_.kernel.lanes);
  if (product.lanewise ||
      (length == product.columns && step.other == length && panels.size() == 1)) {
    return tiling_.kernel.multiply(product);
  }
  for (size_t i = 0; i < panels.size(); ++i) {
    float* to = packed_gradient_[i].data();
    if (length > product.columns) std::fill_n(to, product.terms.size() * length, 0.0F);
    pack(product.right + i * product.columns, product.terms, &Offsets::other, product.columns, to,
         length);
  }
  for (int64_t i = 0; i < std::ssize(lines); ++i) {
    packed_lines_[i] = {lines[i].left, i * pixels * length};
  }
  product.terms = {{packed_lines_.data(), lines.size()}, pixels, {step.left, length}};
  if (are_many(panels) && product.rows.step.left == 1 && product.rows.count >= kPackedWeights) {
    return add_packing_input(product, panels);
  }
  for (size_t i = 0; i < panels.size(); ++i) multiply_packed(product, panels, i);
}

// A few weights at a time, whose inputs stay in the L1 cache while all the panels pass. Those of
// the next few are fetched meanwhile.
void PatchGradient::add_packing_input(simd::GridProduct product, std::span<const Panel> panels) {
  const simd::GridProduct whole = product;
  const auto [runs, count, step] = whole.rows;
  const auto [lines, pixels, pixel_step] = whole.terms;
  constexpr Offsets kOrigin{0, 0};
  product.left = packed_input_.data();
  product.terms = {{&kOrigin, 1}, whole.terms.size(), {kPackedWeights, pixel_step.other}};
  product.prefetch = simd::Prefetch::kNothing;
  product.prefetch_sums = true;
  for (size_t run = 0; run < runs.size(); ++run) {
    for (int64_t first = 0; first < count; first += kPackedWeights) {
      const int64_t weights = std::min(kPackedWeights, count - first);
      const float* from = whole.left + runs[run].left + first;
      const float* next = first + weights < count
                              ? from + weights
                              : whole.left + runs[std::min(run + 1, runs.size() - 1)].left;
      pack(from, whole.terms, &Offsets::left, weights, packed_input_.data(), kPackedWeights);
      const Offsets start{0, runs[run].other + first * step.other};
      product.rows = {{&start, 1}, weights, step};
      for (size_t panel = 0; panel < panels.size(); ++panel) {
        for (size_t line = panel; line < lines.size(); line += panels.size()) {
          for (int64_t pixel = 0; pixel < pixels; ++pixel) {
            const float* row = next + lines[line].left + pixel * pixel_step.left;
            __builtin_prefetch(row + kPackedWeights - 1 - kCacheLine, 0, 2);
            __builtin_prefetch(row + kPackedWeights - 1, 0, 2);
          }
        }
        multiply_packed(product, panels, panel);
      }
    }
  }
}

// Copies `columns` floats from each of the pixels, into rows that are `length` apart.
void PatchGradient::pack(const float* from, const simd::Grid& pixels, int64_t Offsets::* side,
                         int64_t columns, float* to, int64_t length) const {
  for (const Offsets& line : pixels.starts) {
    copy_({from + line.*side, pixels.step.*side, 1}, pixels.count, columns, to, length);
    to += pixels.count * length;
  }
}

void PatchGradient::multiply_packed(simd::GridProduct product, std::span<const Panel> panels,
                                    size_t panel) const {
  product.right = packed_gradient_[panel].data();
  product.sums += panels[panel].offset - panels[0].offset;
  tiling_.kernel.multiply(product);
}

}  // namespace treadle
