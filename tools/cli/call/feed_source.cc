#include "tools/cli/call/feed_source.h"

#include <algorithm>
#include <utility>

#include "tools/cli/base/fail.h"

namespace treadle::cli {

const Shape& FeedSource::shape() const {
  return is_file() ? std::get<NpyReader>(content_).header().shape
                   : std::get<Tensor>(content_).shape();
}

double FeedSource::bytes_to_read(std::optional<int64_t> rows) const {
  if (!is_file()) return 0;
  const NpyHeader& header = std::get<NpyReader>(content_).header();
  // Putting it in order, or converting it, makes a second array beside the first.
  size_t copy = header.column_major ? header.element_bytes() : 0;
  if (input_.dtype && input_.dtype != header.type->dtype) {
    copy = std::max(copy, size_of(*input_.dtype));
  }
  Shape part = header.shape;
  if (rows) part.set(0, *rows);
  return static_cast<double>(part.elements()) * static_cast<double>(header.element_bytes() + copy);
}

Tensor FeedSource::read_whole() {
  if (!is_file()) return std::get<Tensor>(content_);
  return concerning("input", input_.name, [&] {
    return std::get<NpyReader>(content_).read_whole().to_tensor(input_.dtype);
  });
}

Tensor FeedSource::read_rows(int64_t count) {
  const int64_t first = std::exchange(next_row_, next_row_ + count);
  const int64_t row_elements = shape().slice(1, shape().rank()).elements();
  if (!is_file()) {
    Shape part = shape();
    part.set(0, count);
    return std::get<Tensor>(content_).part(part, first * row_elements);
  }
  return concerning("input", input_.name, [&] {
    return std::get<NpyReader>(content_).read_rows(count).to_tensor(input_.dtype);
  });
}

}  // namespace treadle::cli
