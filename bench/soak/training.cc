#include "bench/soak/training.h"

#include <numeric>

#include "bench/soak/findings.h"

namespace treadle::soak {
namespace {

constexpr int64_t kSide = 128;

Graph turning_graph() {
  Tensor turn = Tensor::zeros(DType::kFloat32, {kSide, kSide});
  for (int64_t i = 0; i < kSide; ++i) turn.values<float>()[(i + 1) % kSide * kSide + i] = 1;
  GraphBuilder b;
  b.add("count", "VariableV2", {}, {{"dtype", DType::kInt64}});
  b.add("matrix", "VariableV2", {}, {{"dtype", DType::kFloat32}});
  b.add("counted", "AssignAdd", {"count", b.constant(Tensor::scalar(int64_t{1}))});
  b.add("turned", "Assign", {"matrix", b.add("", "MatMul", {"matrix", b.constant(turn)})});
  return b.build();
}

}  // namespace

Training::Training()
    : session_(turning_graph()), step_(session_.prepare({}, {}, {"counted", "turned"})) {
  Tensor matrix = Tensor::uninitialized(DType::kFloat32, {kSide, kSide});
  std::iota(matrix.values<float>().begin(), matrix.values<float>().end(), 0.0F);
  session_.set_variables({{"count", Tensor::scalar(int64_t{0})}, {"matrix", matrix}});
}

void Training::step(const RunOptions& options) {
  step_({}, {}, options);
  ++steps_;
}

void Training::evaluate(const RunOptions& options) const {
  const std::vector<Tensor> seen = session_.run({"count", "matrix"}, {}, options);
  const int64_t count = seen[0].values<int64_t>()[0];
  for (int64_t i = 0; const float value : seen[1].values<float>()) {
    if (value != static_cast<float>(i - i % kSide + (i + count) % kSide)) {
      found("a wrong result of training: the variables are not those of step {}", count);
    }
    ++i;
  }
}

void Training::check_count() const {
  const int64_t count = session_.variable("count").values<int64_t>()[0];
  if (count != steps_) {
    found("{} steps of training have returned, but {} count", steps_.load(), count);
  }
}

}  // namespace treadle::soak
