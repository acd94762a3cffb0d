// Steps made of strided copies.
#pragma once

#include <initializer_list>
#include <span>
#include <vector>

#include "kernels/ops/lowering/lowering.h"
#include "kernels/cpu/move/strided_copy.h"

namespace treadle {

struct Copy {
  static constexpr int kResult = -1;

  int source = 0;  // one of the step's inputs, or kResult for what earlier copies wrote
  CopyGeometry geometry;
};

// A tensor of the first input's type, written by `copies` in their order. They must cover it.
Value assemble(Lowering& op, std::initializer_list<Value> inputs, const Shape& shape,
               std::span<const Copy> copies);
std::unique_ptr<Kernel> make_assembly_kernel(DType dtype, std::span<const Copy> copies);

// As assemble() for one copy, but a view if that moves nothing out of order.
Value copy_or_view(Lowering& op, Value value, const Shape& shape, const CopyGeometry& geometry);

// The copies that fill `shape` with input 1, but for where `places` put all of input 0.
std::vector<Copy> embedding(const Shape& input, const Shape& shape,
                            std::span<const CopyGeometry> places);

// A scalar of any type whose bytes are all 0.
Value zero(Lowering& op, DType dtype);

}  // namespace treadle
