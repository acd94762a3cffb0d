#include <algorithm>

#include "kernels/cpu/backend.h"
#include "runtime/compile/passes.h"

namespace treadle {
namespace {

const Padding* padding_of(const Program::Step& step, Padding::Way way) {
  const auto* copies = step.does<work::Copies>();
  return copies != nullptr && copies->padding && copies->padding->way == way ? &*copies->padding
                                                                             : nullptr;
}

// The one step that reads the output of `step`, if it takes the whole of it as its first input.
Program::Step* only_reader(Program& program, const Program::Step& step) {
  const StepIds& readers = program.storage_of(step.outputs[0]).readers;
  if (!program.is_private(step) || readers.size() != 1) return nullptr;
  Program::Step& reader = program.steps[readers[0]];
  const ValueId input = reader.inputs[0];
  const bool takes_it = program.values[input].storage == program.values[step.outputs[0]].storage;
  return takes_it && program.is_whole(input) ? &reader : nullptr;
}

// The convolution that reads what `in` would have padded, and writes what `out`, if not null, would
// have cropped from the result of `conv`. Nothing if no geometry does that.
std::optional<ConvGeometry> without_padding(ConvGeometry conv, const Padding& in,
                                            const Padding* out) {
  if (conv.batch != in.padded_batch || conv.in_channels != in.channels) return std::nullopt;
  if (out != nullptr ? out->batch != in.batch || out->channels != conv.out_channels
                     : in.deals_out()) {
    return std::nullopt;
  }
  conv.batch = in.batch;
  for (int i = 0; i < kWindowAxes; ++i) {
    WindowAxis& axis = conv.window[i];
    const Padding::Axis& from = in.axes[i];
    const Padding::Axis to =
        out != nullptr ? out->axes[i] : Padding::Axis{axis.output, axis.output};
    if (from.padded != axis.input || to.padded != axis.output || from.block != to.block ||
        (from.block > 1 && axis.stride > 1) || std::max(axis.dilation, axis.stride) > from.padded) {
      return std::nullopt;
    }
    axis = {from.size,
            axis.taps,
            axis.stride,
            axis.dilation * from.block,
            from.before + axis.pad * from.block - to.before * axis.stride,
            to.size};
    const bool is_cropped = axis.pad < 0 || axis.source(axis.output, axis.taps - 1) < axis.input;
    if (is_cropped) return std::nullopt;
  }
  return conv;
}

double cost_of(const Work& work) { return CpuBackend().make_kernel(work, {})->traits().cost; }

void absorb(Program& program, Program::Step& pad, const Padding& in) {
  Program::Step* step = only_reader(program, pad);
  const auto* conv = step != nullptr ? step->does<work::Convolution>() : nullptr;
  if (conv == nullptr || conv->result != work::Convolution::Result::kOutput) return;
  Program::Step* crop = in.deals_out() ? only_reader(program, *step) : nullptr;
  const std::optional<ConvGeometry> plain =
      without_padding(with_idle_axes_first(conv->geometry), in,
                      crop != nullptr ? padding_of(*crop, Padding::Way::kOutOf) : nullptr);
  if (!plain) return;
  // Absorbing a plain Pad always saves work. But a dilated convolution can use neither Winograd's
  // nor Fourier's algorithm, so it may cost more than the three steps that it replaces.
  const work::Convolution whole{*plain};
  if (crop != nullptr &&
      cost_of(whole) > cost_of(pad.work) + cost_of(step->work) + cost_of(crop->work)) {
    return;
  }

  step->work = whole;
  step->inputs[0] = pad.inputs[0];
  step->inherit(pad);
  if (crop != nullptr) step->take_place_of(*crop);
}

}  // namespace

void absorb_padding(Program& program) {
  bool found_readers = false;
  for (Program::Step& step : program.steps) {
    const Padding* in = step.live ? padding_of(step, Padding::Way::kInto) : nullptr;
    if (in == nullptr) continue;
    if (!std::exchange(found_readers, true)) program.find_readers();
    absorb(program, step, *in);
  }
}

}  // namespace treadle
