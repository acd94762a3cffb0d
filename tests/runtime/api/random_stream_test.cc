// Where seeded random nodes are in their streams. The positions are those of TensorFlow 2.19.
#include <algorithm>
#include <array>
#include <thread>

#include "tests/support/loops.h"

namespace treadle::test {
namespace {

using testing::ElementsAre;

// What a TensorFlow session gives in runs of RandomUniform([1], seed=1, seed2=2).
constexpr std::array kUniformStream{
    0.406396746635437F,    0.431598424911499F,   0.603865385055542F,   0.16840732097625732F,
    0.004966139793395996F, 0.15982985496520996F, 0.49945497512817383F, 0.43261289596557617F,
    0.08936464786529541F,  0.3871757984161377F,  0.4056532382965088F,  0.5804351568222046F};

std::vector<int> stream_positions(const std::vector<Tensor>& tensors) {
  std::vector<int> positions;
  for (const Tensor& tensor : tensors) {
    for (const float value : tensor.values<float>()) {
      positions.push_back(
          static_cast<int>(std::ranges::find(kUniformStream, value) - kUniformStream.begin()));
    }
  }
  return positions;
}

std::string add_draw(GraphBuilder& b, const std::string& name, const Names& controls = {}) {
  const Names inputs = {b.add("", "Const", controls, {{"value", ints({1})}})};
  return b.add(name, "RandomUniform", inputs,
               {{"dtype", DType::kFloat32}, {"seed", int64_t{1}}, {"seed2", int64_t{2}}});
}

// Three passes, each of which appends item(variables) to the result.
std::string add_collecting_loop(GraphBuilder& b, const std::string& frame, const std::string& zero,
                                const std::function<std::string(const Names&)>& test,
                                const std::function<std::string(const Names&)>& item) {
  const std::string none = b.add("", "Const", {"^" + zero}, {{"value", floats({0}, {})}});
  return add_loop(
      b, frame, {zero, none},
      {b.constant(Tensor::scalar(0)), b.constant(Tensor::scalar(1)), b.constant(Tensor::scalar(3))},
      [&](const Names& v) {
        return b.add("", "LogicalAnd", {b.add("", "Less", {v[0], v[4]}), test(v)});
      },
      [&](const Names& v) -> Names {
        return {b.add("", "AddV2", {v[0], v[3]}), b.add("", "ConcatV2", {v[1], item(v), v[2]})};
      })[1];
}

TEST(RandomStream, GoesOnAcrossFetchesPreparedCallsAndEvictedCalls) {
  GraphBuilder b;
  add_draw(b, "u");
  add_draw(b, "twin");
  b.add("copy", "Identity", {"u"});
  Names others;
  for (int i = 0; i < 80; ++i) others.push_back(b.constant(Tensor::scalar(i)));
  const Graph graph = b.build();
  const Session session(graph);
  const PreparedCall prepared = session.prepare({"u"});
  inspect(graph, {"u"});
  EXPECT_THAT(stream_positions(session.run({"u"})), ElementsAre(0));
  EXPECT_THAT(stream_positions(session.run({"copy", "twin", "u"})), ElementsAre(1, 0, 1));
  std::vector<Tensor> out(1);
  prepared({}, out);
  EXPECT_THAT(stream_positions(out), ElementsAre(2));
  for (const std::string& other : others) session.run({other});
  EXPECT_THAT(stream_positions(Session(session).run({"u"})), ElementsAre(3));
  EXPECT_THAT(stream_positions(Session(graph).run({"u"})), ElementsAre(0));
}

TEST(RandomStream, GoesOnWhenOnlyItsShapeIsUsedButNotWhenItIsFedOrItsBranchIsNotTaken) {
  GraphBuilder b;
  b.add("switch", "Switch", {b.placeholder("p", DType::kBool), "p"});
  add_draw(b, "u", {"^" + b.add("", "Identity", {"switch:1"})});
  b.add("y", "Merge", {b.add("", "Cast", {"switch:0"}, {{"DstT", DType::kFloat32}}), "u"});
  b.add("shape", "Shape", {"u"});
  const Session session(b.build());
  const Session::Feeds taken = {{"p", Tensor::scalar(true)}};
  session.run({"shape"}, taken);
  session.run({"y"}, {{"p", Tensor::scalar(false)}});
  session.run({"shape"}, {{"u", floats({1}, {0})}});
  EXPECT_THAT(stream_positions(session.run({"y"}, taken)), ElementsAre(1));
}

TEST(RandomStream, ConcurrentCallersEachGetValuesOfTheirOwn) {
  GraphBuilder b;
  add_draw(b, "u");
  const Session session(b.build());
  std::vector<Tensor> values(kUniformStream.size());
  {
    std::vector<std::jthread> callers;
    callers.reserve(4);
    for (size_t first = 0; first < 4; ++first) {
      callers.emplace_back([&, first] {
        for (size_t i = first; i < values.size(); i += 4) values[i] = session.run({"u"})[0];
      });
    }
  }
  EXPECT_THAT(stream_positions(values),
              testing::UnorderedElementsAre(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11));
}

TEST(RandomStream, GoesOnFromPassToPassAndThenFromRunToRun) {
  GraphBuilder b;
  const std::string y = add_collecting_loop(
      b, "loop", b.constant(Tensor::scalar(0)),
      [&](const Names& v) { return b.add("", "Equal", {v[0], v[0]}); },
      [&](const Names& v) { return add_draw(b, "u", {"^" + v[0]}); });
  const Session session(b.build());
  for (const int first : {0, 3, 6, 9}) {
    EXPECT_THAT(stream_positions(session.run({y})), ElementsAre(first, first + 1, first + 2));
  }
}

TEST(RandomStream, ALoopsConditionAndBodyShareOneDrawForEachTest) {
  GraphBuilder b;
  b.add("switch", "Switch", {b.constant(Tensor::scalar(0)), b.placeholder("p", DType::kBool)});
  const std::string loop = add_collecting_loop(
      b, "loop", b.add("", "Identity", {"switch:1"}),
      [&](const Names& v) {
        const std::string sum = b.add("", "Sum", {add_draw(b, "u", {"^" + v[0]}), v[2]});
        return b.add("", "IsFinite", {sum});
      },
      [&](const Names&) { return "u"; });
  b.add("y", "Merge", {b.add("", "Cast", {"switch:0"}, {{"DstT", DType::kFloat32}}), loop});
  const Session session(b.build());
  const Session::Feeds taken = {{"p", Tensor::scalar(true)}};
  EXPECT_THAT(stream_positions(session.run({"y"}, taken)), ElementsAre(0, 1, 2));
  session.run({"y"}, {{"p", Tensor::scalar(false)}});
  EXPECT_THAT(stream_positions(session.run({"y"}, taken)), ElementsAre(4, 5, 6));
}

TEST(RandomStream, AFunctionHasOneForEachPlaceThatCallsIt) {
  const std::string text = R"(
    node { name: "p" op: "Placeholder" }
    node { name: "a" op: "StatefulPartitionedCall" attr { key: "f" value { func { name: "draw" } } } }
    node { name: "b" op: "StatefulPartitionedCall" attr { key: "f" value { func { name: "draw" } } } }
    node { name: "c" op: "If" input: "p"
           attr { key: "then_branch" value { func { name: "draw" } } }
           attr { key: "else_branch" value { func { name: "draw" } } } }
    library { function {
      signature { name: "draw" output_arg { name: "r" type: DT_FLOAT } }
      node_def { name: "one" op: "Const" attr { key: "value" value {
                 tensor { dtype: DT_INT32 tensor_shape { dim { size: 1 } } int_val: 1 } } } }
      node_def { name: "u" op: "RandomUniform" input: "one:output:0"
                 attr { key: "dtype" value { type: DT_FLOAT } }
                 attr { key: "seed" value { i: 1 } } attr { key: "seed2" value { i: 2 } } }
      ret { key: "r" value: "u:output:0" } } })";
  const Session session(Graph::parse(std::as_bytes(std::span(text))));
  EXPECT_THAT(stream_positions(session.run({"b"})), ElementsAre(0));
  EXPECT_THAT(stream_positions(session.run({"a", "b"})), ElementsAre(0, 1));
  std::vector<Tensor> sides;
  for (const bool p : {true, true, false, true, false}) {
    sides.push_back(session.run({"c"}, {{"p", Tensor::scalar(p)}})[0]);
  }
  EXPECT_THAT(stream_positions(sides), ElementsAre(0, 1, 0, 2, 1));
}

}  // namespace
}  // namespace treadle::test
