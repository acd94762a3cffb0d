#include "cuda/jit/expressions.h"

#include <fmt/format.h>

namespace treadle::cuda {
namespace {

using enum Elementwise;

// These are held as unsigned integers of their size, in which nothing can be computed.
bool is_only_moved(DType dtype) {
  return dtype == DType::kFloat16 || dtype == DType::kBFloat16 || dtype == DType::kUInt32 ||
         dtype == DType::kUInt64 || dtype == DType::kComplex64 || dtype == DType::kString;
}

// In these patterns {x}, {y} and {z} are the operands, {T} is the type of the result, and {f} ends
// the name of a function of float32. An empty one is for what the GPU lacks.
std::string_view of_any_type(Elementwise function) {
  switch (function) {
    case kCopy: return "{x}";
    case kSelect: return "{x} ? {y} : {z}";
    case kLogicalNot: return "!{x}";
    case kLogicalAnd: return "{x} && {y}";
    case kLogicalOr: return "{x} || {y}";
    case kEqual: return "{x} == {y}";
    case kNotEqual: return "{x} != {y}";
    case kLess: return "{x} < {y}";
    case kLessEqual: return "{x} <= {y}";
    case kRelu: return "at_least<{T}>({x}, 0)";
    case kRelu6: return "at_least<{T}>(at_most<{T}>({x}, 6), 0)";
    case kMaximum: return "maximum<{T}>({x}, {y})";
    case kMinimum: return "minimum<{T}>({x}, {y})";
    case kClip: return "at_least<{T}>(at_most<{T}>({x}, {z}), {y})";
    default: return {};
  }
}

std::string_view of_floats(Elementwise function, DType to) {
  switch (function) {
    case kCast: return is_integer(to) ? "truncated<{T}>({x})" : "{x}";
    case kAbs: return "fabs{f}({x})";
    case kNeg: return "-{x}";
    case kSign: return "{x} > 0 ? 1 : {x} < 0 ? -1 : fabs{f}({x})";
    case kSquare: return "{x} * {x}";
    case kSqrt: return "sqrt{f}({x})";
    case kRsqrt: return "1 / sqrt{f}({x})";
    case kReciprocal: return "1 / {x}";
    case kExp: return "exp{f}({x})";
    case kExpm1: return "expm1{f}({x})";
    case kLog: return "log{f}({x})";
    case kLog1p: return "log1p{f}({x})";
    case kSin: return "sine({x})";
    case kCos: return "cosine({x})";
    case kAtan: return "atan{f}({x})";
    case kErf: return "erf{f}({x})";
    case kErfc: return "erfc{f}({x})";
    case kFloor: return "floor{f}({x})";
    case kCeil: return "ceil{f}({x})";
    case kRound: return "rint{f}({x})";
    case kIsNan: return "{x} != {x}";
    case kIsInf: return "fabs{f}({x}) == infinity()";
    case kIsFinite: return "fabs{f}({x}) < infinity()";
    case kElu: return "{x} < 0 ? expm1{f}({x}) : {x}";
    case kSelu: return "{x} < 0 ? {T}({negative}) * expm1{f}({x}) : {T}({positive}) * {x}";
    case kSigmoid: return "1 / (1 + exp{f}(-{x}))";
    case kTanh: return "tanh{f}({x})";
    case kSoftplus: return "at_least<{T}>({x}, 0) + log1p{f}(exp{f}(-fabs{f}({x})))";
    case kSoftsign: return "{x} / (fabs{f}({x}) + 1)";
    case kAdd: return "{x} + {y}";
    case kSub: return "{x} - {y}";
    case kMul: return "{x} * {y}";
    case kDiv: return "{x} / {y}";
    case kDivNoNan: return "{y} == 0 ? 0 : {x} / {y}";
    case kFloorDiv: return "floor{f}({x} / {y})";
    case kFloorMod: return "floored(fmod{f}({x}, {y}), {y})";
    case kPow: return "pow{f}({x}, {y})";
    case kSquaredDifference: return "({x} - {y}) * ({x} - {y})";
    case kAtan2: return "atan2{f}({x}, {y})";
    case kLeakyRelu: return "{x} > 0 ? {x} : {x} * {y}";
    default: return of_any_type(function);
  }
}

std::string_view of_integers(Elementwise function) {
  switch (function) {
    case kCast: return "{x}";
    case kAbs: return "int64_t({x}) < 0 ? -wide({x}) : wide({x})";
    case kNeg: return "-wide({x})";
    case kSign: return "at_least<int64_t>(at_most<int64_t>({x}, 1), -1)";
    case kSquare: return "wide({x}) * wide({x})";
    case kRound: return "0";  // as TensorFlow's kernel gives
    case kAdd: return "wide({x}) + wide({y})";
    case kSub: return "wide({x}) - wide({y})";
    case kMul: return "wide({x}) * wide({y})";
    case kSquaredDifference: return "(wide({x}) - wide({y})) * (wide({x}) - wide({y}))";
    case kDiv: return "{y} == 0 ? {refuse} : quotient({x}, {y})";
    case kFloorDiv:
      return "{y} == 0 ? {refuse} : quotient({x}, {y}) - rounded_up<int64_t>(residue({x}, {y}), "
             "{y})";
    case kFloorMod: return "{y} == 0 ? {refuse} : wide(floored<int64_t>(residue({x}, {y}), {y}))";
    case kPow: return "int64_t({y}) < 0 ? {refuse} : power({x}, {y})";
    default: return of_any_type(function);
  }
}

std::string_view pattern_of(Elementwise function, DType from, DType to) {
  const bool moves = function == kCopy || function == kSelect;
  if (!moves && (is_only_moved(from) || is_only_moved(to))) return {};
  return is_floating(from) ? of_floats(function, to) : of_integers(function);
}

}  // namespace

std::string_view stored_type(DType dtype) {
  switch (dtype) {
    case DType::kFloat32: return "float";
    case DType::kFloat64: return "double";
    case DType::kInt8: return "int8_t";
    case DType::kInt16: return "int16_t";
    case DType::kInt32: return "int32_t";
    case DType::kInt64: return "int64_t";
    default: break;
  }
  const size_t bytes = size_of(dtype);
  return bytes == 1 ? "uint8_t" : bytes == 2 ? "uint16_t" : bytes == 4 ? "uint32_t" : "uint64_t";
}

std::string_view value_type(DType dtype) {
  return dtype == DType::kBool ? "bool" : stored_type(dtype);
}

bool has_expression(Elementwise function, DType from, DType to) {
  return !pattern_of(function, from, to).empty();
}

std::string expression(Elementwise function, DType from, DType to,
                       std::span<const std::string> operands, std::string_view position) {
  const auto operand = [&](size_t i) -> const std::string& {
    return operands[i < operands.size() ? i : 0];
  };
  const std::string refuse = fmt::format("refuse(p.fault, {}, {})", position, operand(1));
  const std::string text = fmt::format(
      fmt::runtime(pattern_of(function, from, to)), fmt::arg("x", operand(0)),
      fmt::arg("y", operand(1)), fmt::arg("z", operand(2)), fmt::arg("T", value_type(to)),
      fmt::arg("f", from == DType::kFloat32 ? "f" : ""), fmt::arg("refuse", refuse),
      fmt::arg("positive", kSeluScale<double>), fmt::arg("negative", kSeluNegativeScale<double>));
  return fmt::format("{}({})", value_type(to), text);
}

std::string write_statements(std::string& source, std::vector<Named> operands,
                             std::span<const Formula::Instruction> instructions,
                             std::string_view prefix, std::string_view position) {
  for (int number = 0; const auto& [function, dtype, chosen] : instructions) {
    std::vector<std::string> arguments;
    for (const int operand : chosen) {
      if (operand >= 0) arguments.push_back(operands[operand].name);
    }
    const std::string value =
        expression(function, operands[chosen[0]].dtype, dtype, arguments, position);
    operands.push_back({fmt::format("{}{}", prefix, number++), dtype});
    source += fmt::format("const auto {} = {};\n", operands.back().name, value);
  }
  return operands.back().name;
}

Elementwise function_of(Reducer reducer, DType dtype) {
  const bool rises = reducer == Reducer::kAdd || reducer == Reducer::kMax;
  if (dtype == DType::kBool) return rises ? kLogicalOr : kLogicalAnd;
  if (reducer == Reducer::kAdd || reducer == Reducer::kMul) return rises ? kAdd : kMul;
  return rises ? kMaximum : kMinimum;
}

std::string identity_of(Reducer reducer, DType dtype) {
  if (reducer == Reducer::kAdd) return "0";
  if (reducer == Reducer::kMul) return "1";
  const bool lowest = reducer == Reducer::kMax;
  if (is_floating(dtype)) return lowest ? "-infinity()" : "infinity()";
  if (stored_type(dtype).starts_with('u')) return lowest ? "0" : "-1";
  return fmt::format("{}{}", lowest ? "~" : "", ~uint64_t{0} >> (65 - 8 * size_of(dtype)));
}

}  // namespace treadle::cuda
