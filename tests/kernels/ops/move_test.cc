// The families `join`, `slice`, `layout`, `space`, `pad`, `band`, `gather` and `stitch`.
#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <optional>

#include "tests/support/ops.h"

namespace treadle::test {
namespace {

using testing::HasSubstr;

using test::longs;
Tensor longs(const Ints& values) { return longs({std::ssize(values)}, values); }
Attrs::value_type attr(const char* name, int64_t value) { return {name, value}; }

// Each element is its own number, from `first` on.
Tensor counting(const Shape& shape, int32_t first = 0) {
  Tensor tensor = Tensor::uninitialized(DType::kInt32, shape);
  std::iota(tensor.values<int32_t>().begin(), tensor.values<int32_t>().end(), first);
  return tensor;
}

Tensor tabulate(const Shape& shape, const std::function<int64_t(const Ints&)>& element_at) {
  Tensor tensor = Tensor::uninitialized(DType::kInt32, shape);
  Ints index(shape.rank());
  for (int32_t& element : tensor.values<int32_t>()) {
    element = static_cast<int32_t>(element_at(index));
    for (int axis = shape.rank() - 1; axis >= 0 && ++index[axis] == shape[axis]; --axis) {
      index[axis] = 0;
    }
  }
  return tensor;
}

int64_t number_of(const Shape& shape, const Ints& index) {
  int64_t flat = 0;
  for (int axis = 0; axis < shape.rank(); ++axis) flat = flat * shape[axis] + index[axis];
  return flat;
}

TEST(Transpose, MatchesIndexingForEveryPermutation) {
  const Shape shape{3, 1, 17, 9};
  Ints order{0, 1, 2, 3};
  do {
    Shape turned;
    for (const int64_t axis : order) turned.push_back(shape[static_cast<int>(axis)]);
    const Tensor want = tabulate(turned, [&](const Ints& at) {
      Ints from(4);
      for (int i = 0; i < 4; ++i) from[order[i]] = at[i];
      return number_of(shape, from);
    });
    EXPECT_TRUE(identical(run_op("Transpose", {counting(shape), longs(order)}), want));
  } while (std::next_permutation(order.begin(), order.end()));
  EXPECT_THAT(error_of("Transpose", {counting({2, 2}), ints({1, 1})}), HasSubstr("twice"));
}

TEST(ReverseV2, TurnsTheNamedAxes) {
  EXPECT_TRUE(identical(run_op("ReverseV2", {number(4), ints({0})}), number(4)));
  EXPECT_TRUE(identical(run_op("ReverseV2", {counting({2, 3}), ints({-1})}),
                        ints({2, 3}, {2, 1, 0, 5, 4, 3})));
}

TEST(Tile, RepeatsAlongEachAxis) {
  EXPECT_TRUE(
      identical(run_op("Tile", {counting({2, 3}), ints({3, 2})}),
                tabulate({6, 6}, [](const Ints& at) { return at[0] % 2 * 3 + at[1] % 3; })));
  EXPECT_TRUE(
      identical(run_op("Tile", {counting({2, 1}), ints({1, 2})}), ints({2, 2}, {0, 0, 1, 1})));
  EXPECT_EQ(run_op("Tile", {counting({2, 3}), ints({0, 1})}).shape(), (Shape{0, 3}));
  EXPECT_THAT(error_of("Tile", {counting({2}), ints({-1})}), HasSubstr("negative"));
}

TEST(SplitV, IsUndoneByConcatForShortAndLongRows) {
  for (const Shape& shape : {Shape{3, 7}, Shape{9000, 7}, Shape{40, 900}, Shape{3, 20000}}) {
    const Tensor whole = counting(shape);
    auto parts =
        run_op("SplitV", {whole, ints({1, 0, -1, 3}), number(1)}, {attr("num_split", 4)}, 4);
    EXPECT_TRUE(identical(
        parts[0], tabulate({shape[0], 1}, [&](const Ints& at) { return at[0] * shape[1]; })));
    parts.push_back(number(-1));
    EXPECT_TRUE(identical(run_op("ConcatV2", parts, {attr("N", 4)}), whole));
  }
}

TEST(JoinOps, PartAndJoinManyRowsOfSingleElements) {
  for (const DType dtype : {DType::kUInt8, DType::kInt16, DType::kInt32, DType::kInt64}) {
    const auto typed = [&](const Tensor& x) { return run_op("Cast", {x}, {{"DstT", dtype}}); };
    for (const auto& [rows, count] : {std::pair{64, 4}, {513, 8}, {1027, 17}, {70, 600}}) {
      const Tensor whole = typed(counting({rows, count}));
      const auto columns = run_op("Unpack", {whole}, {attr("num", count), attr("axis", 1)}, count);
      const auto last = [size = count](const Ints& at) { return (at[0] + 1) * size - 1; };
      EXPECT_TRUE(identical(columns.back(), typed(tabulate({rows}, last))));
      EXPECT_TRUE(identical(run_op("Pack", columns, {attr("N", count), attr("axis", 1)}), whole));
    }
  }
}

TEST(JoinOps, PartAndJoinAlongAnyAxis) {
  const Tensor x = counting({2, 2});
  EXPECT_TRUE(identical(run_op("Concat", {number(0), ints({1}), ints({2, 3})}, {attr("N", 2)}),
                        ints({1, 2, 3})));
  EXPECT_TRUE(
      identical(run_op("Pack", {ints({0, 2}), ints({1, 3})}, {attr("N", 2), attr("axis", -1)}), x));
  EXPECT_TRUE(
      identical(run_op("Unpack", {x}, {attr("num", 2), attr("axis", 1)}, 2)[1], ints({1, 3})));
  EXPECT_TRUE(identical(run_op("Split", {number(0), x}, {attr("num_split", 2)}, 2)[1],
                        ints({1, 2}, {2, 3})));
}

TEST(JoinOps, RefuseSizesThatDoNotAddUp) {
  const Tensor x = counting({2, 3});
  EXPECT_THAT(error_of("ConcatV2", {x, counting({3, 3}), number(1)}, {attr("N", 2)}),
              HasSubstr("agree"));
  EXPECT_THAT(error_of("Pack", {x, counting({3, 2})}, {attr("N", 2)}), HasSubstr("one shape"));
  EXPECT_THAT(error_of("Unpack", {x}, {attr("num", 3)}), HasSubstr("size 3"));
  EXPECT_THAT(error_of("Split", {number(1), x}, {attr("num_split", 2)}), HasSubstr("equal parts"));
  EXPECT_THAT(
      error_of("SplitV", {x, longs({INT64_MAX, INT64_MAX}), number(1)}, {attr("num_split", 2)}),
      HasSubstr("add up"));
}

TEST(Slice, TakesSizesOrAllThatIsLeft) {
  const Tensor x = counting({3, 4});
  EXPECT_TRUE(identical(run_op("Slice", {x, ints({1, 2}), ints({2, 1})}), ints({2, 1}, {6, 10})));
  EXPECT_TRUE(identical(run_op("Slice", {x, ints({2, 1}), ints({-1, 2})}), ints({1, 2}, {9, 10})));
  for (const Tensor& size : {ints({2, 1}), ints({2, -1}), ints({2, 0})}) {
    EXPECT_THAT(error_of("Slice", {x, ints({2, 0}), size}), HasSubstr("axis 0"));
  }
}

TEST(StridedSlice, FollowsNumPysIndexing) {
  const auto slice = [](const Ints& begin, const Ints& end, const Ints& steps, const Attrs& masks) {
    return run_op("StridedSlice", {counting({2, 3, 4}), longs(begin), longs(end), longs(steps)},
                  masks);
  };
  // x[:, -1, ::-2]
  EXPECT_TRUE(
      identical(slice({0, -1, 0}, {0, 0, 0}, {1, 1, -2},
                      {attr("begin_mask", 5), attr("end_mask", 5), attr("shrink_axis_mask", 2)}),
                ints({2, 2}, {11, 9, 23, 21})));
  // x[1:, ..., None, -100:1]
  EXPECT_TRUE(
      identical(slice({1, 0, 0, -100}, {0, 0, 0, 1}, {1, 1, 1, 1},
                      {attr("end_mask", 1), attr("ellipsis_mask", 2), attr("new_axis_mask", 4)}),
                ints({1, 3, 1, 1}, {12, 16, 20})));
  EXPECT_EQ(slice({1}, {0}, {1}, {}).shape(), (Shape{0, 3, 4}));
  EXPECT_TRUE(identical(slice({INT64_MAX}, {INT64_MIN}, {INT64_MIN}, {}), counting({1, 3, 4}, 12)));
}

TEST(StridedSlice, RefusesBadIndices) {
  const Tensor x = counting({3});
  EXPECT_THAT(
      error_of("StridedSlice", {x, ints({3}), ints({4}), ints({1})}, {attr("shrink_axis_mask", 1)}),
      HasSubstr("index 3"));
  EXPECT_THAT(error_of("StridedSlice", {x, ints({0}), ints({1}), ints({0})}), HasSubstr("stride"));
  EXPECT_THAT(error_of("StridedSlice", {x, ints({0, 0}), ints({1, 1}), ints({1, 1})}),
              HasSubstr("too many"));
}

TEST(StridedSliceGrad, PutsTheGradientBackAmongZeros) {
  std::vector inputs{ints({5}), ints({3}), ints({0}), ints({-2}), ints({7, 8})};
  EXPECT_TRUE(identical(run_op("StridedSliceGrad", inputs), ints({0, 8, 0, 7, 0})));
  inputs.back() = ints({7, 8, 9});
  EXPECT_THAT(error_of("StridedSliceGrad", inputs), HasSubstr("the slice has [2]"));
}

TEST(PadOps, MatchIndexingOnGeneratedShapes) {
  std::mt19937 random(2);
  for (int trial = 0; trial < 60; ++trial) {
    Shape inner;
    Shape outer;
    Ints paddings;
    for (int axis = 0; axis < trial % 5; ++axis) {
      inner.push_back(random_int(random, 1, 5));
      for (int side = 0; side < 2; ++side) {
        paddings.push_back(random_int(random, 0, inner[axis] - 1));
      }
      outer.push_back(inner[axis] + paddings.back() + paddings[paddings.size() - 2]);
    }
    // `skip` is how a mirror differs; without one the border is `filler`.
    const auto want = [&](std::optional<int64_t> skip, int64_t filler) {
      return tabulate(outer, [&](Ints at) {
        for (int axis = 0; axis < inner.rank(); ++axis) {
          const int64_t i = at[axis] -= paddings[size_t{2} * axis];
          if (i >= 0 && i < inner[axis]) continue;
          if (!skip) return filler;
          at[axis] = i < 0 ? *skip - 1 - i : 2 * inner[axis] - 1 - *skip - i;
        }
        return number_of(inner, at);
      });
    };
    const Tensor x = counting(inner);
    const Tensor margins = longs({inner.rank(), 2}, paddings);
    EXPECT_TRUE(identical(run_op("Pad", {x, margins}), want({}, 0)));
    EXPECT_TRUE(identical(run_op("PadV2", {x, margins, number(-3)}), want({}, -3)));
    EXPECT_TRUE(identical(run_op("MirrorPad", {x, margins}, {{"mode", "REFLECT"}}), want(1, 0)));
    EXPECT_TRUE(identical(run_op("MirrorPad", {x, margins}, {{"mode", "SYMMETRIC"}}), want(0, 0)));
  }
}

TEST(PadOps, PadNothingAndRefuseBadMargins) {
  EXPECT_TRUE(identical(run_op("Pad", {counting({0}), ints({1, 2}, {1, 1})}), ints({0, 0})));
  EXPECT_THAT(error_of("Pad", {counting({2}), ints({1, 2}, {-1, 1})}), HasSubstr("negative"));
  EXPECT_THAT(error_of("Pad", {counting({2}), longs({1, 2}, {INT64_MAX, 1})}),
              HasSubstr("too large"));
  EXPECT_THAT(error_of("MirrorPad", {counting({2}), ints({1, 2}, {2, 0})}, {{"mode", "REFLECT"}}),
              HasSubstr("too wide"));
}

TEST(MatrixBandPart, ClearsWhatIsOutsideTheBand) {
  EXPECT_TRUE(identical(run_op("MatrixBandPart", {counting({4, 2}, 1), number(1), number(0)}),
                        ints({4, 2}, {1, 0, 3, 4, 0, 6, 0, 0})));
  EXPECT_TRUE(identical(run_op("MatrixBandPart", {counting({2, 2}, 1), number(0), number(-1)}),
                        ints({2, 2}, {1, 2, 0, 4})));
}

TEST(SpaceToDepth, IsUndoneByDepthToSpaceInBothFormats) {
  const Attrs last{attr("block_size", 2)};
  const Attrs first{attr("block_size", 2), {"data_format", "NCHW"}};
  EXPECT_TRUE(identical(run_op("SpaceToDepth", {counting({1, 2, 4, 1})}, last),
                        ints({1, 1, 2, 4}, {0, 1, 4, 5, 2, 3, 6, 7})));
  EXPECT_TRUE(identical(run_op("SpaceToDepth", {counting({1, 2, 2, 2})}, first),
                        ints({1, 8, 1, 1}, {0, 4, 1, 5, 2, 6, 3, 7})));
  const Tensor x = counting({2, 4, 6, 2});
  for (const Attrs& format : {last, first}) {
    EXPECT_TRUE(
        identical(run_op("DepthToSpace", {run_op("SpaceToDepth", {x}, format)}, format), x));
  }
  EXPECT_THAT(error_of("DepthToSpace", {x}, last), HasSubstr("blocks of 2"));
}

TEST(SpaceToBatchND, MatchesIndexingAndIsUndoneByBatchToSpaceND) {
  std::mt19937 random(3);
  for (int trial = 0; trial < 40; ++trial) {
    const Shape space{2, random_int(random, 1, 9), random_int(random, 1, 9), 3};
    const Ints block{random_int(random, 1, 4), random_int(random, 1, 4)};
    Shape batch{2 * block[0] * block[1]};
    Ints margins;
    for (int i = 0; i < 2; ++i) {
      const int64_t before = random_int(random, 0, 5);
      batch.push_back((before + space[i + 1] + block[i] - 1) / block[i]);
      margins.insert(margins.end(), {before, batch.back() * block[i] - before - space[i + 1]});
    }
    batch.push_back(3);
    const Tensor want = tabulate(batch, [&](const Ints& at) {
      const int64_t y = at[1] * block[0] + at[0] / 2 / block[1] - margins[0];
      const int64_t x = at[2] * block[1] + at[0] / 2 % block[1] - margins[2];
      const bool inside = y >= 0 && y < space[1] && x >= 0 && x < space[2];
      return inside ? 1 + number_of(space, {at[0] % 2, y, x, at[3]}) : 0;
    });
    const Tensor x = counting(space, 1);
    EXPECT_TRUE(
        identical(run_op("SpaceToBatchND", {x, longs(block), longs({2, 2}, margins)}), want));
    EXPECT_TRUE(
        identical(run_op("BatchToSpaceND", {want, longs(block), longs({2, 2}, margins)}), x));
  }
}

TEST(GatherV2, MatchesIndexingWithBatchesAndRowsOfAnyLength) {
  for (const int64_t row : {1, 2, 3, 7, 40}) {
    const Shape table{3, 5, 11, row};
    const auto pick = [](int64_t batch, int64_t i) { return (batch + i * i) % 11; };
    const Tensor indices =
        tabulate({3, 700 / row}, [&](const Ints& at) { return pick(at[0], at[1]); });
    const Tensor want = tabulate({3, 5, 700 / row, row}, [&](const Ints& at) {
      return number_of(table, {at[0], at[1], pick(at[0], at[2]), at[3]});
    });
    EXPECT_TRUE(identical(
        run_op("GatherV2", {counting(table), indices, number(2)}, {attr("batch_dims", 1)}), want));
  }
}

TEST(Gather, TakesOneIndexAndRefusesAnyOutOfRange) {
  const Tensor x = counting({3, 2});
  EXPECT_TRUE(identical(run_op("Gather", {x, number(2)}), ints({4, 5})));
  EXPECT_TRUE(identical(run_op("GatherV2", {x, ints({1}), number(1)}), ints({3, 1}, {1, 3, 5})));
  EXPECT_THAT(error_of("Gather", {x, ints({0, -1})}), HasSubstr("[-1], at position 1"));
  EXPECT_THAT(error_of("Gather", {x, longs({int64_t{1} << 32})}), HasSubstr("out of range"));
}

TEST(GatherNd, IndexesTheFirstAxes) {
  const Tensor x = counting({2, 2, 2}, 1);
  EXPECT_TRUE(
      identical(run_op("GatherNd", {x, ints({2, 2}, {1, 0, 0, 1})}), ints({2, 2}, {5, 6, 3, 4})));
  EXPECT_TRUE(identical(run_op("GatherNd", {x, counting({0})}), x));
  EXPECT_THAT(error_of("GatherNd", {x, ints({0, 2})}), HasSubstr("[0,2]"));
  EXPECT_TRUE(identical(run_op("GatherNd", {x, ints({0, 2})}, {{"bad_indices_policy", "IGNORE"}}),
                        ints({0, 0})));
}

TEST(ScatterNd, AddsRowsThatMeet) {
  const int64_t rows = 300;
  const int64_t width = 203;
  const Tensor indices = tabulate({rows, 1}, [](const Ints& at) { return at[0] / 2 * 2; });
  const Tensor want = tabulate({rows, width}, [&](const Ints& at) {
    return at[0] % 2 == 1 ? 0 : 2 * (at[0] * width + at[1]) + width;
  });
  EXPECT_TRUE(identical(
      run_op("ScatterNd", {indices, counting({rows, width}), ints({rows, width})}), want));
  EXPECT_THAT(error_of("ScatterNd", {ints({1, 1}, {3}), ints({1}), ints({3})}),
              HasSubstr("out of range"));
  EXPECT_THAT(error_of("ScatterNd", {ints({1, 1}, {0}), ints({1, 2}), ints({3})}),
              HasSubstr("updates"));
}

TEST(ScatterNd, TakesAnyByteButZeroAsTrue) {
  GraphBuilder builder;
  builder.add("y", "ScatterNd",
              {builder.constant(ints({4, 1}, {0, 0, 1, 2})), builder.placeholder("x", DType::kBool),
               builder.constant(ints({3}))});
  std::array<uint8_t, 4> bytes = {128, 128, 0, 2};  // the first two add up to 0 as integers
  const Tensor x = Tensor::view(DType::kBool, {4}, bytes.data());
  const Tensor y = Session(builder.build()).run({"y"}, {{"x", x}})[0];
  const auto* const got = static_cast<const uint8_t*>(y.data());
  EXPECT_THAT(std::vector<int>(got, got + y.bytes()), testing::ElementsAre(1, 0, 1));
}

TEST(ReverseSequence, TurnsEachSequenceUpToItsLength) {
  EXPECT_TRUE(
      identical(run_op("ReverseSequence", {counting({2, 3}), longs({2, 3})}, {attr("seq_dim", 1)}),
                ints({2, 3}, {1, 0, 2, 5, 4, 3})));
  const Attrs time_major{attr("seq_dim", 0), attr("batch_dim", 2)};
  EXPECT_TRUE(identical(run_op("ReverseSequence", {counting({2, 2, 2}), longs({0, 2})}, time_major),
                        ints({2, 2, 2}, {0, 5, 2, 7, 4, 1, 6, 3})));
  EXPECT_THAT(error_of("ReverseSequence", {counting({2, 2, 2}), longs({0, 3})}, time_major),
              HasSubstr("length 3"));
}

TEST(Where, ListsCoordinatesInOrder) {
  std::mt19937 random(4);
  for (const Shape& shape : {Shape{}, Shape{0, 2}, Shape{9000}, Shape{7, 41, 33}}) {
    const Tensor flags = random_tensor(random, DType::kBool, shape);
    Ints found;
    int64_t count = 0;
    tabulate(shape, [&](const Ints& at) {
      if (!flags.values<bool>()[number_of(shape, at)]) return count;
      found.insert(found.end(), at.begin(), at.end());
      return ++count;
    });
    EXPECT_TRUE(identical(run_op("Where", {flags}), longs({count, shape.rank()}, found)));
  }
  EXPECT_TRUE(identical(run_op("Where", {floats({3}, {-0.0F, NAN, 0.5})}), longs({2, 1}, {1, 2})));
}

TEST(DynamicStitch, LetsTheLastRowWinAndLeavesGapsZero) {
  EXPECT_TRUE(identical(
      run_op("DynamicStitch", {ints({3, 0}), number(0), ints({5, 6}), number(7)}, {attr("N", 2)}),
      ints({7, 0, 0, 5})));
  EXPECT_THAT(error_of("DynamicStitch", {ints({-1}), ints({5})}, {attr("N", 1)}),
              HasSubstr("negative"));
}

TEST(InvertPermutation, TakesOnlyPermutations) {
  EXPECT_TRUE(identical(run_op("InvertPermutation", {ints({2, 0, 1})}), ints({1, 2, 0})));
  EXPECT_THAT(error_of("InvertPermutation", {ints({0, 0})}), HasSubstr("twice"));
  EXPECT_THAT(error_of("InvertPermutation", {ints({0, 2})}), HasSubstr("out of range"));
}

TEST(Roll, WrapsAroundAndAddsTheShiftsOfOneAxis) {
  const Tensor x = ints({2, 3}, {1, 2, 3, 4, 5, 6});
  EXPECT_TRUE(
      identical(run_op("Roll", {x, number(-4), number(-1)}), ints({2, 3}, {2, 3, 1, 5, 6, 4})));
  EXPECT_TRUE(identical(run_op("Roll", {x, ints({2, 1, 2}), ints({1, 0, 1})}),
                        ints({2, 3}, {6, 4, 5, 3, 1, 2})));
  EXPECT_EQ(run_op("Roll", {ints({0}, {}), number(1), number(0)}).shape(), Shape{0});
  EXPECT_THAT(error_of("Roll", {x, ints({1, 1}), number(0)}), HasSubstr("one length"));
}

TEST(ConjugateTranspose, ConjugatesOnlyComplexNumbers) {
  EXPECT_TRUE(
      identical(run_op("ConjugateTranspose", {complexes({1, 2}, {{1, 2}, {3, -4}}), ints({1, 0})}),
                complexes({2, 1}, {{1, -2}, {3, 4}})));
  EXPECT_TRUE(identical(run_op("ConjugateTranspose", {ints({2, 2}, {1, 2, 3, 4}), ints({1, 0})}),
                        ints({2, 2}, {1, 3, 2, 4})));
}

TEST(TensorStridedSliceUpdate, ReplacesASliceWithAValueThatItBroadcasts) {
  const Tensor x = ints({2, 3}, {1, 2, 3, 4, 5, 6});
  const std::string op = "TensorStridedSliceUpdate";
  EXPECT_TRUE(identical(
      run_op(op, {x, ints({0, 2}), ints({2, -9}), ints({1, -2}), ints({1, 1, 2}, {7, 8})}),
      ints({2, 3}, {8, 2, 7, 8, 5, 7})));
  EXPECT_TRUE(identical(run_op(op, {x, ints({-1}), ints({0}), ints({1}), number(9)},
                               {{"shrink_axis_mask", int64_t{1}}}),
                        ints({2, 3}, {1, 2, 3, 9, 9, 9})));
  EXPECT_THAT(error_of(op, {x, ints({0}), ints({1}), ints({1}), x}),
              HasSubstr("does not fit a slice of shape [1,3]"));
}

TEST(StridedSliceAssign, ChangesASliceOfAVariableOfEitherKind) {
  for (const bool is_resource : {false, true}) {
    GraphBuilder b;
    const Attrs type{{"dtype", DType::kInt32}};
    b.add("v", is_resource ? "VarHandleOp" : "VariableV2", {}, type);
    b.add("set", is_resource ? "ResourceStridedSliceAssign" : "StridedSliceAssign",
          {"v", b.constant(ints({1})), b.constant(ints({3})), b.constant(ints({1})),
           b.constant(ints({8, 9}))});
    const Session session(b.build());
    session.set_variables({{"v", ints({1, 2, 3, 4})}});
    RunOptions options;
    options.targets = {"set"};
    session.run({}, {}, options);
    EXPECT_TRUE(identical(session.variable("v"), ints({1, 8, 9, 4})));
  }
}

}  // namespace
}  // namespace treadle::test
