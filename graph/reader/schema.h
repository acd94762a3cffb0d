// The messages and enums of treadle_graphdef.proto, by the names that the text form uses.
#pragma once

#include <cstdint>
#include <string_view>
#include <unordered_map>

namespace treadle::schema {

// Those that the file uses, with the numbers of protobuf's FieldDescriptorProto.
enum class Kind : uint8_t {
  kDouble = 1,
  kFloat = 2,
  kInt64 = 3,
  kUInt64 = 4,
  kInt32 = 5,
  kFixed64 = 6,
  kFixed32 = 7,
  kBool = 8,
  kString = 9,
  kMessage = 11,
  kBytes = 12,
  kUInt32 = 13,
  kEnum = 14,
};

struct Type;

struct Field {
  std::string_view name;
  int number = 0;
  Kind kind = Kind::kBytes;
  bool repeated = false;
  bool in_oneof = false;       // no message has two
  const Type* type = nullptr;  // of a message or an enum
};

// A message with its fields, or an enum with its values.
struct Type {
  std::string_view name;
  std::unordered_map<std::string_view, Field> fields;
  std::unordered_map<std::string_view, int> values;
  std::unordered_map<int64_t, std::string_view> names;  // of either, by number
};

// By its full name, such as ".treadle.graphdef.GraphDef". Thread-safe; it lives as long as the
// process.
const Type& type_named(std::string_view name);

}  // namespace treadle::schema
