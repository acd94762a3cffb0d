#include "runtime/compile/split_body.h"

#include <algorithm>
#include <utility>

namespace treadle {
namespace {

class SplitBuilder {
 public:
  SplitBuilder(Program& program, std::map<StepId, ImageWork> members, int64_t images)
      : program_(program),
        members_(std::move(members)),
        outer_{.label = {program.steps[members_.begin()->first].label.node},
               .kind = StepKind::kSplit,
               .split = std::make_unique<Program::Split>(),
               .live = true},
        split_(*outer_.split),
        body_(split_.body) {
    split_.images = images;
    body_.routine = program.routine;
    body_.inner_nodes = program.inner_nodes;
    body_.weights = program.weights;
    body_.phase = program.phase;
  }

  void run() {
    for (const auto& [id, image] : members_) {
      for (size_t i = 0; const ValueId input : program_.steps[id].inputs) {
        add_input(input, image.moves[i++]);
      }
    }
    for (auto& [id, image] : members_) add_step(program_.steps[id], image);
    const StepId last = members_.rbegin()->first;
    for (const ValueId output : outer_.outputs) program_.storage_of(output).writer = last;
    program_.steps[last] = std::move(outer_);
  }

 private:
  bool is_inner(ValueId value) const {
    return members_.contains(program_.storage_of(value).writer);
  }

  TensorType image_type(ValueId value) const {
    TensorType type = program_.values[value].type;
    if (type.shape[0] % split_.images != 0) type.shape = {type.shape.elements()};
    type.shape.set(0, type.shape[0] / split_.images);
    return type;
  }

  void add_input(ValueId value, bool moves) {
    if (is_inner(value) || inputs_.contains({value, moves})) return;
    const auto index = static_cast<int32_t>(outer_.inputs.size());
    outer_.inputs.push_back(value);
    split_.input_strides.push_back(moves ? image_type(value).bytes() : 0);
    const auto& [type, storage, offset] = program_.values[value];
    if (program_.storages[storage].weights) {
      body_.storages.push_back(program_.storages[storage]);  // so that kernels may pack them
      inputs_[{value, moves}] = body_.add_view(type, index, offset);
    } else {
      inputs_[{value, moves}] =
          body_.add_value(moves ? image_type(value) : type, {Place::Kind::kArgument, index});
    }
  }

  ValueId add_output(ValueId value) {
    const Program::Storage& storage = program_.storage_of(value);
    const auto is_outside = [&](StepId reader) { return !members_.contains(reader); };
    const bool leaves = storage.kept || std::ranges::any_of(storage.readers, is_outside);
    Place place{Place::Kind::kArena};
    if (leaves) {
      place = {Place::Kind::kResult, static_cast<int32_t>(outer_.outputs.size())};
      outer_.outputs.push_back(value);
      split_.output_strides.push_back(image_type(value).bytes());
    }
    const ValueId own =
        body_.add_value(image_type(value), place, static_cast<StepId>(body_.steps.size()));
    body_.storage_of(own).kept = leaves;
    written_[program_.values[value].storage] = body_.values[own].storage;
    return own;
  }

  void add_step(Program::Step& step, ImageWork& image) {
    Program::Step inner{
        .label = step.label, .kind = StepKind::kWork, .work = std::move(image.work), .live = true};
    for (size_t i = 0; const ValueId input : step.inputs) {
      const bool moves = image.moves[i++];
      inner.inputs.push_back(
          is_inner(input)
              ? body_.add_view(image_type(input), written_.at(program_.values[input].storage), 0)
              : inputs_.at({input, moves}));
    }
    inner.outputs = {add_output(step.outputs[0])};
    body_.steps.push_back(std::move(inner));
    outer_.inherit(step);
  }

  Program& program_;
  std::map<StepId, ImageWork> members_;
  Program::Step outer_;
  Program::Split& split_;
  Program& body_;
  // From the program's to the body's. One value may be read both whole and by image.
  std::map<std::pair<ValueId, bool>, ValueId> inputs_;
  std::map<StorageId, StorageId> written_;
};

}  // namespace

void merge_into_split(Program& program, std::map<StepId, ImageWork> members, int64_t images) {
  SplitBuilder(program, std::move(members), images).run();
}

}  // namespace treadle
