#include "graph/reader/node_def.h"

#include <treadle_graphdef.pb.h>

#include <algorithm>
#include <array>
#include <bit>

#include "graph/base/fail.h"
#include "graph/base/wire.h"
#include "graph/reader/tensor_proto.h"

namespace treadle {
namespace {

using graphdef::AttrEntry;
using graphdef::AttrValue;
using graphdef::ListValue;
using graphdef::NodeDef;
using wire::Encoding;
using wire::Field;
using wire::Fields;

// Before this version, a Placeholder's empty shape meant an unknown one, not a scalar.
constexpr int64_t kScalarPlaceholdersVersion = 22;

constexpr auto kControlOps = std::to_array<std::string_view>(
    {"Switch", "Merge", "Enter", "Exit", "NextIteration", "Identity"});

float as_float(uint64_t bits) { return std::bit_cast<float>(static_cast<uint32_t>(bits)); }

template <class T>
void append(Attribute& list, T element) {
  if (std::holds_alternative<EmptyList>(list)) list = std::vector<T>();
  auto* elements = std::get_if<std::vector<T>>(&list);
  if (elements == nullptr) fail("a list holds values of several kinds");
  elements->push_back(std::move(element));
}

Attribute read_list(std::string_view list_value) {
  Attribute list = EmptyList();
  for (const Field& field : Fields(list_value)) {
    switch (field.number()) {
      case ListValue::kSFieldNumber: append(list, std::string(field.bytes())); break;
      case ListValue::kShapeFieldNumber: append(list, read_shape(field.bytes())); break;
      case ListValue::kIFieldNumber:
        field.for_each_number(Encoding::kVarint,
                              [&](uint64_t bits) { append(list, static_cast<int64_t>(bits)); });
        break;
      case ListValue::kFFieldNumber:
        field.for_each_number(Encoding::kFixed32,
                              [&](uint64_t bits) { append(list, as_float(bits)); });
        break;
      case ListValue::kTypeFieldNumber:
        field.for_each_number(Encoding::kVarint, [&](uint64_t bits) {
          append(list, read_dtype(static_cast<int64_t>(bits)));
        });
        break;
      default: fail("lists of bools, tensors or functions are not supported");
    }
  }
  return list;
}

Attribute read_value(const Field& field, ConstantStore* store) {
  switch (field.number()) {
    case AttrValue::kListFieldNumber: return read_list(field.bytes());
    case AttrValue::kSFieldNumber: return std::string(field.bytes());
    case AttrValue::kIFieldNumber: return field.integer();
    case AttrValue::kFFieldNumber: return as_float(field.bits(Encoding::kFixed32));
    case AttrValue::kBFieldNumber: return field.integer() != 0;
    case AttrValue::kTypeFieldNumber: return read_dtype(field.integer());
    case AttrValue::kShapeFieldNumber: return read_shape(field.bytes());
    case AttrValue::kTensorFieldNumber: return read_literal(field.bytes(), store);
    case AttrValue::kFuncFieldNumber:
      return FunctionName{
          std::string(wire::bytes_of(field.bytes(), graphdef::NameAttrList::kNameFieldNumber))};
    case AttrValue::kPlaceholderFieldNumber:
      fail("it stands for its function's attribute '{}', and such templates are not supported",
           field.bytes());
    default: fail("it holds a kind of value that is not supported");
  }
}

Attribute read_attribute(std::string_view attr_value, std::span<const std::string> later_types,
                         ConstantStore* store) {
  if (attr_value.empty()) return EmptyList();  // as the earliest versions wrote one
  Field value;
  for (const Field& field : Fields(attr_value)) {
    if (value.number() != 0) return Unusable{"it holds several values; export the graph again"};
    value = field;
  }
  try {
    return read_value(value, store);
  } catch (const UnknownType& unknown) {
    if (unknown.number < kFirstLaterType ||
        unknown.number - kFirstLaterType >= std::ssize(later_types)) {
      return Unusable{unknown.what()};
    }
    return Unusable{fmt::format("type {} is misspelt, or is a later TensorFlow's and not supported",
                                later_types[unknown.number - kFirstLaterType])};
  } catch (const Error& error) {
    return Unusable{error.what()};
  }
}

// `fields` are some of a NodeDef's.
AttributeMap read_attributes(std::string_view fields, std::span<const std::string> later_types,
                             ConstantStore* store) {
  using Stored = std::pair<std::string_view, std::string_view>;
  std::vector<Stored> stored;
  stored.reserve(8);
  for (const Field& field : Fields(fields)) {
    if (field.number() != NodeDef::kAttrFieldNumber) continue;
    const std::string_view name = wire::bytes_of(field.bytes(), AttrEntry::kKeyFieldNumber);
    // The other annotations cannot change what a run does.
    if (name.starts_with('_') && name != kIsOutputAttribute && name != kInlinedAttribute) continue;
    stored.emplace_back(name, wire::message_of(field.bytes(), AttrEntry::kValueFieldNumber));
  }
  // Of two with one name the later counts, so it goes first.
  std::ranges::sort(stored, [](const Stored& a, const Stored& b) {
    return a.first != b.first ? a.first < b.first : a.first.data() > b.first.data();
  });
  std::vector<AttributeMap::Entry> entries;
  entries.reserve(stored.size());
  for (const auto& [name, value] : stored) {
    if (entries.empty() || entries.back().first != name) {
      entries.emplace_back(name, read_attribute(value, later_types, store));
    }
  }
  return AttributeMap(std::move(entries));
}

AttributeMap with_empty_shape_unknown(const AttributeMap& attributes) {
  std::vector<AttributeMap::Entry> entries = attributes.entries();
  for (auto& [name, value] : entries) {
    auto* shape = std::get_if<PartialShape>(&value);
    if (shape != nullptr && shape->sizes && shape->sizes->empty()) shape->sizes.reset();
  }
  return AttributeMap(std::move(entries));
}

}  // namespace

Node NodeReader::read(std::string_view node_def, std::vector<std::string_view>& inputs,
                      ConstantStore* store) {
  Node node;
  std::string_view op;
  std::string_view attribute_fields;  // from the first attribute to the last
  for (const Field& field : Fields(node_def)) {
    switch (field.number()) {
      case NodeDef::kNameFieldNumber: node.name = names_.add(field.bytes()); break;
      case NodeDef::kOpFieldNumber: op = field.bytes(); break;
      case NodeDef::kInputFieldNumber: inputs.push_back(field.bytes()); break;
      case NodeDef::kAttrFieldNumber:
        attribute_fields = {attribute_fields.empty() ? field.start() : attribute_fields.data(),
                            field.bytes().data() + field.bytes().size()};
        break;
      default: break;
    }
  }
  // Many other messages would pass for a NodeDef but for this.
  if (node.name.empty() || op.empty()) throw wire::Malformed(node_def.data() - 1);

  // RefSwitch and its like differ only in passing a reference on, as the plain ops do here.
  if (op.starts_with("Ref") && std::ranges::count(kControlOps, op.substr(3)) > 0) {
    op.remove_prefix(3);
  }
  node.op = names_.add(op);
  node.attributes = shared_attributes(attribute_fields, store);
  if (producer_ < kScalarPlaceholdersVersion && node.op == "Placeholder") {
    node.attributes = with_empty_shape_unknown(node.attributes);
  }
  return node;
}

AttributeMap NodeReader::shared_attributes(std::string_view fields, ConstantStore* store) {
  constexpr size_t kWorthHashing = 512;  // longer ones are weights, and all differ
  if (fields.size() > kWorthHashing) return read_attributes(fields, later_types_, store);
  const auto found = attributes_.find(fields);
  if (found != attributes_.end()) return found->second;
  return attributes_.emplace(fields, read_attributes(fields, later_types_, nullptr)).first->second;
}

}  // namespace treadle
