// A TensorArray is one mutable resource, whichever flow a node is given.
#include "tests/support/loops.h"

namespace treadle::test {
namespace {

using testing::HasSubstr;

// An array of int32 scalars, "array", whose nodes all take its first flow.
class SharedArray : public testing::Test {
 protected:
  void open(int32_t size, Attrs attributes = {}) {
    attributes.emplace_back("dtype", DType::kInt32);
    attributes.emplace_back("element_shape", PartialShape{Ints{}});
    b.add("array", "TensorArrayV3", {constant(size)}, attributes);
  }
  std::string constant(int32_t value) { return b.constant(Tensor::scalar(value)); }

  std::string use(const std::string& op, Names inputs, const Names& after,
                  const Attrs& attributes = {}) {
    inputs.insert(inputs.begin(), "array");
    inputs.emplace_back("array:1");
    for (const std::string& node : after) inputs.push_back("^" + node);
    return b.add("", op, inputs, attributes);
  }
  std::string write(int32_t index, int32_t value, const Names& after = {}) {
    return use("TensorArrayWriteV3", {constant(index), constant(value)}, after);
  }
  std::string read(int32_t index, const Names& after) {
    return use("TensorArrayReadV3", {constant(index)}, after, {{"dtype", DType::kInt32}});
  }
  std::string gather(const Tensor& indices, const Names& after) {
    return use("TensorArrayGatherV3", {b.constant(indices)}, after, {{"dtype", DType::kInt32}});
  }

  // The second run meets the array that the first one left.
  Tensor fetch(const std::string& name, const Session::Feeds& feeds = {}) {
    const Session session(b.build());
    session.run({name}, feeds);
    return session.run({name}, feeds)[0];
  }

  GraphBuilder b;
};

TEST_F(SharedArray, AReadSeesAWriteThatOnlyAControlEdgePutsBeforeIt) {
  open(2);
  EXPECT_TRUE(identical(fetch(read(1, {write(1, 7)})), Tensor::scalar(7)));
}

// The rows and the lengths that come back from an array of three items.
std::vector<Tensor> split_and_join(const Tensor& rows, const Tensor& lengths) {
  GraphBuilder b;
  const Attrs type{{"dtype", rows.dtype()}};
  b.add("array", "TensorArrayV3", {b.constant(number(3))}, type);
  b.add("split", "TensorArraySplitV3", {"array", b.constant(rows), b.constant(lengths), "array:1"});
  b.add("joined", "TensorArrayConcatV3", {"array", "split"}, type);
  b.add("closed", "TensorArrayCloseV3", {"array", "^joined"});
  b.add("rows", "Identity", {"joined", "^closed"});
  return Session(b.build()).run({"rows", "joined:1"}, {});
}

TEST(UnevenArray, IsJoinedAsItWasSplit) {
  const Tensor rows = ints({3, 2}, {1, 2, 3, 4, 5, 6});
  const auto back = split_and_join(rows, longs({3}, {2, 0, 1}));
  EXPECT_TRUE(identical(back[0], rows));
  EXPECT_TRUE(identical(back[1], longs({3}, {2, 0, 1})));
  EXPECT_THAT(error_of([&] { split_and_join(rows, longs({3}, {4, -1, 0})); }),
              HasSubstr("do not add up"));
  EXPECT_THAT(error_of([&] { split_and_join(rows, longs({1}, {3})); }),
              HasSubstr("1 lengths for 3 items"));
}

TEST_F(SharedArray, AGatherAndASizeSeeWritesFromOneFlowThroughOtherNodes) {
  open(0, {{"dynamic_size", true}});
  const std::string scatter =
      use("TensorArrayScatterV3", {b.constant(ints({3, 0})), b.constant(ints({5, 6}))}, {});
  const std::string both =
      b.add("", "NoOp", {"^" + b.add("", "Identity", {write(1, 7)}), "^" + scatter});
  EXPECT_TRUE(identical(fetch(gather(ints({0, 1, 2, 3}), {both})), ints({6, 7, 0, 5})));
  EXPECT_TRUE(identical(fetch(use("TensorArraySizeV3", {}, {both})), Tensor::scalar(4)));
}

TEST_F(SharedArray, AReadSeesTheWriteOfTheBranchThatWasTaken) {
  open(1);
  b.add("switch", "Switch", {b.placeholder("p", DType::kBool), "p"});
  const std::string no = write(0, 3, {b.add("", "Identity", {"switch:0"})});
  const std::string yes = write(0, 4, {b.add("", "Identity", {"switch:1"})});
  const std::string y = read(0, {b.add("", "Merge", {no, yes})});
  EXPECT_TRUE(identical(fetch(y, {{"p", Tensor::scalar(false)}}), Tensor::scalar(3)));
  EXPECT_TRUE(identical(fetch(y, {{"p", Tensor::scalar(true)}}), Tensor::scalar(4)));
}

TEST_F(SharedArray, AReadSeesTheWritesOfALoopThatDoesNotCarryTheFlow) {
  open(3);
  const Names exits = add_loop(
      b, "loop", {constant(0)}, {constant(1), constant(3), "array", "array:1"},
      [&](const Names& v) { return b.add("", "Less", {v[0], v[2]}); },
      [&](const Names& v) -> Names {
        const std::string item = b.add("", "Add", {v[0], v[2]});
        b.add("write", "TensorArrayWriteV3", {v[3], v[0], item, v[4]});
        return {b.add("", "Add", {v[0], v[1], "^write"})};
      });
  EXPECT_TRUE(identical(fetch(gather(ints({0, 1, 2}), exits)), ints({3, 4, 5})));
}

TEST_F(SharedArray, ALoopsConditionAndBodyShareOneRead) {
  open(3);
  const std::string filled =
      use("TensorArrayScatterV3", {b.constant(ints({0, 1, 2})), b.constant(ints({5, 6, 0}))}, {});
  const Names exits = add_loop(
      b, "loop", {constant(0), constant(0)}, {constant(0), constant(1), "array", filled},
      [&](const Names& v) {
        b.add("item", "TensorArrayReadV3", {v[4], v[0], v[5]}, {{"dtype", DType::kInt32}});
        return b.add("", "Less", {v[2], "item"});
      },
      [&](const Names& v) -> Names {
        return {b.add("", "Add", {v[0], v[3]}), b.add("", "Add", {v[1], "item"})};
      });
  EXPECT_TRUE(identical(fetch(exits[1]), Tensor::scalar(11)));
}

TEST_F(SharedArray, ItsFlowIsAFloatThatCanBeAddedAndFetched) {
  open(2);
  const std::string sum = b.add("", "AddN", {write(0, 1), write(1, 2)});
  EXPECT_TRUE(identical(fetch(sum), Tensor::scalar(0.0F)));
  EXPECT_TRUE(identical(fetch(gather(ints({0, 1}), {sum})), ints({1, 2})));
}

TEST_F(SharedArray, RefusesASecondReadOrWriteAndAWriteAfterARead) {
  open(2);
  const auto error = [&](const std::string& name) { return error_of([&] { fetch(name); }); };
  EXPECT_THAT(error(read(0, {read(0, {write(0, 1)})})), HasSubstr("clear_after_read=False"));
  EXPECT_THAT(error(gather(ints({1, 1}), {})), HasSubstr("clear_after_read=False"));
  EXPECT_THAT(error(read(1, {write(0, 1, {read(0, {})})})), HasSubstr("already been read"));
  EXPECT_THAT(error(read(1, {write(0, 1), write(0, 2)})), HasSubstr("already been written"));
}

TEST_F(SharedArray, MayBeReadTwiceWithoutClearAfterRead) {
  open(1, {{"clear_after_read", false}});
  EXPECT_TRUE(identical(fetch(gather(ints({0, 0}), {write(0, 8)})), ints({8, 8})));
}

TEST_F(SharedArray, RefusesATensorListAsItsHandle) {
  b.add("array", "TensorListReserve", {constant(-1), constant(1)},
        {{"element_dtype", DType::kInt32}});
  const std::string size =
      b.add("", "TensorArraySizeV3", {"array", b.constant(Tensor::scalar(0.0F))});
  EXPECT_THAT(error_of([&] { fetch(size); }), HasSubstr("is list, but must be resource"));
}

}  // namespace
}  // namespace treadle::test
