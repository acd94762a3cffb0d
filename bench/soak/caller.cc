#include "bench/soak/caller.h"

#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>

#include "bench/soak/findings.h"
#include "tools/repro/allocator.h"

namespace treadle::soak {

using Clock = std::chrono::steady_clock;
using std::chrono::microseconds;

Caller::Caller(std::span<const Model> shared, Training& training, Tally& tally, uint32_t seed)
    : shared_(shared),
      training_(training),
      tally_(tally),
      random_(seed),
      own_(shared.front()),
      thread_([this](const std::stop_token& quit) { work(quit); }) {}

void Caller::cancel() {
  const std::scoped_lock lock(mutex_);
  source_.request_stop();
}

void Caller::work(const std::stop_token& quit) {
  for (; !quit.stop_requested(); ++actions_) {
    const int64_t failed = repro::allocations().failed;
    try {
      act();
    } catch (const std::bad_alloc&) {
      if (repro::allocations().failed == failed) found("bad_alloc, though no allocation failed");
      ++tally_.starved;
    } catch (const std::exception& error) {
      found("a call threw: {}", error.what());
    }
    // With pauses, so that callers often leave some of the budget to helpers.
    if (draw(4) == 0) std::this_thread::sleep_for(microseconds(draw(20'000)));
  }
}

void Caller::act() {
  const int chance = draw(200);
  if (chance < 1) return call_in_child();
  if (chance < 5) return renew_own_model();
  if (chance < 35) return call_and_stop();
  call();
}

void Caller::renew_own_model() {
  const Model& like = shared_[draw(shared_.size())];
  const Graph graph = draw(2) == 0 ? like.session.graph() : like.workload->build();
  own_ = Model(*like.workload, graph, {.inter_op = draw(4), .intra_op = draw(4)});
  ++tally_.sessions;
}

void Caller::call_in_child() {
  const auto child_main = [this]() noexcept {
    repro::stop_failing_allocations();
    postpone_watchdog();
    call();
    renew_own_model();
    call();
    check_threads(1, get_num_threads());
    std::_Exit(0);
  };
  const pid_t child = fork();
  if (child == 0) child_main();
  int status = 0;
  if (child < 0 || waitpid(child, &status, 0) != child) found("the system refuses a process");
  if (status != 0) found("a forked child ended with wait status {}", status);
  ++tally_.forks;
}

// In one of the three ways. The call may still finish first.
void Caller::call_and_stop() {
  RunOptions options;
  int polls_left = draw(20);
  switch (draw(3)) {
    case 0: options.deadline = Clock::now() + microseconds(draw(2000)); break;
    case 1: options.should_stop = [&] { return --polls_left < 0; }; break;
    default:
      const std::scoped_lock lock(mutex_);
      source_ = std::stop_source();
      options.stop = source_.get_token();
  }
  try {
    call(options);
  } catch (const Stopped&) {
    const bool late = options.deadline && Clock::now() >= *options.deadline;
    if (!late && polls_left >= 0 && !options.stop.stop_requested()) found("a call stopped unasked");
    ++tally_.stopped;
  }
}

void Caller::call(RunOptions options) {
  if (draw(8) == 0) return draw(2) == 0 ? training_.step(options) : training_.evaluate(options);
  const Model& model = draw(4) == 0 ? own_ : shared_[draw(shared_.size())];
  const auto& batches = model.workload->batches();
  const Workload::Batch& batch = batches[draw(batches.size())];
  Trace trace;
  if (draw(16) == 0) options.trace = &trace;
  if (draw(2) == 0) {
    output_ = model.session.run({"y"}, {{"x", batch.x}}, options)[0];
  } else {
    model.call({&batch.x, 1}, {&output_, 1}, options);
  }
  if (!batch.gives(output_)) {
    found("a wrong result of '{}' for a batch of {}", model.workload->name(), batch.x.shape()[0]);
  }
  ++tally_.right;
}

}  // namespace treadle::soak
