#include "runtime/execute/frame.h"

#include <algorithm>
#include <cstring>

#include "runtime/execute/device_runner.h"
#include "runtime/execute/loop.h"
#include "runtime/plan/guards.h"

namespace treadle {
namespace {

constexpr size_t kLargeTables = size_t{64} << 10;

// Stands for the elements of an empty tensor, so that no kernel is given a null pointer.
constinit std::max_align_t nothing{};

template <class T>
void grow(std::vector<T>& elements, size_t size) {
  if (elements.size() < size) elements.resize(size);
}

}  // namespace

Frame::Frame(Run& run, std::vector<Argument>& slots, DeviceRunner* device)
    : run_(run), slots_(slots), device_(device) {}
Frame::~Frame() = default;

const Plan& Frame::find_plan(const StageRef& stage, bool parallel) {
  auto* found = std::ranges::find_if(recent_, [&](const Recent& recent) {
    if (recent.parallel != parallel) return false;
    if (recent.plan) return recent.plan->is_for(*stage, slots_);
    PlanRef large = recent.large.lock();
    if (large && large->is_for(*stage, slots_)) large_ = std::move(large);
    return large_ != nullptr;
  });
  if (found == recent_.end()) {
    PlanRef made = run_.session.plan_for(stage, slots_, parallel, run_.stop);
    if (made->table_bytes > kLargeTables) large_.swap(made);
    found = &recent_.back();
    *found = {std::move(made), large_, parallel};
  }
  if (found != recent_.begin()) {
    std::rotate(recent_.begin(), found, found + 1);
    bound_ = false;
  }
  return *plan();
}

void Frame::reserve() {
  const Plan& plan = *this->plan();
  SessionContext& session = run_.session;
  grow(boxes_, plan.num_boxes);
  for (const auto [box, bytes] : plan.blocks) {
    boxes_[box].block = allocate_block(bytes, run_.memory.get());
    boxes_[box].data = boxes_[box].block.get();
  }
  if (plan.arena_bytes > 0) {
    const bool takes_more = plan.num_boxes > std::ssize(plan.blocks);  // as its steps run
    void* arena = takes_more ? run_.memory->allocate(plan.arena_bytes)
                             : run_.memory->allocate_briefly(plan.arena_bytes);
    bound_ = bound_ && arena == arena_;
    arena_ = static_cast<std::byte*>(arena);
    arena_bytes_ = plan.arena_bytes;
    poison(arena_, arena_bytes_);  // each step opens what it writes
  }
  if (plan.device) device_->charge(plan);
  // Spare results are counted already, and may be what the new ones are written to.
  session.memory.require_room(plan.result_bytes -
                              std::min(plan.result_bytes, session.spare_results.bytes()));
}

void* Frame::address_of(const Place& place) {
  void* base = nullptr;
  switch (place.kind) {
    case Place::Kind::kConstant: break;
    case Place::Kind::kArena: base = arena_; break;
    case Place::Kind::kArgument: base = slots_[place.index].operand(); break;
    case Place::Kind::kResult: base = results_[place.index]; break;
    case Place::Kind::kBlock: base = boxes_[place.index].data; break;
    case Place::Kind::kObject: return &boxes_[place.index].block;
    case Place::Kind::kBox: return &boxes_[place.index];
  }
  const uintptr_t address = reinterpret_cast<uintptr_t>(base) + place.offset;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a constant's offset is its address
  return address == 0 ? &nothing : reinterpret_cast<void*>(address);
}

void Frame::bind() {
  const Plan& plan = *this->plan();
  if (!plan.exports.empty()) grow(slots_, plan.stage->routine->wiring.slots.size());
  grow(operands_, plan.operands.size());
  grow(results_, plan.results.size());
  if (progress_.size() < plan.vertices.size()) {
    progress_ = std::vector<Progress>(plan.vertices.size());
  }
  while (loops_.size() < plan.loops.size()) loops_.push_back(std::make_unique<LoopRunner>(run_));
  for (size_t i = 0; i < plan.operands.size(); ++i) {
    if (!plan.operands[i].is_external()) operands_[i] = address_of(plan.operands[i]);
  }
  bound_ = true;
}

const StageRef& Frame::run(Results* results, const KernelContext& context) {
  if (!bound_) bind();
  const Plan& plan = *this->plan();
  for (int i = 0; i < std::ssize(plan.results); ++i) {
    results_[i] = results->place(i, plan.results[i]);
  }
  for (const uint32_t i : plan.external) operands_[i] = address_of(plan.operands[i]);
  for (const PlanKey::Input& input : plan.key.inputs) {
    if (input.same_object && !input.stays) slots_[input.slot].release();
  }

  if (run_.trace != nullptr) run_.trace->begin(this->plan(), plan.stage->in_loop);
  const auto steps = [&] { execute(plan, operands_.data(), progress_, *this, run_, context); };
  if (plan.device) {
    device_->run(this->plan(), steps);
  } else {
    steps();
  }

  for (const PlanKey::Input& input : plan.key.inputs) {
    slots_[input.slot].reads = input.reads_after;
    if (!input.stays) slots_[input.slot].clear();
  }
  const StageRef& next = large_ ? after_large_ = plan.next : plan.next;
  release();
  return next;
}

void Frame::transfer(const Plan::Transfer& from, Argument& to) {
  using Kind = Argument::Kind;
  const auto& [kind, takes, place, type] = from;
  to.kind = kind;
  if (kind == Kind::kDead || kind == Kind::kFinished) return;
  if (kind == Kind::kConstant) {  // which may outlive the plan
    std::memcpy(to.resize(type.dtype, type.shape, run_.memory.get()), address_of(place),
                type.bytes());
    return;
  }
  to.dtype = type.dtype;
  to.shape = type.shape;
  to.data = address_of(place);
  if (kind == Kind::kWeights) return;
  Box& source = place.kind == Place::Kind::kArgument ? slots_[place.index] : boxes_[place.index];
  if (place.kind == Place::Kind::kBox) {
    to.dtype = source.dtype;
    to.shape = source.shape;
    to.data = source.data;
  }
  to.block = takes ? std::move(source.block) : source.block;
}

bool Frame::loop(int32_t part, const KernelContext& context) {
  const Plan::Loop& loop = plan()->loops[part];
  const auto input = [&](size_t i, Argument& to) { transfer(loop.inputs[i], to); };
  return loops_[part]->run(loop, input, boxes_.data() + loop.first_box,
                           /*may_yield=*/!plan()->stage->in_loop, context);
}

void Frame::launch(int32_t part, const KernelContext& context) { device_->launch(part, context); }
void Frame::finish(int32_t part, const KernelContext& context) { device_->finish(part, context); }

void Frame::branch() {
  for (const Plan::Export& output : plan()->exports) {
    transfer(output.from, slots_[output.slot]);
    slots_[output.slot].reads = output.reads;
  }
}

void Frame::release() noexcept {
  for (Box& box : boxes_) box.release();
  if (arena_bytes_ > 0) {
    unpoison(arena_, arena_bytes_);
    run_.memory->deallocate(arena_, std::exchange(arena_bytes_, 0));
  }
  large_.reset();
}

void Frame::abandon() noexcept {
  for (const auto& loop : loops_) loop->abandon();
  release();
}

}  // namespace treadle
