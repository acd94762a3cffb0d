#include <algorithm>
#include <optional>

#include "cuda/kernels/fused.h"
#include "cuda/kernels/padding.h"
#include "cuda/kernels/reduce.h"

namespace treadle::cuda {
namespace {

using Result = work::Convolution::Result;

// The elements of a convolution's tensors.
struct Sizes {
  explicit Sizes(const ConvGeometry& g)
      : input(g.batch * product_of(g.window, &WindowAxis::input) * g.in_channels),
        terms(product_of(g.window, &WindowAxis::taps) * (g.in_channels / g.groups)),
        filter(terms * g.out_channels),
        output(g.batch * product_of(g.window, &WindowAxis::output) * g.out_channels) {}

  int64_t input;
  int64_t terms;  // of each output
  int64_t filter;
  int64_t output;
};

// The same convolution in two dimensions, where its depth joins the batch or the height.
ConvGeometry flattened(ConvGeometry g) {
  auto& [depth, height, width] = g.window;
  const auto is_whole = [](const WindowAxis& axis) {
    return axis.output == 1 && axis.pad == 0 && axis.taps == axis.input && axis.dilation == 1;
  };
  if (depth.taps == 1 && depth.stride == 1 && depth.pad == 0 && depth.output == depth.input) {
    g.batch *= std::exchange(depth, {}).input;
  } else if (is_whole(depth) && is_whole(height)) {
    height.input = height.taps *= std::exchange(depth, {}).taps;
  }
  return g;
}

Move transposition(int64_t rows, int64_t columns) {
  CopyGeometry copy;
  copy.add({columns, 1, rows});
  copy.add({rows, columns, 1});
  return {copy, sizeof(float), kCudnnAlignment};
}

CudnnConvolution for_cudnn(const ConvGeometry& g, Result result) {
  const auto layout = [&](int64_t first, int64_t channels, WindowField field) {
    return Layout::channels_last(listed(g.window, field, {first, channels}));
  };
  return {.result = result,
          .input = layout(g.batch, g.in_channels, &WindowAxis::input),
          .filter = layout(g.out_channels, g.in_channels / g.groups, &WindowAxis::taps),
          .output = layout(g.batch, g.out_channels, &WindowAxis::output),
          .pads = listed(g.window, &WindowAxis::pad),
          .strides = listed(g.window, &WindowAxis::stride),
          .dilations = listed(g.window, &WindowAxis::dilation)};
}

// A tensor that cuDNN needs in another form, and so gets in the workspace.
struct Converted {
  size_t offset;
  size_t bytes;
  Move move;  // in for an operand, out for the result
};

template <class SomeTask>
KernelPtr kernel_of_task(const DeviceKernelTraits& traits, const SomeTask& task, int64_t threads) {
  return kernel_of(traits, [=](Stream& stream, const DeviceOperands& operands) {
    SomeTask bound = task;
    bound.first = static_cast<const float*>(operands.inputs[0]);
    bound.second = static_cast<const float*>(operands.inputs[1]);
    bound.result = static_cast<float*>(operands.outputs[0]);
    stream.run(bound, threads);
  });
}

// `parts` gives a filter's gradient for each share of the pixels.
KernelPtr sum_of_shares(KernelPtr parts, Index shares, Index weights) {
  if (shares == 1) return parts;
  Workspace workspace;
  workspace.add(sizeof(float) * shares * weights);
  const TreeReduction sum({1, shares, weights}, {}, workspace);
  return kernel_of({workspace.bytes()},
                   [sum, parts = std::move(parts)](Stream& stream, const DeviceOperands& operands) {
                     parts->launch(stream, {operands.inputs, {&operands.workspace, 1}});
                     sum.launch(stream, operands.workspace, operands);
                   });
}

KernelPtr direct_filter_gradient(const ConvGeometry& g) {
  constexpr int64_t kThreads = 1 << 18;  // fill the largest GPU
  constexpr int64_t kLeastShare = 16;    // pixels
  const Sizes sizes(g);
  const int64_t pixels = sizes.output / g.out_channels;
  const auto weights = static_cast<Index>(sizes.filter);
  const auto shares =
      static_cast<Index>(std::max<int64_t>(std::min(kThreads / weights, pixels / kLeastShare), 1));
  const FilterGradientTask task{patches_of(g), Divisor(weights), static_cast<Index>(pixels),
                                shares};
  return sum_of_shares(kernel_of_task({}, task, int64_t{shares} * weights), shares, weights);
}

// With `is_turned`, it takes the filter in cuDNN's layout.
KernelPtr direct_kernel(const ConvGeometry& g, Result result, bool is_turned,
                        const Setting& setting) {
  if (result == Result::kOutput) return generated_kernel(direct_product(g, is_turned), setting);
  if (result == Result::kFilterGradient) return direct_filter_gradient(g);
  const Sizes sizes(g);
  const InputGradientTask task{walk_of(g.window),
                               Divisor(g.in_channels),
                               Divisor(g.in_channels / g.groups),
                               static_cast<Index>(g.out_channels),
                               static_cast<Index>(g.out_channels / g.groups),
                               static_cast<Index>(is_turned ? 1 : g.out_channels),
                               static_cast<Index>(is_turned ? sizes.terms : 1)};
  return kernel_of_task({.transposed_rows = is_turned ? sizes.terms : 0}, task, sizes.input);
}

// cuDNN launches a kernel for each group, and its narrowest tiles have 32 channels.
bool is_too_narrow_for_cudnn(const ConvGeometry& g, Result result) {
  if (result == Result::kFilterGradient) return g.out_channels / g.groups < kNarrowGroup;
  return result == Result::kInputGradient && g.groups > 1 &&
         std::max(g.in_channels, g.out_channels) / g.groups <= 2 * kNarrowGroup;
}

// Null if cuDNN has no fit engine.
KernelPtr cudnn_kernel(const ConvGeometry& g, Result result, const Setting& setting) {
  const EvenPadding even(g.batch, g.window, g.in_channels);
  ConvGeometry evenly = g;
  evenly.window = even.window();
  if (!takes(work::Convolution{evenly, result})) return nullptr;
  std::unique_ptr<Engine> engine =
      setting.engines.find(for_cudnn(evenly, result), setting.allow_tf32 || setting.allow_bfloat16);
  if (!engine) return nullptr;

  Workspace workspace;
  workspace.add(engine->workspace_bytes());
  const auto convert = [&](size_t bytes, const Move& move) {
    return Converted{workspace.add(bytes), bytes, move};
  };
  const Sizes sizes(g);
  std::optional<Converted> padded;
  std::optional<Converted> turned;  // cuDNN's filters have their outputs first, and ours last
  if (even.copy_bytes() > 0) {
    padded = convert(even.copy_bytes(), even.move(result == Result::kInputGradient));
  }
  const bool differs = sizes.terms > 1 && g.out_channels > 1;
  const bool comes_turned =
      differs && setting.constant_weights && result != Result::kFilterGradient;
  if (differs && !comes_turned) {
    turned =
        convert(sizes.filter * sizeof(float), result == Result::kFilterGradient
                                                  ? transposition(g.out_channels, sizes.terms)
                                                  : transposition(sizes.terms, g.out_channels));
  }

  auto attempt = [=, engine = std::move(engine)](Stream& stream, const DeviceOperands& operands) {
    void* const target = operands.outputs[0];
    void* const input = result == Result::kInputGradient ? target : operands.inputs[0];
    void* const filter = result == Result::kFilterGradient ? target : operands.inputs[1];
    void* const output = result == Result::kOutput
                             ? target
                             : operands.inputs[result == Result::kInputGradient ? 0 : 1];
    void* const x = padded ? Workspace::part(operands, padded->offset) : input;
    void* const w = turned ? Workspace::part(operands, turned->offset) : filter;
    if (padded && input != target) {
      stream.fill(x, 0, padded->bytes);
      padded->move.launch(stream, input, x);
    }
    if (turned && filter != target) turned->move.launch(stream, filter, w);
    if (!engine->run(stream.cudnn(), x, w, output, operands.workspace)) return false;
    if (padded && input == target) padded->move.launch(stream, x, input);
    if (turned && filter == target) turned->move.launch(stream, w, filter);
    return true;
  };
  return with_aligned_inputs(with_fallback(workspace.bytes(), std::move(attempt),
                                           direct_kernel(g, result, comes_turned, setting)),
                             setting,
                             {result == Result::kInputGradient ? sizes.output : sizes.input,
                              result == Result::kFilterGradient ? sizes.output : sizes.filter});
}

}  // namespace

bool takes(const work::Convolution& work) {
  const ConvGeometry& g = work.geometry;
  return fits(g.batch, g.window, g.in_channels, g.out_channels) && fits({Sizes(g).filter});
}

KernelPtr kernel_for(const work::Convolution& work, const Setting& setting) {
  const ConvGeometry& g = work.geometry;
  if (const auto own = own_product(work, setting, setting.multiprocessors)) {
    return sum_of_shares(generated_kernel(*own, setting), own->products.shares.value(),
                         static_cast<Index>(Sizes(g).filter));
  }
  KernelPtr kernel = is_too_narrow_for_cudnn(g, work.result)
                         ? nullptr
                         : cudnn_kernel(flattened(g), work.result, setting);
  return kernel ? std::move(kernel) : direct_kernel(g, work.result, false, setting);
}

}  // namespace treadle::cuda
