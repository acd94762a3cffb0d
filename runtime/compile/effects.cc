#include <map>

#include "runtime/compile/effects.h"

namespace treadle {

void order_effects(Program& program) {
  struct Uses {
    StepId writer = kNone;
    std::vector<StepId> readers;  // since then
  };
  std::map<StorageId, Uses> uses_of;
  for (StepId id = 0; id < std::ssize(program.steps); ++id) {
    Program::Step& step = program.steps[id];
    const auto use = [&](ValueId state, bool writes) {
      Uses& uses = uses_of[program.values[state].storage];
      if (uses.writer != kNone && uses.writer != id) step.after.push_back(uses.writer);
      if (!writes) return uses.readers.push_back(id);
      step.after.insert(step.after.end(), uses.readers.begin(), uses.readers.end());
      uses = {id};
    };
    if (!step.live) continue;
    if (step.kind == StepKind::kLoop) {  // which may do anything to the resources that it is given
      for (const ValueId input : step.inputs) {
        if (program.values[input].type.dtype == DType::kResource) use(input, true);
      }
    } else if (const Effects::Access access = effects_of(step.work).state;
               access != Effects::Access::kNone) {
      use(step.inputs[0], access == Effects::Access::kWrites);
    }
  }
}

}  // namespace treadle
