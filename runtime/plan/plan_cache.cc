#include "runtime/plan/plan_cache.h"

#include <optional>

#include "graph/base/fork_safety.h"
#include "runtime/plan/device_plan.h"

namespace treadle {
namespace {

// Of the stage, and the shapes that it is sure to read.
uint64_t hash_of(const Stage& stage, std::span<const Argument> arguments) {
  auto hash = static_cast<uint64_t>(reinterpret_cast<uintptr_t>(stage.routine.get()));
  const auto mix = [&](uint64_t value) {
    hash = (hash ^ value) * 0x9e3779b97f4a7c15 + (hash >> 29);
  };
  const Wiring& wiring = stage.routine->wiring;
  const auto mix_shape = [&](SlotId slot) {
    if (wiring.is_on_demand(slot) || wiring.slots[slot].readers.empty() ||
        arguments[slot].kind != Argument::Kind::kTensor) {
      return;
    }
    for (const int64_t size : arguments[slot].shape) mix(size);
  };
  if (stage.first) {
    for (SlotId slot = 0; slot < stage.routine->function->num_arguments; ++slot) mix_shape(slot);
    return hash;
  }
  for (const NodeId node : stage.nodes) {
    mix(node);
    for (const SlotId slot : wiring.nodes[node].inputs) mix_shape(slot);
  }
  return hash;
}

constexpr size_t kPerNode = 768;  // with its name, attributes, op and edges

// Apart from its tables, which it has charged itself.
size_t estimate_bytes(const Plan& plan) {
  constexpr size_t kPerStep = 1024;  // a kernel, its operands and its label
  size_t bytes = sizeof(Plan) + plan.steps.size() * kPerStep +
                 std::span(plan.operands).size_bytes() + std::span(plan.key.inputs).size_bytes() +
                 std::span(plan.exports).size_bytes();
  for (const Plan::Split& split : plan.splits) bytes += estimate_bytes(*split.body);
  if (plan.device) {
    for (const auto& queue : plan.device->queues) bytes += queue.steps.size() * kPerStep;
  }
  for (const PlanKey::Assumption& assumption : plan.key.assumptions) {
    bytes += assumption.contents.bytes();
  }
  return bytes;
}

}  // namespace

PlanRef PlanCache::find(const Stage& stage, std::span<const Argument> arguments, bool parallel) {
  const uint64_t hash = hash_of(stage, arguments);
  const auto lock = lock_briefly(this);
  const auto matches = [&](const Entry& entry) {
    return entry.parallel == parallel && entry.plan->is_for(stage, arguments);
  };
  const Entry* found = entries_.find(matches, hash);
  return found != nullptr ? found->plan : nullptr;
}

void PlanCache::insert(const PlanRef& plan, std::span<const Argument> arguments, bool parallel) {
  while (drop_oldest(kMaxBytes)) continue;
  size_t bytes = estimate_bytes(*plan);
  // A plan keeps its routine alive, long after the session has forgotten those fetches.
  const Routine& routine = *plan->stage->routine;
  if (!holds(routine)) bytes += routine.function->nodes.size() * kPerNode;
  std::optional<Charge> charge = account_.take_if_free(bytes);
  while (!charge && drop_oldest()) charge = account_.take_if_free(bytes);
  if (!charge) return;
  const uint64_t hash = hash_of(*plan->stage, arguments);
  std::optional<Entry> oldest;  // destroyed after the lock is released
  const auto lock = lock_briefly(this);
  oldest = entries_.take_oldest_beyond(
      kMaxPerStage - 1, [&](const Entry& entry) { return *entry.plan->stage == *plan->stage; });
  if (auto pushed_out = entries_.insert({plan, parallel, *std::move(charge)}, hash)) {
    oldest = std::move(pushed_out);
  }
  bytes_ += entries_.latest().bytes() - (oldest ? oldest->bytes() : 0);
}

bool PlanCache::holds(const Routine& routine) const {
  const auto lock = lock_briefly(this);
  return entries_.contains(
      [&](const Entry& entry) { return entry.plan->stage->routine.get() == &routine; });
}

bool PlanCache::drop_oldest(size_t kept_bytes) noexcept {
  std::optional<Entry> oldest;  // destroyed after the lock is released
  const auto lock = lock_briefly(this);
  if (bytes_ > kept_bytes) oldest = entries_.take_oldest();
  if (oldest) bytes_ -= oldest->bytes();
  return oldest.has_value();
}

}  // namespace treadle
