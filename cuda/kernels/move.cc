#include "cuda/kernels/move.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "cuda/kernels/kernels.h"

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
}

void Move::launch(Stream& stream, const void* from, void* to) const {
  CopyTask task = task_;
  task.from = static_cast<const std::byte*>(from) + from_;
  task.to = static_cast<std::byte*>(to) + to_;
  stream.run(task, threads_);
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
  return fits({work.rows, std::ranges::max(work.widths)});
}

KernelPtr kernel_for(const work::Concatenation& work, const Setting& setting) {
  const int64_t row = std::reduce(work.widths.begin(), work.widths.end());
  std::vector<Move> moves;
  moves.reserve(work.widths.size());
  for (int64_t start = 0; const int64_t width : work.widths) {
    CopyGeometry geometry{.to = std::exchange(start, start + width)};
    if (work.rows > 1) geometry.add({work.rows, width, row});
    geometry.add({width, 1, 1});
    moves.emplace_back(geometry, 1, setting.alignment);
  }
  return kernel_of({}, [moves = std::move(moves)](Stream& stream, const DeviceOperands& operands) {
    for (size_t i = 0; i < moves.size(); ++i) {
      moves[i].launch(stream, operands.inputs[i], operands.outputs[0]);
    }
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
  GatherTask task{.wide_indices = s.index_type == DType::kInt64,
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
        bound.indices = operands.inputs[1];
        bound.rows = static_cast<std::byte*>(operands.outputs[0]);
        bound.fault = operands.fault;
        stream.run(bound, threads);
      },
      [sizes = s.indexed](Fault fault) {
        return fmt::format("index {}[{}], at position {}, is out of range for sizes [{}]",
                           sizes.rank() > 1 ? "entry " : "", value_of(fault), fault.position(),
                           fmt::join(sizes.begin(), sizes.end(), ","));
      });
}

}  // namespace treadle::cuda
