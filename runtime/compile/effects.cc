#include <map>
#include <utility>
#include <vector>

#include "runtime/compile/passes.h"

namespace treadle {

void for_each_conflict(const Program& program, FunctionRef<void(StepId, StepId)> visit) {
  struct Uses {
    StepId writer = kNone;
    std::vector<StepId> readers;  // since then
  };
  // A stream's position is a constant, which each pass of an unrolled loop has a storage for. So
  // constants go by their address.
  std::map<std::pair<StorageId, uintptr_t>, Uses> uses_of;
  program.for_each_step([&](StepId id, const Program::Step& step) {
    const auto use = [&](ValueId state, bool writes) {
      const Place& place = program.storage_of(state).place;
      const bool is_constant = place.kind == Place::Kind::kConstant;
      Uses& uses = uses_of[{is_constant ? kNone : program.values[state].storage,
                            is_constant ? place.offset : 0}];
      if (uses.writer != kNone && uses.writer != id) visit(uses.writer, id);
      if (!writes) return uses.readers.push_back(id);
      for (const StepId reader : uses.readers) visit(reader, id);
      uses = {id};
    };
    if (step.kind == StepKind::kLoop) {  // which may do anything to the resources that it is given
      for (const ValueId input : step.inputs) {
        if (program.values[input].type.dtype == DType::kResource) use(input, true);
      }
    } else if (const Effects::Access access = effects_of(step.work).state;
               access != Effects::Access::kNone) {
      use(step.inputs[0], access == Effects::Access::kWrites);
    }
  });
}

void order_effects(Program& program) {
  for_each_conflict(program, [&](StepId earlier, StepId later) {
    program.steps[later].after.push_back(earlier);
  });
  program.phase = Phase::kOrdered;
}

}  // namespace treadle
