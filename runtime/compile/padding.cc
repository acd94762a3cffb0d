#include "runtime/compile/padding.h"

#include "kernels/work/padding.h"

namespace treadle {
namespace {

using Way = FramingKernel::Way;

const Framing* framing_of(const Draft::Step& step, Way way) {
  const auto* kernel = dynamic_cast<const FramingKernel*>(step.kernel.get());
  return kernel != nullptr && kernel->way() == way ? &kernel->framing() : nullptr;
}

// The one step that reads the output of `step`, if it takes the whole of it as its first input.
Draft::Step* only_reader(Draft& draft, const Draft::Step& step) {
  const std::vector<StepId>& readers = draft.storage_of(step.outputs[0]).readers;
  if (!draft.is_private(step) || readers.size() != 1) return nullptr;
  Draft::Step& reader = draft.steps[readers[0]];
  const ValueId input = reader.inputs[0];
  const bool takes_it = draft.values[input].storage == draft.values[step.outputs[0]].storage;
  return takes_it && draft.is_whole(input) ? &reader : nullptr;
}

void absorb(Draft& draft, Draft::Step& frame, const Framing& in) {
  Draft::Step* step = only_reader(draft, frame);
  const auto* kernel = step ? dynamic_cast<const ReframableKernel*>(step->kernel.get()) : nullptr;
  if (kernel == nullptr) return;
  Draft::Step* unframe = in.deals_out() ? only_reader(draft, *step) : nullptr;
  std::unique_ptr<Kernel> whole =
      kernel->reframed(in, unframe ? framing_of(*unframe, Way::kOutOf) : nullptr);
  const double apart = frame.traits.cost + step->traits.cost + (unframe ? unframe->traits.cost : 0);
  if (!whole || whole->traits().cost > apart) return;

  step->traits = whole->traits();
  step->kernel = std::move(whole);
  step->inputs[0] = frame.inputs[0];
  step->inherit(frame);
  if (unframe != nullptr) step->take_place_of(*unframe);
}

}  // namespace

void absorb_frames(Draft& draft) {
  bool found_readers = false;
  for (Draft::Step& step : draft.steps) {
    // The images and a zero. It spares most steps the cast.
    if (!step.live || step.inputs.size() != 2 || step.traits.epilogue_channels != 0) continue;
    const Framing* in = framing_of(step, Way::kInto);
    if (in == nullptr) continue;
    if (!std::exchange(found_readers, true)) draft.find_readers();
    absorb(draft, step, *in);
  }
}

}  // namespace treadle
