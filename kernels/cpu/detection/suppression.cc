// Non-maximum suppression: boxes are taken best first, unless they overlap one that was taken.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <span>

#include "graph/base/fail.h"
#include "kernels/cpu/base/heap_value.h"
#include "kernels/cpu/base/kernel_for.h"
#include "kernels/cpu/base/stop_signal.h"

namespace treadle {
namespace {

struct Box {
  // The corners may come in either order.
  explicit Box(const float* corners)
      : top(std::min(corners[0], corners[2])),
        left(std::min(corners[1], corners[3])),
        bottom(std::max(corners[0], corners[2])),
        right(std::max(corners[1], corners[3])),
        area((bottom - top) * (right - left)) {}

  float top, left, bottom, right, area;
};

// The boxes that have been taken, laid out so that compilers compare a vector of them at once.
class Taken {
 public:
  static size_t bytes_for(int64_t boxes) { return ceil_div(boxes, kLanes) * sizeof(Block); }

  explicit Taken(void* memory) : blocks_(static_cast<Block*>(memory)) {}

  void add(const Box& box) {
    Block& block = blocks_[size_ / kLanes];
    const int64_t lane = size_++ % kLanes;
    if (lane == 0) block = {};  // a box with no area overlaps nothing
    block.top[lane] = box.top;
    block.left[lane] = box.left;
    block.bottom[lane] = box.bottom;
    block.right[lane] = box.right;
    block.area[lane] = box.area;
    are_finite_ = are_finite_ && std::isfinite(box.area);
  }

  bool are_finite() const { return are_finite_; }

  // The area of the intersection over that of the union.
  float overlap(const Box& box, int64_t index) const {
    const Block& block = blocks_[index / kLanes];
    const int64_t lane = index % kLanes;
    return box.area <= 0 || block.area[lane] <= 0 ? 0 : block.overlap(box, lane);
  }

  // `threshold` is not negative. Boxes of like scores tend to be near, so the latest come first.
  bool suppress(const Box& box, float threshold) const {
    for (int64_t i = ceil_div(size_, kLanes); i-- > 0;) {
      int count = 0;
      for (int lane = 0; lane < kLanes; ++lane) {
        count += static_cast<int>(blocks_[i].overlap(box, lane) > threshold);
      }
      if (count > 0) return true;
    }
    return false;
  }

 private:
  static constexpr int kLanes = 16;

  struct Block {
    // By value, since a choice between references would keep a loop from being vectorised.
    static float lower(float a, float b) { return b < a ? b : a; }
    static float higher(float a, float b) { return a < b ? b : a; }

    float overlap(const Box& box, int64_t i) const {
      const float height = lower(box.bottom, bottom[i]) - higher(box.top, top[i]);
      const float width = lower(box.right, right[i]) - higher(box.left, left[i]);
      const float common = higher(height, 0) * higher(width, 0);
      return common / (box.area + area[i] - common);
    }

    std::array<float, kLanes> top, left, bottom, right, area;
  };

  Block* blocks_;
  int64_t size_ = 0;
  bool are_finite_ = true;
};

struct Candidate {
  float score;
  int32_t index;
  int32_t compared;  // how many of the boxes taken have lowered its score already
};

float overlap_threshold(float value) {
  if (!(value >= 0 && value <= 1)) fail("iou_threshold is {}, but must be from 0 to 1", value);
  return value;
}

// Time may grow with the square of the boxes, so a long search can be stopped.
void poll_now_and_then(const KernelContext& context, int64_t round) {
  if (context.stop != nullptr && round % 1024 == 1023) context.stop->poll_without_asking();
}

// One run of work::Suppression. The queue is a heap at the start of `candidates_`, and the boxes
// that are chosen fill the room that it leaves, from the end backwards.
class Suppressor {
 public:
  Suppressor(const work::Suppression& work, const KernelContext& context)
      : work_(work),
        context_(context),
        most_(*context.input<int32_t>(2)),
        threshold_(*context.input<float>(3)),
        least_score_(*context.input<float>(4)),
        sigma_(*context.input<float>(5)),
        candidates_(context.scratch<Candidate>(), work.boxes),
        taken_(candidates_.data() + work.boxes) {
    if (most_ < 0) fail("max_output_size is {}, but must not be negative", most_);
    if (!work.given_overlaps) overlap_threshold(threshold_);
    if (!(sigma_ >= 0)) fail("soft_nms_sigma is {}, but must not be negative", sigma_);
  }

  void choose() {
    const auto worse = [](const Candidate& a, const Candidate& b) {
      return a.score < b.score || (a.score == b.score && a.index > b.index);
    };
    Candidate* const queue = candidates_.data();
    Candidate* end = queue;
    for (int32_t i = 0; i < work_.boxes; ++i) {
      const float score = context_.input<float>(1)[i];
      if (score > least_score_) *end++ = {score, i, 0};
    }
    std::make_heap(queue, end, worse);
    for (int64_t round = 0; count_ < most_ && end != queue; ++round) {
      poll_now_and_then(context_, round);
      std::pop_heap(queue, end, worse);
      const Candidate next = *--end;
      const float score = rescored(next);
      if (score == next.score) {
        if (!work_.given_overlaps) taken_.add(box_at(next.index));
        chosen(count_++) = next;
      } else if (score > least_score_) {
        *end++ = {score, next.index, count_};
        std::push_heap(queue, end, worse);
      }
    }
  }

  void write() {
    const int64_t size = work_.padded ? most_ : count_;
    const auto column = [&]<class T>(int output, T Candidate::* member) {
      auto* out = static_cast<T*>(
          context_.dynamic_output(output).resize(dtype_of<T>(), {size}, context_.memory));
      for (int32_t i = 0; i < size; ++i) out[i] = i < count_ ? chosen(i).*member : T{};
    };
    column(0, &Candidate::index);
    if (work_.outputs == 3) column(1, &Candidate::score);
    if (work_.outputs == 1) return;
    HeapValue& count = context_.dynamic_output(work_.outputs - 1);
    *static_cast<int32_t*>(count.resize(DType::kInt32, {}, context_.memory)) = count_;
  }

 private:
  Candidate& chosen(int32_t i) const { return candidates_[work_.boxes - 1 - i]; }
  Box box_at(int64_t index) const { return Box(context_.input<float>(0) + 4 * index); }

  // What the boxes that were taken leave of its score, or NaN if one suppresses it. It goes in
  // TensorFlow's order, since the rounding of a score can decide between two boxes.
  float rescored(const Candidate& candidate) const {
    constexpr float kSuppressed = std::numeric_limits<float>::quiet_NaN();
    const auto lowered = [&](const auto& overlap_with) {
      const bool is_soft = sigma_ > 0;
      const float scale = is_soft ? -0.5F / sigma_ : 0;
      float score = candidate.score;
      for (int32_t i = count_; i-- > candidate.compared && score > least_score_;) {
        const float overlap = overlap_with(i);
        if (!is_soft && overlap > threshold_) return kSuppressed;
        if (!is_soft && !(overlap <= threshold_)) score *= 0;
        if (overlap == 0 || (!is_soft && std::isnan(overlap))) continue;
        score *= static_cast<float>(std::exp(double{scale * overlap * overlap}));
      }
      return score;
    };
    if (work_.given_overlaps) {
      const float* overlaps = context_.input<float>(0) + candidate.index * work_.boxes;
      return lowered([&](int32_t i) { return overlaps[chosen(i).index]; });
    }
    const Box box = box_at(candidate.index);
    // Only an area that is not finite gives an overlap of NaN, which makes the score 0.
    if (sigma_ == 0 && std::isfinite(box.area) && taken_.are_finite()) {
      return taken_.suppress(box, threshold_) ? kSuppressed : candidate.score;
    }
    return lowered([&](int32_t i) { return taken_.overlap(box, i); });
  }

  const work::Suppression& work_;
  const KernelContext& context_;
  int32_t most_;
  float threshold_;
  float least_score_;
  float sigma_;
  std::span<Candidate> candidates_;
  Taken taken_;
  int32_t count_ = 0;
};

// TensorFlow orders these by score alone, so its ties fall as the standard library's heap and sort
// leave them. The same calls on the same elements, the blanks among them, leave them alike.
class Combined final : public Kernel {
 public:
  explicit Combined(const work::CombinedSuppression& work)
      : work_(work),
        lists_(work.batch * work.classes),
        lanes_(std::min<int64_t>(lists_, 16)),
        lane_bytes_(work.boxes * sizeof(Detection) + Taken::bytes_for(work.per_class)) {}

  KernelTraits traits() const override {
    return {.cost = static_cast<double>(lists_) *
                    static_cast<double>(10 * work_.boxes + 200 * work_.per_class)};
  }

  void prepare(Preparation& preparation) override {
    preparation.reserve_scratch(lists_ * work_.per_class * sizeof(Detection) +
                                lanes_ * lane_bytes_);
  }

  void run(const KernelContext& context) const override {
    overlap_threshold(*context.input<float>(2));
    auto* found = context.scratch<Detection>();
    auto* rooms = reinterpret_cast<std::byte*>(found + lists_ * work_.per_class);
    context.parallel_ranges(lanes_, 1, [&](int64_t lane, int64_t /*end*/) {
      const auto [begin, end] = share_of(lists_, lane, lanes_);
      for (int64_t list = begin; list < end; ++list) {
        search(context, list, reinterpret_cast<Detection*>(rooms + lane * lane_bytes_),
               {found + list * work_.per_class, static_cast<size_t>(work_.per_class)});
      }
    });
    const size_t each = work_.classes * work_.per_class;
    context.parallel_for(work_.batch, [&](int64_t image, Worker&) {
      write_best(context, image, {found + image * each, each});
    });
  }

 private:
  struct Detection {
    float score = -1;
    int32_t box = -1;
    int32_t label = -1;
  };

  const float* corners(const KernelContext& context, int64_t image, const Detection& at) const {
    const int64_t box = image * work_.boxes + at.box;
    return context.input<float>(0) +
           4 * (work_.shared_boxes ? box : box * work_.classes + at.label);
  }

  // For one class of one image.
  void search(const KernelContext& context, int64_t list, Detection* queue,
              std::span<Detection> found) const {
    const auto worse = [](const Detection& a, const Detection& b) { return a.score < b.score; };
    const int64_t image = list / work_.classes;
    const auto label = static_cast<int32_t>(list % work_.classes);
    const float least_score = *context.input<float>(3);
    Detection* end = queue;
    for (int32_t box = 0; box < work_.boxes; ++box) {
      const float score =
          context.input<float>(1)[(image * work_.boxes + box) * work_.classes + label];
      if (!(score > least_score)) continue;
      *end++ = {score, box, label};
      std::push_heap(queue, end, worse);
    }
    std::ranges::fill(found, Detection());
    Taken taken(queue + work_.boxes);
    for (size_t count = 0; count < found.size() && end != queue;) {
      poll_now_and_then(context, end - queue);
      std::pop_heap(queue, end, worse);
      const Box box(corners(context, image, *--end));
      if (taken.suppress(box, *context.input<float>(2))) continue;
      taken.add(box);
      found[count++] = *end;
    }
  }

  void write_best(const KernelContext& context, int64_t image, std::span<Detection> found) const {
    std::sort(found.begin(), found.end(),
              [](const Detection& a, const Detection& b) { return a.score > b.score; });
    const int64_t count = std::min<int64_t>(
        work_.total, std::ranges::count_if(found, [](const Detection& d) { return d.box >= 0; }));
    context.output<int32_t>(3)[image] = static_cast<int32_t>(count);
    for (int64_t i = 0, at = image * work_.total; i < work_.total; ++i, ++at) {
      const Detection best = i < count ? found[i] : Detection{0, -1, 0};
      for (int k = 0; k < 4; ++k) {
        const float corner = best.box < 0 ? 0 : corners(context, image, best)[k];
        context.output<float>(0)[4 * at + k] = work_.clips ? std::clamp(corner, 0.F, 1.F) : corner;
      }
      context.output<float>(1)[at] = best.score;
      context.output<float>(2)[at] = static_cast<float>(best.label);
    }
  }

  work::CombinedSuppression work_;
  int64_t lists_;
  int64_t lanes_;  // each searches a share of the lists, in scratch of its own
  size_t lane_bytes_;
};

}  // namespace

KernelPtr kernel_for(const work::Suppression& work) {
  const auto run = [work](const KernelContext& context) {
    Suppressor suppressor(work, context);
    suppressor.choose();
    suppressor.write();
  };
  return make_scratch_kernel(100 + 40 * static_cast<double>(work.boxes),
                             work.boxes * sizeof(Candidate) + Taken::bytes_for(work.boxes), run);
}

KernelPtr kernel_for(const work::CombinedSuppression& work) {
  return std::make_unique<Combined>(work);
}

}  // namespace treadle
