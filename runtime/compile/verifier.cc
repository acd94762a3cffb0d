#include "runtime/compile/verifier.h"

#include <map>
#include <set>
#include <stdexcept>
#include <utility>

#include "graph/base/fail.h"
#include "kernels/work/operands.h"
#include "runtime/compile/passes.h"

namespace treadle {
namespace {

class Verifier {
 public:
  Verifier(const Program& program, std::string_view pass) : program_(program), pass_(pass) {}

  void check_steps() {
    program_.for_each_step([&](StepId id, const Program::Step& step) {
      id_ = id;
      check_order(step);
      check_memory(step);
      if (step.kind == StepKind::kWork) check_work(step);
      if (step.split) verify(step.split->body, pass_);
    });
    if (program_.phase < Phase::kOrdered) return;
    for_each_conflict(program_, [&](StepId earlier, StepId later) {
      id_ = later;
      require(follows(earlier), "it may race with step {} for their state", earlier);
    });
  }

  void check_lifetimes() {
    if (program_.arena_bytes > SIZE_MAX / 8) return;  // its offsets saturate, and it never runs
    users_.resize(program_.storages.size());
    program_.for_each_step([&](StepId id, const Program::Step& step) {
      for (const ValueId value : step.outputs) users_[program_.host_of(value)].push_back(id);
      for (const ValueId value : step.inputs) users_[program_.host_of(value)].push_back(id);
    });
    program_.for_each_step([&](StepId id, const Program::Step& step) {
      id_ = id;
      for (const ValueId output : step.outputs) {
        const StorageId host = program_.host_of(output);
        const Program::Storage& storage = program_.storages[host];
        if (evicted_.try_emplace(host).second) {
          occupy(storage.place, storage.bytes, host);
        } else {
          for (const StorageId old : evicted_[host]) check_finished(old, host);
        }
      }
      // A scratch counts as a storage that only its step uses.
      users_.push_back({id});
      occupy(step.scratch, step.scratch_bytes, static_cast<StorageId>(users_.size() - 1));
    });
  }

 private:
  template <class... Args>
  void require(bool holds, fmt::format_string<Args...> cause, Args&&... arguments) const {
    if (holds) return;
    throw std::logic_error(fmt::format("a bug in Treadle: after {}, step {} is wrong: {}", pass_,
                                       id_, fmt::format(cause, std::forward<Args>(arguments)...)));
  }

  // Whether data and control edges lead from `earlier` to the step in hand.
  bool follows(StepId earlier) const {
    std::set<StepId> open = {id_};
    while (!open.empty() && !open.contains(earlier)) {
      for (const StepId before : program_.predecessors(open.extract(--open.end()).value())) {
        if (before >= earlier) open.insert(before);
      }
    }
    return !open.empty();
  }

  void check_order(const Program::Step& step) const {
    for (const StepId earlier : program_.predecessors(id_)) {
      require(earlier >= 0 && earlier < id_ && program_.steps[earlier].live,
              "it needs step {}, which does not run before it", earlier);
    }
    for (const ValueId input : step.inputs) {
      const Program::Storage& storage = program_.storage_of(input);
      require(storage.writer != kNone || storage.place.kind == Place::Kind::kConstant ||
                  storage.place.kind == Place::Kind::kArgument,
              "nothing writes an input");
    }
    for (const ValueId output : step.outputs) {
      require(program_.storage_of(output).writer == id_, "an output has another writer");
    }
  }

  void check_memory(const Program::Step& step) const {
    for (const ValueId input : step.inputs) {
      const Program::Value& value = program_.values[input];
      const Program::Storage& storage = program_.storage_of(input);
      require(value.offset + value.type.bytes() <= storage.bytes, "a view leaves its storage");
      require(!step.loop || storage.place.kind != Place::Kind::kResult,
              "a loop takes a value that lies in the caller's memory");
      require(program_.phase < Phase::kOffloaded || storage.space == MemorySpace::kHost,
              "an input is never copied from the device");
    }
    for (const ValueId output : step.outputs) {
      require(program_.is_whole(output), "an output is not all of its storage");
      require(step.on_device == (program_.storage_of(output).space == MemorySpace::kDevice),
              "an output is in the wrong memory space");
    }
  }

  // In elements. The rows of a part lie all over its host.
  int64_t room_for(ValueId value) const {
    const Program::Storage& storage = program_.storage_of(value);
    const TensorType& type = program_.values[value].type;
    if (storage.host == kNone) return type.shape.elements();
    const size_t start = storage.offset_in_host + program_.values[value].offset;
    return static_cast<int64_t>((program_.storages[storage.host].bytes - start) /
                                size_of(type.dtype));
  }

  void check_operands(std::string_view role, std::span<const ValueId> values,
                      std::span<const OperandRule> rules, bool open) const {
    require(values.size() == rules.size() || (open && values.size() > rules.size()),
            "it has {} {}s, and its work has {}", values.size(), role, rules.size());
    for (size_t i = 0; i < rules.size(); ++i) {
      if (program_.storage_of(values[i]).place.kind == Place::Kind::kDynamic) continue;
      const auto& [dtype, shape] = program_.values[values[i]].type;
      const DType wanted = rules[i].dtype.value_or(dtype);
      const int64_t elements = rules[i].elements.value_or(shape.elements());
      require(dtype == wanted && shape.elements() == elements,
              "{} {} is {}{}, and its work has {} of {}", role, i, dtype, shape, elements, wanted);
      require(rules[i].reach <= room_for(values[i]), "{} {} leaves its memory", role, i);
    }
  }

  void check_work(const Program::Step& step) const {
    const OperandRules rules = operands_of(step.work);
    check_operands("input", step.inputs, rules.inputs, rules.open);
    check_operands("output", step.outputs, rules.outputs, rules.open);
    const auto input = [&](size_t i) -> auto& {
      require(i < step.inputs.size(), "it has no input {}", i);
      return program_.values[step.inputs[i]].type;
    };
    if (const auto* map = step.does<work::Map>()) {
      require(program_.phase < Phase::kFused, "it is a map, and fusion leaves none");
      require(input(step.inputs.size() - 1).dtype == map->operand, "its operand has another type");
      for (size_t i = 0; i < step.inputs.size(); ++i) {
        check_broadcast(input(i).shape, program_.output_type(step).shape);
      }
    } else if (const auto* formula = step.does<Formula>()) {
      for (const Formula::Input& each : formula->inputs) {
        check_broadcast(each.shape, formula->shape);
      }
    } else if (const auto* copies = step.does<work::Copies>()) {
      for (const auto& [source, geometry] : copies->copies) {
        require(source < std::ssize(step.inputs), "it has no input {}", source);
        check_source(geometry, source == Copy::kResult ? step.outputs[0] : step.inputs[source]);
        check_source(geometry.reversed(), step.outputs[0]);
      }
    } else if (const auto* concatenation = step.does<work::Concatenation>()) {
      size_t sum = 0;
      for (size_t i = 0; const int64_t width : concatenation->widths) {
        require(std::cmp_equal(input(i).bytes(), concatenation->rows * width),
                "input {} has another width", i);
        sum += input(i++).bytes();
      }
      require(sum == program_.output_type(step).bytes(), "its inputs do not fill its output");
    }
  }

  void check_broadcast(const Shape& from, const Shape& to) const {
    bool fits = from.rank() <= to.rank();
    for (int i = 1; fits && i <= from.rank(); ++i) {
      fits = from[from.rank() - i] == 1 || from[from.rank() - i] == to[to.rank() - i];
    }
    require(fits, "{} does not broadcast to {}", from, to);
  }

  void check_source(const CopyGeometry& copy, ValueId value) const {
    int64_t lowest = copy.from;
    int64_t highest = copy.from;
    for (const CopyAxis& axis : std::span(copy.axes).first(copy.rank)) {
      (axis.from < 0 ? lowest : highest) += (axis.size - 1) * axis.from;
    }
    require(lowest >= 0 && highest < room_for(value), "a copy leaves {}",
            program_.values[value].type.shape);
  }

  // Only the latest tenant of each byte is checked, as it has been checked against those before.
  void occupy(const Place& place, size_t bytes, StorageId storage) {
    if (place.kind != Place::Kind::kArena || bytes == 0) return;
    require(place.offset + bytes <= program_.arena_bytes, "a buffer leaves the arena");
    const auto split = [&](size_t at) {
      return tenants_.emplace(at, std::prev(tenants_.upper_bound(at))->second).first;
    };
    const auto first = split(place.offset);
    const auto end = split(place.offset + bytes);
    for (auto part = first; part != end; ++part) {
      const StorageId old = part->second;
      if (old == kNone) continue;
      check_finished(old, storage);
      evicted_[storage].push_back(old);
    }
    tenants_.erase(std::next(first), end);
    first->second = storage;
  }

  void check_finished(StorageId old, StorageId storage) const {
    require(old >= std::ssize(program_.storages) || !program_.storages[old].kept,
            "it overwrites a buffer that outlives the plan");
    for (const StepId user : users_[old]) {
      require(user == id_ ? is_in_place(old, storage)
                          : user < id_ && (!program_.parallel || follows(user)),
              "it overwrites a buffer that step {} may still use", user);
    }
  }

  // Whether the kernel of the step in hand lets its output `storage` replace `old`.
  bool is_in_place(StorageId old, StorageId storage) const {
    const Program::Step& step = program_.steps[id_];
    if (step.outputs.empty() || storage != program_.values[step.outputs[0]].storage) return false;
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      if (program_.host_of(step.inputs[i]) != old) continue;
      if (i >= 32 || program_.values[step.inputs[i]].storage != old ||
          (step.traits.in_place >> i & 1) == 0 || !program_.is_whole(step.inputs[i])) {
        return false;
      }
    }
    return program_.storages[old].bytes == program_.storages[storage].bytes &&
           program_.storages[old].place.offset == program_.storages[storage].place.offset;
  }

  const Program& program_;
  std::string_view pass_;
  StepId id_ = 0;                           // of the step in hand
  std::vector<std::vector<StepId>> users_;  // of each storage
  std::map<StorageId, std::vector<StorageId>>
      evicted_;  // by each; all its writers must wait for them
  std::map<size_t, StorageId> tenants_ = {{0, kNone}};  // from each offset up to the next
};

}  // namespace

void verify(const Program& program, std::string_view pass) {
  Verifier(program, pass).check_steps();
  if (program.phase == Phase::kAllocated) verify_lifetimes(program, pass);
}

void verify_lifetimes(const Program& program, std::string_view pass) {
  Verifier(program, pass).check_lifetimes();
}

}  // namespace treadle
