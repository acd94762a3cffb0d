#include <map>
#include <numeric>
#include <optional>

#include "kernels/work/rows.h"
#include "runtime/compile/passes.h"

namespace treadle {
namespace {

// A smaller tensor is still in a cache when it is reduced.
constexpr int64_t kLeastBytes = 2 << 20;
// A chunk lies in a band, and leaves little for the second step.
constexpr int64_t kLeastChunkBytes = 32 << 10;
constexpr int64_t kMostChunkBytes = 256 << 10;
constexpr int64_t kLeastChunkLength = 32;

// Into how many equal chunks to cut the reduced axis, each of whole rows of the step before.
std::optional<int64_t> count_chunks(const Program& program, const Program::Step& step) {
  const auto* reduce = step.does<work::Reduce>();
  if (reduce == nullptr || reduce->dtype != DType::kFloat32 || reduce->view.outer != 1) return {};
  const Program::Storage& input = program.storage_of(step.inputs[0]);
  const auto bytes = static_cast<int64_t>(input.bytes);
  if (bytes < kLeastBytes || input.writer == kNone || !program.is_whole(step.inputs[0])) return {};
  const Program::Step& writer = program.steps[input.writer];
  if (writer.does<Formula>() == nullptr && writer.does<work::Concatenation>() == nullptr) return {};
  const std::optional<Rows> rows = rows_of(writer.work);
  if (!rows) return {};
  const int64_t units = std::gcd(rows->count, reduce->view.length);
  const int64_t most = std::min(bytes / kLeastChunkBytes, reduce->view.length / kLeastChunkLength);
  for (int64_t chunks = std::min(most, units); chunks * kMostChunkBytes >= bytes; --chunks) {
    if (units % chunks == 0) return chunks;
  }
  return {};
}

}  // namespace

void cut_reductions(Program& program) {
  std::multimap<StepId, Program::Step> added;
  program.for_each_step([&](StepId id, Program::Step& step) {
    const std::optional<int64_t> chunks = count_chunks(program, step);
    if (!chunks) return;
    auto& rest = std::get<work::Reduce>(step.work);
    work::Reduce first = rest;
    first.view.outer = *chunks;
    first.view.length /= *chunks;
    first.divisor = 1;
    rest.view.length = *chunks;
    const ValueId partials =
        program.add_value({rest.dtype, {*chunks, rest.view.inner}}, {Place::Kind::kArena});
    added.emplace(id, Program::Step{.label = {step.label.node},
                                    .kind = StepKind::kWork,
                                    .work = first,
                                    .inputs = step.inputs,
                                    .outputs = {partials},
                                    .after = step.after,
                                    .live = true});
    step.inputs = {partials};
  });
  program.insert_steps(std::move(added));
}

}  // namespace treadle
