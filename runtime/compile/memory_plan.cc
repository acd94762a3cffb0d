#include <algorithm>
#include <bitset>
#include <deque>
#include <map>

#include "runtime/compile/passes.h"
#include "runtime/plan/redzones.h"

namespace treadle {
namespace {

// Answers "is that step an ancestor of this one?" in constant time and bounded memory, by
// looking back a fixed number of steps. Beyond them the answer is no, which only costs some reuse.
class Ancestry {
  static constexpr size_t kWindow = 2048;

 public:
  // The ancestors of a step, which counts as one of them.
  struct Set {
    size_t position = 0;
    std::bitset<kWindow> bits;  // bit d: the step d before
  };

  explicit Ancestry(const Program& program)
      : program_(program),
        position_(program.steps.size()),
        recent_(std::min(program.steps.size(), kWindow)) {}

  const Set& advance_to(StepId step) {
    position_[step] = ++now_;
    std::bitset<kWindow> ancestors = 1;
    for (const StepId earlier : program_.predecessors(step)) {
      const size_t distance = now_ - position_[earlier];
      if (distance < kWindow) {
        ancestors |= recent_[position_[earlier] % recent_.size()].bits << distance;
      }
    }
    return recent_[now_ % recent_.size()] = {now_, ancestors};
  }

  bool includes(const Set& set, StepId step) const {
    const size_t distance = set.position - position_[step];
    return distance < kWindow && set.bits[distance];
  }

 private:
  const Program& program_;
  size_t now_ = 0;
  std::vector<size_t> position_;
  std::vector<Set> recent_;
};

// For each storage that holds parts, the ancestors that all their writers have in common.
std::map<StorageId, Ancestry::Set> ancestors_of_hosts(const Program& program) {
  std::map<StorageId, Ancestry::Set> common;
  const auto is_part = [](const Program::Storage& storage) { return storage.host != kNone; };
  if (!program.parallel || std::ranges::none_of(program.storages, is_part)) return common;
  Ancestry ancestry(program);
  program.for_each_step([&](StepId id, const Program::Step& step) {
    const Ancestry::Set& own = ancestry.advance_to(id);
    for (const ValueId output : step.outputs) {
      if (!is_part(program.storage_of(output))) continue;
      Ancestry::Set& all = common.try_emplace(program.host_of(output), own).first->second;
      all.bits &= own.bits >> (own.position - all.position);
    }
  });
  return common;
}

// A host lives for as long as any of its parts is read.
void add_readers_of_parts(Program& program) {
  for (const Program::Storage& part : program.storages) {
    if (part.host == kNone) continue;
    StepIds& readers = program.storages[part.host].readers;
    for (const StepId reader : part.readers) {
      readers.insert(std::ranges::upper_bound(readers, reader), {reader});
    }
  }
}

class MemoryPlanner {
 public:
  explicit MemoryPlanner(Program& program) : program_(program) {
    if (program.parallel) ancestry_.emplace(program);
  }

  size_t run() {
    program_.for_each_step([&](StepId id, const Program::Step& /*step*/) { place(id); });
    return size_;
  }

 private:
  using Users = std::span<const StepId>;

  struct Gap {
    size_t begin;
    size_t end;
    Users users;  // of what was there; none in a serial plan, where they have surely finished
  };

  // Bounds the search for a gap. The smallest ones are forgotten.
  static constexpr size_t kMaxGaps = 64;
  // Sums saturate here, far above any memory limit, rather than wrap.
  static constexpr size_t kTooLarge = size_t{1} << 62;

  static size_t padded(size_t bytes) { return with_redzones(std::min(bytes, kTooLarge)); }
  static bool in_arena(const Program::Storage& storage) {
    return storage.place.kind == Place::Kind::kArena && storage.host == kNone;
  }

  void place(StepId id) {
    const Ancestry::Set* const own = ancestry_ ? &ancestry_->advance_to(id) : nullptr;
    finished_ = own;
    Program::Step& step = program_.steps[id];
    const Program::Storage* overwritten = find_in_place(id);
    for (const ValueId output : step.outputs) {
      const StorageId host = program_.host_of(output);
      Program::Storage& storage = program_.storages[host];
      if (!in_arena(storage) || allocated_[host]) continue;
      allocated_[host] = true;
      const auto common = hosts_.find(host);
      finished_ = common != hosts_.end() ? &common->second : own;
      const bool in_place = overwritten != nullptr && output == step.outputs[0];
      storage.place.offset = in_place ? overwritten->place.offset : allocate(storage.bytes);
    }
    finished_ = own;
    if (step.scratch_bytes > 0) {
      step.scratch = {Place::Kind::kArena, 0, allocate(step.scratch_bytes)};
      release(step.scratch.offset, step.scratch_bytes, {&owners_.emplace_back(id), 1});
    }
    for (const ValueId output : step.outputs) {
      const Program::Storage& storage = program_.storage_of(output);
      if (in_arena(storage) && !storage.kept && storage.readers.empty()) {
        release(storage.place.offset, storage.bytes, {&storage.writer, 1});
      }
    }
    for (const ValueId input : step.inputs) {
      const StorageId index = program_.host_of(input);
      const Program::Storage& storage = program_.storages[index];
      if (dies_at(storage, id) && &storage != overwritten && !released_[index]) {
        released_[index] = true;  // a step may read it twice
        release(storage.place.offset, storage.bytes, storage.readers);
      }
    }
  }

  static bool dies_at(const Program::Storage& storage, StepId id) {
    return in_arena(storage) && !storage.kept && storage.readers.back() == id;
  }

  bool have_finished(Users users) const {
    return !ancestry_ || std::ranges::all_of(users, [&](StepId user) {
      return ancestry_->includes(*finished_, user);
    });
  }

  // An input whose bytes the step's first output may take.
  const Program::Storage* find_in_place(StepId id) const {
    const Program::Step& step = program_.steps[id];
    if (step.traits.in_place == 0) return nullptr;
    const Program::Storage& output = program_.storage_of(step.outputs[0]);
    const auto allowed = [&](size_t i) {
      return i < 32 && (step.traits.in_place >> i & 1) != 0 && program_.is_whole(step.inputs[i]) &&
             program_.storage_of(step.inputs[i]).host == kNone;
    };
    for (const ValueId candidate : step.inputs) {
      const Program::Storage& input = program_.storage_of(candidate);
      bool fits = in_arena(output) && input.bytes == output.bytes && dies_at(input, id) &&
                  have_finished(input.readers);
      for (size_t i = 0; fits && i < step.inputs.size(); ++i) {
        fits = &program_.storages[program_.host_of(step.inputs[i])] != &input || allowed(i);
      }
      if (fits) return &input;
    }
    return nullptr;
  }

  // The smallest run of adjacent usable gaps that is large enough, or else the arena grows.
  size_t allocate(size_t bytes) {
    if (bytes == 0) return 0;
    bytes = padded(bytes);
    size_t best = size_;
    size_t best_size = SIZE_MAX;
    for (auto gap = gaps_.begin(); gap != gaps_.end();) {
      const size_t begin = gap->begin;
      size_t end = begin;
      for (; gap != gaps_.end() && gap->begin == end && have_finished(gap->users); ++gap) {
        end = gap->end;
      }
      const bool fits_better = end - begin >= bytes && end - begin < best_size;
      const bool can_grow = end == size_ && best_size == SIZE_MAX;
      if (end == begin) {
        ++gap;
      } else if (fits_better || can_grow) {
        best = begin;
        best_size = end - begin;
      }
    }
    const size_t end = std::min(best + bytes, kTooLarge);
    for (Gap& gap : gaps_) {
      if (gap.begin >= best && gap.begin < end) gap.begin = std::min(gap.end, end);
    }
    std::erase_if(gaps_, [](const Gap& gap) { return gap.begin == gap.end; });
    size_ = std::max(size_, end);
    return best + kRedzoneBytes;
  }

  void release(size_t offset, size_t bytes, Users users) {
    if (bytes == 0) return;
    offset -= kRedzoneBytes;
    auto gap = gaps_.insert(std::ranges::lower_bound(gaps_, offset, {}, &Gap::begin),
                            {offset, offset + padded(bytes), ancestry_ ? users : Users()});
    if (!ancestry_) {  // neighbours are alike, so they can be one
      if (gap != gaps_.begin() && gap[-1].end == gap->begin) --gap;
      while (gap + 1 != gaps_.end() && gap->end == gap[1].begin) {
        gap->end = gap[1].end;
        gaps_.erase(gap + 1);
      }
    }
    if (gaps_.size() > kMaxGaps) {
      gaps_.erase(
          std::ranges::min_element(gaps_, {}, [](const Gap& g) { return g.end - g.begin; }));
    }
  }

  Program& program_;
  std::optional<Ancestry> ancestry_;
  std::map<StorageId, Ancestry::Set> hosts_ = ancestors_of_hosts(program_);
  const Ancestry::Set* finished_ = nullptr;  // before the buffer in hand is first written
  std::vector<Gap> gaps_;                    // by offset
  std::deque<StepId> owners_;                // of scratches, for gaps to point at
  std::vector<bool> allocated_ = std::vector<bool>(program_.storages.size());
  std::vector<bool> released_ = std::vector<bool>(program_.storages.size());
  size_t size_ = 0;
};

}  // namespace

void plan_memory(Program& program) {
  program.for_each_split([](Program::Step& step) {
    plan_memory(step.split->body);
    step.scratch_bytes = step.split->plan.arena_bytes = step.split->body.arena_bytes;
  });
  add_readers_of_parts(program);
  program.arena_bytes = arrange_arena(program, MemoryPlanner(program).run());
  for (Program::Storage& part : program.storages) {
    if (part.host == kNone) continue;
    part.place = program.storages[part.host].place;
    part.place.offset += part.offset_in_host;
  }
  program.phase = Phase::kAllocated;
}

}  // namespace treadle
