#include "runtime/compile/strides.h"

#include "kernels/work/rows.h"
#include "kernels/work/strided.h"

namespace treadle {
namespace {

bool keeps_its_speed(const Program& program, const Program::Step& step, const work::Matmul& product,
                     int input, ValueId source, const KernelOptions& options) {
  if (input == 0) {
    // These kernels want dense rows.
    const bool may_round = options.allow_bfloat16 && program.storage_of(step.inputs[1]).weights;
    const bool turns = product.transpose_a && !step.does<work::Matmul>()->transpose_a;
    return !product.sparse_input && !may_round && !turns;
  }
  // Each band, or each product that shares it, would pack the right operand anew.
  const bool is_packed_once = product.batch == 1 || (product.m <= kWantedProductRows &&
                                                     product.b_index.matrices() == product.batch);
  return is_packed_once && !program.storage_of(source).weights;
}

std::optional<Work> work_of_reader(const Program& program, const Program::Step& step,
                                   StorageId dense, const CopyGeometry& copy, ValueId source,
                                   const KernelOptions& options) {
  if (step.kind != StepKind::kWork || step.on_device) return std::nullopt;
  const DType dtype = program.values[source].type.dtype;
  std::optional<Work> work;
  for (int i = 0; i < std::ssize(step.inputs); ++i) {
    const auto& [type, storage, offset] = program.values[step.inputs[i]];
    if (storage != dense) continue;
    CopyGeometry view = CopyGeometry::of({type.shape.elements()}, {1}, {1});
    view.from = static_cast<int64_t>(offset / size_of(dtype));
    const std::optional<CopyGeometry> gather = view.after(copy);
    if (!gather || type.dtype != dtype) return std::nullopt;
    work = reading_through(work ? *work : step.work, i, *gather);
    if (!work) return std::nullopt;
    const auto* product = std::get_if<work::Matmul>(&*work);
    if (product != nullptr && !keeps_its_speed(program, step, *product, i, source, options)) {
      return std::nullopt;
    }
  }
  return work && program.supports(step, *work) ? work : std::nullopt;
}

}  // namespace

std::optional<Rewrites> read_in_place(const Program& program, StorageId dense,
                                      const CopyGeometry& copy, ValueId source,
                                      const KernelOptions& options, StepId except) {
  Rewrites readers;
  for (const StepId reader : program.storages[dense].readers) {
    if (reader == except || (!readers.empty() && readers.back().first == reader)) continue;
    std::optional<Work> work =
        work_of_reader(program, program.steps[reader], dense, copy, source, options);
    if (!work) return std::nullopt;
    readers.emplace_back(reader, *std::move(work));
  }
  return readers;
}

void rewrite(Program& program, Rewrites steps, StorageId dense, ValueId source) {
  for (auto& [id, work] : steps) {
    program.steps[id].work = std::move(work);
    for (ValueId& input : program.steps[id].inputs) {
      if (program.values[input].storage == dense) input = source;
    }
  }
}

std::optional<Work> write_in_place(const Program& program, const Program::Step& step,
                                   const CopyGeometry& copy) {
  if (step.kind != StepKind::kWork || step.on_device) return std::nullopt;
  const std::optional<Work> work = writing_through(step.work, copy);
  return work && program.supports(step, *work) ? work : std::nullopt;
}

}  // namespace treadle
