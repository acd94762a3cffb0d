#include "runtime/compile/lower.h"

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <memory>

#include "graph/base/fail.h"
#include "graph/base/pages.h"
#include "runtime/compile/node_lowering.h"
#include "runtime/compile/scanning.h"
#include "runtime/compile/unrolling.h"

namespace treadle {
namespace {

// Lowers a node once all that it waits for has been, and so looks no further than the readers of
// the nodes that it lowers.
//
// Memory is freed between stages, so a stage also ends early rather than hold more than it can
// spare:
// - once that much waits for the next stage;
// - once it has finished with that much of what earlier stages left, and wants little of its own;
// - before a step that allocates as it runs, if it has finished with that much of anything.
class StageLowering {
 public:
  StageLowering(const Stage& stage, std::span<const Argument> arguments, WeightCache& weights,
                const MemoryLimit& memory_limit)
      : stage_(stage),
        function_(*stage.routine->function),
        wiring_(stage.routine->wiring),
        arguments_(arguments),
        op_(program_, *stage.routine, arguments, weights, memory_limit),
        agenda_(function_.nodes.size() / 64 + 1),
        pages_(wiring_.slots.size() / kPage + 1) {
    if (!stage.first) return;  // which mostly is the only one
    // Nearly every node makes a value, and all but the constants a step. Some make several.
    const size_t nodes = wiring_.order.size();
    const size_t steps = nodes - std::ranges::count_if(wiring_.nodes, &Wiring::Ports::on_demand);
    constexpr size_t kMostAhead = 1024;  // as the stage may end early
    reserve_populated(program_.steps, std::min(steps, kMostAhead),
                      2 * steps + function_.results.size());
    reserve_populated(program_.storages, std::min(nodes, kMostAhead), 2 * nodes);
    program_.values.reserve(2 * nodes);
    sources_.reserve(wiring_.slots.size());
    populate_heap(nodes * kBytesPerNode);
  }

  Program run(const WorkSupport* device) {
    program_.device = device;
    std::vector<NodeId> deferred;
    for (const NodeId id : stage_.nodes) add_to_agenda(id);
    for (size_t word = 0; word < agenda_.size(); ++word) {
      while (agenda_[word] != 0) {
        const NodeId id = wiring_.order[word * 64 + std::countr_zero(agenda_[word])];
        agenda_[word] &= agenda_[word] - 1;
        const bool ready = is_ready(id);
        const bool lowered = ready && !full_ && visit(id);
        if (ready && !lowered) deferred.push_back(id);
        const bool ends = !op_.can_spare(wanted_bytes_)
                              ? !lowered || op_.allocates()
                              : !stage_.first && !op_.can_spare(dead_input_bytes_);
        full_ |= ends && !program_.steps.empty();
      }
    }
    // Without a step, another stage would bring the first deferred node nothing new.
    if (!deferred.empty() && program_.steps.empty()) {
      fail_at(function_.nodes[deferred[0]], "its op resolves a value that it has itself computed");
    }
    const auto is_pending_result = [&](SlotId slot) { return is_pending(source_of(slot)); };
    if (!deferred.empty() ||
        (!stage_.in_loop && std::ranges::any_of(wiring_.results, is_pending_result))) {
      program_.next = std::make_shared<const Stage>(
          Stage{stage_.routine, std::move(deferred), false, stage_.in_loop, stage_.num_variables,
                stage_.is_body, large_});
    } else if (!stage_.in_loop) {
      for (const SlotId slot : wiring_.results) add_result(source_of(slot));
    }
    hand_over();
    program_.spread_liveness();
    program_.drop_idle_joins();
    return std::move(program_);
  }

 private:
  using Kind = Argument::Kind;
  static constexpr SlotId kPage = 64;
  static constexpr size_t kBytesPerNode = 192;  // for its source, its type and its small tensors

  // A slot, as this stage knows it.
  struct Source {
    SlotId slot = kNone;
    ValueId value = kNone;  // also for a control edge
    bool dead = false;
    StepId after = kNone;  // what a reader must wait for, besides the value's writer
    int32_t reads = 0;
    bool imported = false;  // an earlier stage has left it
    size_t bytes = 0;       // a guess, for a list or a pending tensor
  };

  using Page = std::array<Source, kPage>;

  void add_to_agenda(NodeId id) {
    const int32_t position = wiring_.nodes[id].position;
    agenda_[position / 64] |= uint64_t{1} << position % 64;
  }

  // From the back, as a node with many inputs mostly lists the latest last.
  bool is_ready(NodeId id) const {
    const std::span<const SlotId> inputs = wiring_.nodes[id].inputs;
    return std::all_of(inputs.rbegin(), inputs.rend(), [&](SlotId slot) {
      return wiring_.is_on_demand(slot) || find_source(slot) != nullptr ||
             (slot < std::ssize(arguments_) && arguments_[slot].kind != Kind::kAbsent);
    });
  }

  // Whether the tensor's shape will be known only in a later stage.
  bool is_pending(const Source& source) const {
    return source.value != kNone &&
           program_.storage_of(source.value).place.kind == Place::Kind::kDynamic;
  }

  Source* find_source(SlotId slot) const {
    const auto& page = pages_[slot / kPage];
    return page && (*page)[slot % kPage].slot == slot ? &(*page)[slot % kPage] : nullptr;
  }

  Source& add_source(const Source& source) {
    auto& page = pages_[source.slot / kPage];
    if (!page) page = std::make_unique<Page>();
    return *sources_.emplace_back(&((*page)[source.slot % kPage] = source));
  }

  Source& source_of(SlotId slot) {
    if (Source* known = find_source(slot)) return *known;
    if (!wiring_.is_on_demand(slot)) return import(slot);
    lower_node(wiring_.slots[slot].edge.node, {}, kNone);
    return *find_source(slot);
  }

  Source& import(SlotId slot) {
    const Argument& argument = arguments_[slot];
    Source& source = add_source({.slot = slot,
                                 .dead = argument.kind == Kind::kDead,
                                 .reads = argument.reads,
                                 .imported = true});
    PlanKey::Input& input = program_.key.inputs.emplace_back(PlanKey::Input{slot, argument.kind});
    if (source.dead || argument.kind == Kind::kFinished) return source;
    input.type = {argument.dtype, argument.shape};
    if (is_object(argument.dtype)) {
      // Two slots that hold one list must be one value, or no step could change it in place.
      const Source& first = *objects_.try_emplace(argument.block.get(), &source).first->second;
      if (&first != &source) input.same_object = first.slot;
      source.value = first.value;
    }
    if (argument.kind != Kind::kTensor) {
      Tensor contents = Tensor::view(argument.dtype, argument.shape, argument.data);
      if (argument.kind == Kind::kWeights) {
        input.weights = argument.data;
      } else {
        contents = contents.clone();
        program_.key.assumptions.push_back({slot, 0, contents});
      }
      source.value =
          program_.add_constant(program_.hold(contents), argument.kind == Kind::kWeights);
    } else if (source.value == kNone) {
      source.value = program_.add_value(input.type, {Place::Kind::kArgument, slot});
      source.bytes =
          is_object(argument.dtype) && stage_.large ? op_.spare_bytes() + 1 : input.type.bytes();
      large_ |= !op_.can_spare(source.bytes);
    }
    return source;
  }

  // Returns false if the node must wait for the next stage.
  bool visit(NodeId id) {
    const Node& node = function_.nodes[id];
    const Wiring::Ports& ports = wiring_.nodes[id];
    read_.clear();
    for (const SlotId slot : ports.inputs) read_.push_back(&source_of(slot));
    const auto tensors = std::span(read_).first(node.inputs.size());
    if (std::ranges::any_of(read_, &Source::dead) &&
        (!ports.merges || std::ranges::all_of(tensors, &Source::dead))) {
      for (SlotId slot = ports.first_slot; slot < ports.end_slot; ++slot) {
        add_source({.slot = slot, .dead = true});
      }
    } else {
      const bool pending =
          std::ranges::any_of(tensors, [&](Source* source) { return is_pending(*source); });
      if (pending && !stage_.routine->entries[id].has(kTakesPending)) return false;
      const size_t first_step = program_.steps.size();
      for (const Source* source : read_) await(source->after);
      inputs_.clear();
      for (const Source* source : tensors) inputs_.push_back(source->value);
      if (!lower_node(id, inputs_, join(id), pending)) {
        if (pending) program_.steps.resize(first_step);  // without its join
        return false;
      }
    }
    for (Source* source : read_) count_read(*source);
    for (SlotId slot = ports.first_slot; slot < ports.end_slot; ++slot) {
      for (const NodeId reader : wiring_.slots[slot].readers) {
        if (reader != Wiring::kReturn) add_to_agenda(reader);
      }
    }
    return true;
  }

  void count_read(Source& source) {
    if (++source.reads < std::ssize(wiring_.slots[source.slot].readers)) return;
    if (source.imported) {
      dead_input_bytes_ += source.bytes;
    } else {  // in the arena, where one takes the place of another
      wanted_bytes_ -= source.bytes;
      dead_arena_bytes_ = std::max(dead_arena_bytes_, source.bytes);
    }
  }

  // Of an output of the node in hand. What has no size yet is taken to be as large as an input.
  size_t count_bytes(ValueId value) {
    const Program::Storage& storage = program_.storage_of(value);
    size_t bytes = storage.place.kind == Place::Kind::kConstant ? 0 : storage.bytes;
    if (storage.place.kind == Place::Kind::kDynamic ||
        is_object(program_.values[value].type.dtype)) {
      for (const Source* source : read_) bytes = std::max(bytes, source->bytes);
    }
    wanted_bytes_ += bytes;
    large_ |= !op_.can_spare(bytes);
    return bytes;
  }

  bool lower_node(NodeId id, std::span<const ValueId> inputs, StepId after, bool pending = false) {
    const Node& node = function_.nodes[id];
    const Routine::Entry& entry = stage_.routine->entries[id];
    const auto first_step = static_cast<StepId>(program_.steps.size());
    op_.begin(id, inputs, after);
    try {
      if (node.loop) {
        lower_loop(id, inputs, after);
      } else if (pending) {
        if (!entry.op->lower_pending(op_)) return false;
      } else {
        op_.lower(node, entry);
      }
    } catch (const Deferred&) {
      program_.steps.resize(first_step);
      return false;
    } catch (const Error& error) {
      fail_at(node, error.what());
    }
    if (op_.allocates() && !op_.can_spare(dead_input_bytes_ + dead_arena_bytes_) &&
        first_step > 0) {
      program_.steps.resize(first_step);
      full_ = true;
      return false;
    }
    record_outputs(id, after, first_step);
    return true;
  }

  void lower_loop(NodeId id, std::span<const ValueId> inputs, StepId after) {
    const Routine::Loop& loop = *stage_.routine->entries[id].loop;
    auto outputs = lower_as_scan(program_, op_, id, inputs, awaited_);
    const bool is_scan = outputs.has_value();
    if (!is_scan && program_.device != nullptr) outputs = unrolling_.unroll(loop, inputs, after);
    op_.begin(id, inputs, after);
    if (outputs) {
      for (const ValueId output : *outputs) op_.output(op_.handle(output));
      if (is_scan) await(after);  // which a scan leaves to its readers
      return;
    }
    const auto variables = static_cast<SlotId>(loop.body->function->results.size());
    op_.emit_loop({first_stage(loop.condition, true, variables),
                   first_stage(loop.body, true, variables, /*is_body=*/true)});
  }

  void record_outputs(NodeId id, StepId after, StepId first_step) {
    const std::vector<ValueId>& outputs = op_.outputs();
    // A view or a constant has no step to carry the node's control edges, or to follow its checks.
    // The readers of a known list may do without its step.
    const bool all_written = std::ranges::all_of(outputs, [&](ValueId value) {
      return value != kNone && program_.storage_of(value).writer >= first_step &&
             !op_.known_lists().knows(value);
    });
    if (!all_written || outputs.empty()) await(after);
    for (StepId step = first_step; step < std::ssize(program_.steps); ++step) {
      if (program_.steps[step].outputs.empty()) await(step);
    }
    after = join(id);

    const Wiring::Ports& ports = wiring_.nodes[id];
    if (ports.target) require(completion(id, after));
    for (SlotId slot = ports.first_slot; slot < ports.end_slot; ++slot) {
      const int32_t port = wiring_.slots[slot].edge.port;
      if (port == Wiring::kControl) {
        add_source({.slot = slot, .after = completion(id, after)});
      } else if (port >= std::ssize(outputs)) {
        fail("{} has no output {}", describe(function_.nodes[id]), port);
      } else if (outputs[port] == kNone) {
        add_source({.slot = slot, .dead = true});
      } else {
        add_source({.slot = slot,
                    .value = outputs[port],
                    .after = after,
                    .bytes = count_bytes(outputs[port])});
      }
    }
  }

  // The step that a control edge from the node in hand waits for, if any.
  StepId completion(NodeId id, StepId after) {
    await(after);
    for (const ValueId value : op_.outputs()) {
      if (value == kNone) continue;
      if (!op_.known_lists().knows(value)) await(program_.storage_of(value).writer);
      for (const Value item : op_.known_lists().items_of(value)) {
        if (!item.dead()) await(program_.storage_of(item.id()).writer);
      }
    }
    return join(id);
  }

  void await(StepId step) {
    if (step != kNone && (awaited_.empty() || awaited_.back() != step)) awaited_.push_back(step);
  }

  // One step that stands for all those awaited since the last call.
  StepId join(NodeId node) {
    StepId joined = awaited_.empty() ? kNone : awaited_[0];
    if (awaited_.size() > 1) {
      joined = static_cast<StepId>(program_.steps.size());
      program_.steps.push_back({.label = {node}, .after = awaited_});
    }
    awaited_.clear();
    return joined;
  }

  void require(StepId step) {
    if (step != kNone) program_.steps[step].live = true;
  }

  // Returns whether its storage was kept already.
  bool keep(const Source& source) {
    require(source.after);
    if (source.value == kNone) return false;
    Program::Storage& storage = program_.storage_of(source.value);
    require(storage.writer);
    return std::exchange(storage.kept, true);
  }

  void add_result(Source& source) {
    if (source.dead) fail_as_dead(*stage_.routine, source.slot);
    keep(source);
    ++source.reads;
    program_.results.push_back(source.value);
  }

  // Settles what stays in the table, and what is added to it.
  void hand_over() {
    const auto is_wanted = [&](const Source& source) {
      return source.reads < std::ssize(wiring_.slots[source.slot].readers);
    };
    const auto varies = [&](SlotId slot) {
      return !stage_.in_loop || slot < stage_.num_variables || slot >= function_.num_arguments;
    };
    PlanKey& key = program_.key;
    for (const PlanKey::Input& input : key.inputs) {
      const Source& source = *find_source(input.slot);
      const bool may_free = stage_.is_body
                                ? varies(input.slot)
                                : !stage_.in_loop || input.slot >= function_.num_arguments;
      if (!may_free || is_wanted(source)) keep(source);
      if (may_free) {
        key.uses.push_back(
            {input.slot, source.reads, is_wanted(source), input.same_object.has_value()});
      }
    }
    const auto may_differ = [&](const PlanKey::Input& input) {
      return varies(input.slot) || input.same_object;
    };
    key.invariant_inputs = std::ssize(std::ranges::partition(key.inputs, may_differ));
    key.invariant_assumptions =
        std::ssize(std::ranges::partition(key.assumptions, varies, &PlanKey::Assumption::slot));
    for (const Source* each : sources_) {
      const Source& source = *each;
      if (source.imported || wiring_.is_on_demand(source.slot) || !is_wanted(source)) continue;
      const Kind kind = source.dead ? Kind::kDead : Kind::kFinished;
      program_.exports.push_back(
          {source.value, {source.slot, source.reads, {kind, !keep(source)}}});
    }
    // So that the one that takes a value comes after those that share it.
    std::ranges::reverse(program_.exports);
  }

  const Stage& stage_;
  const Function& function_;
  const Wiring& wiring_;
  std::span<const Argument> arguments_;
  Program program_;
  NodeLowering op_;
  Unrolling unrolling_{program_, op_};
  std::vector<uint64_t> agenda_;              // a bit for each position in the order of lowering
  std::vector<std::unique_ptr<Page>> pages_;  // by slot; a stage mostly needs few of them
  std::vector<Source*> sources_;              // in order of appearance
  std::map<const void*, const Source*> objects_;

  size_t wanted_bytes_ = 0;  // of the values that it has made, and that have readers to come
  size_t dead_input_bytes_ = 0;
  size_t dead_arena_bytes_ = 0;
  bool full_ = false;  // all further nodes wait for the next stage
  bool large_ = stage_.large;

  std::vector<Source*> read_;  // by the node in hand
  std::vector<ValueId> inputs_;
  std::vector<StepId> awaited_;
};

}  // namespace

Program lower(const Stage& stage, std::span<const Argument> arguments, WeightCache& weights,
              const MemoryLimit& memory_limit, const WorkSupport* device) {
  return StageLowering(stage, arguments, weights, memory_limit).run(device);
}

void fail_as_dead(const Routine& routine, SlotId result) {
  fail_at(routine.function->nodes[routine.wiring.slots[result].edge.node],
          "it has no value, as its branch is not taken");
}

}  // namespace treadle
