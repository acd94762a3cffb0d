#include "graph/base/small_vector.h"

#include <gmock/gmock.h>

#include <numeric>
#include <utility>
#include <vector>

namespace treadle {
namespace {

using testing::ElementsAreArray;

std::vector<int> counting(int size, int first) {
  std::vector<int> values(size);
  std::iota(values.begin(), values.end(), first);
  return values;
}

TEST(SmallVector, InsertsAndErasesAsAVectorDoesOnBothSidesOfItsOwnRoom) {
  for (int size = 0; size < 10; ++size) {
    for (int count = 0; count < 10; ++count) {
      for (int place = 0; place <= size; ++place) {
        std::vector<int> want = counting(size, 0);
        SmallVector<int> got = want;
        const std::vector<int> more = counting(count, 100);
        want.insert(want.begin() + place, more.begin(), more.end());
        got.insert(got.begin() + place, more.begin(), more.end());
        ASSERT_THAT(got, ElementsAreArray(want));

        const auto is_odd = [](int value) { return value % 2 != 0; };
        std::erase_if(want, is_odd);
        got.erase_if(is_odd);
        want.push_back(-1);
        got.push_back(-1);
        ASSERT_THAT(got, ElementsAreArray(want));
      }
    }
  }
}

TEST(SmallVector, CopiesAreApartAndMovesKeepTheValues) {
  for (const int size : {1, 4, 5, 40}) {
    SmallVector<int> original = counting(size, 0);
    SmallVector<int> copy = original;
    EXPECT_EQ(copy, original);
    copy[0] = -1;
    EXPECT_NE(copy, original);
    copy = std::move(original);
    EXPECT_THAT(copy, ElementsAreArray(counting(size, 0)));
  }
}

}  // namespace
}  // namespace treadle
