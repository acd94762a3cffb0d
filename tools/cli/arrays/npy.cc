#include "tools/cli/arrays/npy.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>
#include <tuple>
#include <utility>
#include <vector>

#include "tools/cli/base/fail.h"
#include "tools/cli/base/scanner.h"
#include "tools/cli/base/scratch_file.h"

namespace treadle::cli {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr uint32_t kMaxHeaderBytes = 1 << 20;

void expect(bool condition) {
  if (!condition) fail("its .npy header is damaged; save the array again with numpy.save");
}

void parse_type(Scanner& scanner, NpyHeader& header) {
  const std::optional<std::string_view> descr = scanner.quoted();
  if (!descr) fail("it holds a structured array; save one field at a time");
  header.big_endian = descr->starts_with('>');
  const std::string_view code = descr->substr(descr->find_first_of("<>|=") == 0 ? 1 : 0);
  header.type = find_element_type(code);
  if (code.starts_with('S') || code.starts_with('U')) {
    header.type = code.starts_with('S') ? &kBytes : &kUnicode;
    header.length = parse_number<int64_t>(code.substr(1)).value_or(0);
    expect(header.length > 0);
  }
  if (header.type == nullptr) {
    fail(
        "its dtype is '{}'; only booleans, numbers and strings of type S or U can be "
        "fed, so convert it with "
        "astype",
        *descr);
  }
}

Shape parse_tuple(Scanner& scanner) {
  Shape shape;
  expect(scanner.take('('));
  while (!scanner.take(')')) {
    std::string_view word = scanner.word();
    if (word.ends_with('L')) word.remove_suffix(1);  // Python 2's long
    const int64_t size = parse_number<int64_t>(word).value_or(-1);
    expect(size >= 0);
    shape.push_back(size);
    scanner.take(',');
  }
  return shape;
}

// Such as {'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }
NpyHeader parse_header(std::string_view text) {
  NpyHeader header;
  bool has_shape = false;
  Scanner scanner(text);
  expect(scanner.take('{'));
  while (!scanner.take('}')) {
    const std::optional<std::string_view> key = scanner.quoted();
    expect(scanner.take(':'));
    if (key == "descr") {
      parse_type(scanner, header);
    } else if (key == "shape") {
      header.shape = parse_tuple(scanner);
      has_shape = true;
    } else {
      const std::string_view value = scanner.word();
      expect(key == "fortran_order" && (value == "True" || value == "False"));
      header.column_major = value == "True";
    }
    scanner.take(',');
  }
  expect(header.type != nullptr && has_shape);
  if (header.shape.rank() < 2) header.column_major = false;
  return header;
}

void expect_filled(size_t count, std::span<std::byte> buffer) {
  if (count != buffer.size()) fail("it is cut short; copy or save it again");
}

void read_all(const ByteSource& source, std::span<std::byte> buffer) {
  expect_filled(source.read(buffer), buffer);
}

// With the offset of the data that follow it.
std::pair<NpyHeader, uint64_t> read_header(const ByteSource& source) {
  std::string start(kMagic.size() + 2, '\0');
  source.read(std::as_writable_bytes(std::span(start)));
  if (start.starts_with("PK")) fail("it is an .npz archive; give it as --inputs FILE.npz");
  if (!start.starts_with(kMagic)) fail("it is not in .npy format; write it with numpy.save");
  const int version = static_cast<unsigned char>(start[kMagic.size()]);
  if (version < 1 || version > 3) {
    fail("its .npy version is {}; 1 to 3 are known, so save it with one of those", version);
  }

  uint32_t length = 0;
  const size_t length_bytes = version == 1 ? 2 : 4;
  read_all(source, std::as_writable_bytes(std::span(&length, 1)).first(length_bytes));
  expect(length <= kMaxHeaderBytes);
  std::string text(length, '\0');
  read_all(source, std::as_writable_bytes(std::span(text)));
  return {parse_header(text), start.size() + length_bytes + length};
}

void swap_byte_order(Array& array) {
  const std::span<std::byte> bytes = array.bytes();
  const size_t size = (array.type().part != nullptr ? *array.type().part : array.type()).size;
  for (size_t at = 0; at < bytes.size(); at += size) std::ranges::reverse(bytes.subspan(at, size));
}

Array to_row_major(const Array& column_major) {
  const Shape& shape = column_major.shape();
  const size_t size = column_major.element_bytes();
  std::array<int64_t, Shape::kMaxRank> strides{1};
  for (int axis = 1; axis < shape.rank(); ++axis) {
    strides[axis] = strides[axis - 1] * shape[axis - 1];
  }

  Array result(column_major.type(), shape, static_cast<int64_t>(size / column_major.type().size));
  std::array<int64_t, Shape::kMaxRank> index{};
  int64_t from = 0;
  for (int64_t to = 0; to < shape.elements(); ++to) {
    std::memcpy(&result.bytes()[to * size], &column_major.bytes()[from * size], size);
    for (int axis = shape.rank() - 1; axis >= 0; --axis) {
      from += strides[axis];
      if (++index[axis] < shape[axis]) break;
      from -= strides[axis] * shape[axis];
      index[axis] = 0;
    }
  }
  return result;
}

uint64_t data_bytes(const NpyHeader& header) {
  return Shape{header.shape.elements(), header.length}.elements() * header.type->size;
}

}  // namespace

template <class Action>
auto NpyReader::in_context(const Action& action) const {
  try {
    return action();
  } catch (const Error& error) {
    fail("{}: {}", context_, error.what());
  }
}

NpyReader::NpyReader(ByteSource source, std::string context)
    : source_(std::move(source)), context_(std::move(context)) {
  in_context([&] {
    std::tie(header_, data_offset_) = read_header(source_);
    const uint64_t bytes = data_bytes(header_);
    if (source_.size && data_offset_ + bytes > *source_.size) {
      fail("it is cut short: {}{} takes {} bytes, and there are only {}; copy or save it again",
           header_.type->name, to_string(header_.shape), bytes, *source_.size - data_offset_);
    }
  });
}

NpyReader NpyReader::open(const std::filesystem::path& path) {
  std::string context = fmt::format("cannot read '{}'", path.native());
  std::FILE* opened = std::fopen(path.c_str(), "rbe");
  if (opened == nullptr) fail("{}: {}", context, std::strerror(errno));
  const std::shared_ptr<std::FILE> file(opened, [](std::FILE* each) { std::fclose(each); });
  ByteSource source;
  source.read = [file](std::span<std::byte> buffer) -> size_t {
    if (buffer.empty()) return 0;
    const size_t count = std::fread(buffer.data(), 1, buffer.size(), file.get());
    if (std::ferror(file.get()) != 0) fail("{}", std::strerror(errno));
    return count;
  };
  std::error_code no_size;  // a pipe has none
  if (const uint64_t size = file_size(path, no_size); !no_size) {
    source.size = size;
    source.read_at = [file](uint64_t offset, std::span<std::byte> buffer) {
      return read_file_at(::fileno(file.get()), offset, buffer);
    };
  }
  return {std::move(source), std::move(context)};
}

Array NpyReader::read_whole() {
  return in_context([&] {
    Array array(*header_.type, header_.shape, header_.length);
    read_all(source_, array.bytes());
    if (source_.finish) source_.finish();
    if (header_.big_endian) swap_byte_order(array);
    return header_.column_major ? to_row_major(array) : array;
  });
}

Array NpyReader::read_rows(int64_t count) {
  return in_context([&] {
    if (!rows_ || rows_->shape()[0] != count) rows_ = rows_like(count);
    const std::span<std::byte> bytes = rows_->bytes();
    if (header_.column_major && !bytes.empty()) {
      if (!window_ || next_row_ + count > window_start_ + window_->shape()[0]) fill_window(count);
      const size_t skipped = (next_row_ - window_start_) * (bytes.size() / count);
      std::ranges::copy(window_->bytes().subspan(skipped, bytes.size()), bytes.begin());
    } else {
      read_all(source_, bytes);
      if (next_row_ + count == header_.shape[0] && source_.finish) source_.finish();
    }
    next_row_ += count;
    if (header_.big_endian) swap_byte_order(*rows_);
    return *rows_;
  });
}

Array NpyReader::rows_like(int64_t count) const {
  Shape shape = header_.shape;
  shape.set(0, count);
  return {*header_.type, shape, header_.length};
}

// Any number of rows costs one read for each column, so several batches are read at once.
void NpyReader::fill_window(int64_t least_rows) {
  constexpr size_t kWindowBytes = size_t{16} << 20;
  if (!source_.read_at) copy_to_scratch_file();
  const int64_t all_rows = header_.shape[0];
  const int64_t columns = header_.shape.elements() / all_rows;
  const size_t size = header_.element_bytes();
  const auto batches = static_cast<int64_t>(kWindowBytes / (least_rows * columns * size) + 1);
  const int64_t count = std::min(batches * least_rows, all_rows - next_row_);
  window_.reset();
  Array stored = rows_like(count);
  for (int64_t column = 0; column < columns; ++column) {
    const std::span<std::byte> part = stored.bytes().subspan(column * count * size, count * size);
    const uint64_t offset = data_offset_ + (column * all_rows + next_row_) * size;
    expect_filled(source_.read_at(offset, part), part);
  }
  window_ = to_row_major(stored);
  window_start_ = next_row_;
}

// The first row ends only near the end of the data, and a pipe or an archive cannot go back.
void NpyReader::copy_to_scratch_file() {
  const auto file = std::make_shared<ScratchFile>(temporary_folder());
  std::vector<std::byte> buffer(size_t{1} << 20);
  for (uint64_t left = data_bytes(header_); left > 0; left -= buffer.size()) {
    buffer.resize(std::min<uint64_t>(left, buffer.size()));
    read_all(source_, buffer);
    file->append(buffer);
  }
  if (source_.finish) source_.finish();
  data_offset_ = 0;
  source_.read_at = [file](uint64_t offset, std::span<std::byte> part) {
    file->read_at(offset, part);
    return part.size();
  };
}

NpyHeader header_of(const Array& array) {
  return {&array.type(), array.shape(),
          static_cast<int64_t>(array.element_bytes() / array.type().size)};
}

std::string npy_header(const NpyHeader& header) {
  std::string sizes;
  for (const int64_t size : header.shape) sizes += fmt::format("{},", size);
  const ElementType& type = *header.type;
  const std::string length = type.is_text() ? std::to_string(header.length) : "";
  std::string text = fmt::format("{{'descr': '<{}{}', 'fortran_order': False, 'shape': ({}), }}",
                                 type.code, length, sizes);
  // Version 1.0: the magic, two bytes of version and two of length, padded to a multiple of 64.
  text.append(63 - (kMagic.size() + 4 + text.size()) % 64, ' ').push_back('\n');
  return std::string(kMagic) + '\1' + '\0' + static_cast<char>(text.size() % 256) +
         static_cast<char>(text.size() / 256) + text;
}

}  // namespace treadle::cli
