#pragma once

#include <algorithm>
#include <cstdint>

namespace treadle {

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }

// The integers from `begin` up to, but not including, `end`, which is never less.
struct Interval {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
  friend bool operator==(const Interval&, const Interval&) = default;
};

// Share number `share` of `items`, cut into `shares` nearly equal ones. The larger ones come first.
inline Interval share_of(int64_t items, int64_t share, int64_t shares) {
  const auto begin_of = [&](int64_t i) { return items / shares * i + std::min(i, items % shares); };
  return {begin_of(share), begin_of(share + 1)};
}

}  // namespace treadle
