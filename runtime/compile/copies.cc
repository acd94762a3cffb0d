#include <algorithm>
#include <utility>

#include "kernels/work/strided.h"
#include "runtime/compile/passes.h"
#include "runtime/compile/strides.h"

namespace treadle {
namespace {

// Null unless the step is one copy of one tensor, such as a slice or a transpose.
const CopyGeometry* only_copy(const Program::Step& step) {
  const auto* work = step.does<work::Copies>();
  const bool is_one = work != nullptr && work->copies.size() == 1 && step.inputs.size() == 1;
  return is_one && !step.on_device ? &work->copies[0].geometry : nullptr;
}

// A copy that gathers less than a cache line at a time should be done once, for all who read it.
bool may_be_repeated(const Program& program, const Program::Step& step, const CopyGeometry& copy) {
  const TensorType& type = program.output_type(step);
  if (moves_whole_lines(copy, type.dtype)) return true;
  const StepIds& readers = program.storage_of(step.outputs[0]).readers;
  const Program::Step& reader = program.steps[readers[0]];
  return readers.size() == 1 &&
         (reader.does<work::Copies>() == nullptr ||
          program.output_type(reader).shape.elements() <= type.shape.elements());
}

// All the readers, or none: it would gain nothing if the copy stayed.
void absorb_into_readers(Program& program, StepId id, const KernelOptions& options) {
  Program::Step& step = program.steps[id];
  const CopyGeometry& copy = *only_copy(step);
  const ValueId source = step.inputs[0];
  if (!program.is_private(step) || !may_be_repeated(program, step, copy) ||
      program.values[source].type.dtype != program.output_type(step).dtype) {
    return;
  }
  const StorageId dense = program.values[step.outputs[0]].storage;
  std::optional<Rewrites> readers = read_in_place(program, dense, copy, source, options);
  if (!readers) return;
  for (const auto& [reader, work] : *readers) program.steps[reader].inherit(step);
  rewrite(program, *std::move(readers), dense, source);
}

// The writer moves to the place of the copy.
void absorb_into_writer(Program& program, StepId id) {
  Program::Step& step = program.steps[id];
  const CopyGeometry& copy = *only_copy(step);
  const Program::Storage& source = program.storage_of(step.inputs[0]);
  if (source.writer == kNone || source.readers.size() != 1 || !program.is_whole(step.inputs[0])) {
    return;
  }
  Program::Step& writer = program.steps[source.writer];
  if (writer.does<work::Matmul>() == nullptr || !program.is_private(writer) ||
      program.output_type(writer).dtype != program.output_type(step).dtype ||
      source.bytes != program.output_type(step).bytes()) {
    return;
  }
  std::optional<Work> work = write_in_place(program, writer, copy);
  if (!work) return;
  writer.work = *std::move(work);
  writer.take_place_of(step);
}

// Calls `absorb` with each step that is one copy.
template <class Absorb>
void for_each_copy(Program& program, const Absorb& absorb) {
  bool knows_readers = false;
  program.for_each_step([&](StepId id, const Program::Step& step) {
    if (only_copy(step) == nullptr) return;
    if (!std::exchange(knows_readers, true)) program.find_readers();
    absorb(id);
  });
}

}  // namespace

void absorb_copies(Program& program, const KernelOptions& options) {
  program.for_each_split([&](Program::Step& step) { absorb_copies(step.split->body, options); });
  // A step that has taken over a copy is a new reader of its source. The first round goes from
  // first to last, so it never asks for those readers again.
  for_each_copy(program, [&](StepId id) { absorb_into_readers(program, id, options); });
  for_each_copy(program, [&](StepId id) { absorb_into_writer(program, id); });
}

}  // namespace treadle
