// A thread that takes an image through many steps meets no other thread on the way, and has that
// image's tensors in its cache. Shapes alone decide what is split, so bits do not depend on the
// budget.
#include <algorithm>
#include <cmath>
#include <map>
#include <optional>

#include "kernels/work/images.h"
#include "runtime/compile/passes.h"
#include "runtime/compile/split_body.h"

namespace treadle {
namespace {

// Each image reads all the weights, and must have the rows to repay that, and to fill a kernel's
// tiles. Weights that the shared cache holds need fewer.
constexpr int64_t kRowsForAnyWeights = 96;
constexpr int64_t kRowsForCachedWeights = 48;
constexpr int64_t kCachedWeightBytes = 2 << 20;

// Layers with fewer rows, such as those of a squeeze-and-excite, may add this share to the time.
constexpr double kMostWaste = 0.03;

// What other steps make for a split all exists at once, where each would soon have been freed. It
// may take this many times the largest tensor that the split hides.
constexpr int64_t kMostGathered = 2;

// Smaller images are faster together, and pipelines already keep them in the cache.
constexpr double kLeastImageCost = 200'000;
constexpr double kLeastMeanStepCost = 5'000;

// The first size of the largest argument that has several axes.
int64_t batch_size(const Program& program) {
  const TensorType* largest = nullptr;
  for (const Program::Value& value : program.values) {
    if (program.storages[value.storage].place.kind == Place::Kind::kArgument &&
        value.type.shape.rank() > 1 &&
        (largest == nullptr || value.type.bytes() > largest->bytes())) {
      largest = &value.type;
    }
  }
  return largest != nullptr ? largest->shape[0] : 1;
}

// What some steps take for one image, in nanoseconds and bytes.
struct Totals {
  void add(const Totals& other) {
    cost += other.cost;
    waste += other.waste;
    gathered += other.gathered;
    largest = std::max(largest, other.largest);
  }

  double cost = 0;
  double waste = 0;      // the time that they take more than in a batch
  int64_t gathered = 0;  // their inputs that other steps have made
  int64_t largest = 0;   // of their outputs
};

class Splitting {
 public:
  Splitting(Program& program, int64_t images, bool eager)
      : program_(program), images_(images), eager_(eager), group_of_(program.steps.size(), kNone) {}

  void run() {
    program_.for_each_step([&](StepId id, const Program::Step& step) { visit(id, step); });
    for (const Group& group : groups_) {
      if (!pays(group)) continue;
      std::map<StepId, ImageWork> members;
      for (const StepId member : group.members) members.insert(steps_.extract(member));
      merge_into_split(program_, std::move(members), images_);
    }
  }

 private:
  // A split runs in the place of its last member. So once another step has needed one of them, the
  // group is closed.
  struct Group {
    std::vector<StepId> members;
    Totals totals;
    bool open = true;
  };

  int64_t bytes_of(ValueId value) const {
    return static_cast<int64_t>(program_.values[value].type.bytes());
  }

  double waste_of(const Program::Step& step, const ImageWork& image, double cost) const {
    const auto* matmul = std::get_if<work::Matmul>(&image.work);
    const auto* conv = std::get_if<work::Convolution>(&image.work);
    if ((matmul == nullptr && conv == nullptr) || image.moves[1]) return 0;
    // Anything but weights would be packed anew for each image.
    if (!program_.storage_of(step.inputs[1]).weights) return INFINITY;
    const int64_t columns = matmul != nullptr ? matmul->n : conv->geometry.out_channels;
    const int64_t rows = program_.output_type(step).shape.elements() / images_ / columns;
    const int64_t bytes = bytes_of(step.inputs[1]);
    const int64_t enough = bytes <= kCachedWeightBytes ? kRowsForCachedWeights : kRowsForAnyWeights;
    return rows >= enough ? 0 : cost + cost_of_bytes(static_cast<double>(bytes));
  }

  Totals totals_of(const Program::Step& step, const ImageWork& image) const {
    Totals totals{.largest = bytes_of(step.outputs[0]) / images_};
    totals.cost = rough_cost(image.work, static_cast<double>(totals.largest));
    totals.waste = waste_of(step, image, totals.cost);
    for (size_t i = 0; const ValueId input : step.inputs) {
      const int group = group_that_writes(input);
      const bool is_inner = group != kNone && groups_[group].open;
      if (image.moves[i++] && !is_inner && program_.storage_of(input).writer != kNone) {
        totals.gathered += bytes_of(input) / images_;
      }
    }
    return totals;
  }

  std::optional<ImageWork> for_one_image(const Program::Step& step) const {
    if (step.kind != StepKind::kWork || step.awaited || step.outputs.size() != 1) {
      return std::nullopt;
    }
    std::vector<int64_t> inputs;
    inputs.reserve(step.inputs.size());
    for (const ValueId input : step.inputs) inputs.push_back(bytes_of(input));
    const int64_t output = bytes_of(step.outputs[0]);
    if (output == 0 || std::ranges::count(inputs, 0) > 0) return std::nullopt;
    std::optional<ImageWork> image = image_of(step.work, images_, inputs, output);
    if (!image || !program_.supports(step, image->work)) return std::nullopt;
    for (size_t i = 0; i < inputs.size(); ++i) {
      // A kernel could not pack them.
      if (image->moves[i] && program_.storage_of(step.inputs[i]).weights) return std::nullopt;
    }
    return image;
  }

  int group_that_writes(ValueId value) const {
    const StepId writer = program_.storage_of(value).writer;
    return writer != kNone ? group_of_[writer] : kNone;
  }

  // The open groups that the step reads from, each once. Those that it cannot follow are closed.
  std::vector<int> groups_before(const Program::Step& step, const std::optional<ImageWork>& image) {
    std::vector<int> groups;
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      const int group = group_that_writes(step.inputs[i]);
      if (group == kNone) continue;
      groups_[group].open &= image && image->moves[i] && program_.is_whole(step.inputs[i]);
      if (std::ranges::count(groups, group) == 0) groups.push_back(group);
    }
    std::erase_if(groups, [&](int group) { return !groups_[group].open; });
    return groups;
  }

  // The step joins the groups before it, or else starts one, or else stays as it is.
  void visit(StepId id, const Program::Step& step) {
    std::optional<ImageWork> image = for_one_image(step);
    std::vector<int> before = groups_before(step, image);
    if (!image) return;
    Totals totals = totals_of(step, *image);
    for (const int group : before) totals.add(groups_[group].totals);
    const auto is_wasteful = [&] { return !eager_ && totals.waste > kMostWaste * totals.cost; };
    if (is_wasteful() || totals.gathered > kMostGathered * totals.largest) {
      for (const int group : std::exchange(before, {})) groups_[group].open = false;
      totals = totals_of(step, *image);
      if (is_wasteful()) return;
    }
    steps_.emplace(id, *std::move(image));
    group_of_[id] = static_cast<int>(groups_.size());
    groups_.push_back({{id}});
    for (const int group : before) unite(group, group_of_[id]);
    groups_[group_of_[id]].totals = totals;
  }

  // The smaller goes into the larger, which keeps a long chain from taking quadratic time.
  void unite(int a, int b) {
    if (groups_[a].members.size() < groups_[b].members.size()) std::swap(a, b);
    for (const StepId member : std::exchange(groups_[b].members, {})) {
      groups_[a].members.push_back(member);
      group_of_[member] = a;
    }
  }

  bool pays(const Group& group) const {
    const auto steps = static_cast<double>(group.members.size());
    const double least = std::max(kLeastImageCost, kLeastMeanStepCost * steps);
    return steps > 1 && (eager_ || group.totals.cost >= least);
  }

  Program& program_;
  int64_t images_;
  bool eager_;
  std::vector<int> group_of_;  // for each step
  std::vector<Group> groups_;
  std::map<StepId, ImageWork> steps_;
};

}  // namespace

void split_batch(Program& program, bool eager) {
  const int64_t images = batch_size(program);
  if (images < 2) return;
  double cost = 0;
  program.for_each_step([&](StepId, const Program::Step& step) {
    if (step.kind != StepKind::kWork || step.outputs.empty()) return;
    cost += rough_cost(step.work, static_cast<double>(program.output_type(step).bytes()));
  });
  // Small calls are planned for one batch size after another, and must not wait for the search.
  if (!eager && cost < kLeastImageCost * static_cast<double>(images)) return;
  program.find_readers();
  Splitting(program, images, eager).run();
}

}  // namespace treadle
