// What one generated kernel computes: formulas over the same elements, with reductions along rows
// between them, and perhaps a product before them. So it is an elementwise step, an epilogue, a
// softmax or a layer norm.
#pragma once

#include <optional>
#include <vector>

#include "kernels/work/work.h"

namespace treadle::cuda {

struct Fusion {
  // Neighbouring axes that a broadcast operand has in full. Its index changes every `period`
  // elements of the stage.
  struct Run {
    friend bool operator==(const Run&, const Run&) = default;

    int64_t period;
    int64_t size;
  };

  struct Operand {
    work::PipelineStage::Input source;
    DType dtype;
    std::vector<Run> runs;  // outermost first; none for a scalar
  };

  struct Stage {
    enum class Kind : uint8_t { kProduct, kFormula, kReduce };

    bool is_whole(const Operand& operand) const {
      return operand.runs.empty() ? elements == 1 : operand.runs[0].size == elements;
    }
    // Of an operand or an instruction, numbered as in a Formula.
    DType type_of(size_t value) const {
      return value < operands.size() ? operands[value].dtype
                                     : instructions[value - operands.size()].dtype;
    }

    Kind kind;
    DType dtype;
    int64_t elements;
    std::vector<Operand> operands;
    std::vector<Formula::Instruction> instructions;
    Reducer reducer = Reducer::kAdd;
    double divisor = 1;
  };

  bool has_rows() const { return length > 1; }
  bool is_per_row(const Stage& stage) const { return has_rows() && stage.elements == rows; }

  std::vector<Stage> stages;  // the last gives the output
  int64_t rows = 0;           // without a reduction, each element is one
  int64_t length = 1;
};

// Nothing if no generated kernel can do it.
std::optional<Fusion> fusion_of(const work::Pipeline& pipeline);
std::optional<Fusion> fusion_of(const Work& work);
Fusion fusion_of(const work::Softmax& softmax);

}  // namespace treadle::cuda
