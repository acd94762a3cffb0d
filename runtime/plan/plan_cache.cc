#include "runtime/plan/plan_cache.h"

#include <algorithm>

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
  if (plan.device) {
    for (const auto& queue : plan.device->queues) bytes += queue.steps.size() * kPerStep;
  }
  for (const PlanKey::Guard& guard : plan.key.guards) bytes += guard.contents.bytes();
  return bytes;
}

}  // namespace

PlanRef PlanCache::find(const Stage& stage, std::span<const Argument> arguments, bool parallel) {
  const uint64_t hash = hash_of(stage, arguments);
  const auto lock = lock_briefly(this);
  for (auto [at, end] = index_.equal_range(hash); at != end; ++at) {
    const auto entry = at->second;
    if (entry->parallel == parallel && entry->plan->is_for(stage, arguments)) {
      entries_.splice(entries_.begin(), entries_, entry);
      return entry->plan;
    }
  }
  return nullptr;
}

void PlanCache::insert(const PlanRef& plan, std::span<const Argument> arguments, bool parallel) {
  while (drop_oldest(kMaxPlans - 1, kMaxBytes)) continue;
  size_t bytes = estimate_bytes(*plan);
  // A plan keeps its routine alive, long after the session has forgotten those fetches.
  const Routine& routine = *plan->stage->routine;
  if (!holds(routine)) bytes += routine.function->nodes.size() * kPerNode;
  std::optional<Charge> charge = account_.take_if_free(bytes);
  while (!charge && drop_oldest()) charge = account_.take_if_free(bytes);
  if (!charge) return;
  std::list<Entry> outside;  // made before the lock is taken
  outside.push_back({plan, hash_of(*plan->stage, arguments), parallel, *std::move(charge)});
  const auto lock = lock_briefly(this);
  index_.emplace(outside.front().hash, outside.begin());
  bytes_ += bytes + plan->table_bytes;
  entries_.splice(entries_.begin(), outside);
}

bool PlanCache::holds(const Routine& routine) const {
  const auto lock = lock_briefly(this);
  return std::ranges::any_of(
      entries_, [&](const Entry& entry) { return entry.plan->stage->routine.get() == &routine; });
}

bool PlanCache::drop_oldest(size_t kept_plans, size_t kept_bytes) noexcept {
  std::list<Entry> outside;  // destroyed after the lock is released
  const auto lock = lock_briefly(this);
  if (entries_.size() <= kept_plans && bytes_ <= kept_bytes) return false;
  const auto oldest = std::prev(entries_.end());
  auto at = index_.equal_range(oldest->hash).first;
  while (at->second != oldest) ++at;
  index_.erase(at);
  bytes_ -= oldest->charge.bytes() + oldest->plan->table_bytes;
  outside.splice(outside.end(), entries_, oldest);
  return true;
}

}  // namespace treadle
