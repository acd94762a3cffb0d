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
void run_direct(Stream& stream, SomeTask task, const DeviceOperands& operands, void* result,
                int64_t threads) {
  task.first = static_cast<const float*>(operands.inputs[0]);
  task.second = static_cast<const float*>(operands.inputs[1]);
  task.result = static_cast<float*>(result);
  stream.run(task, threads);
}

KernelPtr direct_filter_gradient(const DirectConvolution& direct, const Sizes& sizes) {
  constexpr int64_t kThreads = 1 << 18;  // fill the largest GPU
  constexpr int64_t kLeastShare = 16;    // pixels
  const int64_t pixels = sizes.output / direct.out_channels;
  const auto weights = static_cast<Index>(sizes.filter);
  const auto shares =
      static_cast<Index>(std::max<int64_t>(std::min(kThreads / weights, pixels / kLeastShare), 1));
  const FilterGradientTask task{direct, weights, static_cast<Index>(pixels), shares};
  Workspace workspace;
  workspace.add(sizeof(float) * shares * weights);
  const TreeReduction sum({.length = shares, .inner = weights}, 1, workspace);
  return kernel_of({workspace.bytes()}, [=](Stream& stream, const DeviceOperands& operands) {
    run_direct(stream, task, operands, operands.workspace, int64_t{shares} * weights);
    sum.launch(stream, operands.workspace, operands);
  });
}

// With `is_turned`, it takes the filter in cuDNN's layout.
KernelPtr direct_kernel(const ConvGeometry& g, Result result, bool is_turned) {
  const Sizes sizes(g);
  const DirectConvolution direct{walk_of(g.window),
                                 static_cast<Index>(g.in_channels),
                                 static_cast<Index>(g.out_channels),
                                 static_cast<Index>(g.in_channels / g.groups),
                                 static_cast<Index>(g.out_channels / g.groups),
                                 static_cast<Index>(is_turned ? 1 : g.out_channels),
                                 static_cast<Index>(is_turned ? sizes.terms : 1)};
  if (result == Result::kFilterGradient) return direct_filter_gradient(direct, sizes);
  return kernel_of(
      {.transposed_rows = is_turned ? sizes.terms : 0},
      [=](Stream& stream, const DeviceOperands& operands) {
        if (result == Result::kOutput) {
          run_direct(stream, ConvolveTask{direct}, operands, operands.outputs[0], sizes.output);
        } else {
          run_direct(stream, InputGradientTask{direct}, operands, operands.outputs[0], sizes.input);
        }
      });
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
  return with_aligned_inputs(
      with_fallback(workspace.bytes(), std::move(attempt), direct_kernel(g, result, comes_turned)),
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
  if (const auto depthwise = fusion_of(Work(work))) return generated_kernel(*depthwise, setting);
  KernelPtr kernel = cudnn_kernel(flattened(work.geometry), work.result, setting);
  return kernel ? std::move(kernel) : direct_kernel(work.geometry, work.result, false);
}

}  // namespace treadle::cuda
