#include "runtime/execute/bound_plan.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "runtime/execute/device_runner.h"
#include "runtime/execute/loop.h"
#include "runtime/execute/split.h"
#include "runtime/execute/step_pool.h"
#include "runtime/plan/redzones.h"

namespace treadle {
namespace {

constexpr size_t kLargeTables = size_t{64} << 10;

// Stands for the elements of an empty tensor, so that no kernel is given a null pointer.
constinit std::max_align_t nothing{};

void* offset_from(void* base, uintptr_t offset) {
  const uintptr_t address = reinterpret_cast<uintptr_t>(base) + offset;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a constant's offset is its address
  return address == 0 ? &nothing : reinterpret_cast<void*>(address);
}

template <class T>
void grow(std::vector<T>& elements, size_t size) {
  if (elements.size() < size) elements.resize(size);
}

}  // namespace

BoundPlan::BoundPlan(Run& run, std::vector<Argument>& slots, DeviceRunner* device, bool in_loop)
    : run_(run), slots_(slots), device_(device), in_loop_(in_loop) {}
BoundPlan::~BoundPlan() = default;

const Plan& BoundPlan::find_plan(const StageRef& stage, bool parallel) {
  const auto matches = [&](const Recent& recent) {
    if (recent.parallel != parallel) return false;
    if (recent.plan) {
      return recent.plan->is_for(*stage, slots_, same_invariants_ && recent.plan.get() == plan_);
    }
    PlanRef large = recent.large.lock();
    if (large && large->is_for(*stage, slots_)) large_ = std::move(large);
    return large_ != nullptr;
  };
  if (recent_.find(matches) == nullptr) {
    plan_ = nullptr;  // the new one may get its address
    PlanRef made;
    with_threads(run_, [&](const KernelContext& threads) {
      made = run_.session.plan_for(stage, slots_, parallel, run_.stop, threads);
    });
    if (made->table_bytes > kLargeTables) large_.swap(made);
    recent_.insert({std::move(made), large_, parallel});
  }
  if (plan_ != plan_ref().get()) {
    release(/*keep_small=*/false);  // another plan has other uses for the heap values
    plan_ = plan_ref().get();
    bound_ = false;
    brief_runs_ = {};
  }
  same_invariants_ = in_loop_;
  return *plan_;
}

void BoundPlan::reserve() {
  const Plan& plan = *plan_;
  SessionContext& session = run_.session;
  if (!bound_) grow(heap_values_, plan.num_heap_values);
  for (const auto [heap_value, bytes] : plan.blocks) {
    heap_values_[heap_value].allocate(bytes, run_.memory.get());
  }
  if (plan.arena_bytes > arena_bytes_) {
    const bool takes_more = plan.num_heap_values > std::ssize(plan.blocks);  // as its steps run
    void* arena = takes_more || (in_loop_ && plan.arena_bytes <= HeapValue::kSmall)
                      ? run_.memory->allocate(plan.arena_bytes)
                      : run_.memory->allocate_briefly(plan.arena_bytes);
    bound_ = bound_ && arena == arena_;
    arena_ = static_cast<std::byte*>(arena);
    arena_bytes_ = plan.arena_bytes;
  }
  poison(arena_, arena_bytes_);  // each step opens what it writes
  if (device_ != nullptr && plan.device) device_->charge(plan);
  if (plan.result_bytes == 0) return;
  // Spare results are counted already, and may be what the new ones are written to.
  session.memory.require_room(plan.result_bytes -
                              std::min(plan.result_bytes, session.spare_results.bytes()));
}

// Null for a place that stays where it is while the bound plan is bound.
inline void* const* BoundPlan::base_of(const Place& place) {
  if (place.kind == Place::Kind::kBlock) return &heap_values_[place.index].data;
  if (place.kind == Place::Kind::kResult) return &results_[place.index];
  if (place.kind != Place::Kind::kArgument || is_object(slots_[place.index].dtype)) return nullptr;
  return &slots_[place.index].data;
}

inline void* BoundPlan::address_of(const Place& place) {
  switch (place.kind) {
    case Place::Kind::kConstant: return offset_from(nullptr, place.offset);
    case Place::Kind::kArena: return offset_from(arena_, place.offset);
    case Place::Kind::kArgument: return offset_from(slots_[place.index].operand(), place.offset);
    case Place::Kind::kObject: return &heap_values_[place.index].block;
    case Place::Kind::kDynamic: return &heap_values_[place.index];
    default: return offset_from(*base_of(place), place.offset);
  }
}

void BoundPlan::bind() {
  const Plan& plan = *plan_;
  if (!plan.exports.empty()) grow(slots_, plan.stage->routine->wiring.slots.size());
  grow(operands_, plan.operands.size());
  grow(results_, plan.results.size());
  if (progress_.size() < plan.vertices.size()) {
    progress_ = std::vector<Progress>(plan.vertices.size());
  }
  while (loops_.size() < plan.loops.size()) loops_.push_back(std::make_unique<LoopRunner>(run_));
  while (splits_.size() < plan.splits.size()) {
    splits_.push_back(std::make_unique<SplitRunner>(run_));
  }
  relocations_.clear();
  for (size_t i = 0; const Place& place : plan.operands) {
    void*& operand = operands_[i++] = address_of(place);
    if (void* const* base = base_of(place)) relocations_.push_back({&operand, base, place.offset});
  }
  bound_slots_ = slots_.data();
  bound_ = true;
}

inline void BoundPlan::place_results(const Results& results) {
  const Plan& plan = *plan_;
  if (plan.device) device_results_.assign(plan.results.size(), nullptr);
  for (int i = 0; i < std::ssize(plan.results); ++i) {
    const ResultRoom room =
        results(i, plan.results[i], plan.device && plan.device->is_border_result[i]);
    results_[i] = room.data;
    if (room.on_device) device_results_[i] = room.data;
  }
}

const StageRef& BoundPlan::run(const Results* results, const KernelContext& context) {
  if (!bound_ || bound_slots_ != slots_.data()) bind();
  const Plan& plan = *plan_;
  if (device_ != nullptr) device_->download_arguments(plan, slots_);
  if (!plan.results.empty()) place_results(*results);
  for (const auto& [operand, base, offset] : relocations_) *operand = offset_from(*base, offset);
  for (const PlanKey::Use& use : plan.key.uses) {
    if (use.duplicate && !use.stays) slots_[use.slot].release();
  }

  if (run_.trace != nullptr) run_.trace->begin(plan_ref());
  const auto steps = [&] { execute(plan, operands_.data(), progress_, *this, run_, context); };
  if (plan.device) {
    device_->run(plan_ref(), slots_, device_results_, steps);
  } else {
    steps();
  }

  for (const PlanKey::Use& use : plan.key.uses) {
    slots_[use.slot].reads = use.reads_after;
    if (!use.stays) slots_[use.slot].clear(in_loop_);
  }
  const StageRef& next = large_ ? after_large_ = plan.next : plan.next;
  release(in_loop_);
  large_.reset();
  return next;
}

void BoundPlan::transfer(const Plan::Transfer& from, Argument& to) {
  using Kind = Argument::Kind;
  const auto& [kind, takes, place, type] = from;
  to.kind = kind;
  if (kind == Kind::kDead || kind == Kind::kFinished) return;
  if (kind == Kind::kConstant) {  // which may outlive the plan
    std::memcpy(to.resize(type.dtype, type.shape, run_.memory.get()), address_of(place),
                type.bytes());
    return;
  }
  const HeapValue* dynamic =
      place.kind == Place::Kind::kDynamic ? &heap_values_[place.index] : nullptr;
  to.dtype = dynamic != nullptr ? dynamic->dtype : type.dtype;
  to.shape = dynamic != nullptr ? dynamic->shape : type.shape;
  to.data = dynamic != nullptr ? dynamic->data : address_of(place);
  if (kind == Kind::kWeights) return;
  HeapValue& source =
      place.kind == Place::Kind::kArgument ? slots_[place.index] : heap_values_[place.index];
  takes ? to.take(source) : to.share(source);
}

bool BoundPlan::loop(int32_t part, const KernelContext& context) {
  const Plan::Loop& loop = plan_->loops[part];
  const auto input = [&](size_t i, Argument& to) { transfer(loop.inputs[i], to); };
  return loops_[part]->run(loop, input, heap_values_.data() + loop.first_heap_value,
                           /*may_yield=*/!in_loop_, context);
}

void BoundPlan::branch() {
  for (const Plan::Export& output : plan_->exports) {
    transfer(output.from, slots_[output.slot]);
    slots_[output.slot].reads = output.reads;
  }
}

void BoundPlan::release(bool keep_small) noexcept {
  for (HeapValue& heap_value : heap_values_) heap_value.release(keep_small);
  if (arena_bytes_ > (keep_small ? HeapValue::kSmall : 0)) {
    unpoison(arena_, arena_bytes_);
    run_.memory->deallocate(arena_, std::exchange(arena_bytes_, 0));
  }
}

void BoundPlan::abandon() noexcept {
  for (const auto& loop : loops_) loop->abandon();
  for (const auto& split : splits_) split->reset();
  same_invariants_ = false;
  release(/*keep_small=*/false);
  large_.reset();
}

}  // namespace treadle
