// A host's TBB tasks create and run sessions of one graph at once, round after round, while memory
// runs out: first one allocation after another, then under a real limit on the address space.

#include <fmt/format.h>
#include <malloc.h>
#include <sys/resource.h>
#include <tbb/global_control.h>
#include <tbb/task_group.h>
#include <unistd.h>

#include <array>
#include <barrier>
#include <fstream>
#include <latch>
#include <mutex>
#include <thread>

#include "tools/repro/allocator.h"
#include "tools/repro/reproducers.h"
#include "tools/repro/tensors.h"
#include "tools/repro/watch.h"
#include "treadle/host_arena.h"
#include "treadle/treadle.h"

namespace treadle::repro {
namespace {

constexpr int kTasks = 3;                  // in the report, one failed and two waited for it
constexpr int kLeastThreads = kTasks + 1;  // one is free to help
constexpr int kInputs = 29;
constexpr int kBatch = 4096;                   // enough to be worth sharing
constexpr std::chrono::seconds kPatience{10};  // a round takes milliseconds

// A muon trigger's kind of network: dense layers, each after a batch norm in separate nodes.
GraphBuilder trigger_network(const std::vector<int64_t>& layers) {
  std::mt19937 random(1);
  GraphBuilder builder;
  const auto op = [&](const char* name, std::vector<std::string> inputs) {
    return builder.add("", name, std::move(inputs));
  };
  const auto weights = [&](const Shape& shape) {
    return builder.constant(normal(shape, 0.5F, random));
  };
  std::string x = builder.placeholder("x", DType::kFloat32, {-1, kInputs});
  int64_t width = kInputs;
  for (const int64_t next : layers) {
    const std::string epsilon = builder.constant(Tensor::scalar(1e-3F));
    const std::string variance = op("AddV2", {op("Square", {weights({width})}), epsilon});
    const std::string scale = op("Mul", {op("Rsqrt", {variance}), weights({width})});
    const std::string shift = op("Sub", {weights({width}), op("Mul", {weights({width}), scale})});
    x = op("AddV2", {op("Mul", {x, scale}), shift});
    x = op("Relu", {op("BiasAdd", {op("MatMul", {x, weights({width, next})}), weights({next})})});
    width = next;
  }
  builder.add("y", "Identity", {x});
  return builder;
}

// TBB ends the process if it cannot start a worker.
void require_room_for_workers(int threads) try {
  std::mutex all_started;
  std::vector<std::jthread> workers(threads - 1);
  const std::scoped_lock lock(all_started);
  for (std::jthread& worker : workers) {
    worker = std::jthread([&] { const std::scoped_lock wait(all_started); });
  }
} catch (const std::system_error& error) {
  throw Skip(fmt::format("the system refuses the host's threads: {}", error.what()));
}

enum class Call : uint8_t { kRight, kThrew, kWrong };
using Calls = std::array<Call, kTasks>;

// A way to run out of memory, a little later in each round.
class Shortage {
 public:
  virtual ~Shortage() = default;
  virtual void begin(int task) = 0;  // on the task's thread, just before its call
  // After a round. Returns false once memory no longer runs out.
  virtual bool end(const Calls& calls) = 0;

  int failures = 0;
  int stray_throws = 0;  // from a call that had its memory
};

// Fails the first allocation of one task's call, then the second, and so on.
class EachAllocationInTurn final : public Shortage {
  void begin(int task) override {
    if (task == victim()) fail_allocation_after(round_, Among::kThisThread);
  }

  bool end(const Calls& calls) override {
    stop_failing_allocations();
    const bool fired = allocations().failed > failures;
    failures += fired ? 1 : 0;
    for (int task = 0; task < kTasks; ++task) {
      stray_throws += calls[task] == Call::kThrew && !(fired && task == victim()) ? 1 : 0;
    }
    ++round_;
    // The count varies a little, as the first task to need the graph's weights packs them for all.
    quiet_rounds_ = fired ? 0 : quiet_rounds_ + 1;
    return quiet_rounds_ < 10;
  }

  int victim() const { return round_ % kTasks; }

  int round_ = 0;
  int quiet_rounds_ = 0;
};

// Sets RLIMIT_AS to what the process holds, plus a margin that grows.
class AddressSpaceLimit final : public Shortage {
 public:
  AddressSpaceLimit() {
    getrlimit(RLIMIT_AS, &original_);
    // Or each thread would reserve 64 MB ahead, and meet no limit.
    mallopt(M_ARENA_MAX, 1);
    mallopt(M_MMAP_THRESHOLD, 64 << 10);
  }

 private:
  void begin(int task) override {
    if (task != 0) return;
    malloc_trim(0);
    rlim_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    const rlimit limit{pages * getpagesize() + margin_, original_.rlim_max};
    setrlimit(RLIMIT_AS, &limit);
  }

  bool end(const Calls& calls) override {
    setrlimit(RLIMIT_AS, &original_);
    failures += static_cast<int>(std::ranges::count(calls, Call::kThrew));
    margin_ += 4096 + margin_ / 16;
    return margin_ < kAmple;
  }

  static constexpr rlim_t kAmple = 16 << 20;  // several times what a round takes
  rlimit original_{};
  rlim_t margin_ = 0;
};

// The host program. Its own code allocates nothing while memory is short.
class Host {
 public:
  Host(const std::vector<int64_t>& layers, Shortage& shortage, int threads)
      : network_(trigger_network(layers)), shortage_(shortage), threads_(threads) {
    std::mt19937 random(2);
    feeds_ = {{"x", normal({kBatch, kInputs}, 1, random)}};
    set_num_threads(1);
    expected_ = digest(Session(network_.build()).run(fetches_, feeds_));
    set_num_threads(threads_);  // helpers are allowed, and only the arena keeps them away
  }

  Json run() {
    std::latch all_up(threads_);
    arena_.execute([&] {
      tbb::task_group group;
      for (int task = 0; task < threads_; ++task) {
        group.run([&, task] {
          all_up.arrive_and_wait();
          if (task < kTasks) work(task);
        });
      }
      group.wait();
    });
    return {{"failures", shortage_.failures},
            {"stray_throws", shortage_.stray_throws},
            {"calls", rounds_ * kTasks},
            {"threw", threw_},
            {"wrong", wrong_},
            {"wrong_retries", wrong_retries_.load()}};
  }

 private:
  void work(int task) {
    for (bool more = true; more; more = more_) {
      std::optional<Session> session;
      together(task, [&] {
        set_watchdog(kPatience);
        graph_ = network_.build();  // a new one, so that its weights are yet to be packed
      });
      shortage_.begin(task);
      barrier_.arrive_and_wait();
      calls_[task] = call(session);
      together(task, [&] { end_round(); });
      if (calls_[task] == Call::kThrew && call(session) != Call::kRight) ++wrong_retries_;
    }
  }

  // One task does `action` while the others wait.
  void together(int task, const auto& action) {
    barrier_.arrive_and_wait();
    if (task == 0) action();
    barrier_.arrive_and_wait();
  }

  // Creates the session on first use, as the report's framework did.
  Call call(std::optional<Session>& session) const {
    try {
      if (!session) session.emplace(*graph_, options_);
      return digest(session->run(fetches_, feeds_)) == expected_ ? Call::kRight : Call::kWrong;
    } catch (const std::bad_alloc&) {
      return Call::kThrew;
    } catch (const std::exception&) {
      return Call::kWrong;
    }
  }

  void end_round() {
    more_ = shortage_.end(calls_);
    ++rounds_;
    threw_ += std::ranges::count(calls_, Call::kThrew);
    wrong_ += std::ranges::count(calls_, Call::kWrong);
  }

  const GraphBuilder network_;
  const std::vector<std::string> fetches_ = {"y"};
  Session::Feeds feeds_;
  size_t expected_ = 0;
  Shortage& shortage_;
  const int threads_;

  const tbb::global_control control_{tbb::global_control::max_allowed_parallelism,
                                     static_cast<size_t>(threads_)};
  tbb::task_arena arena_{threads_};
  const SessionOptions options_{threads_, threads_, 0, share_arena(arena_)};

  std::barrier<> barrier_{kTasks};
  std::optional<Graph> graph_;
  Calls calls_{};
  bool more_ = true;
  int64_t rounds_ = 0;
  int64_t threw_ = 0;
  int64_t wrong_ = 0;
  std::atomic<int64_t> wrong_retries_ = 0;
};

// Adds the checks of one shortage. False if the host did not come through it.
template <class SomeShortage>
bool check_host(const std::string& name, const std::string& when, bool quick, int threads,
                Checks& checks) {
  const Watched host = watch([=] {
    SomeShortage shortage;
    return Host(quick ? std::vector<int64_t>{20} : std::vector<int64_t>{20, 16, 2}, shortage,
                threads)
        .run();
  });
  const std::string finishes = when + ", each call is right or throws bad_alloc";
  if (!host.finished()) {
    checks.push_back({Result::kFail, name, finishes, host.fault});
    return false;
  }
  const auto count = [&](const char* key) { return host.answer.at(key).get<int64_t>(); };
  if (count("failures") == 0) {
    checks.push_back({Result::kSkip, name, finishes, "no allocation could be made to fail here"});
    return true;
  }
  const int64_t wrong = count("wrong") + count("stray_throws");
  checks.insert(
      checks.end(),
      {{judge(wrong == 0),
        name,
        finishes,
        fmt::format("{} failures in {} calls by {} TBB tasks at once; {} threw, {} went wrong",
                    count("failures"), count("calls"), kTasks, count("threw"), wrong),
        {{"failures", count("failures")},
         {"calls", count("calls")},
         {"threw", count("threw")},
         {"wrong", wrong}}},
       {judge(count("wrong_retries") == 0),
        name + "-recovers",
        "after each throw, the next call works",
        fmt::format("{} of {}", count("threw") - count("wrong_retries"), count("threw")),
        {{"calls", count("threw")}, {"wrong", count("wrong_retries")}}},
       {judge(host.peak_threads <= threads),
        name + "-threads",
        "Treadle adds no thread to the host",
        fmt::format("at most {} threads, and the host has {}", host.peak_threads, threads),
        {{"host_threads", threads}, {"peak_threads", host.peak_threads}}}});
  return true;
}

}  // namespace

Checks oom_deadlock(const Settings& settings) {
  const bool quick = settings.quick;
  const int threads = std::max(settings.threads.value_or(0), kLeastThreads);
  // In a process of its own, as these threads must not be counted among the host's.
  watch([=] {
    require_room_for_workers(threads);
    return Json();
  });
  Checks checks;
  if (check_host<EachAllocationInTurn>("each-allocation", "as each allocation fails in turn", quick,
                                       threads, checks)) {
    check_host<AddressSpaceLimit>("address-limit", "under a real RLIMIT_AS", quick, threads,
                                  checks);
  }
  return checks;
}

}  // namespace treadle::repro
