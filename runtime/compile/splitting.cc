// A thread that takes an image through many steps meets no other thread on the way, and has that
// image's tensors in its cache. Shapes alone decide what is split, so bits do not depend on the
// budget.
#include <algorithm>
#include <map>
#include <optional>

#include "kernels/work/images.h"
#include "runtime/compile/passes.h"

namespace treadle {
namespace {

// Each image reads all the weights, so it must have the rows to repay that. The more they are, the
// farther off is the memory that they come from.
constexpr int64_t kFewWeightBytes = 256 << 10;
constexpr int64_t kWeightBytesPerRow = 32 << 10;
constexpr int64_t kRowsForAnyWeights = 96;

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

class Splitting {
 public:
  Splitting(Program& program, int64_t images, bool eager)
      : program_(program), images_(images), eager_(eager), group_of_(program.steps.size(), kNone) {}

  void run() {
    program_.for_each_step([&](StepId id, const Program::Step& step) { visit(id, step); });
    for (Group& group : groups_) {
      std::ranges::sort(group.members);
      if (pays(group)) split(group.members);
    }
  }

 private:
  // A split runs in the place of its last member. So once another step has needed one of them, the
  // group is closed.
  struct Group {
    std::vector<StepId> members;
    bool open = true;
  };

  int64_t bytes_of(ValueId value) const {
    return static_cast<int64_t>(program_.values[value].type.bytes());
  }

  bool repays_weights(const Program::Step& step, const ImageWork& image) const {
    const auto* matmul = std::get_if<work::Matmul>(&image.work);
    const auto* conv = std::get_if<work::Convolution>(&image.work);
    if ((matmul == nullptr && conv == nullptr) || image.moves[1]) return true;
    // Anything else would be packed anew for each image.
    if (!program_.storage_of(step.inputs[1]).weights) return false;
    const int64_t columns = matmul != nullptr ? matmul->n : conv->geometry.out_channels;
    const int64_t rows = program_.output_type(step).shape.elements() / images_ / columns;
    return rows >= kRowsForAnyWeights ||
           bytes_of(step.inputs[1]) <= kFewWeightBytes + rows * kWeightBytesPerRow;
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
    if (!eager_ && !repays_weights(step, *image)) return std::nullopt;
    return image;
  }

  int group_that_writes(ValueId value) const {
    const StepId writer = program_.storage_of(value).writer;
    return writer != kNone ? group_of_[writer] : kNone;
  }

  void visit(StepId id, const Program::Step& step) {
    std::optional<ImageWork> image = for_one_image(step);
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      const int group = group_that_writes(step.inputs[i]);
      const bool follows_image = image && image->moves[i] && program_.is_whole(step.inputs[i]);
      if (group != kNone && !follows_image) groups_[group].open = false;
    }
    if (!image) return;
    steps_.emplace(id, *std::move(image));
    group_of_[id] = static_cast<int>(groups_.size());
    groups_.push_back({{id}});
    for (const ValueId input : step.inputs) {
      const int group = group_that_writes(input);
      if (group != kNone && groups_[group].open) unite(group, group_of_[id]);
    }
  }

  // The smaller goes into the larger, which keeps a long chain from taking quadratic time.
  void unite(int a, int b) {
    if (a == b) return;
    if (groups_[a].members.size() < groups_[b].members.size()) std::swap(a, b);
    for (const StepId member : std::exchange(groups_[b].members, {})) {
      groups_[a].members.push_back(member);
      group_of_[member] = a;
    }
  }

  bool pays(const Group& group) const {
    const auto steps = static_cast<double>(group.members.size());
    double cost = 0;
    for (const StepId member : group.members) {
      const int64_t bytes = bytes_of(program_.steps[member].outputs[0]) / images_;
      cost += rough_cost(steps_.at(member).work, static_cast<double>(bytes));
    }
    return steps > 1 && (eager_ || cost >= std::max(kLeastImageCost, kLeastMeanStepCost * steps));
  }

  TensorType image_type(ValueId value) const {
    TensorType type = program_.values[value].type;
    if (type.shape[0] % images_ != 0) type.shape = {type.shape.elements()};
    type.shape.set(0, type.shape[0] / images_);
    return type;
  }

  // The body's value for an input of the split.
  ValueId add_input(Program::Step& outer, ValueId value, bool moves) const {
    Program& body = outer.split->body;
    const auto index = static_cast<int32_t>(outer.inputs.size());
    outer.inputs.push_back(value);
    outer.split->strides.push_back(moves ? bytes_of(value) / images_ : 0);
    const auto& [type, storage, offset] = program_.values[value];
    if (!program_.storages[storage].weights) {
      return body.add_value(moves ? image_type(value) : type, {Place::Kind::kArgument, index});
    }
    body.storages.push_back(program_.storages[storage]);  // so that kernels may pack them
    return body.add_view(type, index, offset);
  }

  void split(const std::vector<StepId>& members) {
    const int group = group_of_[members.front()];
    Program::Step outer{.label = {program_.steps[members.front()].label.node},
                        .kind = StepKind::kSplit,
                        .split = std::make_unique<Program::Split>(),
                        .live = true};
    Program& body = outer.split->body;
    body.routine = program_.routine;
    body.inner_nodes = program_.inner_nodes;
    body.weights = program_.weights;
    body.phase = program_.phase;
    outer.split->images = images_;

    std::map<std::pair<ValueId, bool>, ValueId> inputs;
    for (const StepId id : members) {
      for (size_t i = 0; const ValueId value : program_.steps[id].inputs) {
        const std::pair<ValueId, bool> key(value, steps_.at(id).moves[i++]);
        if (group_that_writes(value) == group || inputs.contains(key)) continue;
        inputs[key] = add_input(outer, value, key.second);
      }
    }

    std::map<StorageId, StorageId> written;
    std::vector<size_t> strides;
    for (const StepId id : members) {
      Program::Step& step = program_.steps[id];
      Program::Step inner{.label = step.label,
                          .kind = StepKind::kWork,
                          .work = std::move(steps_.at(id).work),
                          .live = true};
      for (size_t i = 0; const ValueId value : step.inputs) {
        const bool moves = steps_.at(id).moves[i++];
        inner.inputs.push_back(
            group_that_writes(value) == group
                ? body.add_view(image_type(value), written.at(program_.values[value].storage), 0)
                : inputs.at({value, moves}));
      }
      const ValueId output = step.outputs[0];
      const Program::Storage& storage = program_.storage_of(output);
      const auto is_outside = [&](StepId reader) { return group_of_[reader] != group; };
      const bool leaves = storage.kept || std::ranges::any_of(storage.readers, is_outside);
      const Place place =
          leaves ? Place{Place::Kind::kResult, static_cast<int32_t>(outer.outputs.size())}
                 : Place{Place::Kind::kArena};
      inner.outputs = {
          body.add_value(image_type(output), place, static_cast<StepId>(body.steps.size()))};
      body.storages.back().kept = leaves;
      written[program_.values[output].storage] = body.values.back().storage;
      body.steps.push_back(std::move(inner));
      if (leaves) {
        outer.outputs.push_back(output);
        strides.push_back(bytes_of(output) / images_);
      }
      outer.label.fused.insert(outer.label.fused.end(), step.label.fused.begin(),
                               step.label.fused.end());
      outer.inherit(step);
    }
    outer.split->strides.insert(outer.split->strides.begin(), strides.begin(), strides.end());
    for (const ValueId output : outer.outputs) program_.storage_of(output).writer = members.back();
    program_.steps[members.back()] = std::move(outer);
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
