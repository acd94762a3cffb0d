#include "tools/cli/arrays/npy.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cstring>
#include <fstream>

#include "tools/cli/base/fail.h"
#include "tools/cli/base/scanner.h"

namespace treadle::cli {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr uint32_t kMaxHeaderBytes = 1 << 20;

struct Header {
  const ElementType* type = nullptr;
  bool big_endian = false;
  bool column_major = false;
  Shape shape;
  int64_t length = 1;  // of a string
};

void expect(bool condition) {
  if (!condition) fail("its .npy header is damaged; save the array again with numpy.save");
}

void parse_type(Scanner& scanner, Header& header) {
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
Header parse_header(std::string_view text) {
  Header header;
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
  return header;
}

void read_all(const ByteSource& source, std::span<std::byte> buffer) {
  if (source.read(buffer) != buffer.size()) fail("it is cut short; copy or save it again");
}

Header read_header(const ByteSource& source) {
  std::string start(kMagic.size() + 2, '\0');
  source.read(std::as_writable_bytes(std::span(start)));
  if (start.starts_with("PK")) fail("it is an .npz archive; give it as --inputs FILE.npz");
  if (!start.starts_with(kMagic)) fail("it is not in .npy format; write it with numpy.save");
  const int version = static_cast<unsigned char>(start[kMagic.size()]);
  if (version < 1 || version > 3) {
    fail("its .npy version is {}; 1 to 3 are known, so save it with one of those", version);
  }

  uint32_t length = 0;
  read_all(source, std::as_writable_bytes(std::span(&length, 1)).first(version == 1 ? 2 : 4));
  expect(length <= kMaxHeaderBytes);
  std::string text(length, '\0');
  read_all(source, std::as_writable_bytes(std::span(text)));
  return parse_header(text);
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

}  // namespace

Array read_npy(const ByteSource& source) {
  const Header header = read_header(source);
  const uint64_t bytes =
      Shape{header.shape.elements(), header.length}.elements() * header.type->size;
  if (source.size && bytes > *source.size) {
    fail("it is cut short: {}{} takes {} bytes, and there are only {}; copy or save it again",
         header.type->name, to_string(header.shape), bytes, *source.size);
  }
  Array array(*header.type, header.shape, header.length);
  read_all(source, array.bytes());
  if (header.big_endian) swap_byte_order(array);
  return header.column_major ? to_row_major(array) : array;
}

Array read_npy(const std::filesystem::path& path) {
  return concerning("cannot read", path.native(), [&] {
    std::ifstream file(path, std::ios::binary);
    if (!file) fail("{}", std::strerror(errno));
    ByteSource source;
    source.read = [&](std::span<std::byte> buffer) {
      file.read(reinterpret_cast<char*>(buffer.data()), std::ssize(buffer));
      if (file.bad()) fail("{}", std::strerror(errno));
      return static_cast<size_t>(file.gcount());
    };
    std::error_code no_size;  // a pipe has none
    if (const uint64_t size = file_size(path, no_size); !no_size) source.size = size;
    return read_npy(source);
  });
}

std::string npy_header(const Array& array) {
  std::string sizes;
  for (const int64_t size : array.shape()) sizes += fmt::format("{},", size);
  const ElementType& type = array.type();
  const std::string length =
      type.is_text() ? std::to_string(array.element_bytes() / type.size) : "";
  std::string text = fmt::format("{{'descr': '<{}{}', 'fortran_order': False, 'shape': ({}), }}",
                                 type.code, length, sizes);
  // Version 1.0: the magic, two bytes of version and two of length, padded to a multiple of 64.
  text.append(63 - (kMagic.size() + 4 + text.size()) % 64, ' ').push_back('\n');
  return std::string(kMagic) + '\1' + '\0' + static_cast<char>(text.size() % 256) +
         static_cast<char>(text.size() / 256) + text;
}

}  // namespace treadle::cli
