#include "tools/cli/arrays/result_spool.h"

#include <algorithm>
#include <utility>

#include "tools/cli/base/fail.h"

namespace treadle::cli {
namespace {

Array pad_strings(const Array& strings, int64_t length) {
  Array padded(strings.type(), strings.shape(), length);
  std::ranges::fill(padded.bytes(), std::byte{0});
  const size_t width = strings.element_bytes();
  for (int64_t i = 0; i < strings.shape().elements(); ++i) {
    std::ranges::copy(strings.bytes().subspan(i * width, width), &padded.bytes()[i * length]);
  }
  return padded;
}

Shape shape_of_row(const Shape& shape) { return shape.slice(1, shape.rank()); }

}  // namespace

ResultSpool::ResultSpool(std::string name, const std::filesystem::path& folder)
    : name_(std::move(name)), file_(folder) {}

void ResultSpool::append(const Array& rows) {
  const NpyHeader added = header_of(rows);
  if (stretches_.empty()) {
    header_ = added;
  } else if (shape_of_row(added.shape) != shape_of_row(header_.shape)) {
    fail(
        "fetch '{}' has rows of {} in one batch and of {} in another, so they make no array; "
        "fetch another tensor, or leave out --batch-size",
        name_, to_string(shape_of_row(header_.shape)), to_string(shape_of_row(added.shape)));
  } else {
    header_.shape.set(0, header_.shape[0] + added.shape[0]);
    header_.length = std::max(header_.length, added.length);
  }
  if (stretches_.empty() || stretches_.back().length != added.length) {
    stretches_.push_back({0, added.length});
  }
  stretches_.back().rows += added.shape[0];
  file_.append(rows.bytes());
}

ResultArray ResultSpool::result() const {
  return {name_, header_, [this](const ResultArray::Visitor& visitor) { visit(visitor); }};
}

void ResultSpool::visit(const ResultArray::Visitor& visitor) const {
  constexpr size_t kBytesAtOnce = size_t{1} << 20;
  const size_t row_bytes = shape_of_row(header_.shape).elements() * header_.element_bytes();
  const auto most = static_cast<int64_t>(kBytesAtOnce / std::max<size_t>(row_bytes, 1) + 1);
  uint64_t offset = 0;
  for (const Stretch& stretch : stretches_) {
    for (int64_t left = stretch.rows; left > 0; left -= most) {
      Shape shape = header_.shape;
      shape.set(0, std::min(left, most));
      Array rows(*header_.type, shape, stretch.length);
      file_.read_at(offset, rows.bytes());
      offset += rows.bytes().size();
      visitor(stretch.length == header_.length ? rows : pad_strings(rows, header_.length));
    }
  }
}

}  // namespace treadle::cli
