#include "runtime/schedule/parallel_region.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace treadle {
namespace {

constexpr int kChildren = 4;

// A range's word counts the pieces taken from either end in this many bits. The rest is the epoch.
constexpr int kClaimBits = 10;
constexpr uint64_t kMostClaims = ParallelRegion::kMostInRange;
constexpr int kEpochShift = 2 * kClaimBits;

// How many ranges one child of the root covers.
int top_span(int ranges) {
  int span = 1;
  while (span * kChildren < ranges) span *= kChildren;
  return span;
}

// All that a task refers to lies close together on its owner's stack: the pool, the kernel's
// closure and its context. Following those pointers would fetch a dozen lines from the other core
// one after another, and this fetches them side by side.
void prefetch_frames_around(const void* closure) {
  constexpr int kBytes = 1280;
  for (int offset = 0; offset < kBytes; offset += 64) {
    __builtin_prefetch(static_cast<const char*>(closure) + offset);
  }
}

}  // namespace

void ParallelRegion::open(Interval pieces, Sharing sharing, FunctionRef<void()> task) {
  const auto [ranges, exclusive, most_stolen, group] = sharing;
  // Once the epochs have run out, they start again on ranges that bear none of them.
  const bool wraps = (last_epoch_ + 1) >> (64 - kEpochShift) != 0;
  if (wraps) last_epoch_ = 0;
  if (wraps || tables_.empty() || std::ssize(tables_.back()) < ranges) {
    tables_.emplace_back(std::bit_ceil(static_cast<size_t>(ranges)));
  }
  awaited_ += static_cast<uint32_t>(ceil_div(ranges, top_span(ranges)));
  task_ = task;
  // The epoch is 0 meanwhile, so a visitor that reads any of these too late finds that it changed.
  first_.store(pieces.begin, std::memory_order_release);
  count_.store(static_cast<int32_t>(pieces.size()), std::memory_order_release);
  lines_.store(tables_.back().data(), std::memory_order_release);
  ranges_.store(static_cast<int16_t>(ranges), std::memory_order_release);
  group_.store(group, std::memory_order_relaxed);
  exclusive_.store(exclusive, std::memory_order_release);
  most_stolen_.store(static_cast<int16_t>(most_stolen), std::memory_order_relaxed);
  frames_.store(task.object(), std::memory_order_relaxed);
  epoch_ = ++last_epoch_;
}

ParallelRegion::Seat::Seat(ParallelRegion& region) {
  if (!region.exclusive_) return;
  guests_ = &region.guests_;
  granted_ = ++*guests_ < region.ranges_;
}

ParallelRegion::Visit::Visit(ParallelRegion& region, int thread)
    : region_(region),
      epoch_(region.epoch_),
      first_(region.first_),
      count_(region.count_),
      lines_(region.lines_),
      ranges_(region.ranges_) {
  if (region.epoch_ != epoch_) epoch_ = 0;
  if (epoch_ == 0) return;
  home_ = thread / region.group_.load().count % ranges_;
  prefetch_frames_around(region.frames_);
}

bool ParallelRegion::Visit::find_range() {
  if (epoch_ == 0) return false;
  if (claim(home_, /*is_first=*/true)) return true;
  if (search(0, top_span(ranges_))) return true;
  uint64_t open = epoch_;
  if (region_.epoch_ == open) region_.epoch_.compare_exchange_strong(open, 0);
  return false;
}

// Looks through the children of a node, which cover `span` ranges each, the thread's own first.
bool ParallelRegion::Visit::search(int first, int span) {
  for (int i = 0; i < kChildren; ++i) {
    const int child = first + (home_ / span + i) % kChildren * span;
    if (child >= ranges_) continue;
    if (span == 1) {
      if (claim(child, /*is_first=*/true)) return true;
      continue;
    }
    const int inner = span / kChildren;
    std::atomic<uint64_t>* drained_in =
        child + inner < ranges_ ? &lines_[child + inner].drained_in : nullptr;
    if (region_.epoch_ != epoch_) return false;
    if (drained_in != nullptr && *drained_in >= epoch_) continue;
    if (search(child, inner)) return true;
    // Nothing depends on when a hint is seen.
    if (drained_in != nullptr) drained_in->store(epoch_, std::memory_order_relaxed);
  }
  return false;
}

bool ParallelRegion::Visit::claim(int range, bool is_first) {
  const Interval pieces = share_of(count_, range, ranges_);
  std::atomic<uint64_t>& word = lines_[range].taken;
  for (uint64_t seen = word;;) {
    if (seen >> kEpochShift > epoch_) return false;
    const uint64_t taken = std::max(seen, epoch_ << kEpochShift);
    const auto front = static_cast<int64_t>(taken >> kClaimBits & kMostClaims);
    const auto back = static_cast<int64_t>(taken & kMostClaims);
    const int64_t left = pieces.size() - front - back;
    if (left == 0) return false;
    if (is_first) from_front_ = front == 0;
    // A thief leaves most of them, since it may not be the only one, or the faster.
    const int64_t count = from_front_ ? 1 : std::clamp<int64_t>(left / 4, 1, region_.most_stolen_);
    if (!word.compare_exchange_weak(seen, taken + (from_front_ ? 1 << kClaimBits : count))) {
      continue;
    }
    const int64_t first = first_ + (from_front_ ? pieces.begin + front : pieces.end - back - count);
    held_ = {first, first + count};
    range_ = range;
    return true;
  }
}

void ParallelRegion::Visit::run() {
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): a loop has been opened
  const FunctionRef<void()> task = *region_.task_;
  task();
  report();
}

std::optional<int64_t> ParallelRegion::Visit::next() {
  if (!holds_piece() && !claim(range_, /*is_first=*/false)) return std::nullopt;
  ++pieces_run_;
  return held_.begin++;
}

// Whoever completes a counter resets it, as no other thread touches it before the next loop.
void ParallelRegion::Visit::report() {
  const int64_t pieces = share_of(count_, range_, ranges_).size();
  if (const int64_t run = std::exchange(pieces_run_, 0); run < pieces) {
    if (lines_[range_].pieces_done.fetch_add(run) + run < pieces) return;
    lines_[range_].pieces_done = 0;
  }
  for (int span = 1; span * kChildren < ranges_; span *= kChildren) {
    const int first = range_ - range_ % (span * kChildren);
    const int64_t children = std::min<int64_t>(ceil_div(ranges_ - first, span), kChildren);
    if (children == 1) continue;
    std::atomic<int>& done = lines_[first + span].children_done;
    if (++done < children) return;
    done = 0;
  }
  ++region_.arrivals_;
  region_.finished_.notify();
}

}  // namespace treadle
