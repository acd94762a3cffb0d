#include "treadle/tensor.h"

#include <gtest/gtest.h>

#include <string>
#include <string_view>

namespace treadle {
namespace {

TEST(Tensor, StringsOwnTheirCharacters) {
  std::string text = "abcdef";
  const std::string_view all = text;
  const Tensor made = Tensor::of<std::string_view>({3}, {all, all, all.substr(0, 2)});
  std::string_view element = all;
  const Tensor cloned = Tensor::view(DType::kString, {}, &element).clone();
  text.replace(0, 6, "uvwxyz");
  EXPECT_EQ(made.values<std::string_view>()[1], "abcdef");
  EXPECT_EQ(made.values<std::string_view>()[2], "ab");
  EXPECT_EQ(cloned.values<std::string_view>()[0], "abcdef");
}

}  // namespace
}  // namespace treadle
