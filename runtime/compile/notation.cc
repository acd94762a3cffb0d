#include "runtime/compile/notation.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>

namespace treadle {
namespace {

// In the order of StepKind, Work and Elementwise.
// clang-format off
constexpr std::array kStepNames = {"", "join", "loop", "split", "launch", "finish", "branch"};
constexpr std::array kWorkNames = {
    "map", "formula", "truncate", "range_coefficients", "matmul", "convolution", "pool", "resize",
    "resample", "crop", "warp", "suppression", "combined_suppression", "fourier", "decode_wav",
    "reduce", "cumsum", "segment_sum", "softmax", "layer_norm", "sparse_loss", "batch_norm",
    "locate", "top_k",
    "copies", "concatenation", "gather", "scatter", "update", "sliding_slice", "slice",
    "slice_gradient", "stitch", "band", "one_hot", "range", "where", "invert_permutation",
    "reversed_positions", "partition", "unique", "difference", "search",
    "list", "array", "random", "key_and_counter", "categorical", "shuffle",
    "assert", "require_all", "pending_gather", "pending_squeeze", "lookup", "hash_strings",
    "print", "custom", "pipeline", "scan"};
constexpr std::array kFunctionNames = {
    "copy", "cast", "abs", "neg", "sign", "square", "sqrt", "rsqrt", "reciprocal", "exp", "expm1",
    "log", "log1p", "sin", "cos", "atan", "erf", "erfc", "floor", "ceil", "round", "is_nan",
    "is_inf", "is_finite", "not", "relu", "relu6", "elu", "selu", "sigmoid", "tanh", "softplus",
    "softsign", "add", "sub", "mul", "div", "div_no_nan", "floor_div", "floor_mod", "pow",
    "maximum", "minimum", "squared_difference", "atan2", "equal", "not_equal", "less",
    "less_equal", "and", "or", "leaky_relu", "select", "clip", "tan", "asin", "acos", "sinh",
    "cosh", "asinh", "acosh", "atanh", "lgamma", "digamma", "ndtri", "erfinv", "bessel_i0e",
    "bessel_i1e", "invert", "conj", "imag", "complex_abs", "mod", "bitwise_and", "bitwise_or",
    "bitwise_xor", "left_shift", "right_shift", "complex"};
// clang-format on
static_assert(kStepNames.size() == static_cast<size_t>(StepKind::kBranch) + 1);
static_assert(kWorkNames.size() == std::variant_size_v<Work>);
static_assert(kFunctionNames.size() == static_cast<size_t>(Elementwise::kComplex) + 1);

using Terms = std::span<const std::string>;

std::string call(std::string_view name, Terms operands) {
  return fmt::format("{}({})", name, fmt::join(operands, ", "));
}

// A result that is used twice gets a name, so that the text shows each instruction once.
std::string formula_text(const Formula& formula, Terms inputs) {
  std::vector<std::string> terms(inputs.begin(), inputs.end());
  std::string bindings;
  int named = 0;
  for (const Formula::Instruction& instruction : formula.instructions) {
    std::vector<std::string> operands;
    for (const int operand : instruction.operands) {
      if (operand >= 0) operands.push_back(terms[operand]);
    }
    int64_t uses = 0;
    for (const auto& later : formula.instructions) {
      uses += std::ranges::count(later.operands, std::ssize(terms));
    }
    terms.push_back(call(kFunctionNames[static_cast<size_t>(instruction.function)], operands));
    if (uses < 2) continue;
    bindings += fmt::format("let t{} = {} in ", named, terms.back());
    terms.back() = fmt::format("t{}", named++);
  }
  return bindings + terms.back();
}

// It leaves out the axes that are not there, and what is as usual on all the others.
std::string window_text(const Window& window, int64_t groups) {
  const auto* first = std::find_if(window.begin(), window.end() - 1, [](const WindowAxis& axis) {
    return axis.input > 1 || axis.taps > 1;
  });
  const auto field = [&](std::string_view name, int64_t WindowAxis::* member, int64_t usual) {
    std::vector<int64_t> sizes;
    for (const WindowAxis& axis : std::span(first, window.end())) sizes.push_back(axis.*member);
    if (std::ranges::count(sizes, usual) == std::ssize(sizes)) return std::string();
    return fmt::format("{}{}", name, fmt::join(sizes, "x"));
  };
  return "{" + field("", &WindowAxis::taps, 0) + field(" stride=", &WindowAxis::stride, 1) +
         field(" dilation=", &WindowAxis::dilation, 1) + field(" pad=", &WindowAxis::pad, 0) +
         (groups > 1 ? fmt::format(" groups={}}}", groups) : "}");
}

std::string product_text(std::string_view name, const Epilogue& epilogue, Terms inputs) {
  constexpr std::array kNames = {"add", "mul", "add", "relu", "relu6"};
  std::string text = call(name, inputs.first(2));
  for (const auto& [kind, input] : epilogue) {
    text = fmt::format("{}({}{})", kNames[static_cast<size_t>(kind)], text,
                       input > 0 ? ", " + inputs[input] : "");
  }
  return text;
}

std::string work_text(const Work& work, Terms inputs);

// Each stage has a name, and those that are the step's outputs are listed at the end.
std::string pipeline_text(const work::Pipeline& pipeline, Terms inputs) {
  std::vector<std::string> stages;
  std::vector<std::string> outputs;
  for (const work::PipelineStage& stage : pipeline.stages) {
    std::vector<std::string> operands;
    operands.reserve(stage.inputs.size());
    for (const auto [writer, input] : stage.inputs) {
      operands.push_back(writer >= 0 ? fmt::format("s{}", writer) : inputs[input]);
    }
    if (stage.output >= 0) outputs.push_back(fmt::format("s{}", stages.size()));
    stages.push_back(fmt::format("s{} = {}", stages.size(), work_text(stage.work, operands)));
  }
  return fmt::format("pipeline{{{}}}({})", fmt::join(stages, "; "), fmt::join(outputs, ", "));
}

// An input that moves is its item, `x[t]`, or the state that starts as it, `x'`. What a step writes
// has a name: `o` and the number of an output, or `v` and that of a temporary.
std::string scan_text(const work::Scan& scan, Terms inputs) {
  using Operand = work::ScanStep::Operand;
  std::map<int64_t, std::string, std::greater<>> temporaries;  // by offset
  const auto name_of = [&](const Operand& operand) -> std::string {
    if (operand.space == Operand::Space::kOutput) return fmt::format("o{}", operand.index);
    if (operand.space == Operand::Space::kTemporary) {
      return temporaries.lower_bound(operand.offset)->second;
    }
    const auto [stride, carried] = scan.inputs[operand.index];
    return inputs[operand.index] + (stride > 0 ? "[t]" : carried >= 0 ? "'" : "");
  };
  std::vector<std::string> steps;
  for (const work::ScanStep& step : scan.steps) {
    std::vector<std::string> operands;
    operands.reserve(step.inputs.size());
    for (const Operand& input : step.inputs) operands.push_back(name_of(input));
    std::vector<std::string> outputs;
    for (const Operand& output : step.outputs) {
      if (output.space == Operand::Space::kTemporary) {
        temporaries.emplace(output.offset, fmt::format("v{}", temporaries.size()));
      }
      outputs.push_back(name_of(output));
    }
    steps.push_back(
        fmt::format("{} = {}", fmt::join(outputs, ", "), work_text(step.work, operands)));
  }
  return fmt::format("scan{{{} times: {}}}", scan.passes, fmt::join(steps, "; "));
}

std::string dense_text(const Work& work, Terms inputs) {
  std::string name = kWorkNames[work.index()];
  if (const auto* scan = std::get_if<work::Scan>(&work)) return scan_text(*scan, inputs);
  if (const auto* pipeline = std::get_if<work::Pipeline>(&work)) {
    return pipeline_text(*pipeline, inputs);
  }
  if (const auto* formula = std::get_if<Formula>(&work)) return formula_text(*formula, inputs);
  if (const auto* map = std::get_if<work::Map>(&work)) {
    name = kFunctionNames[static_cast<size_t>(map->function)];
  } else if (const auto* pool = std::get_if<work::Pool>(&work)) {
    name += window_text(pool->geometry.window, 1);
  } else if (const auto* matmul = std::get_if<work::Matmul>(&work)) {
    if (matmul->transpose_a || matmul->transpose_b) {
      name += matmul->transpose_a ? (matmul->transpose_b ? "{TT}" : "{TN}") : "{NT}";
    }
    return product_text(name, matmul->epilogue, inputs);
  } else if (const auto* conv = std::get_if<work::Convolution>(&work)) {
    name += std::array{"", "_input_gradient", "_filter_gradient"}[static_cast<int>(conv->result)];
    name += window_text(conv->geometry.window, conv->geometry.groups);
    return product_text(name, conv->epilogue, inputs);
  }
  return call(name, inputs);
}

// Where the rows of a strided operand lie.
std::string layout_text(const RowLayout& layout, bool has_matrices = false) {
  if (layout.is_dense()) return "";
  return fmt::format("{{{}pitch={}{}}}",
                     layout.offset > 0 ? fmt::format("from={} ", layout.offset) : "", layout.pitch,
                     has_matrices ? fmt::format(" matrix_pitch={}", layout.matrix_pitch) : "");
}

// A strided input has its layout after its name, and a strided output is `into` one.
std::string work_text(const Work& work, Terms inputs) {
  std::vector<std::string> terms(inputs.begin(), inputs.end());
  std::string output;
  if (const auto* formula = std::get_if<Formula>(&work)) {
    for (int i = 0; i < std::ssize(terms); ++i) terms[i] += layout_text(formula->layout_of(i));
    output = layout_text(formula->output_layout);
  } else if (const auto* matmul = std::get_if<work::Matmul>(&work)) {
    terms[0] += layout_text(matmul->a_layout, matmul->batch > 1);
    terms[1] += layout_text(matmul->b_layout, matmul->batch > 1);
    output = layout_text(matmul->output_layout, matmul->batch > 1);
  } else if (const auto* conv = std::get_if<work::Convolution>(&work)) {
    output = layout_text({.pitch = conv->geometry.target_pitch});
  } else if (const auto* join = std::get_if<work::Concatenation>(&work)) {
    for (int i = 0; i < std::ssize(terms); ++i) terms[i] += join->is_placed(i) ? " in place" : "";
  }
  return dense_text(work, terms) + (output.empty() ? "" : " into " + output);
}

// An input that moves is its image, `x[i]`. What a step writes has a name: `o` and the number of an
// output, or `v` and that of a temporary.
std::string split_text(const Program::Split& split, Terms inputs) {
  const Program& body = split.body;
  std::vector<std::string> names(body.storages.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    names[i] = inputs[i] + (split.input_strides[i] > 0 ? "[i]" : "");
  }
  std::vector<std::string> steps;
  int temporaries = 0;
  body.for_each_step([&](StepId, const Program::Step& step) {
    std::vector<std::string> operands;
    operands.reserve(step.inputs.size());
    for (const ValueId input : step.inputs) operands.push_back(names[body.values[input].storage]);
    std::vector<std::string> outputs;
    for (const ValueId output : step.outputs) {
      const Place& place = body.storage_of(output).place;
      outputs.push_back(place.kind == Place::Kind::kResult ? fmt::format("o{}", place.index)
                                                           : fmt::format("v{}", temporaries++));
      names[body.values[output].storage] = outputs.back();
    }
    steps.push_back(
        fmt::format("{} = {}", fmt::join(outputs, ", "), work_text(step.work, operands)));
  });
  return fmt::format("split{{{} images: {}}}", split.images, fmt::join(steps, "; "));
}

}  // namespace

std::string expression_of(const Program::Step& step, Terms inputs) {
  if (step.split) return split_text(*step.split, inputs);
  return step.kind == StepKind::kWork ? work_text(step.work, inputs)
                                      : call(kStepNames[static_cast<size_t>(step.kind)], inputs);
}

}  // namespace treadle
