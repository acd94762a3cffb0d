#include <algorithm>
#include <map>

#include "runtime/compile/constants.h"
#include "runtime/compile/offload.h"
#include "runtime/compile/verifier.h"

namespace treadle {
namespace {

// The driver stages what is beyond this itself, a part at a time.
constexpr size_t kMostPinnedBytes = size_t{64} << 20;

// The device's steps and buffers are a program of their own, `inner_`, so that its memory is
// planned as the host's is. Each segment there starts with a step that writes the uploads, and ends
// with one that reads the downloads.
class DevicePlanner {
 public:
  DevicePlanner(const Program& program, const Target& target, WeightCache& weights)
      : program_(program),
        target_(target),
        constants_(target.device, weights),
        inner_step_(program.steps.size(), kNone),
        buffer_of_(program.storages.size(), kNone),
        border_of_(program.storages.size(), kNone) {}

  DevicePlan run(std::span<const Segment> segments, int streams) {
    for (const Segment& segment : segments) add_queue(segment, streams);
    plan_.constants = constants_.finish();
    inner_.parallel = plan_.num_streams > 1;
    inner_.find_readers();
    plan_memory(inner_);
    if (target_.tuning.verify) verify_lifetimes(inner_, "plan_device");
    plan_.arena_bytes = inner_.arena_bytes;
    plan_.is_border_result.resize(program_.results.size());
    for (size_t i = 0; i < segments.size(); ++i) lay_out(segments[i], i);
    find_host_arguments();
    return std::move(plan_);
  }

 private:
  void add_queue(const Segment& segment, int streams) {
    DevicePlan::Queue& queue = plan_.queues.emplace_back();
    const StepId first = add_step(queue);
    if (first > 0) inner_.steps[first].after = {first - 1};
    for (const StorageId storage : segment.uploads) {
      buffer_of_[storage] = add_buffer(first, program_.storages[storage].bytes);
    }
    for (const StepId id : segment.steps) {
      program_.on_behalf_of(program_.steps[id], [&] { add_device_step(id, queue); });
    }
    faults_.push_back(add_buffer(first, queue.num_faults * sizeof(uint64_t)));
    Program::Step& last = inner_.steps[add_step(queue)];
    last.inputs = {faults_.back()};
    for (const StorageId storage : segment.downloads) last.inputs.push_back(buffer_of_[storage]);
    order(queue, assign_streams(inner_, first, streams));
  }

  StepId add_step(DevicePlan::Queue& queue) {
    queue.steps.emplace_back();
    inner_.steps.push_back({.live = true});
    return static_cast<StepId>(inner_.steps.size() - 1);
  }

  ValueId add_buffer(StepId writer, size_t bytes) {
    const TensorType type{DType::kUInt8, {static_cast<int64_t>(padded_for_device(bytes))}};
    const ValueId buffer = inner_.add_value(type, {Place::Kind::kArena}, writer);
    inner_.storage_of(buffer).space = MemorySpace::kDevice;
    inner_.steps[writer].outputs.push_back(buffer);
    return buffer;
  }

  void add_device_step(StepId id, DevicePlan::Queue& queue) {
    const Program::Step& source = program_.steps[id];
    inner_step_[id] = add_step(queue);
    Program::Step& inner = inner_.steps.back();
    for (const StepId earlier : source.after) {
      if (inner_step_[earlier] != kNone) inner.after.push_back(inner_step_[earlier]);
    }
    if (source.kind != StepKind::kWork) return;

    DevicePlan::Step& step = queue.steps.back();
    step.label = {source.label, program_.output_type(source).shape};
    step.computes = true;
    step.kernel = make_device_kernel(source);
    const DeviceKernelTraits traits = step.kernel ? step.kernel->traits() : DeviceKernelTraits();
    if (traits.checks) step.fault = queue.num_faults++;
    inner.traits.cost = source.traits.cost;
    inner.scratch_bytes = padded_for_device(traits.workspace_bytes);
    size_t bytes = traits.workspace_bytes;
    for (const ValueId output : source.outputs) {
      const StorageId storage = program_.values[output].storage;
      buffer_of_[storage] = add_buffer(inner_step_[id], program_.storages[storage].bytes);
      bytes += program_.storages[storage].bytes;
    }
    if (bytes > plan_.largest_bytes) {
      plan_.largest_bytes = bytes;
      plan_.largest_node = source.label.node;
    }
    for (size_t i = 0; i < source.inputs.size(); ++i) {
      const ValueId input = source.inputs[i];
      const Program::Storage& storage = program_.storage_of(input);
      if (i == 1 && traits.transposed_rows > 0) {
        transposed_[id] = constants_.add_transposed(*storage.contents, traits.transposed_rows);
        continue;
      }
      if (storage.place.kind == Place::Kind::kConstant) {
        constants_.add(program_.values[input].storage, *storage.contents, storage.weights);
        continue;
      }
      if (i < 32 && (traits.in_place >> i & 1) != 0 && program_.is_whole(input) &&
          storage.bytes == program_.storage_of(source.outputs[0]).bytes) {
        inner.traits.in_place |= uint32_t{1} << inner.inputs.size();
      }
      inner.inputs.push_back(buffer_of_[program_.values[input].storage]);
    }
  }

  std::unique_ptr<DeviceKernel> make_device_kernel(const Program::Step& step) const {
    if (target_.device == nullptr) return nullptr;
    size_t offsets = kOperandAlignment;
    for (const ValueId input : step.inputs) offsets |= program_.values[input].offset;
    const bool has_weights = step.inputs.size() > 1 && program_.storage_of(step.inputs[1]).weights;
    return target_.device->make_kernel(
        step.work, {.allow_tf32 = target_.allow_tf32,
                    .allow_bfloat16 = has_weights && target_.info.precision == "bfloat16",
                    .alignment = offsets & -offsets,
                    .constant_weights = has_weights && program_.is_whole(step.inputs[1])});
  }

  // Segments follow one another, so they can all use the same events.
  void order(DevicePlan::Queue& queue, const std::vector<StreamSlot>& slots) {
    int events = 0;
    for (size_t i = 0; i < slots.size(); ++i) {
      queue.steps[i].stream = slots[i].stream;
      plan_.num_streams = std::max(plan_.num_streams, slots[i].stream + 1);
      for (const StepId awaited : slots[i].waits) {
        int32_t& event = queue.steps[awaited].event;
        if (event == kNone) event = events++;
        queue.steps[i].waits.push_back(event);
      }
    }
    plan_.num_events = std::max(plan_.num_events, events);
  }

  void lay_out(const Segment& segment, size_t index) {
    DevicePlan::Queue& queue = plan_.queues[index];
    queue.faults = queue.zeros = {0, inner_.storage_of(faults_[index]).place.offset,
                                  queue.num_faults * sizeof(uint64_t), 0};
    queue.faults.staged = padded_for_device(queue.zeros.bytes);
    // Segments follow one another, so they can all use the same pinned memory.
    size_t pinned = 2 * padded_for_device(queue.zeros.bytes);
    for (const StorageId id : segment.uploads) queue.uploads.push_back(copy_of(id, pinned));
    for (const StorageId id : segment.downloads) queue.downloads.push_back(copy_of(id, pinned));
    plan_.pinned_bytes = std::max(plan_.pinned_bytes, pinned);
    for (size_t i = 0; i < segment.steps.size(); ++i) {
      const Program::Step& source = program_.steps[segment.steps[i]];
      DevicePlan::Step& step = queue.steps[i + 1];
      step.first = static_cast<uint32_t>(plan_.operands.size());
      step.num_outputs = static_cast<uint32_t>(source.outputs.size());
      step.num_inputs = static_cast<uint32_t>(source.inputs.size());
      plan_.operands.push_back(inner_.steps[inner_step_[segment.steps[i]]].scratch);
      for (const ValueId output : source.outputs) add_operand(output);
      for (const ValueId input : source.inputs) add_operand(input);
      if (const auto found = transposed_.find(segment.steps[i]); found != transposed_.end()) {
        plan_.operands[step.first + step.num_outputs + 2].offset = found->second;
      }
    }
  }

  void add_operand(ValueId id) {
    const Program::Value& value = program_.values[id];
    const ValueId buffer = buffer_of_[value.storage];
    Place place = buffer != kNone ? inner_.storage_of(buffer).place
                                  : Place{.offset = constants_.address_of(value.storage)};
    place.offset += value.offset;
    if (const int32_t border = border_of_[value.storage]; border != kNone) {
      plan_.borders[border].uses.push_back(
          {static_cast<uint32_t>(plan_.operands.size()), value.offset});
    }
    plan_.operands.push_back(place);
  }

  DevicePlan::Copy copy_of(StorageId id, size_t& pinned) {
    const Program::Storage& storage = program_.storages[id];
    DevicePlan::Copy copy{source_of(storage), inner_.storage_of(buffer_of_[id]).place.offset,
                          storage.bytes};
    if (pinned + storage.bytes <= kMostPinnedBytes) {
      copy.staged = std::exchange(pinned, pinned + padded_for_device(storage.bytes));
    }
    const bool is_result = storage.place.kind == Place::Kind::kResult &&
                           storage.space == MemorySpace::kDevice && !is_read_by_host(storage);
    if (is_result) plan_.is_border_result[storage.place.index] = true;
    if (is_result || storage.place.kind == Place::Kind::kArgument) {
      copy.border = border_of_[id] = static_cast<int32_t>(plan_.borders.size());
      plan_.borders.push_back({storage.place});
    }
    return copy;
  }

  bool is_read_by_host(const Program::Storage& storage) const {
    return !std::ranges::all_of(storage.readers,
                                [&](StepId id) { return program_.steps[id].on_device; });
  }

  void find_host_arguments() {
    const auto add = [&](const Place& place) {
      if (place.kind == Place::Kind::kArgument) plan_.host_arguments.push_back(place.index);
    };
    for (const Program::Storage& storage : program_.storages) {
      if (is_read_by_host(storage)) add(storage.place);
    }
    for (const auto& [value, output] : program_.exports) {
      if (value != kNone) add(program_.storage_of(value).place);
    }
  }

  NodeId source_of(const Program::Storage& storage) const {
    if (storage.writer != kNone) return program_.steps[storage.writer].label.node;
    return program_.routine->wiring.slots[storage.place.index].edge.node;
  }

  const Program& program_;
  const Target& target_;
  DeviceConstants constants_;
  Program inner_;
  std::vector<StepId> inner_step_;
  std::vector<ValueId> buffer_of_;  // in `inner_`, for each of the program's storages
  std::vector<int32_t> border_of_;
  std::map<StepId, uintptr_t> transposed_;  // the address of a step's weights
  std::vector<ValueId> faults_;             // the words of each queue
  DevicePlan plan_;
};

}  // namespace

DevicePlan plan_device(const Program& program, std::span<const Segment> segments,
                       const Target& target, int streams, WeightCache& weights) {
  return DevicePlanner(program, target, weights).run(segments, streams);
}

}  // namespace treadle
