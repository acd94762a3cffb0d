#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <tuple>

#include "kernels/work/cost.h"
#include "kernels/work/downsampling.h"
#include "runtime/compile/passes.h"

namespace treadle {
namespace {

constexpr size_t kMostInputs = 64;

class Hoisting {
 public:
  explicit Hoisting(Program& program)
      : program_(program), precedes_product_(program.storages.size()) {}

  void run() {
    for (auto id = static_cast<StepId>(program_.steps.size()); id-- > 0;) {
      if (!program_.steps[id].live) continue;
      mark_inputs(program_.steps[id]);
      const Program::Storage* output = private_output(id);
      if (output == nullptr) continue;
      if (const std::optional<Interval> part = part_read(id)) {
        hoist_view(id, *part);
      } else if (const std::optional<Downsampling> downsampling = of_all_readers(*output)) {
        hoist_from_readers(id, *downsampling);
      }
    }
    program_.insert_steps(std::move(added_));
    if (moved_.empty()) return;
    program_.for_each_step([&](StepId, Program::Step& step) {
      for (ValueId& input : step.inputs) {
        const auto [type, storage, offset] = program_.values[input];
        const auto found = moved_.find(storage);
        if (found == moved_.end()) continue;
        input = program_.add_view(type, found->second.storage, offset - found->second.begin);
      }
    });
  }

 private:
  // The steps that are to work on fewer rows.
  using Members = std::map<StepId, Downsampling::Swapped>;

  // The storage that now holds another's bytes, from `begin` on.
  struct Move {
    StorageId storage;
    int64_t begin = 0;
  };

  StorageId output_of(StepId id) const {
    return program_.values[program_.steps[id].outputs[0]].storage;
  }

  // A benchmark may fetch only a corner or the mean of a product, and means all of it to run. So a
  // downsampling moves only if another product follows it.
  void mark_inputs(Program::Step& step) {
    const auto is_marked = [&](ValueId value) { return precedes_product(value); };
    if (epilogue_of(step.work) == nullptr && std::ranges::none_of(step.outputs, is_marked)) return;
    for (const ValueId input : step.inputs) {
      precedes_product_[program_.values[input].storage] = true;
    }
  }
  bool precedes_product(ValueId value) const {
    return precedes_product_[program_.values[value].storage];
  }

  // Null unless only its readers see its output, and they are known: see hoist(). A reader of very
  // many inputs is not searched once for each.
  const Program::Storage* private_output(StepId id) const {
    const Program::Step& step = program_.steps[id];
    if (step.kind != StepKind::kWork || step.outputs.size() != 1) return nullptr;
    const Program::Storage& output = program_.storage_of(step.outputs[0]);
    const auto is_wide = [&](StepId reader) {
      return program_.steps[reader].inputs.size() > kMostInputs;
    };
    const bool fits =
        !output.kept && !output.readers.empty() && std::ranges::none_of(output.readers, is_wide);
    return fits ? &output : nullptr;
  }

  // The bytes that are read of the step's output, unless that is all of them. A slice of a batch of
  // one is no step, but such a view.
  std::optional<Interval> part_read(StepId id) const {
    const ValueId whole = program_.steps[id].outputs[0];
    Interval part{bytes_of(whole), 0};
    for (const StepId reader : program_.storage_of(whole).readers) {
      for (const ValueId input : program_.steps[reader].inputs) {
        if (program_.values[input].storage != program_.values[whole].storage) continue;
        const auto offset = static_cast<int64_t>(program_.values[input].offset);
        part = {std::min(part.begin, offset), std::max(part.end, offset + bytes_of(input))};
      }
      if (part.size() == bytes_of(whole)) return std::nullopt;
    }
    return precedes_product(whole) && part.size() > 0 ? std::optional(part) : std::nullopt;
  }

  // The downsampling that every reader begins with, if there is one.
  std::optional<Downsampling> of_all_readers(const Program::Storage& output) const {
    if (std::ranges::adjacent_find(output.readers) != output.readers.end()) return std::nullopt;
    std::optional<Downsampling> common;
    for (const StepId each : output.readers) {
      const Program::Step& reader = program_.steps[each];
      if (reader.kind != StepKind::kWork || &program_.storage_of(reader.inputs[0]) != &output ||
          !program_.is_whole(reader.inputs[0])) {
        return std::nullopt;
      }
      const auto own =
          Downsampling::of(reader.work, program_.values[reader.inputs[0]].type.shape.elements());
      if (!own || (common && !common->matches(*own))) return std::nullopt;
      const bool can_go = precedes_product(reader.outputs[0]) && !reader.awaited &&
                          reader.after.empty() && !program_.storage_of(reader.outputs[0]).kept;
      if (!can_go && !without_downsampling(reader.work)) return std::nullopt;
      common = own;
    }
    return common;
  }

  int64_t bytes_of(ValueId value) const {
    return static_cast<int64_t>(program_.values[value].type.bytes());
  }

  bool only_feeds(const Members& members, const Program::Storage& storage) const {
    return std::ranges::all_of(storage.readers, [&](StepId reader) {
      const auto member = members.find(reader);
      if (member == members.end()) return false;
      for (size_t i = 0; const ValueId input : program_.steps[reader].inputs) {
        const bool moves = member->second.moves[i++];
        if (&program_.storage_of(input) == &storage && !(moves && program_.is_whole(input))) {
          return false;
        }
      }
      return true;
    });
  }

  // Later steps come first, so that all readers of an output have been judged before its writer.
  Members find_members(StepId last, const Downsampling& downsampling) const {
    Members members;
    for (std::set<StepId, std::greater<>> open{last}; !open.empty();) {
      const StepId id = open.extract(open.begin()).value();
      const Program::Step& step = program_.steps[id];
      const Program::Storage* output = private_output(id);
      if (output == nullptr || (id != last && !only_feeds(members, *output))) continue;
      std::vector<int64_t> sizes;
      sizes.reserve(step.inputs.size());
      for (const ValueId input : step.inputs) sizes.push_back(bytes_of(input));
      auto swapped = downsampling.swap_with(step.work, sizes, bytes_of(step.outputs[0]));
      if (!swapped) continue;
      for (size_t i = 0; const ValueId input : step.inputs) {
        const StepId writer = program_.storage_of(input).writer;
        if (swapped->moves[i++] && writer != kNone) open.insert(writer);
      }
      members.emplace(id, *std::move(swapped));
    }
    return members;
  }

  // An input that no member writes needs a step that downsamples it, and those cost time too.
  bool pays(const Members& members, const Downsampling& downsampling) const {
    const double share = static_cast<double>(downsampling.rows_after()) /
                         static_cast<double>(downsampling.rows_before());
    double gain = 0;
    for (const auto& [id, swapped] : members) {
      const Program::Step& step = program_.steps[id];
      const auto output = static_cast<double>(bytes_of(step.outputs[0]));
      gain += rough_cost(step.work, output) - rough_cost(swapped.work, share * output);
      for (size_t i = 0; const ValueId input : step.inputs) {
        if (swapped.moves[i++] && !members.contains(program_.storage_of(input).writer)) {
          gain -= cost_of_bytes(2 * share * static_cast<double>(bytes_of(input)));
        }
      }
    }
    return gain > 0;
  }

  ValueId add_downsampled(ValueId whole, const Downsampling& downsampling, StepId writer) {
    const auto& [dtype, shape] = program_.values[whole].type;
    const Shape rows{downsampling.rows_after(), shape.elements() / downsampling.rows_before()};
    precedes_product_.push_back(true);
    return program_.add_value({dtype, rows}, {Place::Kind::kArena}, writer);
  }

  // Whether `last` now gives its output downsampled. The steps that this takes are named `node`.
  bool hoist(StepId last, const Downsampling& downsampling, NodeId node) {
    Members members = find_members(last, downsampling);
    if (!pays(members, downsampling)) return false;
    std::map<std::tuple<StorageId, size_t, int64_t>, ValueId> downsampled;
    const auto key = [&](ValueId value) {
      return std::tuple(program_.values[value].storage, program_.values[value].offset,
                        bytes_of(value));
    };
    for (auto& [id, swapped] : members) {
      Program::Step& step = program_.steps[id];
      for (size_t i = 0; ValueId & input : step.inputs) {
        if (!swapped.moves[i++]) continue;
        const auto [entry, is_new] = downsampled.try_emplace(key(input));
        if (is_new) {
          // The new step has no id yet. With its readers unknown, the input is left whole.
          program_.storage_of(input).readers = {};
          entry->second = add_downsampled(input, downsampling, kNone);
          const auto& [dtype, shape] = program_.values[entry->second].type;
          added_.emplace(id, Program::Step{.label = {node},
                                           .kind = StepKind::kWork,
                                           .work = downsampling.on_rows(dtype, shape[1]),
                                           .inputs = {input},
                                           .outputs = {entry->second},
                                           .after = step.after,
                                           .live = true});
        }
        input = entry->second;
      }
      step.work = std::move(swapped.work);
      const ValueId whole = step.outputs[0];
      step.outputs[0] = downsampled[key(whole)] = add_downsampled(whole, downsampling, id);
    }
    return true;
  }

  void hoist_view(StepId id, Interval part) {
    const StorageId whole = output_of(id);
    const auto view = Downsampling::of(part, bytes_of(program_.steps[id].outputs[0]));
    if (hoist(id, view, program_.steps[id].label.node)) moved_[whole] = {output_of(id), part.begin};
  }

  void hoist_from_readers(StepId id, const Downsampling& downsampling) {
    Program::Step& last = program_.steps[id];
    const StepIds readers = program_.storage_of(last.outputs[0]).readers;
    if (!hoist(id, downsampling, program_.steps[readers[0]].label.node)) return;
    for (const StepId each : readers) {
      Program::Step& reader = program_.steps[each];
      if (std::optional<Work> rest = without_downsampling(reader.work)) {
        reader.work = *std::move(rest);
        reader.inputs[0] = last.outputs[0];
      } else {
        moved_[output_of(each)] = {output_of(id)};
        last.inherit(reader);
      }
    }
  }

  Program& program_;
  std::vector<bool> precedes_product_;  // by storage, as far as the pass has come
  std::multimap<StepId, Program::Step> added_;
  std::map<StorageId, Move> moved_;
};

}  // namespace

void hoist_downsampling(Program& program) {
  program.find_readers();
  Hoisting(program).run();
}

}  // namespace treadle
