#include "tests/support/training.h"

namespace treadle::test {
namespace {

Graph training_graph() {
  GraphBuilder b;
  const auto read = [&](const char* name) {
    return b.add("", "ReadVariableOp",
                 {b.add(name, "VarHandleOp", {}, {{"dtype", DType::kFloat32}})});
  };
  const std::string x = b.placeholder("x", DType::kFloat32);
  const std::string error =
      b.add("", "BiasAdd", {b.add("", "MatMul", {x, read("kernel")}), read("bias")});
  b.add("loss", "Sum", {b.add("", "Square", {error}), b.constant(ints({0, 1}))});
  read("velocity");
  const std::string rate = b.constant(Tensor::scalar(1e-4F));
  b.add("move kernel", "ResourceApplyMomentum",
        {"kernel", "velocity", rate, b.add("", "MatMul", {x, error}, {{"transpose_a", true}}),
         b.constant(Tensor::scalar(0.5F))});
  b.add("move bias", "ResourceApplyGradientDescent",
        {"bias", rate, b.add("", "BiasAddGrad", {error})});
  b.add("train", "NoOp", {"^move kernel", "^move bias"});
  return b.build();
}

}  // namespace

Training::Training() : graph(training_graph()) {
  std::mt19937 random(1);
  const auto draw = [&](const Shape& shape) {
    return random_tensor(random, DType::kFloat32, shape);
  };
  // So large that its old values' memory is kept.
  first_values = {
      {"kernel", draw({130, 128})}, {"velocity", draw({130, 128})}, {"bias", draw({128})}};
  batch = {{"x", draw({4, 130})}};
}

Session Training::start(const SessionOptions& options) const {
  const Session session(graph, options);
  session.set_variables(first_values);
  return session;
}

}  // namespace treadle::test
