#include <algorithm>
#include <optional>

#include "runtime/compile/formulas.h"
#include "runtime/compile/passes.h"

namespace treadle {
namespace {

// Whether broadcasting `part` against `whole` does no more than repeat all of it.
bool is_suffix(const Shape& part, const Shape& whole) {
  int64_t rest = part.elements();
  for (int i = 1; rest > 1; rest /= part[part.rank() - i++]) {
    if (part[part.rank() - i] != whole[whole.rank() - i]) return false;
  }
  return true;
}

// The post-op that does what `map` does with `other`, if there is one.
std::optional<Epilogue::Kind> post_op_for(Elementwise map, const TensorType& output,
                                          const Shape& other, int64_t channels) {
  const bool by_channel = other.elements() == channels && is_suffix(other, output.shape);
  using Kind = Epilogue::Kind;
  if (map == Elementwise::kRelu && is_floating(output.dtype)) return Kind::kRelu;
  if (map == Elementwise::kRelu6 && is_floating(output.dtype)) return Kind::kRelu6;
  if (map == Elementwise::kMul && by_channel) return Kind::kMulChannel;
  if (map == Elementwise::kAdd && by_channel) return Kind::kAddChannel;
  if (map == Elementwise::kAdd && other.elements() == output.shape.elements()) {
    return Kind::kAddTensor;
  }
  return std::nullopt;
}

// The producer moves to the place of the map that it absorbs, where that map's other operand is
// ready. The caller's loop meets it again there, and so a chain is absorbed link by link.
void absorb_into_epilogue(Program& program, Program::Step& producer) {
  Epilogue* epilogue = epilogue_of(producer.work);
  if (epilogue == nullptr || epilogue->size == Epilogue::kMaxPostOps ||
      !program.is_private(producer)) {
    return;
  }
  const StepIds& readers = program.storage_of(producer.outputs[0]).readers;
  Program::Step& map = program.steps[readers[0]];
  if (readers.size() != 1 || !maps_in_step(program, producer, map)) return;
  const bool comes_first =
      program.values[map.inputs[0]].storage == program.values[producer.outputs[0]].storage;
  const ValueId other = comes_first ? map.inputs.back() : map.inputs[0];
  const auto kind = post_op_for(map.does<work::Map>()->function, program.output_type(map),
                                program.values[other].type.shape, epilogue_channels(producer.work));
  if (!kind) return;

  const bool has_operand = map.inputs.size() == 2;
  epilogue->post_ops[epilogue->size++] = {
      *kind, has_operand ? static_cast<int>(producer.inputs.size()) : 0};
  if (!program.supports(producer, producer.work)) {
    --epilogue->size;
    return;
  }
  if (has_operand) producer.inputs.push_back(other);
  producer.take_place_of(map);
}

// An inlined function is awaited at its last step, which could then not be fused with what follows.
// But whoever waits for a step can as well wait for its only reader, if that runs no later.
void pass_on_control_edges(Program& program) {
  program.for_each_step([&](StepId id, Program::Step& waiter) {
    for (StepId& awaited : waiter.after) {
      while (awaited != id && program.steps[awaited].outputs.size() == 1) {
        const Program::Step& step = program.steps[awaited];
        const Program::Storage& output = program.storage_of(step.outputs[0]);
        const bool fuses =
            step.does<work::Convolution>() || step.does<work::Matmul>() || step.does<work::Map>();
        if (!fuses || output.kept || output.readers.size() != 1 || output.readers[0] > id ||
            !maps_in_step(program, step, program.steps[output.readers[0]])) {
          break;
        }
        awaited = output.readers[0];
      }
    }
    std::erase(waiter.after, id);
  });
}

}  // namespace

void fuse_epilogues(Program& program) {
  program.find_readers();
  if (std::ranges::any_of(program.steps, &Program::Step::awaited)) {
    pass_on_control_edges(program);
    program.find_readers();
  }
  for (Program::Step& step : program.steps) {
    if (step.live) absorb_into_epilogue(program, step);
  }
}

}  // namespace treadle
