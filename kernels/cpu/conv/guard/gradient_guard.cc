#include "kernels/cpu/conv/guard/gradient_guard.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <numbers>
#include <numeric>
#include <span>

#include "kernels/cpu/base/finite.h"
#include "kernels/cpu/base/kernel.h"
#include "kernels/simd/accuracy.h"

namespace treadle {
namespace {

// Samples come in runs of neighbouring positions, which are cheap to find and to read.
constexpr int64_t kRun = 8;
constexpr int64_t kRound = 8 * kRun;  // the most samples between two looks at the floors
constexpr int64_t kVector = 16;       // floats, on any instruction set

struct Run {
  const float* inputs;
  const float* gradients;
  int64_t count;
};

// Giving up costs a whole direct convolution, so it pays to look for long.
constexpr double kMostCost = 0.5;

// The golden ratio spreads any number of runs evenly.
int64_t stride_through(int64_t runs) {
  auto stride = static_cast<int64_t>(static_cast<double>(runs) / std::numbers::phi);
  while (std::gcd(stride, runs) != 1) ++stride;
  return stride;
}

}  // namespace

GradientGuard::GradientGuard(const ConvGeometry& geometry, double shortcut_cost)
    : conv_(geometry),
      taps_(geometry.window[0].taps * geometry.window[1].taps * geometry.window[2].taps),
      line_runs_(ceil_div(geometry.window[2].output, kRun)),
      runs_(geometry.batch * geometry.window[0].output * geometry.window[1].output * line_runs_),
      stride_(stride_through(runs_)),
      microkernels_(simd::magnitude_microkernels(kRun * geometry.out_channels)) {
  const double affordable = std::max(kMostCost * shortcut_cost / run_cost(), 32.0);
  most_runs_ = static_cast<int64_t>(std::min(affordable, static_cast<double>(runs_)));
}

double GradientGuard::run_cost() const {
  constexpr double kCostOfFinding = 25;
  const auto products = static_cast<double>(kRun * conv_.in_channels * conv_.out_channels);
  return static_cast<double>(taps_) * (kCostOfFinding + cost_of_flops(2 * products));
}

double GradientGuard::cost() const { return run_cost() * std::sqrt(static_cast<double>(runs_)); }

bool GradientGuard::passes(const KernelContext& context, const float* errors) const {
  const int64_t pairs = conv_.in_channels * conv_.out_channels;
  std::atomic<bool> passed =
      all_finite(errors, pairs) && all_finite(context.output<float>(), taps_ * pairs);
  const int64_t pieces = ceil_div(taps_, grain_for(cost() / static_cast<double>(taps_)));
  context.parallel_for(pieces, [&](int64_t piece, Worker& worker) {
    for (auto [tap, end] = share_of(taps_, piece, pieces); tap < end && passed; ++tap) {
      if (!tap_passes(context, tap, errors, worker)) passed = false;
    }
  });
  return passed;
}

bool GradientGuard::tap_passes(const KernelContext& context, int64_t tap, const float* errors,
                               Worker& worker) const {
  const auto& [depth, height, width] = conv_.window;
  const int64_t ins = conv_.in_channels;
  const int64_t outs = conv_.out_channels;
  const int64_t input_size = kRound * ins + kVector;
  const int64_t gradient_size = kRound * outs + 2 * kVector;
  const int64_t pairs = round_up(ins * outs, kVector);
  auto* const inputs = worker.scratch<float>(input_size + gradient_size + 2 * pairs);
  float* const gradients = inputs + input_size;
  float* const floors = gradients + gradient_size;
  float* const open_errors = floors + pairs;
  std::fill_n(floors, 2 * pairs, 0.0F);
  std::copy_n(errors, ins * outs, open_errors);

  const std::array taps{tap / width.taps / height.taps, tap / width.taps % height.taps,
                        tap % width.taps};
  const float* const results = context.output<float>() + tap * ins * outs;
  const Interval inside = steps_within(width.source(0, taps[2]), 1, width.output, width.input);
  for (int64_t tried = 0, run = 0; tried < most_runs_;) {
    // The runs lie far apart, so all of a round are asked for before the first is read.
    std::array<Run, kRound / kRun> round;
    size_t listed = 0;
    for (; listed < round.size() && tried < most_runs_; ++tried) {
      run += stride_;
      if (run >= runs_) run -= runs_;
      const int64_t line = run / line_runs_;
      const int64_t plane = line / height.output;
      const int64_t d = depth.source(plane % depth.output, taps[0]);
      const int64_t h = height.source(line % height.output, taps[1]);
      const int64_t first = std::max(run % line_runs_ * kRun, inside.begin);
      const int64_t count = std::min((run % line_runs_ + 1) * kRun, inside.end) - first;
      if (d < 0 || d >= depth.input || h < 0 || h >= height.input || count <= 0) continue;
      const int64_t source_line = (plane / depth.output * depth.input + d) * height.input + h;
      const int64_t source = source_line * width.input + width.source(first, taps[2]);
      round[listed] = {context.input<float>(0) + source * ins,
                       context.input<float>(1) + (line * width.output + first) * outs, count};
      __builtin_prefetch(round[listed].inputs);
      __builtin_prefetch(round[listed++].gradients);
    }
    int64_t taken = 0;
    for (const Run& each : std::span(round).first(listed)) {
      microkernels_.copy(each.inputs, each.count * ins, inputs + taken * ins);
      microkernels_.copy(each.gradients, each.count * outs, gradients + taken * outs);
      taken += each.count;
    }
    sums_.sum_outer_products({inputs, ins, ins}, {gradients, outs, outs}, taken,
                             /*accumulate=*/true, floors);
    if (microkernels_.certify(open_errors, kTolerance, floors, results, ins * outs)) return true;
  }
  return false;
}

}  // namespace treadle
