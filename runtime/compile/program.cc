#include "runtime/compile/program.h"

#include <algorithm>
#include <ranges>

#include "kernels/cpu/backend.h"

namespace treadle {

void Program::Step::inherit(Step& absorbed) {
  const auto add = [&](NodeId node) {
    if (node != label.node && std::ranges::count(label.fused, node) == 0) {
      label.fused.push_back(node);
    }
  };
  add(absorbed.label.node);
  std::ranges::for_each(absorbed.label.fused, add);
  after.insert(after.end(), absorbed.after.begin(), absorbed.after.end());
  absorbed.live = false;
}

void Program::Step::take_place_of(Step& reader) {
  inherit(reader);
  outputs = reader.outputs;
  awaited = reader.awaited;
  std::swap(*this, reader);
}

ValueId Program::add_value(const TensorType& type, Place place, StepId writer) {
  storages.push_back({.place = place, .bytes = type.bytes(), .writer = writer});
  return add_view(type, static_cast<StorageId>(storages.size() - 1), 0);
}

ValueId Program::add_view(const TensorType& type, StorageId storage, size_t offset) {
  // A type is large, and mostly that of a value just before.
  constexpr int kLookedAt = 12;
  const auto recent = values | std::views::reverse | std::views::take(kLookedAt);
  const auto alike = std::ranges::find_if(recent, [&](const Value& value) {
    return value.type.shape.elements() == type.shape.elements() && value.type == type;
  });
  values.push_back(
      {alike != recent.end() ? (*alike).type : types.emplace_front(type), storage, offset});
  return static_cast<ValueId>(values.size() - 1);
}

ValueId Program::add_constant(const Tensor& tensor, bool weights) {
  const ValueId value = add_value({tensor.dtype(), tensor.shape()},
                                  {.offset = reinterpret_cast<uintptr_t>(tensor.data())});
  Storage& storage = storages.back();
  storage.contents = &tensor;
  storage.weights = weights;
  storage.fixed = true;
  return value;
}

NodeId Program::number_nodes_of(const Routine& inner) {
  const auto first = static_cast<NodeId>(routine->function->nodes.size() + inner_nodes.size());
  for (const Node& node : inner.function->nodes) inner_nodes.push_back(&node);
  return first;
}

bool Program::supports(const Step& step, const Work& work) const {
  return step.on_device ? device->supports(work) : CpuBackend().supports(work);
}

bool Program::leaves_pipeline(const Step& step) const {
  const Storage& storage = storage_of(step.outputs[0]);
  const auto is_outside = [&](StepId reader) { return steps[reader].pipeline != step.pipeline; };
  return storage.kept || storage.host != kNone || std::ranges::any_of(storage.readers, is_outside);
}

bool Program::is_last_use(StepId step, ValueId input) const {
  const StepIds& readers = storage_of(input).readers;
  if (storage_of(input).kept || readers.empty() || readers.back() != step) return false;
  // In a parallel plan, an earlier reader may still be at work.
  return readers.size() == 1 || (!parallel && readers[readers.size() - 2] != step);
}

void* Program::pin(ValueId value) {
  Storage& storage = storage_of(value);
  if (!storage.weights || weights == nullptr) return nullptr;
  void* const elements = weights->pin(*storage.contents);
  storage.place.offset = reinterpret_cast<uintptr_t>(elements);
  return elements;
}

Tensor Program::contents_of(ValueId value) {
  void* const pinned = pin(value);
  const Tensor& whole = *storage_of(value).contents;
  const auto& [type, storage, offset] = values[value];
  if (pinned != nullptr && pinned != whole.data()) {
    return Tensor::view(type.dtype, type.shape, static_cast<std::byte*>(pinned) + offset);
  }
  return whole.part(type.shape, static_cast<int64_t>(offset / size_of(type.dtype)));
}

std::vector<StepId> Program::predecessors(StepId step) const {
  std::vector<StepId> found = steps[step].after;
  for (const ValueId input : steps[step].inputs) {
    if (storage_of(input).writer != kNone) found.push_back(storage_of(input).writer);
  }
  std::ranges::sort(found);
  found.erase(std::unique(found.begin(), found.end()), found.end());
  return found;
}

void Program::spread_liveness() {
  for (auto id = static_cast<StepId>(steps.size()); id-- > 0;) {
    Step& step = steps[id];
    if (!step.live) continue;
    if (step.bypassed && !storage_of(step.outputs[0]).kept) {
      step = {.label = {step.label.node}, .after = predecessors(id), .live = true};
    }
    for (const StepId earlier : step.after) steps[earlier].live = true;
    for (const ValueId input : step.inputs) {
      if (storage_of(input).writer == kNone) continue;
      Step& writer = steps[storage_of(input).writer];
      writer.live = true;
      writer.bypassed = false;
    }
  }
}

void Program::drop_idle_joins() {
  std::vector<bool> awaited(steps.size());
  for (auto id = static_cast<StepId>(steps.size()); id-- > 0;) {
    Step& step = steps[id];
    if (step.kind == StepKind::kJoin && !awaited[id]) step.live = false;
    if (!step.live) continue;
    for (const StepId earlier : step.after) awaited[earlier] = true;
  }
}

void Program::insert_steps(std::multimap<StepId, Step> added) {
  if (added.empty()) return;
  std::vector<Step> old = std::exchange(steps, {});
  steps.reserve(old.size() + added.size());
  std::vector<StepId> new_ids;
  const auto append = [&](Step& step) {
    const auto id = static_cast<StepId>(steps.size());
    if (!step.live) step = {};  // fusion may have left it with the edges of a later place
    for (StepId& earlier : step.after) earlier = new_ids[earlier];
    for (const ValueId output : step.outputs) storage_of(output).writer = id;
    steps.push_back(std::move(step));
    return id;
  };
  auto next = added.begin();
  for (Step& step : old) {
    for (; next != added.end() && next->first == std::ssize(new_ids); ++next) append(next->second);
    new_ids.push_back(append(step));
  }
}

void Program::find_readers() {
  for (Storage& storage : storages) storage.readers = {};
  for (Step& step : steps) step.awaited = false;
  for_each_step([&](StepId id, const Step& step) {
    for (const StepId earlier : step.after) steps[earlier].awaited = true;
    for (const ValueId input : step.inputs) storage_of(input).readers.push_back(id);
  });
}

}  // namespace treadle
