#include <fmt/format.h>

#include "cuda/kernels/kernels.h"

namespace treadle::cuda {
namespace {

// Linking takes time in the square of this.
constexpr int64_t kMostIndices = 1 << 16;

// Scatter, Update and SegmentSum.
struct Scattering {
  bool fits() const {
    return is_arithmetic(dtype) && count <= kMostIndices && cuda::fits({count, width}) &&
           cuda::fits({table_rows, width});
  }

  DType dtype;
  int64_t count;
  int64_t width;
  int64_t table_rows;
  TargetTask targets;
  bool checks = true;
  std::optional<Elementwise> update;  // without it, rows are added to zeros
};

Scattering scattering_of(const Selection& s, std::optional<Elementwise> update) {
  TargetTask targets{{s.index_type == DType::kInt64}, s.indexed.rank()};
  std::ranges::copy(s.indexed, targets.indexed.begin());
  return {s.dtype, s.count, s.row, s.indexed.elements(), targets, !s.lenient, update};
}

Scattering scattering_of(const work::SegmentSum& work) {
  return {work.dtype,
          work.rows,
          work.width,
          work.segments,
          {.indices = {true}, .depth = 1, .skips_negative = true, .indexed = {work.segments}}};
}

template <class Explain>
KernelPtr scatter_kernel(const Scattering& s, Explain explain) {
  Workspace workspace;
  workspace.add(s.count * sizeof(Index));
  const size_t links_offset = workspace.add(s.count * sizeof(Link));
  const auto launch = [=](Stream& stream, const DeviceOperands& operands) {
    void* const table = operands.outputs[0];
    const size_t bytes = s.table_rows * s.width * size_of(s.dtype);
    if (!s.update) stream.fill(table, 0, bytes);
    if (s.update && table != operands.inputs[0]) stream.copy(table, operands.inputs[0], bytes);
    if (s.count == 0) return;
    TargetTask targets = s.targets;
    targets.indices.data = operands.inputs[1];
    targets.targets = static_cast<Index*>(operands.workspace);
    targets.fault = operands.fault;
    auto* const links = reinterpret_cast<Link*>(Workspace::part(operands, links_offset));
    stream.run(targets, s.count);
    stream.run(LinkTask{static_cast<Index>(s.count), targets.targets, links}, s.count);
    stream.run(CombineTask{s.dtype, s.update.value_or(Elementwise::kAdd), Divisor(s.width), links,
                           operands.inputs[s.update ? 2 : 0], table},
               s.count * s.width);
  };
  return kernel_of({workspace.bytes(), s.update ? 1U : 0U, s.checks}, launch, std::move(explain));
}

KernelPtr scatter_kernel(const Selection& selection, std::optional<Elementwise> update) {
  return scatter_kernel(scattering_of(selection, update), [sizes = selection.indexed](Fault fault) {
    return explain_index(fault, sizes);
  });
}

}  // namespace

bool takes(const work::Scatter& work) { return scattering_of(work.selection, {}).fits(); }
bool takes(const work::SegmentSum& work) { return scattering_of(work).fits(); }

// The others have faults of their own to report.
bool takes(const work::Update& work) {
  return !work.distinct && work.combine != Elementwise::kDiv &&
         scattering_of(work.selection, {}).fits();
}

KernelPtr kernel_for(const work::Scatter& work, const Setting& /*setting*/) {
  return scatter_kernel(work.selection, std::nullopt);
}

KernelPtr kernel_for(const work::Update& work, const Setting& /*setting*/) {
  return scatter_kernel(work.selection, work.combine);
}

KernelPtr kernel_for(const work::SegmentSum& work, const Setting& /*setting*/) {
  return scatter_kernel(scattering_of(work), [segments = work.segments](Fault fault) {
    return fmt::format("segment id {} of row {} is out of range for {} segments", value_of(fault),
                       fault.position(), segments);
  });
}

}  // namespace treadle::cuda
