#include "tools/cli/inspect/plan.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>
#include <set>

#include "tools/cli/base/text.h"
#include "tools/cli/inspect/dot.h"

namespace treadle::cli {
namespace {

// The parts that the text and the drawing share. Buffers are numbered as the plan comes to them.
class PlanNotation {
 public:
  explicit PlanNotation(const Placement& placement) : buffers_(placement.buffers) {
    for (int i = 0; i < std::ssize(buffers_); ++i) {
      if (buffers_[i].memory != "argument") continue;
      numbers_.emplace(i, numbers_.size());
      arguments_.push_back(i);
    }
    for (const Placement::Step& step : placement.plan) {
      for (const int output : step.outputs) numbers_.emplace(output, numbers_.size());
    }
  }

  const std::vector<int>& arguments() const { return arguments_; }

  std::string name(int buffer) const { return fmt::format("%{}", numbers_.at(buffer)); }

  std::string declaration(int index) const {
    const Placement::Buffer& buffer = buffers_[index];
    if (buffer.memory == "dynamic") return name(index) + ": dynamic";
    return fmt::format("{}: {}{}", name(index), name_of(buffer.dtype), sizes(buffer.shape));
  }

  // Such as "%2: float32[4,8] @arena+128". A GPU writes to its own memory, even what is fetched.
  std::string outputs(const Placement::Step& step) const {
    std::vector<std::string> parts;
    for (const int output : step.outputs) {
      const Placement::Buffer& buffer = buffers_[output];
      std::string& part = parts.emplace_back(declaration(output));
      if (step.device != "cpu" || buffer.memory == "dynamic") continue;
      part += " @" + buffer.memory;
      if (buffer.memory == "arena") part += fmt::format("+{}", buffer.offset);
    }
    return fmt::format("{}", fmt::join(parts, ", "));
  }

  std::string expression(const Placement::Step& step) const {
    const std::string& pattern = step.expression;
    std::string text;
    for (size_t at = 0; at < pattern.size();) {
      if (pattern[at++] != '$') {
        text += pattern[at - 1];
        continue;
      }
      const size_t end = pattern.find_first_not_of("0123456789", at);
      text += operand(step.inputs.at(std::stoul(pattern.substr(at, end - at))));
      at = end;
    }
    return text;
  }

 private:
  static std::string sizes(const Shape& shape) {
    return fmt::format("[{}]", fmt::join(shape, ","));
  }

  std::string operand(const Placement::Operand& operand) const {
    const Placement::Buffer& buffer = buffers_[operand.buffer];
    if (!numbers_.contains(operand.buffer)) return buffer.memory + sizes(operand.shape);
    std::string text = name(operand.buffer);
    if (operand.offset != 0) text += fmt::format("+{}", operand.offset);
    return operand.shape == buffer.shape ? text : text + " as " + sizes(operand.shape);
  }

  const std::vector<Placement::Buffer>& buffers_;
  std::map<int, size_t> numbers_;
  std::vector<int> arguments_;
};

std::string where(const Placement::Step& step) {
  return step.device == "cpu" ? "cpu" : fmt::format("{} stream {}", step.device, step.stream);
}

std::string title(const Placement::Step& step) {
  return fmt::format("{} ({})", step.node, step.op);
}

std::string summary(const Placement& placement) {
  std::string text =
      fmt::format("{}, {}, in an arena of {}", count_of(std::ssize(placement.plan), "step"),
                  placement.parallel ? "side by side" : "one after another",
                  format_bytes(static_cast<double>(placement.arena_bytes)));
  if (placement.undecided.empty()) return text;
  return text +
         fmt::format("; the run plans {}", count_of(std::ssize(placement.undecided), "more node"));
}

}  // namespace

std::string plan_as_text(const Placement& placement) {
  const PlanNotation notation(placement);
  std::string text = fmt::format("; {}\n", summary(placement));
  for (const int argument : notation.arguments()) {
    text += fmt::format("{} = argument {}\n", notation.declaration(argument),
                        printable(placement.buffers[argument].node));
  }
  const size_t digits = std::to_string(placement.plan.size()).size();
  for (size_t i = 0; const Placement::Step& step : placement.plan) {
    text += fmt::format("\n#{:<{}}  {}", i++, digits, where(step));
    if (!step.node.empty()) text += "  ; " + printable(title(step));
    for (const std::string& fused : step.fused) text += " + " + printable(fused);
    text += fmt::format("\n {:{}}  {}{}{}", "", digits, notation.outputs(step),
                        step.outputs.empty() ? "" : " = ", notation.expression(step));
    const std::set<int> after(step.after.begin(), step.after.end());
    if (!after.empty()) text += fmt::format(" after #{}", fmt::join(after, ", #"));
    text += '\n';
  }
  return text;
}

std::string plan_as_dot(const Placement& placement) {
  const PlanNotation notation(placement);
  std::string text = fmt::format(
      "digraph {{\n  label=\"{}\";\n  labelloc=t;\n  fontname=Helvetica;\n"
      "  node [shape=box, style=\"filled,rounded\", fontname=Helvetica];\n"
      "  edge [fontname=Helvetica];\n",
      summary(placement));
  // Where each buffer comes from. A GPU gets the host's from its launch, and the host a GPU's from
  // the finish.
  std::map<int, std::string> on_host;
  std::map<int, std::string> on_device;
  for (const int argument : notation.arguments()) {
    on_host[argument] = fmt::format("a{}", argument);
    text += fmt::format("  a{} [label=\"{}\\n{}\", fillcolor=lightblue];\n", argument,
                        escape_for_dot(placement.buffers[argument].node),
                        notation.declaration(argument));
  }
  for (size_t i = 0; const Placement::Step& step : placement.plan) {
    const std::string id = fmt::format("s{}", i);
    const bool on_gpu = step.device != "cpu";
    std::string label = fmt::format("#{}  {}\\l", i++, where(step));
    if (!step.node.empty()) label += escape_for_dot(title(step)) + "\\l";
    for (const std::string& fused : step.fused) label += "+ " + escape_for_dot(fused) + "\\l";
    label += notation.expression(step) + "\\l";
    if (!step.outputs.empty()) label += notation.outputs(step) + "\\l";
    const bool steers = step.node.empty() || step.expression.starts_with("loop(");
    text += fmt::format("  {} [label=\"{}\", fillcolor={}];\n", id, label,
                        on_gpu   ? "palegreen"
                        : steers ? "khaki"
                                 : "white");
    const auto draw = [&](const std::map<int, std::string>& sources, int buffer) {
      const auto source = sources.find(buffer);
      if (source == sources.end()) return;
      text +=
          fmt::format("  {} -> {} [label=\"{}\"];\n", source->second, id, notation.name(buffer));
    };
    std::set<int> inputs;
    for (const Placement::Operand& input : step.inputs) inputs.insert(input.buffer);
    for (const int input : inputs) {
      draw(on_gpu ? on_device : on_host, input);
      if (step.expression.starts_with("launch(")) on_device[input] = id;
    }
    for (const int output : step.outputs) {
      if (!on_gpu) draw(on_device, output);
      (on_gpu ? on_device : on_host)[output] = id;
    }
    for (const int earlier : std::set<int>(step.after.begin(), step.after.end())) {
      text += fmt::format("  s{} -> {} [style=dashed];\n", earlier, id);
    }
  }
  return text + "}\n";
}

}  // namespace treadle::cli
