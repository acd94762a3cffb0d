#include "tests/support/probe.h"

#include <tbb/task.h>

#include <atomic>
#include <chrono>
#include <limits>
#include <thread>

#include "graph/base/fail.h"
#include "graph/base/fork_safety.h"
#include "graph/base/scope_exit.h"
#include "kernels/cpu/base/kernel.h"
#include "kernels/ops/table.h"
#include "runtime/system/thread.h"
#include "tests/support/process.h"

namespace treadle::test {
namespace {

std::vector<Sighting> sightings;
std::atomic<int> running = 0;
std::atomic<int> most_running = 0;  // since the sightings were last taken

struct Probe {
  explicit Probe(Attributes& attributes)
      : pieces(attributes.get<int64_t>("pieces", 1)),
        meet(attributes.get<int64_t>("meet", 0)),
        budget(static_cast<int>(attributes.get<int64_t>("budget", 0))),
        sleep(attributes.get<int64_t>("sleep_us", 0)),
        cost(attributes.get<float>("cost", 1e6)),
        fails(attributes.get<bool>("fails", false)) {}

  void lower(Lowering& op) const {
    const auto run = [*this, size = op.input(0).elements()](const KernelContext& context) {
      context.parallel_for(pieces, [&](int64_t piece, Worker& worker) {
        visit(context, worker);
        for (int64_t i = size * piece / pieces; i < size * (piece + 1) / pieces; ++i) {
          context.output<float>()[i] = context.input<float>(0)[i] + 1;
        }
      });
    };
    op.output(op.emit(work::Custom{[run, cost = cost] { return make_kernel({.cost = cost}, run); }},
                      {op.input(0)}, op.input(0).type()));
  }

  void visit(const KernelContext& context, const Worker& worker) const {
    const int at_once = ++running;
    const ScopeExit leave([] { --running; });
    for (int most = most_running; most < at_once;) {
      most_running.compare_exchange_weak(most, at_once);
    }
    const volatile float tiny = std::numeric_limits<float>::denorm_min();
    Sighting sighting{this_thread_id(),
                      this_thread_name(),
                      &worker == context.worker,
                      worker.index() != 0 && tbb::task::current_context() != nullptr,
                      context.thread_pool != nullptr,
                      tiny + tiny == 0,
                      at_once};
    {
      const auto lock = lock_briefly(&sightings);
      sightings.push_back(std::move(sighting));
    }
    const auto deadline = std::chrono::steady_clock::now() + kPatience;
    while (most_running < meet && std::chrono::steady_clock::now() < deadline) {
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
    if (budget > 0) set_num_threads(budget);
    std::this_thread::sleep_for(sleep);
    if (fails) fail("the probe was told to fail");
  }

  int64_t pieces;
  int64_t meet;
  int budget;
  std::chrono::microseconds sleep;
  float cost;
  bool fails;
};

}  // namespace

void add_probe_op() {
  if (op_table().find("Probe") == nullptr) op_table().add<Probe>("Probe", "float32 -> float32");
}

std::vector<Sighting> take_sightings() {
  const auto lock = lock_briefly(&sightings);
  most_running = 0;
  return std::exchange(sightings, {});
}

Probing::Probing(int threads) : budget_(threads) {
  add_probe_op();
  take_sightings();
}

Graph fan_of_probes(int branches, const Attrs& attributes) {
  add_probe_op();
  GraphBuilder builder;
  builder.placeholder("x", DType::kFloat32);
  std::vector<std::string> probes(branches);
  for (std::string& probe : probes) probe = builder.add("", "Probe", {"x"}, attributes);
  builder.add("y", "AddN", probes);
  return builder.build();
}

bool fan_is_right(const Session& session, int branches, const RunOptions& options) {
  constexpr int kSize = 64;
  Tensor x = Tensor::uninitialized(DType::kFloat32, {kSize});
  for (int i = 0; i < kSize; ++i) x.values<float>()[i] = static_cast<float>(i);
  const Tensor y = session.run({"y"}, {{"x", x}}, options)[0];
  for (int i = 0; i < kSize; ++i) {
    if (y.values<float>()[i] != static_cast<float>((i + 1) * branches)) return false;
  }
  return true;
}

}  // namespace treadle::test
