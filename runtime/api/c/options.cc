#include "runtime/api/c/boundary.h"
#include "runtime/api/c/handles.h"

using namespace treadle;
using namespace treadle::c;

treadle_status* treadle_session_options_new(treadle_session_options** options) {
  return make_handle(options, [] { return SessionOptions(); });
}

void treadle_session_options_set_inter_op(treadle_session_options* options, int nodes) {
  options->options.inter_op = nodes;
}

void treadle_session_options_set_intra_op(treadle_session_options* options, int threads) {
  options->options.intra_op = threads;
}

void treadle_session_options_set_memory_limit(treadle_session_options* options, size_t bytes) {
  options->options.memory_limit = bytes;
}

void treadle_session_options_set_allow_tf32(treadle_session_options* options, int allow) {
  options->options.allow_tf32 = allow != 0;
}

treadle_status* treadle_session_options_set_device(treadle_session_options* options,
                                                   const char* device) {
  return guarded([&] { given(options, "options")->options.device = given(device, "device"); });
}

treadle_status* treadle_session_options_set_precision(treadle_session_options* options,
                                                      const char* precision) {
  return guarded(
      [&] { given(options, "options")->options.precision = given(precision, "precision"); });
}

void treadle_session_options_free(treadle_session_options* options) { delete options; }

treadle_status* treadle_run_options_new(treadle_run_options** options) {
  return make_handle(options, [] { return treadle_run_options(); });
}

treadle_status* treadle_run_options_set_timeout(treadle_run_options* options, double seconds) {
  return guarded([&] {
    constexpr double kForever = 1e9;  // and the clock would overflow soon after
    if (!(seconds >= 0)) fail("a timeout must be 0 seconds or more, but is {}", seconds);
    given(options, "options")->timeout.reset();
    if (seconds > kForever) return;
    options->timeout =
        duration_cast<std::chrono::steady_clock::duration>(std::chrono::duration<double>(seconds));
  });
}

void treadle_run_options_set_should_stop(treadle_run_options* options,
                                         int (*should_stop)(void* context), void* context) {
  options->should_stop = nullptr;
  // Two pointers fit within a std::function, so this does not allocate.
  if (should_stop != nullptr) options->should_stop = [=] { return should_stop(context) != 0; };
}

void treadle_run_options_stop(const treadle_run_options* options) { options->stop.request_stop(); }

void treadle_run_options_free(treadle_run_options* options) { delete options; }

RunOptions treadle::c::for_run(const treadle_run_options* options) {
  RunOptions run;
  if (options == nullptr) return run;
  run.stop = options->stop.get_token();
  run.should_stop = options->should_stop;
  if (options->timeout) run.deadline = std::chrono::steady_clock::now() + *options->timeout;
  return run;
}
