#include <algorithm>
#include <utility>

#include "kernels/work/rows.h"
#include "kernels/work/strided.h"
#include "runtime/compile/passes.h"
#include "runtime/compile/strides.h"

namespace treadle {
namespace {

class PartPlacement {
 public:
  PartPlacement(Program& program, StepId id, const KernelOptions& options)
      : program_(program),
        id_(id),
        options_(options),
        step_(program.steps[id]),
        join_(std::get<work::Concatenation>(step_.work)),
        whole_(program.storage_of(step_.outputs[0])) {}

  void run() {
    if (!is_stored() || !stays_in_plan(whole_)) return;
    int64_t start = 0;
    for (size_t i = 0; i < step_.inputs.size(); start += join_.widths[i++]) {
      const ValueId part = step_.inputs[i];
      if (!may_move(part, start, join_.widths[i])) continue;
      if (join_.rows > 1 && !spread_rows(part, join_.widths[i])) continue;
      Program::Storage& storage = program_.storage_of(part);
      storage.host = program_.host_of(step_.outputs[0]);
      storage.offset_in_host = whole_.offset_in_host + start;
      join_.placed.resize(step_.inputs.size());
      join_.placed[i] = true;
    }
  }

 private:
  // Within a pipeline it would be whole only for the sake of its parts.
  bool is_stored() const { return step_.pipeline == kNone || program_.leaves_pipeline(step_); }

  // What a loop or a later stage is given has to be a block of its own.
  bool stays_in_plan(const Program::Storage& storage) const {
    const auto is_loop = [&](StepId reader) { return program_.steps[reader].loop != nullptr; };
    const auto is_this = [&](const auto& each) {
      return each.first != kNone && &program_.storage_of(each.first) == &storage;
    };
    return std::ranges::none_of(storage.readers, is_loop) &&
           (!storage.kept || std::ranges::none_of(program_.exports, is_this));
  }

  bool may_move(ValueId part, int64_t start, int64_t width) const {
    const Program::Storage& storage = program_.storage_of(part);
    if (width < kLeastStridedBytes || storage.place.kind != Place::Kind::kArena || storage.kept ||
        storage.host != kNone || !program_.is_whole(part) ||
        std::ranges::count(storage.readers, id_) > 1 || !stays_in_plan(storage)) {
      return false;
    }
    // Vectors that straddle cache lines would cost more than the copy.
    const auto is_aligned = [](int64_t bytes) { return bytes % Buffer::kAlignment == 0; };
    const bool stays_aligned = is_aligned(static_cast<int64_t>(whole_.offset_in_host) + start) &&
                               (join_.rows == 1 || is_aligned(join_.output_pitch()));
    return program_.steps[storage.writer].kind == StepKind::kWork &&
           (stays_aligned || !is_aligned(width));
  }

  // Whether the step's pipeline, if any, can still be cut into the same bands.
  bool keeps_bands(const Program::Step& step, const Work& work) const {
    if (step.pipeline == kNone) return true;
    const std::optional<Rows> rows = rows_of(work);
    return rows && rows->count % program_.pipelines[step.pipeline].units == 0;
  }

  // Tells the part's writer and its other readers how far apart its rows will lie, if all agree.
  bool spread_rows(ValueId part, int64_t width) {
    const Program::Storage& storage = program_.storage_of(part);
    const Program::Step& writer = program_.steps[storage.writer];
    const auto size = static_cast<int64_t>(size_of(program_.output_type(writer).dtype));
    // Within a pipeline, another reader may need rows of it that belong to other bands.
    const bool is_inner = writer.pipeline != kNone && !program_.leaves_pipeline(writer);
    if (writer.outputs.size() != 1 || (is_inner && storage.readers.size() > 1) ||
        width % size != 0 || join_.output_pitch() % size != 0) {
      return false;
    }
    const CopyGeometry copy = CopyGeometry::of({join_.rows, width / size}, {width / size, 1},
                                               {join_.output_pitch() / size, 1});
    std::optional<Work> writing = write_in_place(program_, writer, copy);
    if (!writing) return false;
    const StorageId dense = program_.values[part].storage;
    std::optional<Rewrites> steps =
        read_in_place(program_, dense, copy.reversed(), writer.outputs[0], options_, id_);
    if (!steps) return false;
    steps->emplace_back(storage.writer, *std::move(writing));
    for (const auto& [id, work] : *steps) {
      if (!keeps_bands(program_.steps[id], work)) return false;
    }
    rewrite(program_, *std::move(steps), dense, writer.outputs[0]);
    return true;
  }

  Program& program_;
  StepId id_;
  const KernelOptions& options_;
  Program::Step& step_;
  work::Concatenation& join_;
  const Program::Storage& whole_;
};

}  // namespace

// From last to first, so that a concatenation which is itself a part knows where it lies.
void place_parts(Program& program, const KernelOptions& options) {
  program.for_each_split([&](Program::Step& step) { place_parts(step.split->body, options); });
  bool knows_readers = false;
  for (auto id = static_cast<StepId>(program.steps.size()); id-- > 0;) {
    const Program::Step& step = program.steps[id];
    if (!step.live || step.does<work::Concatenation>() == nullptr) continue;
    if (!std::exchange(knows_readers, true)) program.find_readers();
    PartPlacement(program, id, options).run();
  }
}

}  // namespace treadle
