#include "runtime/execute/device_runner.h"

#include <algorithm>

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
}

void DeviceRunner::run(const PlanRef& plan, FunctionRef<void()> execute) {
  check_not_forked();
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
  if (recent_.find([&](const Bound& bound) { return bound.plan == plan; }) != nullptr) return;
  reserve(*plan);
  Bound bound{plan};
  bound.replays.resize(plan->device->queues.size());
  for (const Place& place : plan->device->operands) {
    const bool in_arena = place.kind == Place::Kind::kArena && arena_;
    const uintptr_t base = in_arena ? reinterpret_cast<uintptr_t>(arena_->data()) : 0;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): a constant's offset is its address
    bound.operands.push_back(reinterpret_cast<void*>(base + place.offset));
  }
  recent_.insert(std::move(bound));
}

void DeviceRunner::reserve(const Plan& plan) {
  const DevicePlan& needs = *plan.device;
  while (std::ssize(streams_) < needs.num_streams) streams_.emplace_back(device_.make_stream());
  while (std::ssize(events_) < needs.num_events) events_.emplace_back(device_.make_event(false));
  if (!done_) done_ = device_.make_event(false);
  if (needs.arena_bytes <= arena_bytes_) return;

  free_arena();
  arena_ = device_.allocate(needs.arena_bytes);
  if (!arena_) {
    fail(
        "the GPU is out of memory: the run needs {} bytes there; the most go to {}, with {}. Use a "
        "smaller batch",
        needs.arena_bytes, describe(plan.node(needs.largest_node)), needs.largest_bytes);
  }
  arena_bytes_ = needs.arena_bytes;
}

void DeviceRunner::launch(size_t index, const KernelContext& context) {
  const DevicePlan::Queue& queue = plan().device->queues[index];
  DeviceStream& stream = *streams_[0];
  trace_.clear();
  for (size_t i = 0; i < queue.uploads.size(); ++i) {
    const DevicePlan::Copy& copy = queue.uploads[i];
    if (copy.bytes == 0) continue;
    for_node(node(copy.node), [&] {
      trace_.copy(stream, node(copy.node), "Upload", [&] {
        stream.upload(arena_->data() + copy.offset, context.inputs[i], copy.bytes);
      });
    });
  }
  faults_.assign(queue.num_faults, 0);
  if (!faults_.empty()) {
    stream.upload(arena_->data() + queue.faults_offset, faults_.data(),
                  std::span(faults_).size_bytes());
  }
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
            reinterpret_cast<uint64_t*>(arena_->data() + queue.faults_offset) + step.fault;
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

// A copy to ordinary memory may hold its thread, spinning, until its stream gets to it. So the
// downloads are asked for only once the steps are done.
void DeviceRunner::finish(size_t index, const KernelContext& context) {
  const DevicePlan::Queue& queue = plan().device->queues[index];
  DeviceStream& stream = *streams_[0];
  wait(queue);
  if (context.stop != nullptr) context.stop->poll();
  for (size_t i = 0; i < queue.downloads.size(); ++i) {
    const DevicePlan::Copy& copy = queue.downloads[i];
    if (copy.bytes == 0) continue;
    for_node(node(copy.node), [&] {
      trace_.copy(stream, node(copy.node), "Download", [&] {
        stream.download(context.outputs[i], arena_->data() + copy.offset, copy.bytes);
      });
    });
  }
  if (!faults_.empty()) {
    stream.download(faults_.data(), arena_->data() + queue.faults_offset,
                    std::span(faults_).size_bytes());
  }
  if (!queue.downloads.empty() || !faults_.empty()) wait(queue);
  // Steps after a faulty one have read its undefined outputs, so the first fault is the cause.
  for (const DevicePlan::Step& step : queue.steps) {
    if (step.fault != kNone && faults_[step.fault] != 0) {
      fail_at(node(step.label.node), step.kernel->explain(faults_[step.fault]));
    }
  }
  trace_.report(stream);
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
