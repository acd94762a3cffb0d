// CUDA C++ for types and elementwise functions.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/work/elementwise.h"
#include "kernels/work/reductions.h"

namespace treadle::cuda {

// As kernels compute with it, and as it lies in memory. They differ for a bool, which may be any
// byte.
std::string_view value_type(DType dtype);
std::string_view stored_type(DType dtype);

// `from` is the type of the first operand.
bool has_expression(Elementwise function, DType from, DType to);

// `operands` are names. One that can fail uses `p`, the kernel's parameters, and `position`.
std::string expression(Elementwise function, DType from, DType to,
                       std::span<const std::string> operands, std::string_view position);

struct Named {
  std::string name;
  DType dtype;
};

// Appends a statement for each instruction, whose result is called `prefix` and its number. Returns
// the name of the last.
std::string write_statements(std::string& source, std::vector<Named> operands,
                             std::span<const Formula::Instruction> instructions,
                             std::string_view prefix, std::string_view position);

Elementwise function_of(Reducer reducer, DType dtype);
std::string identity_of(Reducer reducer, DType dtype);

}  // namespace treadle::cuda
