#include "runtime/execute/split.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "runtime/plan/redzones.h"

namespace treadle {
namespace {

// `outer` has the split's scratch, its outputs and its inputs.
void* address_of(const Place& place, const Plan::Split& split, void* const* outer, int64_t image,
                 std::byte* arena) {
  const auto within = [&](void* batch, size_t stride) {
    return static_cast<std::byte*>(batch) + image * stride + place.offset;
  };
  void* const* outputs = outer + 1;
  void* const* inputs = outputs + split.output_strides.size();
  switch (place.kind) {
    case Place::Kind::kArena: return arena + place.offset;
    case Place::Kind::kResult:
      return within(outputs[place.index], split.output_strides[place.index]);
    case Place::Kind::kArgument:
      return within(inputs[place.index], split.input_strides[place.index]);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): a constant's offset is its address
    default: return reinterpret_cast<void*>(place.offset);
  }
}

}  // namespace

bool SplitRunner::work(const Plan& plan, size_t step, void* const* operands, const Worker& worker,
                       StepRunner run_step, FunctionRef<void()> offer) {
  const Plan::Split& split = plan.splits[plan.parts[step]];
  void* const* outer = operands + plan.steps[step].first;
  if (!started_.exchange(true)) {
    if (run_.trace != nullptr) start_ns_ = TraceRecorder::now();
    open_written(plan, plan.steps[step], operands);
    widening_.emplace(*run_.job, plan.steps[step].time_slices);
    start(plan, split, static_cast<std::byte*>(outer[0]), offer);
  }
  Lane& lane = take_lane(worker.index());
  try {
    for (bool more = lane.image != kNone || take_image(lane); more; more = take_image(lane)) {
      std::ranges::transform(split.body->operands, lane.operands.begin(), [&](const Place& place) {
        return address_of(place, split, outer, lane.image, lane.arena);
      });
      for (; lane.step < split.body->steps.size(); ++lane.step) {
        if (failed_) return false;
        if (!run_.job->may_stay(worker)) {
          {
            const std::scoped_lock lock(lock_);
            lane.waits = true;
          }
          offer();
          return false;
        }
        run_.job->call_for_help(1);  // there may be room now for a lane that waits
        run_step(lane.step, lane.operands.data(), lane.threads);
      }
    }
  } catch (...) {
    failed_ = true;
    throw;
  }
  return end_lane();
}

int SplitRunner::lanes_wanted(const Plan& plan, const Plan::Split& split) const {
  const SessionContext& session = run_.session;
  const size_t limit = session.memory.limit().bytes();
  // The run can do without further lanes, so they must leave most of the limit to other runs.
  const size_t room = std::min(limit / 8, limit - plan.bytes());
  const size_t arenas = 1 + room / std::max<size_t>(split.body->arena_bytes, 1);
  const int threads = std::min({session.intra_op, run_.job->concurrency(), run_.job->width()});
  return static_cast<int>(
      std::min<size_t>({arenas, static_cast<size_t>(split.images), static_cast<size_t>(threads)}));
}

void SplitRunner::start(const Plan& plan, const Plan::Split& split, std::byte* scratch,
                        FunctionRef<void()> offer) {
  const size_t bytes = split.body->arena_bytes;
  for (num_lanes_ = lanes_wanted(plan, split); num_lanes_ > 1 && bytes > 0; num_lanes_ /= 2) {
    try {
      arenas_ = static_cast<std::byte*>(run_.memory->allocate((num_lanes_ - 1) * bytes));
      arenas_bytes_ = (num_lanes_ - 1) * bytes;
      break;
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): other runs hold the room
    }
  }
  while (std::ssize(lanes_) < num_lanes_) lanes_.emplace_back(static_cast<int16_t>(lanes_.size()));
  for (int i = 0; i < num_lanes_; ++i) {
    Lane& lane = lanes_[i];
    lane.arena = i == 0 ? scratch : arenas_ + (i - 1) * bytes;
    poison(lane.arena, bytes);  // each step opens what it writes
    lane.operands.resize(split.body->operands.size());
    lane.images = share_of(split.images, i, num_lanes_);
    lane.image = kNone;
    lane.waits = true;
  }
  images_left_ = split.images;
  lanes_left_ = num_lanes_;
  run_.job->add_to_limit(num_lanes_ - 1);  // towards `inter_op`, the lanes are one step
  for (int i = 1; i < num_lanes_; ++i) offer();
  run_.job->call_for_help();
}

// If it can, a thread gets the same lane in each run, and with it the same images and memory.
SplitRunner::Lane& SplitRunner::take_lane(int thread) {
  const std::scoped_lock lock(lock_);
  int index = thread % num_lanes_;
  while (!lanes_[index].waits) index = (index + 1) % num_lanes_;
  lanes_[index].waits = false;
  return lanes_[index];
}

// The lane's last image, if any, is done.
bool SplitRunner::take_image(Lane& lane) {
  const std::scoped_lock lock(lock_);
  if (lane.image != kNone) --images_left_;
  lane.step = 0;
  if (lane.images.size() > 0) {
    lane.image = lane.images.begin++;
  } else {
    const auto left = [](const Lane& other) { return other.images.size(); };
    Lane& fullest =
        *std::ranges::max_element(lanes_.begin(), lanes_.begin() + num_lanes_, {}, left);
    lane.image = left(fullest) > 0 ? --fullest.images.end : kNone;
  }
  if (images_left_ < num_lanes_) {
    share_threads();
  } else {
    lane.threads = {lane.index, static_cast<int16_t>(num_lanes_)};
  }
  return lane.image != kNone;
}

// Those of the lanes that have ended go to the rest.
void SplitRunner::share_threads() {
  int16_t index = 0;
  for (int i = 0; i < num_lanes_; ++i) {
    if (lanes_[i].image != kNone) lanes_[i].threads = {index++, static_cast<int16_t>(images_left_)};
  }
}

bool SplitRunner::end_lane() {
  if (--lanes_left_ > 0) {
    run_.job->add_to_limit(-1);
    return false;
  }
  reset();
  return true;
}

void SplitRunner::reset() noexcept {
  if (arenas_bytes_ > 0) {
    unpoison(arenas_, arenas_bytes_);
    run_.memory->deallocate(arenas_, std::exchange(arenas_bytes_, 0));
  }
  widening_.reset();
  started_ = false;
  failed_ = false;
}

}  // namespace treadle
