// Protobuf's binary encoding, read in place and written.
//
// The parser that protobuf generates leaks when an allocation fails, even on an arena. It would
// also hold a third copy of every weight. This one allocates nothing, and takes no lock.
#pragma once

#include <bit>
#include <cstdint>
#include <exception>
#include <iterator>
#include <memory>
#include <string>
#include <string_view>

namespace treadle::wire {

static_assert(std::endian::native == std::endian::little);

// The bytes are not the message that they were read as. Graph::parse finds out what they are.
struct Malformed : std::exception {
  explicit Malformed(const char* where) : where(where) {}
  explicit Malformed(std::string_view part) : where(std::to_address(part.begin())) {}
  const char* where;
};

enum class Encoding : uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

// These remove what they return from the front of `bytes`.

[[gnu::always_inline]] inline std::string_view take_bytes(std::string_view& bytes, uint64_t count) {
  if (count > bytes.size()) throw Malformed(bytes.data() + bytes.size());
  const std::string_view front = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return front;
}

inline uint64_t take_long_varint(std::string_view& bytes) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const auto byte = static_cast<uint8_t>(take_bytes(bytes, 1)[0]);
    value |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value;
  }
  throw Malformed(bytes.data() - 1);
}

// Nearly all tags and lengths are one byte.
[[gnu::always_inline]] inline uint64_t take_varint(std::string_view& bytes) {
  if (bytes.empty() || static_cast<uint8_t>(bytes[0]) >= 0x80) return take_long_varint(bytes);
  const auto value = static_cast<uint8_t>(bytes[0]);
  bytes.remove_prefix(1);
  return value;
}

template <class T>
T take_fixed(std::string_view& bytes) {
  T value{};
  take_bytes(bytes, sizeof(T)).copy(reinterpret_cast<char*>(&value), sizeof(T));
  return value;
}

// The bits of a number, widened.
inline uint64_t take_number(std::string_view& bytes, Encoding encoding) {
  switch (encoding) {
    case Encoding::kVarint: return take_varint(bytes);
    case Encoding::kFixed32: return take_fixed<uint32_t>(bytes);
    case Encoding::kFixed64: return take_fixed<uint64_t>(bytes);
    default: throw Malformed(bytes.data() - 1);
  }
}

// Asking a field for what it does not hold throws Malformed.
class Field {
 public:
  [[gnu::always_inline]] static Field take(std::string_view& bytes) {
    Field field;
    field.start_ = bytes.data();
    const uint64_t tag = take_varint(bytes);
    if (tag < 8 || tag > UINT32_MAX) throw Malformed(field.start_);
    field.number_ = static_cast<int>(tag >> 3);
    field.encoding_ = static_cast<Encoding>(tag & 7);
    if (field.encoding_ == Encoding::kDelimited) {
      field.bytes_ = take_bytes(bytes, take_varint(bytes));
    } else {
      field.bits_ = take_number(bytes, field.encoding_);
    }
    return field;
  }

  int number() const { return number_; }
  const char* start() const { return start_; }

  // A string or a message.
  std::string_view bytes() const {
    require(Encoding::kDelimited);
    return bytes_;
  }
  uint64_t bits(Encoding encoding) const {
    require(encoding);
    return bits_;
  }
  int64_t integer() const { return static_cast<int64_t>(bits(Encoding::kVarint)); }

  // Visits the bits of each number of a repeated field, which holds one, or many if it is packed.
  void for_each_number(Encoding encoding, const auto& visit) const {
    if (encoding_ != Encoding::kDelimited) return visit(bits(encoding));
    for (std::string_view rest = bytes_; !rest.empty();) visit(take_number(rest, encoding));
  }

 private:
  void require(Encoding encoding) const {
    if (encoding_ != encoding) throw Malformed(start_);
  }

  int number_ = 0;
  Encoding encoding_ = Encoding::kVarint;
  const char* start_ = nullptr;
  uint64_t bits_ = 0;
  std::string_view bytes_;
};

// The fields of a message, in order: `for (const Field& field : Fields(message))`.
class Fields {
 public:
  [[gnu::always_inline]] explicit Fields(std::string_view message) : rest_(message) { ++*this; }

  Fields begin() const { return *this; }
  static std::default_sentinel_t end() { return {}; }

  const Field& operator*() const { return field_; }
  bool operator==(std::default_sentinel_t /*end*/) const { return field_.number() == 0; }
  // A call would pass each field through memory, and take as long again.
  [[gnu::always_inline]] Fields& operator++() {
    field_ = rest_.empty() ? Field() : Field::take(rest_);
    return *this;
  }

 private:
  std::string_view rest_;
  Field field_;
};

// A message's string or integer by its number. The last counts; an absent one is empty.

inline std::string_view bytes_of(std::string_view message, int number) {
  std::string_view bytes;
  for (const Field& field : Fields(message)) {
    if (field.number() == number) bytes = field.bytes();
  }
  return bytes;
}

inline int64_t integer_of(std::string_view message, int number) {
  int64_t integer = 0;
  for (const Field& field : Fields(message)) {
    if (field.number() == number) integer = field.integer();
  }
  return integer;
}

// Visits each string or message of a repeated field.
inline void for_each_bytes(std::string_view message, int number, const auto& visit) {
  for (const Field& field : Fields(message)) {
    if (field.number() == number) visit(field.bytes());
  }
}

// Protobuf would merge two messages of one number. No writer makes them, and the last alone is
// wrong.
inline std::string_view message_of(std::string_view message, int number) {
  std::string_view bytes;
  for (const Field& field : Fields(message)) {
    if (field.number() != number) continue;
    if (!bytes.empty()) throw Malformed(field.start());
    bytes = field.bytes();
  }
  return bytes;
}

// These append to `bytes`.

inline void put_varint(std::string& bytes, uint64_t value) {
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  bytes += static_cast<char>(value);
}

template <class T>
void put_fixed(std::string& bytes, T value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof(T));
}

inline void put_tag(std::string& bytes, int number, Encoding encoding) {
  put_varint(bytes, static_cast<uint64_t>(number) << 3 | static_cast<uint64_t>(encoding));
}

inline void put_integer(std::string& bytes, int number, int64_t value) {
  put_tag(bytes, number, Encoding::kVarint);
  put_varint(bytes, value);
}

inline void put_bytes(std::string& bytes, int number, std::string_view value) {
  put_tag(bytes, number, Encoding::kDelimited);
  put_varint(bytes, value.size());
  bytes += value;
}

}  // namespace treadle::wire
