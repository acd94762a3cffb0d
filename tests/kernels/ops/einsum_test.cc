#include <algorithm>
#include <map>
#include <string>

#include "tests/support/ops.h"

namespace treadle::test {
namespace {

using testing::HasSubstr;
using PerLabel = std::map<char, int64_t>;

Tensor einsum(const std::string& equation, const std::vector<Tensor>& inputs) {
  return run_op("Einsum", inputs, {{"equation", equation}});
}

Shape shape_of(const std::string& labels, const PerLabel& sizes) {
  Shape shape;
  for (const char label : labels) shape.push_back(sizes.at(label));
  return shape;
}

// The definition: one term for every choice of an index for each label.
Tensor naive_einsum(const std::vector<std::string>& subscripts, const std::string& result,
                    const PerLabel& sizes, const std::vector<Tensor>& inputs) {
  Tensor sums = Tensor::zeros(DType::kInt32, shape_of(result, sizes));
  int64_t choices = 1;
  for (const auto& [label, size] : sizes) choices *= size;
  for (int64_t choice = 0; choice < choices; ++choice) {
    PerLabel index;
    int64_t rest = choice;
    for (const auto& [label, size] : sizes) {
      index[label] = rest % size;
      rest /= size;
    }
    const auto offset = [&](const std::string& labels) {
      int64_t at = 0;
      for (const char label : labels) at = at * sizes.at(label) + index[label];
      return at;
    };
    int32_t term = 1;
    for (size_t i = 0; i < inputs.size(); ++i) {
      term *= inputs[i].values<int32_t>()[offset(subscripts[i])];
    }
    sums.values<int32_t>()[offset(result)] += term;
  }
  return sums;
}

TEST(Einsum, MatchesItsDefinitionOnGeneratedEquations) {
  std::mt19937 random(1);
  const auto draw_labels = [&](const std::string& choices) {
    std::string labels(choices.empty() ? 0 : random_int(random, 0, 4), ' ');
    for (char& label : labels) label = choices[random() % choices.size()];
    return labels;
  };
  for (int round = 0; round < 400; ++round) {
    std::vector<std::string> subscripts(round % 4 == 0 ? 1 : 2);
    std::vector<Tensor> inputs;
    std::string equation;
    PerLabel sizes;
    for (std::string& labels : subscripts) {
      labels = draw_labels("abcdE");
      for (const char label : labels) {
        sizes.try_emplace(label, random_int(random, round % 8 == 1 ? 0 : 1, 4));
      }
      equation += (inputs.empty() ? "" : ",") + labels;
      inputs.push_back(random_tensor(random, DType::kInt32, shape_of(labels, sizes)));
    }
    const std::string result = draw_labels(subscripts.front() + subscripts.back());
    equation += "->" + result;
    EXPECT_TRUE(
        identical(einsum(equation, inputs), naive_einsum(subscripts, result, sizes, inputs)))
        << equation;
  }
}

TEST(Einsum, BroadcastsTheAxesOfAnEllipsis) {
  std::mt19937 random(2);
  const Tensor a = random_tensor(random, DType::kFloat32, {3, 1, 4, 5});
  const Tensor b = random_tensor(random, DType::kFloat32, {2, 5, 6});
  EXPECT_TRUE(near(einsum("...ij,...jk->...ik", {a, b}), run_op("BatchMatMulV2", {a, b})));
  EXPECT_TRUE(identical(einsum("i...j->j...i", {a}), einsum("iabj->jabi", {a})));
  EXPECT_TRUE(identical(einsum("i...jk->k", {b}), einsum("ijk->k", {b})));
}

TEST(Einsum, NamesWhatIsWrongWithAnEquation) {
  const Tensor x = Tensor::zeros(DType::kFloat32, {2, 3});
  const auto error = [](const std::string& equation, const std::vector<Tensor>& inputs) {
    return error_of("Einsum", inputs, {{"equation", equation}});
  };
  EXPECT_THAT(error("ij,jk", {x, x}), HasSubstr("no '->'"));
  EXPECT_THAT(error("ij,ij,ij->", {x, x, x}), HasSubstr("more than two"));
  EXPECT_THAT(error("ij,jk->ik", {x}), HasSubstr("takes 2 inputs, not 1"));
  EXPECT_THAT(error("i..j->", {x}), HasSubstr("only labels and one ellipsis"));
  EXPECT_THAT(error("ij->k", {x}), HasSubstr("label 'k'"));
  EXPECT_THAT(error("ijk->i", {x}), HasSubstr("shape [2,3] does not fit"));
  EXPECT_THAT(error("ij,jk->ik", {x, x}), HasSubstr("label 'j' has sizes 3 and 2"));
  EXPECT_THAT(error("i...->i", {x}), HasSubstr("no ellipsis"));
  EXPECT_THAT(error("...i,j...->...", {x, x}), HasSubstr("sizes 2 and 3 do not broadcast"));
}

}  // namespace
}  // namespace treadle::test
