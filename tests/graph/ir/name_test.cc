#include "graph/ir/name.h"

#include <gtest/gtest.h>

#include <string>
#include <vector>

namespace treadle {
namespace {

TEST(Name, OutlivesItsTextAndItsPool) {
  std::vector<Name> names;
  {
    NamePool pool(/*block_bytes=*/8);
    for (size_t size = 0; size < 20; ++size) names.push_back(pool.add(std::string(size, 'a')));
    names.emplace_back(std::string(20, 'a'));
  }
  for (size_t size = 0; size < names.size(); ++size) {
    EXPECT_EQ(names[size].string(), std::string(size, 'a'));
  }
}

TEST(Name, CopiesShareTheirCharacters) {
  Name name = "dense/MatMul";
  const Name copy = name;
  EXPECT_EQ(copy.data(), name.data());
  name = name.substr(6);
  EXPECT_EQ(name, "MatMul");
  EXPECT_EQ(copy, "dense/MatMul");
}

}  // namespace
}  // namespace treadle
