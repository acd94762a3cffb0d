#include "treadle/shape.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "graph/base/fail.h"

namespace treadle {

Shape::Shape(std::span<const int64_t> sizes) : rank_(static_cast<int>(sizes.size())) {
  if (sizes.size() > kMaxRank) fail("rank {} is over the limit of {}", sizes.size(), kMaxRank);
  int64_t product = 1;
  for (int axis = 0; const int64_t size : sizes) {
    if (size < 0) fail("shape [{}] has a negative size", fmt::join(sizes, ","));
    if (__builtin_mul_overflow(product, std::max<int64_t>(size, 1), &product) ||
        product > kMaxElements) {
      fail("shape [{}] has too many elements for any memory", fmt::join(sizes, ","));
    }
    elements_ *= size;
    sizes_[axis++] = size;
  }
}

void Shape::push_back(int64_t size) {
  int64_t product = 0;
  const bool is_plain = rank_ < kMaxRank && !__builtin_mul_overflow(elements_, size, &product) &&
                        product > 0 && product <= kMaxElements;
  if (!is_plain) return append({size});  // which judges the rest
  sizes_[rank_++] = size;
  elements_ = product;
}

void Shape::append(const Shape& inner) {
  std::array<int64_t, size_t{2} * kMaxRank> sizes;
  auto* last = std::copy(inner.begin(), inner.end(), std::copy(begin(), end(), sizes.data()));
  *this = Shape(std::span<const int64_t>(sizes.data(), last));
}

void Shape::set(int axis, int64_t size) {
  auto sizes = sizes_;
  sizes[axis] = size;
  *this = Shape(std::span<const int64_t>(sizes.data(), rank_));
}

bool PartialShape::admits(const Shape& shape) const {
  return !sizes || std::ranges::equal(*sizes, shape, [](int64_t declared, int64_t size) {
    return declared < 0 || declared == size;
  });
}

std::optional<Shape> PartialShape::exact() const {
  if (!sizes || std::ranges::any_of(*sizes, [](int64_t size) { return size < 0; })) return {};
  return Shape(*sizes);
}

std::string to_string(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ",")); }

std::string to_string(const PartialShape& shape) {
  if (!shape.sizes) return "[...]";
  std::string text = "[";
  for (const int64_t size : *shape.sizes) {
    if (text.size() > 1) text += ',';
    text += size < 0 ? "?" : std::to_string(size);
  }
  return text + "]";
}

}  // namespace treadle
