#include "kernels/cpu/move/strided_copy.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "tests/support/ops.h"

namespace treadle::test {
namespace {

using Bytes = std::vector<std::byte>;

void copy_naively(const CopyGeometry& geometry, int axis, int64_t element, const std::byte* from,
                  std::byte* to) {
  if (axis == geometry.rank) {
    std::memcpy(to + geometry.to * element, from + geometry.from * element, element);
    return;
  }
  const CopyAxis& along = geometry.axes[axis];
  for (int64_t i = 0; i < along.size; ++i) {
    copy_naively(geometry, axis + 1, element, from + i * along.from * element,
                 to + i * along.to * element);
  }
}

// Both buffers have just the elements stated, and the destination's gaps must stay as they were.
void expect_naive_result(DType dtype, const CopyGeometry& geometry, int64_t from_elements,
                         int64_t to_elements) {
  const auto element = static_cast<int64_t>(size_of(dtype));
  Bytes source(from_elements * element);
  uint32_t state = 1;
  for (std::byte& byte : source) byte = static_cast<std::byte>((state = state * 69069 + 1) >> 24);
  Bytes want(to_elements * element, std::byte{7});
  Bytes got = want;
  copy_naively(geometry, 0, element, source.data(), want.data());
  Worker worker(0);
  StridedCopy(dtype, geometry).run({.worker = &worker}, source.data(), got.data());
  EXPECT_TRUE(got == want);
}

constexpr DType kOneOfEachSize[] = {DType::kUInt8, DType::kFloat16, DType::kFloat32, DType::kInt64,
                                    DType::kString};

// Lays the axes out in a random order, some with gaps or backwards. Returns the elements spanned.
int64_t lay_out(std::mt19937& random, CopyGeometry& geometry, int64_t CopyAxis::* stride,
                int64_t& offset, bool may_repeat) {
  std::vector<int> order(geometry.rank);
  std::iota(order.rbegin(), order.rend(), 0);
  if (random() % 2 == 0) std::shuffle(order.begin(), order.end(), random);
  int64_t span = 1;
  for (const int index : order) {
    CopyAxis& axis = geometry.axes[index];
    const auto kind = random() % 10;
    if (kind == 0 && may_repeat) continue;
    if (kind == 1) span += random_int(random, 1, 3);
    axis.*stride = kind == 2 ? -span : span;
    if (kind == 2) offset += span * (axis.size - 1);
    span *= axis.size;
  }
  return span;
}

TEST(StridedCopy, MatchesNaiveLoopsForAnyStrides) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 600; ++trial) {
    SCOPED_TRACE(trial);
    CopyGeometry geometry;
    const int64_t rank = random_int(random, 0, 5);
    const int64_t longest[] = {1, 20000, 150, 24, 9, 5};
    for (int i = 0; i < rank; ++i) geometry.add({random_int(random, 1, longest[rank]), 0, 0});
    const int64_t from = lay_out(random, geometry, &CopyAxis::from, geometry.from, true);
    const int64_t to = lay_out(random, geometry, &CopyAxis::to, geometry.to, false);
    expect_naive_result(kOneOfEachSize[trial % 5], geometry, from, to);
  }
}

TEST(StridedCopy, TransposesMatricesWithRaggedEdges) {
  for (const DType dtype : kOneOfEachSize) {
    for (const int64_t rows : {2, 3, 4, 7, 17, 65, 131}) {
      for (const int64_t columns : {2, 3, 8, 16, 66, 130}) {
        SCOPED_TRACE(std::string(name_of(dtype)) + to_string(Shape{rows, columns}));
        const auto geometry = CopyGeometry::of({rows, columns}, {1, rows}, {columns, 1});
        expect_naive_result(dtype, geometry, rows * columns, rows * columns);
      }
    }
  }
}

// The last block of each is shorter than a vector.
TEST(StridedCopy, TurnsPlanesIntoPixelsAndBack) {
  for (const DType dtype : kOneOfEachSize) {
    for (const int64_t planes : {2, 3}) {
      const int64_t pixels = 2 * (kBlockBytes / static_cast<int64_t>(size_of(dtype)) / planes) + 3;
      const int64_t size = planes * pixels;
      expect_naive_result(dtype, CopyGeometry::of({pixels, planes}, {1, pixels}, {planes, 1}), size,
                          size);
      expect_naive_result(dtype, CopyGeometry::of({planes, pixels}, {1, planes}, {pixels, 1}), size,
                          size);
    }
  }
}

TEST(StridedCopy, MovesRowsOfEveryShortLength) {
  for (int64_t bytes = 1; bytes < 140; ++bytes) {
    const auto geometry = CopyGeometry::of({3, bytes}, {bytes + 1, 1}, {bytes + 2, 1});
    expect_naive_result(DType::kUInt8, geometry, 3 * bytes + 2, 3 * bytes + 4);
  }
}

// A slice, a transpose or a broadcast of a dense tensor, seen under any shape.
CopyGeometry random_gather(std::mt19937& random, int64_t elements) {
  Shape shape;
  for (const int64_t size : {2, 3, 4, 5, 6}) {
    if (elements % size != 0 || random() % 2 == 0) continue;
    shape.push_back(size);
    elements /= size;
  }
  shape.push_back(elements);
  CopyGeometry copy = CopyGeometry::of(shape, strides_of(shape), {});
  const auto axes = std::span(copy.axes).first(copy.rank);
  for (CopyAxis& axis : axes) {
    const auto kind = random() % 8;
    const int64_t first = kind == 0   ? random_int(random, 0, axis.size - 1)
                          : kind == 1 ? axis.size - 1
                                      : 0;
    const int64_t steps[] = {1, -1, 0, 2};
    copy.from += first * axis.from;
    axis.size = kind == 0 ? axis.size - first : kind == 3 ? (axis.size + 1) / 2 : axis.size;
    axis.from *= kind < 4 ? steps[kind] : 1;
  }
  if (random() % 2 == 0) std::shuffle(axes.begin(), axes.end(), random);
  for (int64_t i = copy.rank - 1, unit = 1; i >= 0; unit *= axes[i--].size) axes[i].to = unit;
  return copy;
}

TEST(StridedCopy, OneAfterAnotherDoesWhatBothDo) {
  std::mt19937 random(1);
  const auto apply = [](const CopyGeometry& copy, const std::vector<int32_t>& source) {
    std::vector<int32_t> result(copy.elements());
    copy_naively(copy, 0, sizeof(int32_t), std::as_bytes(std::span(source)).data(),
                 std::as_writable_bytes(std::span(result)).data());
    return result;
  };
  std::vector<int32_t> source(720);
  std::iota(source.begin(), source.end(), 0);
  int composed = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    const CopyGeometry first = random_gather(random, std::ssize(source));
    const CopyGeometry second = random_gather(random, first.elements());
    const std::optional<CopyGeometry> both = second.after(first);
    if (!both) continue;
    ++composed;
    ASSERT_EQ(apply(*both, source), apply(second, apply(first, source))) << trial;
  }
  EXPECT_GT(composed, 1000);
}

TEST(StridedCopy, CollapsesAxesThatAreDenseAtBothEnds) {
  const CopyGeometry geometry =
      CopyGeometry::of({2, 1, 3, 4}, {100, 5, 4, 1}, {12, 12, 4, 1}).collapsed();
  ASSERT_EQ(geometry.rank, 2);
  EXPECT_EQ(geometry.axes[1].size, 12);
}

}  // namespace
}  // namespace treadle::test
