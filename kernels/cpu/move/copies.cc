#include "kernels/cpu/move/copies.h"

#include <utility>
#include <vector>

#include "kernels/cpu/move/cell.h"
#include "kernels/work/work.h"

namespace treadle {
namespace {

struct Assembly {
  void operator()(const KernelContext& context) const {
    for (const auto& [source, copy] : copies) {
      copy.run(context, source == Copy::kResult ? context.output() : context.input(source),
               context.output());
    }
  }

  std::shared_ptr<const Work> work() const {
    Work::Copies work{dtype};
    for (const auto& [source, copy] : copies) work.copies.push_back({source, copy.geometry(dtype)});
    return make_work(std::move(work));
  }

  DType dtype;
  std::vector<std::pair<int, StridedCopy>> copies;
};

struct SingleCopy {
  void operator()(const KernelContext& context) const {
    copy.run(context, context.input(0), context.output());
  }

  std::shared_ptr<const Work> work() const {
    return make_work(Work::Copies{dtype, {{0, copy.geometry(dtype)}}});
  }

  DType dtype;
  StridedCopy copy;
};

}  // namespace

std::unique_ptr<Kernel> make_assembly_kernel(DType dtype, std::span<const Copy> copies) {
  std::vector<std::pair<int, StridedCopy>> ready;
  ready.reserve(copies.size());
  double cost = 0;
  for (const Copy& copy : copies) {
    if (copy.geometry.elements() == 0) continue;
    cost += ready.emplace_back(copy.source, StridedCopy(dtype, copy.geometry)).second.cost();
  }
  return make_kernel({.cost = cost}, Assembly{dtype, std::move(ready)});
}

Value assemble(Lowering& op, std::initializer_list<Value> inputs, const Shape& shape,
               std::span<const Copy> copies) {
  const DType dtype = inputs.begin()->dtype();
  return op.emit(make_assembly_kernel(dtype, copies), inputs, {dtype, shape});
}

Value copy_or_view(Lowering& op, Value value, const Shape& shape, const CopyGeometry& geometry) {
  if (shape.elements() == 0) return op.reshape(value, shape);
  const CopyGeometry simple = geometry.collapsed();
  if (simple.rank == 0 || (simple.rank == 1 && simple.axes[0].from == simple.axes[0].to)) {
    return op.view(value, shape, simple.from - simple.to);
  }
  const StridedCopy copy(value.dtype(), simple);
  return op.emit(make_kernel({.cost = copy.cost()}, SingleCopy{value.dtype(), copy}), {value},
                 {value.dtype(), shape});
}

std::vector<Copy> embedding(const Shape& input, const Shape& shape,
                            std::span<const CopyGeometry> places) {
  std::vector<Copy> copies;
  if (input.elements() < shape.elements()) {
    copies.push_back({1, CopyGeometry::filling(shape)});
  }
  for (const CopyGeometry& place : places) copies.push_back({0, place});
  return copies;
}

Value zero(Lowering& op, DType dtype) {
  refuse_lists(dtype);
  return op.constant(Tensor::zeros(dtype, {}));
}

}  // namespace treadle
