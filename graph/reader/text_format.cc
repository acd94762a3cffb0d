// Protobuf's library has this parser too. But all its versions export the same names for other
// layouts, so a process that holds two of them crashes, and many hosts bring their own.
#include "graph/reader/text_format.h"

#include <algorithm>
#include <array>
#include <map>

#include "graph/base/fail.h"
#include "graph/base/wire.h"
#include "graph/reader/bytes.h"
#include "graph/reader/schema.h"
#include "graph/reader/tensor_proto.h"
#include "graph/reader/text_scanner.h"

namespace treadle {
namespace {

using schema::Kind;
using Token = TextScanner::Kind;

// The values of one message, which it writes as protobuf would: in the order of their numbers, with
// repeated numbers packed, and without a zero that means the same as no value.
class MessageWriter {
 public:
  bool has(const schema::Field& field) const { return parts_.contains(field.number); }

  void add_bytes(const schema::Field& field, std::string_view bytes) {
    if (bytes.empty() && field.kind != Kind::kMessage && is_plain(field)) return;
    wire::put_bytes(parts_[field.number].bytes, field.number, bytes);
  }

  void add_number(const schema::Field& field, uint64_t bits) {
    if (bits == 0 && is_plain(field)) return;
    Part& part = parts_[field.number];
    part.packed = field.repeated;
    const wire::Encoding encoding = encoding_of(field.kind);
    if (!part.packed) wire::put_tag(part.bytes, field.number, encoding);
    switch (encoding) {
      case wire::Encoding::kFixed32:
        return wire::put_fixed(part.bytes, static_cast<uint32_t>(bits));
      case wire::Encoding::kFixed64: return wire::put_fixed(part.bytes, bits);
      default: return wire::put_varint(part.bytes, bits);
    }
  }

  std::string finish() && {
    std::string bytes;
    for (auto& [number, part] : parts_) {
      if (part.packed) {
        wire::put_bytes(bytes, number, part.bytes);
      } else {
        bytes = bytes.empty() ? std::move(part.bytes) : std::move(bytes) + part.bytes;
      }
    }
    return bytes;
  }

 private:
  struct Part {
    std::string bytes;
    bool packed = false;
  };

  static bool is_plain(const schema::Field& field) { return !field.repeated && !field.in_oneof; }

  static wire::Encoding encoding_of(Kind kind) {
    if (kind == Kind::kFloat || kind == Kind::kFixed32) return wire::Encoding::kFixed32;
    if (kind == Kind::kDouble || kind == Kind::kFixed64) return wire::Encoding::kFixed64;
    return wire::Encoding::kVarint;
  }

  std::map<int, Part> parts_;
};

class TextParser {
 public:
  TextParser(std::string_view text, bool skips_unknown, std::vector<std::string>& later_types)
      : scanner_(text), skips_unknown_(skips_unknown), later_types_(later_types) {}

  std::string parse(const schema::Type& type) {
    MessageWriter message;
    while (scanner_.kind() != Token::kEnd) parse_field(type, message);
    return std::move(message).finish();
  }

 private:
  std::string parse_message(const schema::Type& type) {
    constexpr int kMaxNesting = 100;
    if (++nesting_ > kMaxNesting) {
      scanner_.refuse(fmt::format("the nesting is too deep: the limit is {}", kMaxNesting));
    }
    const char closing = scanner_.accept('<') ? '>' : '}';
    if (closing == '}') scanner_.expect('{');
    MessageWriter message;
    while (!scanner_.accept(closing)) parse_field(type, message);
    --nesting_;
    return std::move(message).finish();
  }

  void parse_field(const schema::Type& type, MessageWriter& message) {
    const size_t offset = scanner_.offset();
    const bool bracketed = scanner_.accept('[');
    const std::string name = bracketed ? take_bracketed_name() : take_field_name();
    const auto found = type.fields.find(name);
    if (bracketed && type.name == "Any") {
      check_first(type, type.fields.at("type_url"), message, offset);
      check_first(type, type.fields.at("value"), message, offset);
      scanner_.accept(':');
      message.add_bytes(type.fields.at("type_url"), name);
      // Only assets are read, and other messages count as ones.
      message.add_bytes(type.fields.at("value"),
                        parse_message(schema::type_named(".treadle.graphdef.AssetFileDef")));
    } else if (!bracketed && found != type.fields.end()) {
      const schema::Field& field = found->second;
      if (!field.repeated) check_first(type, field, message, offset);
      if (!scanner_.accept(':') && field.kind != Kind::kMessage) scanner_.expect(':');
      parse_values(field.repeated, [&] { parse_value(field, message); });
    } else if (skips_unknown_) {
      const bool may_be_scalar = scanner_.accept(':');
      parse_values(true, [&] { skip_value(may_be_scalar); });
    } else {
      throw TextFault{offset, fmt::format("{} has no field {}", type.name, quote_token(name))};
    }
    if (!scanner_.accept(';')) scanner_.accept(',');
  }

  // A writer that did not know a field gives its number.
  std::string take_field_name() {
    if (!skips_unknown_ || scanner_.kind() != Token::kInteger) {
      return std::string(scanner_.take_name());
    }
    return std::to_string(scanner_.take_unsigned(UINT64_MAX));
  }

  // That of an extension, or of the message in an Any.
  std::string take_bracketed_name() {
    std::string name(scanner_.take_name());
    while (scanner_.at('.') || scanner_.at('/')) {
      name += scanner_.token();
      scanner_.advance();
      name += scanner_.take_name();
    }
    scanner_.expect(']');
    return name;
  }

  static void check_first(const schema::Type& type, const schema::Field& field,
                          const MessageWriter& message, size_t offset) {
    if (message.has(field)) {
      throw TextFault{offset, fmt::format("the field \"{}\" is given twice", field.name)};
    }
    if (!field.in_oneof) return;
    for (const auto& [name, other] : type.fields) {
      if (!other.in_oneof || !message.has(other)) continue;
      throw TextFault{offset, fmt::format("only one of the fields \"{}\" and \"{}\" may be given",
                                          name, field.name)};
    }
  }

  void parse_values(bool may_be_list, const auto& parse_one) {
    if (!may_be_list || !scanner_.accept('[')) return parse_one();
    for (bool first = true; !scanner_.accept(']'); first = false) {
      if (!first) scanner_.expect(',');
      parse_one();
    }
  }

  void parse_value(const schema::Field& field, MessageWriter& message) {
    const auto add = [&](auto number) { message.add_number(field, static_cast<uint64_t>(number)); };
    switch (field.kind) {
      case Kind::kMessage: return message.add_bytes(field, parse_message(*field.type));
      case Kind::kString:
      case Kind::kBytes: return message.add_bytes(field, scanner_.take_string());
      case Kind::kDouble: return add(std::bit_cast<uint64_t>(scanner_.take_double()));
      case Kind::kFloat:
        return add(std::bit_cast<uint32_t>(static_cast<float>(scanner_.take_double())));
      case Kind::kInt32: return add(scanner_.take_signed(INT32_MAX));
      case Kind::kInt64: return add(scanner_.take_signed(INT64_MAX));
      case Kind::kUInt32:
      case Kind::kFixed32: return add(scanner_.take_unsigned(UINT32_MAX));
      case Kind::kUInt64:
      case Kind::kFixed64: return add(scanner_.take_unsigned(UINT64_MAX));
      case Kind::kBool: return add(take_bool());
      case Kind::kEnum: return add(take_enum(*field.type));
    }
  }

  bool take_bool() {
    if (scanner_.kind() == Token::kInteger) return scanner_.take_unsigned(1) != 0;
    const std::string_view word = scanner_.token();
    const bool value = word == "true" || word == "True" || word == "t";
    if (!value && word != "false" && word != "False" && word != "f") {
      scanner_.refuse_for_lack_of("true or false");
    }
    scanner_.advance();
    return value;
  }

  int64_t take_enum(const schema::Type& type) {
    if (scanner_.kind() == Token::kInteger || scanner_.at('-')) {
      return scanner_.take_signed(INT32_MAX);
    }
    const std::string_view name = scanner_.token();
    const auto known = type.values.find(name);
    const std::string_view example = type.values.begin()->first;
    if (!name.starts_with(example.substr(0, example.find('_') + 1))) {
      scanner_.refuse_for_lack_of(fmt::format("a {}", type.name));
    }
    scanner_.advance();
    if (known != type.values.end()) return known->second;
    const auto [place, is_new] = later_places_.try_emplace(name, std::ssize(later_types_));
    if (is_new) later_types_.emplace_back(name);
    return kFirstLaterType + place->second;
  }

  void skip_value(bool may_be_scalar) {
    if (!may_be_scalar || scanner_.at('{') || scanner_.at('<')) {
      parse_message(schema::Type());
    } else if (scanner_.kind() == Token::kString) {
      scanner_.take_string();
    } else {
      scanner_.accept('-');
      const Token kind = scanner_.kind();
      if (kind != Token::kName && kind != Token::kInteger && kind != Token::kFloat) {
        scanner_.refuse_for_lack_of("a value");
      }
      scanner_.advance();
    }
  }

  TextScanner scanner_;
  bool skips_unknown_;
  int nesting_ = 0;
  std::vector<std::string>& later_types_;
  std::map<std::string_view, int64_t> later_places_;
};

const schema::Type& type_of(FileFormat format) {
  constexpr std::array kNames{".treadle.graphdef.GraphDef", ".treadle.graphdef.MetaGraphDef",
                              ".treadle.graphdef.SavedModel", ".treadle.graphdef.CheckpointState"};
  return schema::type_named(kNames.at(static_cast<size_t>(format)));
}

}  // namespace

std::string_view name_of(FileFormat format) {
  constexpr std::array kNames{"GraphDef", "MetaGraph", "SavedModel", "list of checkpoints"};
  return kNames.at(static_cast<size_t>(format));
}

std::string text_to_binary(std::string_view text, FileFormat format,
                           std::vector<std::string>* later_types) {
  std::string storage;
  text = decode_text(text, storage);
  try {
    // The schema has all the fields of a GraphDef, and of the others only those that are read.
    std::vector<std::string> names;
    std::string bytes =
        TextParser(text, format != FileFormat::kGraphDef, names).parse(type_of(format));
    check_size(bytes.size());
    if (later_types != nullptr) *later_types = std::move(names);
    return bytes;
  } catch (const TextFault& fault) {
    const std::string_view before = text.substr(0, fault.offset);
    const bool on_last_line = text.find('\n', fault.offset) == std::string_view::npos;
    fail(
        "it is text, but {}no valid {}: line {}, column {}: {}. Correct it, or export the graph "
        "again in binary form.",
        on_last_line ? "truncated or " : "", name_of(format), std::ranges::count(before, '\n') + 1,
        before.size() - (before.rfind('\n') + 1) + 1, fault.cause);
  }
}

}  // namespace treadle
