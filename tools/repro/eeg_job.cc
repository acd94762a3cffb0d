#include "tools/repro/eeg_job.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <thread>

#include "runtime/device/target.h"
#include "tools/repro/cpus.h"
#include "tools/repro/own_files.h"
#include "tools/repro/tensors.h"
#include "treadle/threads.h"

namespace treadle::repro {
namespace {

constexpr int kClasses = 4;

Tensor initial_weights(const VariableInfo& input, std::mt19937& random) {
  const Shape shape = input.shape.exact().value();
  if (shape.rank() > 1) {
    const int64_t terms = shape.elements() / shape.back();
    return normal(shape, 1 / std::sqrt(static_cast<float>(terms)), random);
  }
  Tensor weights = Tensor::zeros(DType::kFloat32, shape);
  if (input.name.ends_with("gamma")) std::ranges::fill(weights.values<float>(), 1);
  return weights;
}

std::filesystem::path checkpoint_after(int step, const std::filesystem::path& folder) {
  return folder / ("step-" + std::to_string(step));
}

// The trainer holds a lock on a file for as long as it lives, which also a crash ends.
void show_life(const std::filesystem::path& folder) {
  flock(open((folder / "starting").c_str(), O_CREAT | O_WRONLY, 0666), LOCK_EX);
  rename(folder / "starting", folder / "trainer");
}

bool has_trainer_ended(const std::filesystem::path& folder) {
  const int file = open((folder / "trainer").c_str(), O_RDONLY);
  if (file < 0) return false;
  const bool ended = flock(file, LOCK_SH | LOCK_NB) == 0;
  close(file);
  return ended;
}

}  // namespace

EegJob::EegJob(int64_t batch) : graph_(Graph::load(own_file("eeg_network.pb.gz"))) {
  std::mt19937 random(1);
  for (const VariableInfo& variable : graph_.variables()) {
    first_weights_.emplace_back(variable.name, initial_weights(variable, random));
  }
  Tensor labels = Tensor::uninitialized(DType::kInt32, {batch});
  std::ranges::generate(labels.values<int32_t>(), [&] { return random() % kClasses; });
  batch_.emplace_back("labels", labels);
  batch_.emplace_back("signal", normal({batch, 7, 6, 240, 1}, 1, random));
}

EegJob::Training EegJob::train(int budget, Trace* trace,
                               const std::filesystem::path& folder) const {
  if (!folder.empty()) show_life(folder);
  const Session session = session_at(budget);
  Training training{};
  std::vector<Tensor> results;
  results.reserve(kSteps + first_weights_.size());
  for (int step = 0; step < kSteps; ++step) {
    const Tensor loss = session.run({"loss"}, batch_, {.trace = trace, .targets = {"train"}})[0];
    training.losses.push_back(loss.values<float>()[0]);
    results.push_back(loss);
    if (!folder.empty()) session.save(checkpoint_after(step, folder));
  }
  for (const auto& [name, first] : first_weights_) results.push_back(session.variable(name));
  training.digest = digest(results);
  return training;
}

size_t EegJob::evaluate(int budget, const std::filesystem::path& folder) const {
  const Session session = session_at(budget);
  std::vector<Tensor> logits = session.run({"logits"}, batch_);
  for (int step = 0; step < kSteps; ++step) {
    const std::filesystem::path prefix = checkpoint_after(step, folder);
    while (!std::filesystem::exists(prefix.native() + ".index") && !has_trainer_ended(folder)) {
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
    session.restore(prefix);
    logits.push_back(session.run({"logits"}, batch_)[0]);
  }
  return digest(logits);
}

// The caps are given, so that the user's TF_NUM_*OP_THREADS do not change the experiment. Left to
// itself, Treadle would take no more threads than CPUs for steps as short as these, and a small
// machine would never try the budget.
Session EegJob::session_at(int budget) const {
  set_num_threads(budget);
  const Tuning tuning{.share_all_work = budget > cpus_in_affinity()};
  const Session session(graph_, {.inter_op = budget, .intra_op = budget, .tuning = &tuning});
  session.set_variables(first_weights_);
  return session;
}

}  // namespace treadle::repro
