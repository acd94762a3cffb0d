#include "runtime/execute/run_pool.h"

namespace treadle {
namespace {

constexpr size_t kWorthFreeing = size_t{1} << 20;
constexpr int kPatience = 32;  // runs

// In a forked child, a helper that no longer exists may have been inside the job, with its lock.
std::unique_ptr<RunState> claim(std::atomic<RunState*>& slot) {
  if (slot == nullptr) return nullptr;
  RunState* state = slot.exchange(nullptr);
  return std::unique_ptr<RunState>(state != nullptr && state->born == fork_depth() ? state
                                                                                   : nullptr);
}

}  // namespace

RunPool::~RunPool() {
  for (Slot& slot : slots_) claim(slot.state);
}

std::unique_ptr<RunState> RunPool::take() {
  const unsigned own = thread_number();
  for (size_t i = 0; i < slots_.size(); ++i) {
    if (auto state = claim(slots_[(own + i) % slots_.size()].state)) return state;
  }
  return nullptr;
}

void RunPool::give_back(std::unique_ptr<RunState> state) noexcept {
  const size_t footprint = std::max<size_t>(state->run.footprint, state->run.memory->take_peak());
  size_t& largest = state->largest_footprint;
  largest = std::max(largest, footprint);
  const bool small = largest > kWorthFreeing && footprint < largest / 4;
  state->small_runs = small ? state->small_runs + 1 : 0;
  if (++state->runs % kPatience == 0 && large_states_) sweep();
  if (state->small_runs == kPatience) return;

  const bool large = largest > kWorthFreeing;
  const unsigned own = thread_number();
  for (size_t i = 0; i < slots_.size(); ++i) {
    Slot& slot = slots_[(own + i) % slots_.size()];
    RunState* none = nullptr;
    if (!slot.state.compare_exchange_strong(none, state.get())) continue;
    std::ignore = state.release();
    if (large || slot.sweeps_left != 0) slot.sweeps_left = large ? 2 : 0;
    if (large && !large_states_) large_states_ = true;
    return;
  }
}

// Frees the large states that no call has used since the sweep before.
void RunPool::sweep() noexcept {
  large_states_ = false;
  for (Slot& slot : slots_) {
    int left = slot.sweeps_left;
    if (left == 0) continue;
    if (slot.sweeps_left.compare_exchange_strong(left, left - 1) && left == 1) {
      claim(slot.state);
    } else {
      large_states_ = true;
    }
  }
}

}  // namespace treadle
