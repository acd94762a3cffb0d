#include "kernels/ops/lowering/inference.h"

#include <algorithm>

#include "kernels/ops/lowering/arguments.h"

namespace treadle {

OpenSizes Inference::sizes(int input) const {
  const PartialShape& known = shape(input);
  if (!known.sizes) throw UnknownRank();
  return *known.sizes;
}

OpenSizes Inference::sizes(int input, int rank) const {
  OpenSizes known = shape(input).sizes.value_or(OpenSizes(rank, kOpenSize));
  if (std::ssize(known) != rank) throw UnknownRank();
  return known;
}

std::vector<int64_t> Inference::ints(int input) {
  std::vector<int64_t> all;
  for (const std::optional<int64_t> element : elements(input)) {
    if (!element) throw UnknownRank();
    all.push_back(*element);
  }
  return all;
}

int64_t Inference::one_int(int input) {
  const std::vector<int64_t> all = ints(input);
  if (all.size() != 1) throw UnknownRank();
  return all[0];
}

OpenSizes Inference::elements_as_sizes(int input) {
  OpenSizes given;
  for (const std::optional<int64_t> element : elements(input)) {
    given.push_back(std::max(element.value_or(kOpenSize), kOpenSize));
  }
  return given;
}

int64_t size_sum(int64_t a, int64_t b) {
  return a < 0 || b < 0 || a > INT64_MAX - b ? kOpenSize : a + b;
}

int64_t size_product(int64_t a, int64_t b) {
  return a < 0 || b < 0 || (b > 0 && a > INT64_MAX / b) ? kOpenSize : a * b;
}

OpenSizes::iterator axis_of(OpenSizes& sizes, int64_t axis) {
  return sizes.begin() + normalize_axis(axis, static_cast<int>(sizes.size()));
}

OpenSizes with_new_axis(OpenSizes sizes, int64_t axis, int64_t size) {
  sizes.insert(sizes.begin() + normalize_axis(axis, static_cast<int>(sizes.size()) + 1), size);
  return sizes;
}

OpenSizes broadcast_sizes(OpenSizes a, OpenSizes b) {
  if (a.size() < b.size()) a.swap(b);
  // An open size can only be 1, or the same as a known one other than 1.
  std::transform(b.rbegin(), b.rend(), a.rbegin(), a.rbegin(), [](int64_t x, int64_t y) {
    return x == 1 ? y : y == 1 ? x : std::max(x, y);
  });
  return a;
}

OpenSizes like_first_input(Inference& op) {
  if (op.port() > 0) throw UnknownRank();
  return op.sizes(0);
}

OpenSizes like_broadcast_inputs(Inference& op) {
  OpenSizes sizes;
  for (int i = 0; i < op.num_inputs(); ++i) sizes = broadcast_sizes(sizes, op.sizes(i));
  return sizes;
}

}  // namespace treadle
