#include "runtime/compile/cell.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "graph/base/axes.h"
#include "runtime/compile/lower.h"
#include "runtime/compile/passes.h"

namespace treadle {
namespace {

// An error from within a scan could not name its node.
bool never_fails(const Work& work) {
  if (const auto* formula = std::get_if<Formula>(&work)) {
    return std::ranges::none_of(formula->instructions, [](const Formula::Instruction& each) {
      return can_fail(each.function, each.dtype);
    });
  }
  const auto is_one_of = [&]<class... Kinds>(std::type_identity<std::variant<Kinds...>>) {
    return (std::holds_alternative<Kinds>(work) || ...);
  };
  return is_one_of(
      std::type_identity<std::variant<work::Matmul, work::Convolution, work::Reduce, work::Softmax,
                                      work::Copies, work::Concatenation, work::Pipeline>>());
}

class CellLowering {
 public:
  CellLowering(Program& outer, const Routine::Loop& loop, std::span<const ValueId> inputs)
      : outer_(outer), loop_(loop), roles_(loop.scan->roles), inputs_(inputs) {}

  std::optional<Cell> run(const NodeLowering& op) {
    std::vector<Argument> arguments(inputs_.size());
    for (size_t i = 0; i < inputs_.size(); ++i) describe(i, arguments[i]);
    program_ =
        lower(*first_stage(loop_.cell, false), arguments, *outer_.weights, op.memory_limit());
    if (program_.next || program_.results.empty() || !add_outputs()) return std::nullopt;
    absorb_padding(program_);
    // A device makes one kernel of the whole cell.
    const bool is_for_cpu = outer_.device == nullptr;
    if (is_for_cpu) fuse_epilogues(program_);
    fuse_formulas(program_);
    if (is_for_cpu) {
      mark_sparse_inputs(program_);
      // The precision is not known yet, so no product gives up its chance of bfloat16.
      absorb_copies(program_, {.allow_bfloat16 = true});
      choose_pipelines(program_, /*eager=*/false);
      merge_pipelines(program_);
    }
    place_results(program_);
    size_t bytes = 0;
    for (const Program::Step& step : program_.steps) {
      if (!step.live || step.kind == StepKind::kJoin) continue;  // steps run in their order anyway
      if (copies_a_twin(step)) continue;
      for (const ValueId output : step.outputs) add_bytes(bytes, program_.storage_of(output).bytes);
      if (step.kind != StepKind::kWork || !never_fails(step.work) || !op.can_spare(bytes)) {
        return std::nullopt;
      }
      add_step(step);
    }
    // A copy of an argument is labelled with that, which is no node of the graph.
    cell_.nodes.assign(nodes_.lower_bound(static_cast<NodeId>(inputs_.size())), nodes_.end());
    return std::move(cell_);
  }

 private:
  using Role = ScanForm::Role;
  using Operand = work::ScanStep::Operand;

  const TensorType& type_of(size_t input) const { return outer_.values[inputs_[input]].type; }

  void describe(size_t input, Argument& argument) {
    const Program::Value& value = outer_.values[inputs_[input]];
    const Program::Storage& storage = outer_.storages[value.storage];
    argument.kind = Argument::Kind::kTensor;
    argument.dtype = value.type.dtype;
    argument.shape = value.type.shape;
    if (roles_[input] == Role::kCounter) {
      argument.kind = Argument::Kind::kConstant;
      argument.data = &zero_;
    } else if (roles_[input] == Role::kSequence && value.type.shape[0] > 0) {
      argument.shape = with_axis(axes_from(value.type.shape, 1), 0, 1);
    } else if (roles_[input] == Role::kInvariant && storage.place.kind == Place::Kind::kConstant) {
      argument.kind = storage.weights ? Argument::Kind::kWeights : Argument::Kind::kConstant;
      // The cache knows weights only as a whole, so a part of them is pinned.
      argument.data = outer_.is_whole(inputs_[input]) ? Tensor(*storage.contents).data()
                                                      : outer_.contents_of(inputs_[input]).data();
    }
  }

  // The first result that is the same tensor. A device's kernel stores each from its registers.
  size_t first_alike(size_t result) const {
    const Program::Value& value = program_.values[program_.results[result]];
    const auto is_alike = [&](ValueId id) {
      const auto& [type, storage, offset] = program_.values[id];
      return storage == value.storage && offset == value.offset && type == value.type;
    };
    if (outer_.device != nullptr) return result;
    return std::ranges::find_if(program_.results, is_alike) - program_.results.begin();
  }

  bool copies_a_twin(const Program::Step& step) const {
    if (step.does<work::Copies>() == nullptr) return false;
    const Place& place = program_.storage_of(step.outputs[0]).place;
    return place.kind == Place::Kind::kResult &&
           std::cmp_less(first_alike(place.index), place.index);
  }

  bool add_outputs() {
    std::vector<work::Scan::Output>& outputs = cell_.scan.outputs;
    cell_.outputs.assign(loop_.body->function->results.size(), kNone);
    for (size_t i = 0; i < cell_.outputs.size(); ++i) {
      if (roles_[i] == Role::kCounter) continue;
      const size_t result = output_of_.size();
      const TensorType& item = program_.values[program_.results[result]].type;
      if (is_object(item.dtype) || item.dtype == DType::kString || item.bytes() == 0 ||
          item.shape.rank() == Shape::kMaxRank ||
          (roles_[i] == Role::kState && item != type_of(i))) {
        return false;
      }
      const size_t twin = first_alike(result);
      cell_.outputs[i] = twin < result ? output_of_[twin] : static_cast<int>(outputs.size());
      if (twin == result) outputs.push_back({item, false});
      outputs[cell_.outputs[i]].stacked |= roles_[i] == Role::kList || roles_[i] == Role::kFlow;
      output_of_.push_back(cell_.outputs[i]);
    }
    return true;
  }

  void add_step(const Program::Step& step) {
    work::ScanStep added{.work = step.work, .has_weights = multiplies_by_weights(program_, step)};
    for (const ValueId input : step.inputs) added.inputs.push_back(operand_of(input));
    for (const ValueId output : step.outputs) added.outputs.push_back(operand_of(output));
    cell_.scan.steps.push_back(std::move(added));
    nodes_.insert(step.label.node);
    nodes_.insert(step.label.fused.begin(), step.label.fused.end());
  }

  Operand operand_of(ValueId id) {
    const Program::Value& value = program_.values[id];
    const Program::Storage& storage = program_.storages[value.storage];
    const auto offset = static_cast<int64_t>(value.offset);
    const int32_t index = storage.place.index;
    switch (storage.place.kind) {
      case Place::Kind::kResult: return {Operand::Space::kOutput, output_of_[index], offset};
      case Place::Kind::kConstant:
        return invariant(outer_.add_constant(outer_.hold(*storage.contents), storage.weights),
                         value);
      case Place::Kind::kArgument:
        if (roles_[index] == Role::kInvariant) return invariant(inputs_[index], value);
        return {Operand::Space::kInput, moving_input(index, storage.bytes), offset};
      default: return {Operand::Space::kTemporary, 0, temporary(value.storage) + offset};
    }
  }

  // Each use is an input of its own, so that a kernel can pack just what it reads.
  Operand invariant(ValueId whole, const Program::Value& part) {
    const auto& [type, storage, offset] = outer_.values[whole];
    const ValueId view = outer_.add_view(part.type, storage, offset + part.offset);
    return {Operand::Space::kInput, add_input({}, {view}), 0};
  }

  int moving_input(int32_t argument, size_t item_bytes) {
    const auto [known, is_new] = input_of_.try_emplace(argument);
    if (!is_new) return known->second;
    const bool is_sequence = roles_[argument] == Role::kSequence;
    const work::Scan::Input input{is_sequence ? static_cast<int64_t>(item_bytes) : 0,
                                  is_sequence ? -1 : cell_.outputs[argument]};
    return known->second = add_input(input, {inputs_[argument], is_sequence});
  }

  int add_input(const work::Scan::Input& input, const Cell::Source& source) {
    cell_.scan.inputs.push_back(input);
    cell_.sources.push_back(source);
    return static_cast<int>(cell_.sources.size()) - 1;
  }

  int64_t temporary(StorageId storage) {
    int64_t& end = cell_.scan.temporary_bytes;
    const auto [known, is_new] = temporaries_.try_emplace(storage, end);
    const auto bytes = static_cast<int64_t>(program_.storages[storage].bytes);
    if (is_new) end += round_up(bytes, Buffer::kAlignment);
    return known->second;
  }

  Program& outer_;
  const Routine::Loop& loop_;
  std::span<const Role> roles_;
  std::span<const ValueId> inputs_;
  int32_t zero_ = 0;
  Program program_;
  Cell cell_;
  std::set<NodeId> nodes_;
  std::map<int32_t, int> input_of_;  // of the scan, by the loop's input
  std::vector<int> output_of_;       // and by the result of the program
  std::map<StorageId, int64_t> temporaries_;
};

}  // namespace

std::optional<Cell> lower_cell(Program& outer, const Routine::Loop& loop,
                               std::span<const ValueId> inputs, const NodeLowering& op) {
  try {
    return CellLowering(outer, loop, inputs).run(op);
  } catch (const NeedsContents&) {
    return std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace treadle
