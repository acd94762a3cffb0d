#include "graph/base/free_list.h"

#include <gtest/gtest.h>

#include "graph/base/buffer.h"

namespace treadle {
namespace {

TEST(FreeList, JoinsNeighboursAndGivesWholeLinesOfTheFirstWithRoom) {
  const Buffer memory(1024);
  const std::span all(memory.data(), memory.size());
  FreeList free;
  free.add(all.subspan(512, 128));
  free.add(all.subspan(0, 64));
  free.add(all.subspan(256, 128));
  EXPECT_EQ(free.take(129), nullptr);
  free.add(all.subspan(384, 128));
  EXPECT_EQ(free.take(385), nullptr);
  EXPECT_EQ(free.take(65), &all[256]);
  EXPECT_EQ(free.take(1), all.data());
  EXPECT_EQ(free.take(256), &all[384]);
  EXPECT_EQ(free.take(1), nullptr);
}

}  // namespace
}  // namespace treadle
