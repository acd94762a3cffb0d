#include "cuda/kernels/move.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "cuda/kernels/kernels.h"
#include "graph/base/interval.h"

namespace treadle::cuda {
namespace {

// The widest that divides all the numbers that have been or-ed into `bytes`.
int unit_dividing(uint64_t bytes) {
  bytes |= kWidestUnit;
  return static_cast<int>(bytes & -bytes);
}

}  // namespace

Move::Move(const CopyGeometry& geometry, size_t element_size, size_t alignment) {
  const auto element = static_cast<int64_t>(element_size);
  from_ = geometry.from * element;
  to_ = geometry.to * element;
  int axis = geometry.rank - 1;
  int64_t run = element;  // bytes that are neighbours on both sides
  if (axis >= 0 && geometry.axes[axis].from == 1 && geometry.axes[axis].to == 1) {
    run *= geometry.axes[axis--].size;
  }
  uint64_t offsets = std::max(alignment, element_size) | run | from_ | to_;
  for (int i = 0; i <= axis; ++i) {
    offsets |= geometry.axes[i].from * element | geometry.axes[i].to * element;
  }
  task_.unit = unit_dividing(offsets);

  const auto add = [&](int64_t size, int64_t from, int64_t to) {
    if (size > 1) task_.axes[task_.rank++] = {static_cast<Index>(size), from, to};
    threads_ *= size;
  };
  add(run / task_.unit, task_.unit, task_.unit);
  for (; axis >= 0; --axis) {
    const auto [size, from, to] = geometry.axes[axis];
    add(size, from * element, to * element);
  }
  if (task_.unit == sizeof(uint32_t)) take_tiles();
}

// If one long axis has neighbours in the source, and another in the target.
void Move::take_tiles() {
  const std::span axes = std::span(task_.axes).first(task_.rank);
  const auto along = [&](int64_t CopyTask::Axis::* side) {
    return std::ranges::find_if(axes, [&](const CopyTask::Axis& axis) {
      return axis.*side == task_.unit && axis.size >= TransposeTask::kTile / 2;
    });
  };
  const auto rows = along(&CopyTask::Axis::to);
  const auto columns = along(&CopyTask::Axis::from);
  if (rows == axes.end() || columns == axes.end() || rows == columns) return;
  TransposeTask& task = transpose_.emplace(TransposeTask{{}, *rows, *columns});
  threads_ = kBlockThreads;
  for (auto axis = axes.begin(); axis != axes.end(); ++axis) {
    const bool is_tiled = axis == rows || axis == columns;
    if (!is_tiled) task.matrices.axes[task.matrices.rank++] = *axis;
    threads_ *= is_tiled ? ceil_div(axis->size, TransposeTask::kTile) : axis->size;
  }
}

void Move::launch(Stream& stream, const void* from, void* to) const {
  CopyTask task = transpose_ ? transpose_->matrices : task_;
  task.from = static_cast<const std::byte*>(from) + from_;
  task.to = static_cast<std::byte*>(to) + to_;
  if (!transpose_) return stream.run(task, threads_);
  stream.run(TransposeTask{task, transpose_->rows, transpose_->columns}, threads_);
}

bool takes(const work::Copies& work) {
  return std::ranges::all_of(work.copies, [](const Copy& copy) {
    int64_t elements = 1;
    for (int i = 0; i < copy.geometry.rank; ++i) elements *= copy.geometry.axes[i].size;
    return fits({elements});
  });
}

KernelPtr kernel_for(const work::Copies& work, const Setting& setting) {
  std::vector<std::pair<int, Move>> moves;
  moves.reserve(work.copies.size());
  for (const auto& [source, geometry] : work.copies) {
    moves.emplace_back(source, Move(geometry, size_of(work.dtype), setting.alignment));
  }
  return kernel_of({}, [moves = std::move(moves)](Stream& stream, const DeviceOperands& operands) {
    void* result = operands.outputs[0];
    for (const auto& [source, move] : moves) {
      move.launch(stream, source == Copy::kResult ? result : operands.inputs[source], result);
    }
  });
}

bool takes(const work::Concatenation& work) {
  return fits({work.rows, std::reduce(work.widths.begin(), work.widths.end())});
}

KernelPtr kernel_for(const work::Concatenation& work, const Setting& setting) {
  const int unit = unit_dividing(
      std::reduce(work.widths.begin(), work.widths.end(), setting.alignment, std::bit_or()));
  const int64_t whole = std::reduce(work.widths.begin(), work.widths.end()) / unit;
  std::vector<JoinTask> tasks;
  for (const int64_t width : work.widths) {
    if (tasks.empty() || tasks.back().count == JoinTask::kMaxInputs) {
      tasks.push_back({.output_width = whole, .unit = unit});
    }
    JoinTask& task = tasks.back();
    const int64_t end = task.starts[task.count] + width / unit;
    task.starts[++task.count] = static_cast<Index>(end);
    task.width = Divisor(end);
  }
  return kernel_of({}, [tasks = std::move(tasks), rows = work.rows](
                           Stream& stream, const DeviceOperands& operands) {
    auto* output = static_cast<std::byte*>(operands.outputs[0]);
    auto input = operands.inputs.begin();
    for (JoinTask task : tasks) {
      for (int i = 0; i < task.count; ++i) task.inputs[i] = static_cast<const std::byte*>(*input++);
      task.output = std::exchange(output, output + int64_t{task.width.value()} * task.unit);
      stream.run(task, rows * task.width.value());
    }
  });
}

bool takes(const work::OneHot& work) { return fits({work.result.shape.elements()}); }

KernelPtr kernel_for(const work::OneHot& work, const Setting& /*setting*/) {
  const Shape& shape = work.result.shape;
  const OneHotTask task{Divisor(shape[work.axis]),
                        Divisor(std::reduce(shape.begin() + work.axis + 1, shape.end(), int64_t{1},
                                            std::multiplies())),
                        static_cast<int>(size_of(work.result.dtype)),
                        {work.index_type == DType::kInt64}};
  return kernel_of(
      {}, [task, threads = shape.elements()](Stream& stream, const DeviceOperands& operands) {
        OneHotTask bound = task;
        bound.indices.data = operands.inputs[0];
        bound.on = static_cast<const std::byte*>(operands.inputs[1]);
        bound.off = static_cast<const std::byte*>(operands.inputs[2]);
        bound.output = static_cast<std::byte*>(operands.outputs[0]);
        stream.run(bound, threads);
      });
}

bool takes(const work::Gather& work) {
  const Selection& s = work.selection;
  return fits({s.batches, s.planes, s.count, s.row}) &&
         fits({s.batches, s.count, s.indexed.rank()});
}

KernelPtr kernel_for(const work::Gather& work, const Setting& setting) {
  const Selection& s = work.selection;
  const size_t row_bytes = s.row * size_of(s.dtype);
  const int unit = unit_dividing(std::max(setting.alignment, size_of(s.dtype)) | row_bytes);
  GatherTask task{.indices = {s.index_type == DType::kInt64},
                  .unit = unit,
                  .row_units = static_cast<Index>(row_bytes / unit),
                  .count = static_cast<Index>(s.count),
                  .planes = static_cast<Index>(s.planes),
                  .depth = s.indexed.rank()};
  std::ranges::copy(s.indexed, task.indexed.begin());
  const int64_t threads = s.batches * s.planes * s.count * task.row_units;
  return kernel_of(
      {.checks = !s.lenient},
      [task, threads](Stream& stream, const DeviceOperands& operands) {
        GatherTask bound = task;
        bound.table = static_cast<const std::byte*>(operands.inputs[0]);
        bound.indices.data = operands.inputs[1];
        bound.rows = static_cast<std::byte*>(operands.outputs[0]);
        bound.fault = operands.fault;
        stream.run(bound, threads);
      },
      [sizes = s.indexed](Fault fault) { return explain_index(fault, sizes); });
}

}  // namespace treadle::cuda
