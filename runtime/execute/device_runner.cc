#include "runtime/execute/device_runner.h"

#include <algorithm>
#include <cstring>

#include "graph/base/fail.h"
#include "kernels/cpu/base/stop_signal.h"

namespace treadle {
namespace {

// A capture also fails if some other thread happens to wait for the whole device meanwhile.
constexpr int kMaxCaptures = 3;

// Runs `work`, and puts the node in front of its error.
void for_node(const Node& node, FunctionRef<void()> work) {
  try {
    work();
  } catch (const Error& error) {
    if (node.op == kArgumentOp) fail("input '{}': {}", node.name, error.what());
    fail_at(node, error.what());
  }
}

}  // namespace

void DeviceRunner::charge(const Plan& plan) {
  if (plan.device_bytes <= charge_.bytes()) return;
  give_way();
  charge_ = run_.session.memory.take(plan.device_bytes);
}

bool DeviceRunner::give_way() noexcept {
  if (charge_.bytes() == 0) return false;
  free_arena();
  charge_.release();
  return true;
}

void DeviceRunner::free_arena() noexcept {
  while (recent_.take_oldest()) continue;  // their addresses are in it
  arena_.reset();
  arena_bytes_ = 0;
  pinned_.reset();
  pinned_bytes_ = 0;
}

void DeviceRunner::download(Argument& argument) {
  if (argument.on_device == nullptr || argument.data != nullptr) return;
  const TensorType type{argument.dtype, argument.shape};
  run_.transfers.download(argument.resize(type.dtype, type.shape, run_.memory.get()),
                          argument.on_device, type.bytes());
}

void DeviceRunner::download_arguments(const Plan& plan, std::span<Argument> slots) {
  for (const PlanKey::Input& input : plan.key.inputs) {
    Argument& argument = slots[input.slot];
    const bool is_aligned =
        reinterpret_cast<uintptr_t>(argument.on_device) % kOperandAlignment == 0;
    if (!plan.device || !is_aligned) download(argument);
    if (!is_aligned) argument.on_device = nullptr;
  }
  if (!plan.device) return;
  for (const SlotId slot : plan.device->host_arguments) download(slots[slot]);
}

void DeviceRunner::run(const PlanRef& plan, std::span<const Argument> slots,
                       std::span<void* const> results, FunctionRef<void()> execute) {
  check_not_forked();
  borders_.clear();
  for (const auto& [place, uses] : plan->device->borders) {
    borders_.push_back(place.kind == Place::Kind::kResult ? results[place.index]
                                                          : slots[place.index].on_device);
  }
  bind(plan);
  // This tells RunPool when to free the state. It is a hint, so a lost update does no harm.
  run_.footprint = std::max<size_t>(run_.footprint, plan->device->arena_bytes);
  try {
    execute();
  } catch (...) {
    for (const auto& stream : streams_) stream->drain();
    throw;
  }
}

void DeviceRunner::bind(const PlanRef& plan) {
  const auto fits = [&](const Bound& bound) {
    return bound.plan == plan && bound.borders == borders_;
  };
  if (recent_.find(fits) != nullptr) return;
  reserve(*plan);
  Bound bound{plan, borders_};
  bound.replays.resize(plan->device->queues.size());
  for (const Place& place : plan->device->operands) {
    const bool in_arena = place.kind == Place::Kind::kArena && arena_;
    const uintptr_t base = in_arena ? reinterpret_cast<uintptr_t>(arena_->data()) : 0;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): a constant's offset is its address
    bound.operands.push_back(reinterpret_cast<void*>(base + place.offset));
  }
  for (size_t i = 0; i < borders_.size(); ++i) {
    if (borders_[i] == nullptr) continue;
    for (const auto [operand, offset] : plan->device->borders[i].uses) {
      bound.operands[operand] = static_cast<std::byte*>(borders_[i]) + offset;
    }
  }
  recent_.insert(std::move(bound));
}

void DeviceRunner::reserve(const Plan& plan) {
  const DevicePlan& needs = *plan.device;
  while (std::ssize(streams_) < needs.num_streams) streams_.emplace_back(device_.make_stream());
  while (std::ssize(events_) < needs.num_events) events_.emplace_back(device_.make_event(false));
  if (!done_) done_ = device_.make_event(false);
  // Two plans that take turns must not hold more than either has been charged for.
  const size_t held =
      std::max(needs.arena_bytes, arena_bytes_) + std::max(needs.pinned_bytes, pinned_bytes_);
  if (needs.arena_bytes > arena_bytes_ || (plan.device_bytes > 0 && held > charge_.bytes())) {
    free_arena();
    arena_ = device_.allocate(needs.arena_bytes);
    if (!arena_) {
      fail(
          "the GPU is out of memory: the run needs {} bytes there; the most go to {}, with {}. Use "
          "a smaller batch",
          needs.arena_bytes, describe(plan.node(needs.largest_node)), needs.largest_bytes);
    }
    arena_bytes_ = needs.arena_bytes;
  }
  if (needs.pinned_bytes > pinned_bytes_) {
    pinned_.reset();
    pinned_bytes_ = 0;
    pinned_ = device_.allocate_pinned(needs.pinned_bytes);
    pinned_bytes_ = needs.pinned_bytes;
  }
}

bool DeviceRunner::is_needed(const DevicePlan::Copy& copy) const {
  return copy.bytes > 0 && (copy.border == kNone || borders_[copy.border] == nullptr);
}

void* DeviceRunner::staging_for(const DevicePlan::Copy& copy) const {
  return pinned_ && copy.staged ? pinned_->data() + *copy.staged : nullptr;
}

void DeviceRunner::launch(size_t index, const KernelContext& context) {
  const DevicePlan::Queue& queue = plan().device->queues[index];
  DeviceStream& stream = *streams_[0];
  // The device takes one tensor from the pinned memory while this thread puts the next there.
  const auto upload = [&](const DevicePlan::Copy& copy, const void* from) {
    if (void* staging = staging_for(copy)) from = std::memcpy(staging, from, copy.bytes);
    stream.upload(arena_->data() + copy.offset, from, copy.bytes);
  };
  trace_.clear();
  for (size_t i = 0; i < queue.uploads.size(); ++i) {
    const DevicePlan::Copy& copy = queue.uploads[i];
    if (!is_needed(copy)) continue;
    for_node(node(copy.node), [&] {
      trace_.copy(stream, node(copy.node), "Upload", [&] { upload(copy, context.inputs[i]); });
    });
  }
  faults_.assign(queue.num_faults, 0);
  if (!faults_.empty()) upload(queue.zeros, faults_.data());
  enqueue_or_replay(index, context.stop);
}

// Capturing costs more than launching, so a plan that runs only once is never captured.
void DeviceRunner::enqueue_or_replay(size_t index, const StopSignal* stop) {
  const DevicePlan::Queue& queue = plan().device->queues[index];
  constexpr size_t kOneStep = 3;  // with the first and the last, which only wait
  if (run_.trace != nullptr || queue.steps.size() <= kOneStep) return enqueue(queue, stop);
  Bound::Replay& replay = recent_.latest().replays[index];
  if (!replay.work && replay.runs > 0 && replay.runs <= kMaxCaptures) {
    replay.work = streams_[0]->capture([&] { enqueue(queue, nullptr); });
  }
  if (replay.work) {
    streams_[0]->replay(*replay.work);
  } else {
    enqueue(queue, stop);
  }
  replay.runs = std::min(replay.runs, kMaxCaptures) + 1;
}

void DeviceRunner::enqueue(const DevicePlan::Queue& queue, const StopSignal* stop) {
  for (const DevicePlan::Step& step : queue.steps) {
    DeviceStream& stream = *streams_[step.stream];
    for (const int32_t event : step.waits) {
      stream.wait_for(*events_[event]);
      trace_.waited(step.stream, event);
    }
    if (step.computes) {
      if (stop != nullptr) stop->poll();
      void* const* first = &recent_.latest().operands[step.first];
      DeviceOperands operands{.inputs = {first + 1 + step.num_outputs, step.num_inputs},
                              .outputs = {first + 1, step.num_outputs},
                              .workspace = *first};
      if (step.fault != kNone) {
        operands.fault =
            reinterpret_cast<uint64_t*>(arena_->data() + queue.faults.offset) + step.fault;
      }
      for_node(node(step.label.node), [&] {
        trace_.step(stream, step.stream, plan(), step.label,
                    [&] { step.kernel->launch(stream, operands); });
      });
    }
    if (step.event != kNone) {
      stream.record(*events_[step.event]);
      trace_.recorded(step.stream, step.event);
    }
  }
}

// Those that go through the pinned memory, or else the others. Returns whether there were any.
bool DeviceRunner::enqueue_downloads(const DevicePlan::Queue& queue, const KernelContext& context,
                                     bool staged) {
  DeviceStream& stream = *streams_[0];
  bool any = false;
  const auto is_due = [&](const DevicePlan::Copy& copy) {
    return is_needed(copy) && (staging_for(copy) != nullptr) == staged;
  };
  const auto download = [&](const DevicePlan::Copy& copy, void* to) {
    stream.download(staged ? staging_for(copy) : to, arena_->data() + copy.offset, copy.bytes);
    any = true;
  };
  for (size_t i = 0; i < queue.downloads.size(); ++i) {
    const DevicePlan::Copy& copy = queue.downloads[i];
    if (!is_due(copy)) continue;
    for_node(node(copy.node), [&] {
      trace_.copy(stream, node(copy.node), "Download", [&] { download(copy, context.outputs[i]); });
    });
  }
  if (is_due(queue.faults)) download(queue.faults, faults_.data());
  return any;
}

// A copy to ordinary memory may hold its thread, spinning, until its stream gets to it. So those
// are asked for only once the steps are done.
void DeviceRunner::finish(size_t index, const KernelContext& context) {
  const DevicePlan::Queue& queue = plan().device->queues[index];
  if (context.stop != nullptr) context.stop->poll();
  enqueue_downloads(queue, context, /*staged=*/true);
  wait(queue);
  if (context.stop != nullptr) context.stop->poll();
  if (enqueue_downloads(queue, context, /*staged=*/false)) wait(queue);
  const auto unstage = [&](const DevicePlan::Copy& copy, void* to) {
    const void* staging = staging_for(copy);
    if (staging != nullptr && is_needed(copy)) std::memcpy(to, staging, copy.bytes);
  };
  for (size_t i = 0; i < queue.downloads.size(); ++i) {
    unstage(queue.downloads[i], context.outputs[i]);
  }
  unstage(queue.faults, faults_.data());
  // Steps after a faulty one have read its undefined outputs, so the first fault is the cause.
  for (const DevicePlan::Step& step : queue.steps) {
    if (step.fault != kNone && faults_[step.fault] != 0) {
      fail_at(node(step.label.node), step.kernel->explain(faults_[step.fault]));
    }
  }
  trace_.report(*streams_[0]);
}

// A device does not say which of its queued steps failed.
void DeviceRunner::wait(const DevicePlan::Queue& queue) {
  try {
    streams_[0]->record(*done_);
    done_->wait();
  } catch (const Error& error) {
    std::vector<NodeId> nodes;
    for (const DevicePlan::Step& step : queue.steps) {
      if (step.computes) nodes.push_back(step.label.node);
    }
    if (nodes.empty()) throw;
    if (nodes.front() == nodes.back()) fail_at(node(nodes.front()), error.what());
    fail("one of the {} steps from {} to {}: {}", nodes.size(), describe(node(nodes.front())),
         describe(node(nodes.back())), error.what());
  }
}

}  // namespace treadle
