#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <sstream>

#include "graph/base/fail.h"
#include "runtime/compile/notation.h"
#include "runtime/compile/passes.h"
#include "runtime/compile/verifier.h"
#include "tests/support/text_program.h"

namespace treadle::test {
namespace {

// The words between spaces and any of `separators`.
std::vector<std::string> words_of(std::string text, std::string_view separators) {
  std::ranges::replace_if(text, [&](char c) { return separators.find(c) != separators.npos; }, ' ');
  std::istringstream stream(text);
  std::vector<std::string> words;
  for (std::string word; stream >> word;) words.push_back(word);
  return words;
}

// From a type's name and its sizes.
TensorType read_type(std::span<const std::string> words) {
  std::vector<int64_t> sizes;
  for (const std::string& size : words.subspan(1)) sizes.push_back(std::stoll(size));
  for (const DType dtype : {DType::kFloat32, DType::kInt32, DType::kBool, DType::kResource}) {
    if (name_of(dtype) == words[0]) return {dtype, Shape(std::span<const int64_t>(sizes))};
  }
  fail("unknown type '{}'", words[0]);
}

work::Copies pad_between(const TensorType& plain, const Shape& padded) {
  const std::array<int64_t, 2> before = {(padded[1] - plain.shape[1]) / 2,
                                         (padded[2] - plain.shape[2]) / 2};
  const Strides strides = strides_of(padded);
  CopyGeometry inside = CopyGeometry::of(plain.shape, strides_of(plain.shape), strides);
  inside.to = before[0] * strides[1] + before[1] * strides[2];
  return {plain.dtype,
          {{1, CopyGeometry::filling(padded)}, {0, inside}},
          Padding::of(plain.shape, padded, {}, before, Padding::Way::kInto)};
}

Work read_work(const std::string& name, std::span<const TensorType> in, const TensorType& out) {
  const Shape& x = in[0].shape;
  if (name == "matmul") return work::Matmul{{out.dtype, 1, x[0], out.shape[1], x[1]}};
  if (name == "softmax") return work::Softmax{x[0], x[1], false};
  if (name == "pad") return pad_between(in[0], out.shape);
  if (name == "require_all") return work::RequireAll{x.elements()};
  if (name == "array_write") return work::Array{work::Array::Operation::kWrite};
  if (name == "array_size") return work::Array{work::Array::Operation::kSize};
  if (name == "convolution") {
    ConvGeometry geometry{.batch = x[0], .in_channels = x[3], .out_channels = out.shape[3]};
    for (const int axis : {1, 2}) {
      geometry.window[axis] = {
          .input = x[axis], .taps = in[1].shape[axis - 1], .output = out.shape[axis]};
    }
    return work::Convolution{geometry};
  }
  for (int i = 0; i <= static_cast<int>(Elementwise::kClip); ++i) {
    const work::Map map{static_cast<Elementwise>(i), in.back().dtype, out.dtype};
    if (expression_of({.kind = StepKind::kWork, .work = map}, {}) == name + "()") return map;
  }
  fail("unknown work '{}'", name);
}

class TextDevice final : public WorkSupport {
 public:
  bool supports(const Work& work) const override {
    Work copy = work;
    const Epilogue* epilogue = epilogue_of(copy);
    return !std::holds_alternative<work::Softmax>(work) &&
           (epilogue == nullptr || epilogue->size == 0);
  }
};

}  // namespace

TextProgram::TextProgram(std::string_view text) {
  Function function;
  std::istringstream stream{std::string(text)};
  for (std::string line; std::getline(stream, line);) read_line(line, function);
  // Passes want only the nodes' names, and a slot for each argument.
  function.num_arguments = static_cast<int>(function.nodes.size());
  plan.stage = first_stage(std::make_shared<const Routine>(
                               Routine{std::make_shared<const Function>(std::move(function))}),
                           false);
  program.routine = plan.stage->routine.get();
  verify();
}

void TextProgram::read_line(const std::string& line, Function& function) {
  const size_t equals = line.find('=');
  const std::vector<std::string> left = words_of(line.substr(0, equals), ":[,]");
  if (left.empty()) return;
  if (equals == std::string::npos) {
    if (left[0] != "return" && left[0] != "export") fail("cannot read '{}'", line);
    for (const std::string& name : std::span(left).subspan(1)) {
      storage(name).kept = true;
      if (left[0] == "export") {
        program.exports.push_back({value(name), {}});
        continue;
      }
      program.results.push_back(value(name));
      const auto node = std::ranges::find(function.nodes, name, &Node::name);
      function.results.push_back({static_cast<NodeId>(node - function.nodes.begin())});
    }
    return;
  }

  const std::string& name = left[0];
  const NodeId node = add_node(function, {name, std::string(kArgumentOp)});
  const TensorType type = left.size() > 1 ? read_type(std::span(left).subspan(1)) : TensorType();
  const std::vector<std::string> right = words_of(line.substr(equals + 1), "(,)");
  if (right.at(0) == "argument") {
    values_[name] = program.add_value(type, {Place::Kind::kArgument, node});
  } else if (right[0] == "weights") {
    values_[name] = program.add_constant(program.hold(Tensor::zeros(type.dtype, type.shape)), true);
  } else if (right[0] == "view") {
    values_[name] = program.add_view(type, program.values[value(right.at(1))].storage, 0);
  } else {
    Program::Step step{.label = {node}, .kind = StepKind::kWork, .live = true};
    const auto after = std::ranges::find(right, "after");
    std::vector<TensorType> types;
    for (auto word = right.begin() + 1; word != right.end(); ++word) {
      if (word > after) step.after.push_back(steps_.at(*word));
      if (word >= after) continue;
      step.inputs.push_back(value(*word));
      types.push_back(program.values[step.inputs.back()].type);
    }
    step.work = read_work(right[0], types, type);
    steps_[name] = static_cast<StepId>(program.steps.size());
    if (left.size() > 1) {
      step.outputs = {values_[name] = program.add_value(type, {Place::Kind::kArena}, steps_[name])};
    }
    program.steps.push_back(std::move(step));
  }
}

TextProgram& TextProgram::verify() {
  treadle::verify(program, "the test");
  return *this;
}

TextProgram& TextProgram::make_kernels() {
  run(fuse_formulas).run(place_results);
  program.find_readers();
  return run(treadle::make_kernels, KernelOptions());
}

// A value that a pass has made has the name of its storage, or else none.
std::string TextProgram::name_of(ValueId value) const {
  std::string found = "_";
  for (const auto& [name, known] : values_) {
    if (known == value) return name;
    if (program.values[known].storage == program.values[value].storage) found = name;
  }
  return found;
}

std::vector<std::string> TextProgram::lines() const {
  const auto names = [&](const ValueIds& values) {
    std::vector<std::string> found;
    found.reserve(values.size());
    for (const ValueId value : values) found.push_back(name_of(value));
    return found;
  };
  const auto title = [&](const Program::Step& step) {
    if (!step.outputs.empty()) return fmt::format("{}", fmt::join(names(step.outputs), ", "));
    if (step.kind == StepKind::kWork) return program.node(step.label.node).name.string();
    return words_of(expression_of(step, {}), "()")[0];
  };
  std::vector<std::string> lines;
  program.for_each_step([&](StepId, const Program::Step& step) {
    std::string line = expression_of(step, names(step.inputs));
    if (step.kind == StepKind::kWork || !step.outputs.empty()) line = title(step) + " = " + line;
    std::vector<std::string> after;
    for (const StepId earlier : std::set(step.after.begin(), step.after.end())) {
      after.push_back(title(program.steps[earlier]));
    }
    if (!after.empty()) line += fmt::format(" after {}", fmt::join(after, ", "));
    lines.push_back(step.on_device ? line + " on device" : line);
  });
  return lines;
}

const WorkSupport& text_device() {
  static const TextDevice device;
  return device;
}

}  // namespace treadle::test
