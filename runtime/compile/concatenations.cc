#include <array>

#include "kernels/cpu/conv/joined.h"
#include "runtime/compile/merging.h"
#include "runtime/compile/passes.h"

namespace treadle {

void absorb_concatenations(Program& program, const KernelOptions& options) {
  program.for_each_split(
      [&](Program::Step& step) { absorb_concatenations(step.split->body, options); });
  program.find_readers();
  program.for_each_step([&](StepId id, Program::Step& step) {
    if (step.does<work::Concatenation>() == nullptr || step.on_device || step.pipeline != kNone ||
        !program.is_private(step)) {
      return;
    }
    const StepIds& readers = program.storage_of(step.outputs[0]).readers;
    if (readers.size() != 1) return;
    const Program::Step& reader = program.steps[readers[0]];
    if (reader.does<work::Convolution>() == nullptr || reader.on_device) return;
    const std::array members{id, readers[0]};
    bool has_kernel = false;
    program.on_behalf_of(reader, [&] {
      has_kernel = joined_convolution(pipeline_of(program, members), options) != nullptr;
    });
    if (has_kernel) merge_into_pipeline(program, members);
  });
}

}  // namespace treadle
