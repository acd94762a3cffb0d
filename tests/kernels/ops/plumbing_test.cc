#include <array>
#include <cmath>

#include "graph/ir/signature.h"
#include "tests/support/ops.h"

namespace treadle::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

TEST(Plumbing, IdentitiesPassTheirInputsOn) {
  const Tensor x = floats({2}, {1, -2});
  for (const char* op :
       {"Identity", "StopGradient", "PreventGradient", "Snapshot", "PlaceholderWithDefault",
        "CheckNumerics", "CheckNumericsV2", "EnsureShape"}) {
    EXPECT_TRUE(identical(run_op(op, {x}), x)) << op;
  }
  const auto both = run_op("IdentityN", {x, ints({7})}, {}, 2);
  EXPECT_TRUE(identical(both[0], x));
  EXPECT_TRUE(identical(both[1], ints({7})));
}

TEST(Plumbing, ChecksNameWhatIsWrong) {
  EXPECT_THAT(
      error_of("CheckNumerics", {floats({2}, {1, NAN})}, {{"message", std::string("loss")}}),
      AllOf(HasSubstr("loss"), HasSubstr("NaN")));
  EXPECT_THAT(
      error_of("EnsureShape", {floats({2}, {1, 2})}, {{"shape", PartialShape{Ints{-1, 3}}}}),
      HasSubstr("[2] does not fit the expected [?,3]"));
  EXPECT_THAT(error_of("PlaceholderV2", {}), HasSubstr("must be fed"));
  EXPECT_THAT(error_of("NoOp", {}), HasSubstr("has no output 0"));
}

TEST(Plumbing, AConditionHoldsForAnyByteButZero) {
  GraphBuilder builder;
  builder.add("check", "Assert", {builder.placeholder("ok", DType::kBool)});
  builder.add("switch", "Switch", {builder.constant(ints({7})), "ok", "^check"});
  builder.add("merge", "Merge", {"switch:0", "switch:1"});
  const Session session(builder.build());
  uint8_t byte = 2;
  const Tensor ok = Tensor::view(DType::kBool, {}, &byte);
  EXPECT_TRUE(identical(session.run({"merge:1"}, {{"ok", ok}})[0], ints({}, {1})));
}

TEST(Plumbing, AssertShowsAnyByteButZeroAsTrue) {
  GraphBuilder builder;
  builder.add("check", "Assert",
              {builder.placeholder("ok", DType::kBool), builder.placeholder("x", DType::kBool)});
  builder.add("y", "Identity", {"x", "^check"});
  const Session session(builder.build());
  std::array<uint8_t, 3> bytes = {2, 0, 255};
  const Session::Feeds feeds = {{"ok", Tensor::zeros(DType::kBool, {})},
                                {"x", Tensor::view(DType::kBool, {3}, bytes.data())}};
  EXPECT_THAT(error_of([&] { session.run({"y"}, feeds); }), HasSubstr("[true false true]"));
}

TEST(Signature, RefusesTheWrongNumberOrTypesOfInputs) {
  const Tensor x = floats({}, {1});
  EXPECT_THAT(error_of("AddV2", {x}), HasSubstr("it has 1 inputs, but takes 2"));
  EXPECT_THAT(error_of("AddV2", {x, ints({1})}),
              HasSubstr("input 1 is int32, but must be float32"));
  EXPECT_THAT(error_of("Neg", {x}, {{"T", DType::kFloat64}}), HasSubstr("must be float64"));
  EXPECT_THAT(error_of("AddN", {x, x}, {{"N", int64_t{3}}}), HasSubstr("'N' is 3"));
  EXPECT_THAT(error_of("LeakyRelu", {x}, {{"alpha", true}}), HasSubstr("'alpha'"));
}

TEST(Signature, SeveralOutputsMustHaveNames) {
  for (const char* text : {"T -> T, T", "T -> T, T (one)", "T -> N*T", "T... -> T...; ignored"}) {
    EXPECT_THAT(error_of([&] { static_cast<void>(Signature(text)); }), HasSubstr("must name"));
  }
  EXPECT_EQ(Signature("T -> T, T (loss | backprop); ignored").num_results({}), 1);
}

TEST(Signature, RefusesARunOfNoInputs) {
  for (const char* op : {"AddN", "Pack", "DynamicStitch"}) {
    EXPECT_THAT(error_of(op, {}, {{"N", int64_t{0}}}), HasSubstr("it has 0 inputs")) << op;
  }
  for (const char* op : {"Concat", "ConcatV2", "ConcatOffset"}) {
    EXPECT_THAT(error_of(op, {ints({}, {0})}), HasSubstr("it has 1 inputs, but takes 2")) << op;
  }
}

}  // namespace
}  // namespace treadle::test
