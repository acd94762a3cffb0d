#include "cuda/jit/fusion.h"

#include <algorithm>
#include <set>

#include "cuda/jit/expressions.h"
#include "cuda/kernels/window.h"
#include "cuda/tasks/generated.h"

namespace treadle::cuda {
namespace {

using Kind = Fusion::Stage::Kind;
using Inputs = std::vector<work::PipelineStage::Input>;

// More would risk spilling registers.
constexpr size_t kMaxInstructions = 64;

std::vector<Fusion::Run> runs_of(const Shape& operand, const Shape& shape) {
  std::vector<Fusion::Run> runs;
  int64_t period = shape.elements();
  bool in_run = false;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == 1) continue;
    period /= shape[axis];
    if (operand[axis] != 1) {
      if (!in_run) runs.push_back({period, 1});
      runs.back() = {period, runs.back().size * shape[axis]};
    }
    in_run = operand[axis] != 1;
  }
  return runs;
}

// Each add() returns whether the stage can follow those before it.
class Builder {
 public:
  explicit Builder(size_t stages) : is_alone_(stages == 1) {}

  bool add(const Formula& formula, const Inputs& inputs) {
    Fusion::Stage stage{Kind::kFormula,
                        formula.instructions.back().dtype,
                        formula.shape.elements(),
                        {},
                        formula.instructions};
    if (!fits({stage.elements})) return false;
    for (size_t i = 0; const auto& [dtype, shape] : formula.inputs) {
      stage.operands.push_back({inputs[i++], dtype, runs_of(shape, formula.shape)});
    }
    instructions_ += formula.instructions.size();
    const auto can_be_written = [&](const Formula::Instruction& each) {
      // An error must name its node.
      return has_expression(each.function, stage.type_of(each.operands[0]), each.dtype) &&
             (is_alone_ || !can_fail(each.function, each.dtype));
    };
    return instructions_ <= kMaxInstructions &&
           std::ranges::all_of(formula.instructions, can_be_written) && push(std::move(stage));
  }

  // A row is the work of one block at most, so long ones must be many.
  bool add(const work::Reduce& reduce, const Inputs& inputs) {
    constexpr int64_t kLongRow = 8192;
    constexpr int64_t kManyRows = 64;
    const auto [rows, length, inner] = reduce.view;
    if (inner != 1 || length < 2 || !fits({rows, length}) ||
        (length > kLongRow && rows < kManyRows) ||
        (fusion_.has_rows() && (fusion_.rows != rows || fusion_.length != length)) ||
        !has_expression(function_of(reduce.reducer, reduce.dtype), reduce.dtype, reduce.dtype)) {
      return false;
    }
    fusion_.rows = rows;
    fusion_.length = length;
    return push({Kind::kReduce,
                 reduce.dtype,
                 rows,
                 {{inputs[0], reduce.dtype, {{1, rows * length}}}},
                 {},
                 reduce.reducer,
                 reduce.divisor});
  }

  bool add(const work::Matmul& matmul, const Inputs& /*inputs*/) {
    return takes(matmul) && add_product(matmul.dtype, matmul.batch * matmul.m * matmul.n);
  }

  bool add(const work::Convolution& convolution, const Inputs& /*inputs*/) {
    using Result = work::Convolution::Result;
    const ConvGeometry& g = convolution.geometry;
    if (!takes(convolution) || convolution.result == Result::kFilterGradient) return false;
    const bool forward = convolution.result == Result::kOutput;
    return add_product(DType::kFloat32, g.batch * (forward ? g.out_channels : g.in_channels) *
                                            product_of(g.window, forward ? &WindowAxis::output
                                                                         : &WindowAxis::input));
  }

  static bool add(const auto& /*other*/, const Inputs& /*inputs*/) { return false; }

  std::optional<Fusion> finish() {
    if (!fusion_.has_rows()) fusion_.rows = fusion_.stages.back().elements;
    const auto is_in_step = [&](const Fusion::Stage& stage) { return fits_in(stage); };
    if (!std::ranges::all_of(fusion_.stages, is_in_step)) return std::nullopt;
    return std::move(fusion_);
  }

 private:
  bool add_product(DType dtype, int64_t elements) {
    return fusion_.stages.empty() && push({Kind::kProduct, dtype, elements});
  }

  bool push(Fusion::Stage stage) {
    for (const Fusion::Operand& operand : stage.operands) {
      if (operand.source.input >= Parameters::kMaxInputs) return false;
      for (const auto [period, size] : operand.runs) divisors_.insert({period, size});
    }
    fusion_.stages.push_back(std::move(stage));
    return fusion_.stages.size() <= Parameters::kMaxStages &&
           divisors_.size() <= Parameters::kMaxDivisors;
  }

  // Whether a thread finds each value of an earlier stage in its own element, or its own row.
  bool fits_in(const Fusion::Stage& stage) const {
    const int64_t elements = fusion_.rows * fusion_.length;
    const bool reads_elements = stage.elements == elements || stage.kind == Kind::kReduce;
    if (!reads_elements && (stage.kind != Kind::kFormula || !fusion_.is_per_row(stage))) {
      return false;
    }
    std::vector<Fusion::Run> by_row;
    if (fusion_.rows > 1) by_row.push_back({fusion_.length, fusion_.rows});
    return std::ranges::all_of(stage.operands, [&](const Fusion::Operand& operand) {
      if (operand.source.stage < 0) return true;
      const int64_t written = fusion_.stages[operand.source.stage].elements;
      if (stage.kind == Kind::kReduce) return written == elements;
      if (written == stage.elements) return stage.is_whole(operand);
      return reads_elements && operand.runs == by_row;
    });
  }

  Fusion fusion_;
  bool is_alone_;
  size_t instructions_ = 0;
  std::set<int64_t> divisors_;
};

bool add_stage(Builder& builder, const Work& work, const Inputs& inputs) {
  return std::visit([&](const auto& what) { return builder.add(what, inputs); }, work);
}

}  // namespace

std::optional<Fusion> fusion_of(const work::Pipeline& pipeline) {
  Builder builder(pipeline.stages.size());
  for (const work::PipelineStage& stage : pipeline.stages) {
    const bool is_last = &stage == &pipeline.stages.back();
    if (is_last != (stage.output >= 0) || !add_stage(builder, stage.work, stage.inputs)) {
      return std::nullopt;
    }
  }
  return builder.finish();
}

std::optional<Fusion> fusion_of(const Work& work) {
  Inputs inputs(Formula::kMaxInputs);
  for (int i = 0; i < std::ssize(inputs); ++i) inputs[i] = {-1, i};
  Builder builder(1);
  return add_stage(builder, work, inputs) ? builder.finish() : std::nullopt;
}

Fusion fusion_of(const work::Softmax& softmax) {
  using enum Elementwise;
  constexpr DType kFloat = DType::kFloat32;
  const auto [rows, length, logarithm] = softmax;
  const int64_t elements = rows * length;
  const Fusion::Operand x{{-1, 0}, kFloat, {{1, elements}}};
  const auto stage = [&](int number) { return Fusion::Operand{{number, -1}, kFloat}; };
  const auto formula = [&](std::vector<Fusion::Operand> operands,
                           std::vector<Formula::Instruction> instructions) {
    return Fusion::Stage{Kind::kFormula, kFloat, elements, std::move(operands),
                         std::move(instructions)};
  };
  const auto reduce = [&, rows = rows](const Fusion::Operand& operand, Reducer reducer) {
    // A single element is its own maximum, and its own sum.
    if (elements == rows) return formula({operand}, {{kCopy, kFloat, {0, -1, -1}}});
    return Fusion::Stage{Kind::kReduce, kFloat, rows, {operand}, {}, reducer};
  };
  return {{reduce(x, Reducer::kMax),
           formula({length == 1 ? stage(0) : x, stage(0)}, {{kSub, kFloat, {0, 1, -1}}}),
           formula({stage(1)}, {{kExp, kFloat, {0, -1, -1}}}), reduce(stage(2), Reducer::kAdd),
           logarithm ? formula({stage(1), stage(3)},
                               {{kLog, kFloat, {1, -1, -1}}, {kSub, kFloat, {0, 2, -1}}})
                     : formula({stage(2), stage(3)}, {{kDiv, kFloat, {0, 1, -1}}})},
          rows,
          length};
}

}  // namespace treadle::cuda
