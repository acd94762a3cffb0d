#include "tests/support/ops.h"

namespace treadle::test {
namespace {

using testing::HasSubstr;

TEST(DynamicPartition, KeepsTheOrderOfRowsAndIsUndoneByAStitch) {
  const Tensor data = floats({3, 2}, {1, 2, 3, 4, 5, 6});
  const Attrs three{{"num_partitions", int64_t{3}}};
  const auto parts = run_op("DynamicPartition", {data, ints({2, 0, 2})}, three, 3);
  EXPECT_TRUE(identical(parts[0], floats({1, 2}, {3, 4})));
  EXPECT_EQ(parts[1].shape(), (Shape{0, 2}));
  EXPECT_TRUE(identical(
      run_op("ParallelDynamicStitch", {ints({1}), ints({0, 2}), parts[0], parts[2]}), data));
  EXPECT_THAT(error_of("DynamicPartition", {data, ints({0, 3, 0})}, three),
              HasSubstr("partition 3, at position 1"));
}

TEST(Unique, ListsElementsAsTheyFirstComeWithBothZerosAlikeAndEachNanApart) {
  const auto found = run_op("UniqueWithCounts", {floats({6}, {4, 0, kNan, -0.0F, 4, kNan})}, {}, 3);
  EXPECT_TRUE(identical(found[0], floats({4}, {4, 0, kNan, kNan})));
  EXPECT_TRUE(identical(found[1], ints({0, 1, 2, 1, 0, 3})));
  EXPECT_TRUE(identical(found[2], ints({2, 2, 1, 1})));
  EXPECT_EQ(run_op("Unique", {ints({0}, {})}).shape(), Shape{0});
}

TEST(Unique, TellsTheZerosOf16BitFloatsApartUnlessTheyAreInSlices) {
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16}) {
    const Tensor x = run_op("Cast", {floats({6}, {1, kNan, -0.0F, 0, kNan, 0})}, {{"DstT", dtype}});
    EXPECT_TRUE(identical(run_op("Unique", {x}, {}, 2)[1], ints({0, 1, 2, 3, 4, 3})));
    const Tensor rows = run_op("Cast", {floats({2, 2}, {1, 0, 1, -0.0F})}, {{"DstT", dtype}});
    EXPECT_TRUE(identical(run_op("UniqueV2", {rows, ints({0})}, {}, 2)[1], ints({0, 0})));
  }
}

TEST(Unique, ComparesWholeSlicesAlongAnAxis) {
  const std::vector inputs{ints({2, 3}, {1, 1, 1, 2, 3, 2}), ints({-1})};
  EXPECT_TRUE(identical(run_op("UniqueV2", inputs), ints({2, 2}, {1, 1, 2, 3})));
  EXPECT_TRUE(identical(run_op("UniqueWithCountsV2", inputs, {{"out_idx", DType::kInt64}}, 3)[2],
                        longs({2}, {2, 1})));
}

TEST(ListDiff, KeepsRepeatsOfWhatIsNotRemoved) {
  const auto kept = run_op("ListDiff", {ints({5, 1, 5, 2}), ints({2, 7, 1})}, {}, 2);
  EXPECT_TRUE(identical(kept[0], ints({5, 5})));
  EXPECT_TRUE(identical(kept[1], ints({0, 2})));
}

TEST(Bincount, CountsOrWeighsAndLeavesOutLargeNumbers) {
  const Tensor numbers = ints({2, 3}, {0, 2, 2, 1, 3, 0});
  const Tensor none = floats({0}, {});
  EXPECT_TRUE(identical(run_op("Bincount", {numbers, number(3), none}), floats({3}, {2, 1, 2})));
  EXPECT_TRUE(
      identical(run_op("DenseBincount", {numbers, number(3), floats({2, 3}, {1, 2, 3, 4, 5, 6})}),
                floats({2, 3}, {1, 0, 5, 6, 4, 0})));
  EXPECT_TRUE(
      identical(run_op("DenseBincount", {numbers, number(3), none}, {{"binary_output", true}}),
                floats({2, 3}, {1, 0, 1, 1, 1, 0})));
  EXPECT_THAT(error_of("Bincount", {ints({-1}), number(3), none}), HasSubstr("negative"));
}

TEST(Bucketize, PutsABoundaryInTheBucketAboveItAndNanInTheLast) {
  const Tensor x = floats({4}, {-5, 0, 0.5F, kNan});
  EXPECT_TRUE(identical(run_op("Bucketize", {x}, {{"boundaries", std::vector<float>{0, 1}}}),
                        ints({0, 1, 1, 2})));
  EXPECT_THAT(error_of("Bucketize", {x}, {{"boundaries", std::vector<float>{1, 0}}}),
              HasSubstr("sorted"));
}

TEST(SearchSorted, FindsEitherEndOfARunOfEquals) {
  const std::vector inputs{ints({2, 3}, {1, 1, 4, 0, 2, 2}), ints({2, 1}, {1, 2})};
  EXPECT_TRUE(identical(run_op("LowerBound", inputs), ints({2, 1}, {0, 1})));
  EXPECT_TRUE(identical(run_op("UpperBound", inputs), ints({2, 1}, {2, 3})));
}

TEST(SparseToDense, ChecksTheOrderOfItsIndicesUnlessToldNotTo) {
  const auto inputs = [](const Tensor& indices) {
    return std::vector{indices, ints({2, 2}), ints({7, 8}), number(-1)};
  };
  EXPECT_TRUE(identical(run_op("SparseToDense", inputs(ints({2, 2}, {0, 1, 1, 0}))),
                        ints({2, 2}, {-1, 7, 8, -1})));
  const auto twice = inputs(ints({2, 2}, {1, 0, 1, 0}));
  EXPECT_THAT(error_of("SparseToDense", twice), HasSubstr("out of order"));
  EXPECT_TRUE(identical(run_op("SparseToDense", twice, {{"validate_indices", false}}),
                        ints({2, 2}, {-1, -1, 8, -1})));
  EXPECT_THAT(error_of("SparseToDense", inputs(ints({2, 2}, {0, 0, 0, 2}))),
              HasSubstr("out of range"));
}

TEST(TensorScatter, CombinesRowsInTheirOrder) {
  const std::vector inputs{ints({5, 5, 5}), ints({3, 1}, {2, 0, 2}), ints({9, 1, 3})};
  EXPECT_TRUE(identical(run_op("TensorScatterUpdate", inputs), ints({1, 5, 3})));
  EXPECT_TRUE(identical(run_op("TensorScatterAdd", inputs), ints({6, 5, 17})));
  EXPECT_TRUE(identical(run_op("TensorScatterSub", inputs), ints({4, 5, -7})));
  EXPECT_TRUE(identical(run_op("TensorScatterMin", inputs), ints({1, 5, 3})));
  EXPECT_TRUE(identical(run_op("TensorScatterMax", inputs), ints({5, 5, 9})));
  EXPECT_THAT(error_of("TensorScatterAdd", {ints({5}), ints({1, 1}, {1}), ints({1})}),
              HasSubstr("out of range"));
}

TEST(Diagonals, TheMainOneIsMadeReadAndSet) {
  const Tensor matrix = ints({2, 3}, {1, 2, 3, 4, 5, 6});
  EXPECT_TRUE(identical(run_op("MatrixDiag", {ints({7, 8})}), ints({2, 2}, {7, 0, 0, 8})));
  EXPECT_TRUE(identical(run_op("MatrixDiagPart", {matrix}), ints({1, 5})));
  EXPECT_TRUE(
      identical(run_op("MatrixSetDiag", {matrix, ints({7, 8})}), ints({2, 3}, {7, 2, 3, 4, 8, 6})));
}

TEST(Diagonals, AShortOneAboveIsPackedLeftInVersion2AndRightInVersion3) {
  const Tensor matrix = ints({2, 2}, {1, 2, 9, 4});
  const Tensor k = ints({0, 1});
  for (const auto& [version, packed] :
       {std::pair<std::string, Tensor>{"V2", ints({2, 2}, {2, 9, 1, 4})},
        {"V3", ints({2, 2}, {9, 2, 1, 4})}}) {
    EXPECT_TRUE(identical(run_op("MatrixDiagPart" + version, {matrix, k, number(9)}), packed));
    EXPECT_TRUE(identical(
        run_op("MatrixDiag" + version, {packed, k, number(-1), number(-1), number(9)}), matrix));
    EXPECT_TRUE(identical(
        run_op("MatrixSetDiag" + version, {ints({2, 2}, {9, 9, 9, 9}), packed, k}), matrix));
  }
  EXPECT_THAT(error_of("MatrixDiagPartV3", {matrix, number(2), number(0)}),
              HasSubstr("out of range"));
}

TEST(UnravelIndex, GivesARowForEachAxis) {
  EXPECT_TRUE(identical(run_op("UnravelIndex", {ints({2, 5, 7}), ints({3, 3})}),
                        ints({2, 3}, {0, 1, 2, 2, 2, 1})));
  EXPECT_TRUE(identical(run_op("UnravelIndex", {number(5), ints({2, 4})}), ints({1, 1})));
  EXPECT_THAT(error_of("UnravelIndex", {number(8), ints({2, 4})}), HasSubstr("out of range"));
}

}  // namespace
}  // namespace treadle::test
