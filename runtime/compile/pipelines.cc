#include <algorithm>
#include <numeric>
#include <utility>

#include "kernels/work/rows.h"
#include "runtime/compile/merging.h"
#include "runtime/compile/passes.h"

namespace treadle {
namespace {

// A thread's cache has to hold what every band reads, and the thinnest band besides.
constexpr int64_t kMostSharedBytes = 272 << 10;
constexpr int64_t kMostBandBytes = 512 << 10;
constexpr size_t kMostStages = 24;

// The memory limit does not count a thread's scratch, so no band may need more than this.
constexpr int64_t kMostScratch = 4 << 20;

// Smaller steps and groups are over before their bands could repay the calls between them.
constexpr size_t kLeastBytes = 8 << 10;
constexpr double kLeastCost = 20'000;
// One with a window pays sooner: it saves a meeting after which rows would change threads.
constexpr double kLeastWindowCost = 10'000;

struct Group {
  std::vector<StepId> members;  // from the last to the first
  int64_t units = 0;            // the most equal shares that every member's rows can be cut into
  int64_t repeats = 1;
  int64_t halo = 0;
  int64_t most_bands = INT64_MAX;
  int64_t bytes = 0;         // of the members' outputs
  int64_t all_bytes = 0;     // the same, if no formula can work in place
  int64_t shared_bytes = 0;  // of their inputs that every band reads whole
  double cost = 0;
};

class Grouping {
 public:
  Grouping(Program& program, bool eager)
      : program_(program), eager_(eager), members_(program.steps.size()) {}

  // Visiting readers first, a step joins the group of its first reader, or else starts one.
  std::vector<Group> run() {
    for (auto id = static_cast<StepId>(program_.steps.size()); id-- > 0;) {
      if (!program_.steps[id].live || !describe(id)) continue;
      if (join(id)) continue;
      groups_.emplace_back();
      add(id, groups_.back(), static_cast<int>(groups_.size()) - 1);
    }
    std::erase_if(groups_, [&](const Group& group) {
      const double least = group.halo > 0 ? kLeastWindowCost : kLeastCost;
      return group.members.size() < 2 || (group.cost < least && !eager_);
    });
    return std::move(groups_);
  }

 private:
  struct Member {
    int group = kNone;
    Rows rows{};
    int64_t shared_bytes = 0;
    // If neighbouring bands need some of the same rows of it: into how many equal parts it can be
    // cut so that they never need them across a cut. Otherwise 0.
    int64_t seams = 0;

    bool overlapped() const { return seams > 0; }
  };

  int64_t bytes_of(const Program::Step& step) const {
    return static_cast<int64_t>(program_.output_type(step).bytes());
  }

  double cost_of(const Program::Step& step) const {
    return rough_cost(step.work, static_cast<double>(bytes_of(step)));
  }

  int64_t most_bands(StepId id) const {
    const int64_t rows = members_[id].rows.count;
    return program_.steps[id].does<work::Matmul>() ? std::max<int64_t>(rows / kLeastProductRows, 2)
                                                   : rows;
  }

  // False if the step cannot be a stage.
  bool describe(StepId id) {
    const Program::Step& step = program_.steps[id];
    if (step.kind != StepKind::kWork || step.on_device || step.outputs.size() != 1 ||
        step.inputs.empty() || step.inputs.size() > work::PipelineStage::kMaxInputs) {
      return false;
    }
    const auto is_large = [&](ValueId value) {
      return program_.values[value].type.bytes() >= kLeastBytes;
    };
    // The statistics of a row are small, but stand between large steps.
    const auto is_of_large = [&](ValueId value) {
      const StepId writer = program_.storage_of(value).writer;
      return writer != kNone && program_.steps[writer].does<work::Reduce>() != nullptr;
    };
    if (!eager_ && !is_large(step.outputs[0]) && !is_large(step.inputs[0]) &&
        !is_of_large(step.inputs[0])) {
      return false;
    }
    const std::optional<Rows> rows = rows_of(step.work);
    if (!rows || rows->count < 2 || !program_.supports(step, work::Pipeline{{{step.work}}})) {
      return false;
    }
    members_[id].rows = *rows;
    for (int i = 0; i < std::ssize(step.inputs); ++i) {
      if (!is_shared(id, i)) continue;
      members_[id].shared_bytes += bytes_read(step.work, {0, 1}, i).size();
      // A product would pack anything but weights anew for each band.
      const bool is_product = step.does<work::Matmul>() || step.does<work::Convolution>();
      if (is_product && i == 1 && !program_.storage_of(step.inputs[i]).weights) return false;
    }
    return members_[id].shared_bytes <= kMostSharedBytes;
  }

  bool is_shared(StepId id, int input) const {
    const Work& work = program_.steps[id].work;
    return bytes_read(work, {0, 1}, input) == bytes_read(work, {0, members_[id].rows.count}, input);
  }

  // Whether `reader` takes all of the output of `writer` in step with its own rows.
  bool follows_rows(StepId reader, StepId writer) const {
    const Program::Step& step = program_.steps[reader];
    const Member& member = members_[reader];
    for (int i = 0; i < std::ssize(step.inputs); ++i) {
      if (program_.storage_of(step.inputs[i]).writer != writer) continue;
      if (!program_.is_whole(step.inputs[i]) || (member.rows.scattered >> i & 1) != 0 ||
          is_shared(reader, i)) {
        return false;
      }
    }
    // Under a second window, ever more rows would be computed twice.
    return !member.overlapped() || member.rows.halo == 0;
  }

  // Whether the reader's bands need just the same shares of `writer`'s rows as they have
  // themselves.
  bool needs_own_share(StepId reader, StepId writer, int64_t units) const {
    const Program::Step& step = program_.steps[reader];
    const Member& member = members_[reader];
    const int64_t share = bytes_of(program_.steps[writer]) / units;
    const int64_t rows = member.rows.count / units;
    for (int i = 0; i < std::ssize(step.inputs); ++i) {
      if (program_.storage_of(step.inputs[i]).writer != writer) continue;
      // What is read moves evenly, but for the ends of each image.
      const int64_t image = units / member.rows.repeats;
      for (int64_t unit :
           {int64_t{0}, int64_t{1}, image - 1, units - image, units - image + 1, units - 1}) {
        unit = std::min(unit, units - 1);
        const Interval read = bytes_read(step.work, {unit * rows, (unit + 1) * rows}, i);
        if (read.begin < unit * share || read.end > (unit + 1) * share) return false;
      }
    }
    return member.rows.halo == 0;
  }

  // The seams that the step would have in the group. Nothing if bands would not be right then, or
  // would take too much memory.
  std::optional<int64_t> admit(StepId id, int index) const {
    const Program::Step& step = program_.steps[id];
    const Program::Storage& storage = program_.storage_of(step.outputs[0]);
    const Group& group = groups_[index];
    const Rows& rows = members_[id].rows;
    const int64_t units = std::gcd(group.units, rows.count);
    const bool repeats_agree =
        std::min(group.repeats, rows.repeats) == 1 || group.repeats == rows.repeats;
    if (step.awaited || !rows.in_order || units < 2 || !repeats_agree ||
        units % std::max(group.repeats, rows.repeats) != 0) {
      return std::nullopt;
    }
    const int64_t band_bytes = (group.all_bytes + bytes_of(step)) / std::min(units, kMostBands);
    if (band_bytes * lines_with(id, group) > kMostScratch) return std::nullopt;

    bool leaves = storage.kept;
    int64_t seams = 0;
    for (const StepId reader : storage.readers) {
      if (members_[reader].group != index) {
        if (reader < group.members.front()) return std::nullopt;  // where the pipeline will run
        leaves = true;
        continue;
      }
      if (!follows_rows(reader, id)) return std::nullopt;
      seams = std::gcd(seams, members_[reader].seams);
      if (!needs_own_share(reader, id, units)) {
        seams = std::gcd(seams, members_[reader].rows.repeats);
      }
    }
    // No two bands may write the same rows of an output, nor one reach into the next image.
    if (seams > 0 && (leaves || seams % rows.repeats != 0)) return std::nullopt;
    return seams;
  }

  // How many of its own shares a band holds, with those of its neighbours that it needs.
  int64_t lines_with(StepId id, const Group& group) const {
    return 1 + std::max(group.halo, members_[id].rows.halo);
  }

  int64_t most_bands_with(StepId id, const Group& group, bool overlapped) const {
    const int64_t units = std::gcd(group.units, members_[id].rows.count);
    return std::min({group.most_bands, most_bands(id),
                     overlapped ? units / std::max<int64_t>(2 * group.halo, 1) : units});
  }

  bool pays(StepId id, int index, bool overlapped) const {
    const Program::Step& step = program_.steps[id];
    const Group& group = groups_[index];
    const Member& member = members_[id];
    const int64_t units = std::gcd(group.units, member.rows.count);
    const int64_t lines = lines_with(id, group);
    const bool fits = group.members.size() < kMostStages &&
                      group.shared_bytes + member.shared_bytes <= kMostSharedBytes &&
                      (group.bytes + bytes_of(step)) / units * lines <= kMostBandBytes;
    // A tensor this much smaller than the next is the better place to begin.
    const auto is_far_larger = [&](StepId reader) {
      return members_[reader].group == index && members_[reader].overlapped() &&
             2 * bytes_of(step) <= bytes_of(program_.steps[reader]);
    };
    if (!fits || std::ranges::any_of(program_.storage_of(step.outputs[0]).readers, is_far_larger)) {
      return false;
    }
    // Rows that are computed twice have to be few among many.
    const int64_t image = units / std::max(group.repeats, member.rows.repeats);
    const bool repays = !overlapped || (image >= 8 * lines && bytes_of(step) > kMostBandBytes / 2);
    const int64_t bands = most_bands_with(id, group, overlapped);
    // The first stage also has to fetch its input, which under a stride is the larger tensor.
    const auto fetched = static_cast<double>(program_.values[step.inputs[0]].type.bytes());
    const double cost =
        group.cost + rough_cost(step.work, std::max(fetched, static_cast<double>(bytes_of(step))));
    return eager_ || (repays && spreads_well(bands, cost));
  }

  bool join(StepId id) {
    const auto& readers = program_.storage_of(program_.steps[id].outputs[0]).readers;
    const auto reader =
        std::ranges::find_if(readers, [&](StepId other) { return members_[other].group != kNone; });
    if (reader == readers.end()) return false;
    const int index = members_[*reader].group;
    const std::optional<int64_t> seams = admit(id, index);
    if (!seams || !pays(id, index, *seams > 0)) return false;
    members_[id].seams = *seams;
    groups_[index].most_bands = most_bands_with(id, groups_[index], *seams > 0);
    add(id, groups_[index], index);
    return true;
  }

  void add(StepId id, Group& group, int index) {
    const Program::Step& step = program_.steps[id];
    Member& member = members_[id];
    member.group = index;
    group.members.push_back(id);
    group.units = std::gcd(group.units, member.rows.count);
    group.repeats = std::max(group.repeats, member.rows.repeats);
    group.halo = std::max(group.halo, member.rows.halo);
    group.bytes += step.does<Formula>() != nullptr ? 0 : bytes_of(step);  // it works in place
    group.all_bytes += bytes_of(step);
    group.shared_bytes += member.shared_bytes;
    group.most_bands = std::min(group.most_bands, most_bands(id));
    group.cost += cost_of(step);
  }

  Program& program_;
  bool eager_;
  std::vector<Member> members_;
  std::vector<Group> groups_;
};

}  // namespace

void choose_pipelines(Program& program, bool eager) {
  program.for_each_split([&](Program::Step& step) { choose_pipelines(step.split->body, eager); });
  program.find_readers();
  for (Group& group : Grouping(program, eager).run()) {
    std::ranges::reverse(group.members);
    for (const StepId member : group.members) {
      program.steps[member].pipeline = static_cast<int32_t>(program.pipelines.size());
    }
    program.pipelines.push_back({std::move(group.members), group.units});
  }
}

void merge_pipelines(Program& program) {
  program.for_each_split([](Program::Step& step) { merge_pipelines(step.split->body); });
  if (!program.pipelines.empty()) program.find_readers();
  for (const Program::Stages& stages : std::exchange(program.pipelines, {})) {
    merge_into_pipeline(program, stages.members);
  }
}

}  // namespace treadle
