#pragma once

#include <span>
#include <string>

#include "runtime/compile/program.h"

namespace treadle {

// What a step computes from inputs of these names, as in "relu(add(matmul(x, w), b))".
std::string expression_of(const Program::Step& step, std::span<const std::string> inputs);

}  // namespace treadle
