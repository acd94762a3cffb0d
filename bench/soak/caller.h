#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <random>
#include <span>
#include <stop_token>
#include <thread>

#include "bench/soak/training.h"
#include "bench/soak/workload.h"

namespace treadle::soak {

// What all callers have done so far.
struct Tally {
  std::atomic<int64_t> right = 0;    // calls that gave their result
  std::atomic<int64_t> stopped = 0;  // calls that were cancelled
  std::atomic<int64_t> starved = 0;  // actions that threw std::bad_alloc
  std::atomic<int64_t> sessions = 0;
  std::atomic<int64_t> forks = 0;
};

// A session of one workload.
struct Model {
  Model(const Workload& workload, const Graph& graph, const SessionOptions& options = {})
      : workload(&workload), session(graph, options), call(session.prepare({"y"}, {"x"})) {}

  const Workload* workload;
  Session session;
  PreparedCall call;
};

// A thread that calls models, trains, makes new ones and forks, at random, for as long as this
// lives. It checks every result and every exception.
class Caller {
 public:
  // Borrows `shared`, `training` and `tally`.
  Caller(std::span<const Model> shared, Training& training, Tally& tally, uint32_t seed);

  // For any thread.
  int64_t actions() const { return actions_; }
  void cancel();  // the call that is under way, if it has a stop token

 private:
  void work(const std::stop_token& quit);
  void act();
  void renew_own_model();
  void call_in_child();
  void call_and_stop();
  void call(RunOptions options = {});
  int draw(size_t choices) { return static_cast<int>(random_() % choices); }

  std::span<const Model> shared_;
  Training& training_;
  Tally& tally_;
  std::mt19937 random_;
  Model own_;
  Tensor output_;
  std::atomic<int64_t> actions_ = 0;
  std::mutex mutex_;  // for `source_`
  std::stop_source source_;
  std::jthread thread_;  // last, so that it starts after the others are made
};

}  // namespace treadle::soak
