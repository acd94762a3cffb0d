#include "graph/reader/schema.h"

#include <google/protobuf/descriptor.pb.h>

#include <map>
#include <string>

#include "graph/base/wire.h"

namespace treadle::schema {
namespace {

using namespace google::protobuf;  // only for the numbers of its fields
using Types = std::map<std::string, Type, std::less<>>;

// A FileDescriptorSet, from protoc.
constexpr unsigned char kDescriptors[] = {
#include <treadle_graphdef.descriptors>
};

Field read_field(std::string_view bytes, Types& types) {
  using Proto = FieldDescriptorProto;
  Field field{
      .name = wire::bytes_of(bytes, Proto::kNameFieldNumber),
      .number = static_cast<int>(wire::integer_of(bytes, Proto::kNumberFieldNumber)),
      .kind = static_cast<Kind>(wire::integer_of(bytes, Proto::kTypeFieldNumber)),
      .repeated = wire::integer_of(bytes, Proto::kLabelFieldNumber) == Proto::LABEL_REPEATED};
  for (const wire::Field& part : wire::Fields(bytes)) {
    if (part.number() == Proto::kOneofIndexFieldNumber) field.in_oneof = true;
    if (part.number() == Proto::kTypeNameFieldNumber) {
      field.type = &types[std::string(part.bytes())];
    }
  }
  return field;
}

void read_enum(std::string_view bytes, const std::string& scope, Types& types) {
  const std::string_view name = wire::bytes_of(bytes, EnumDescriptorProto::kNameFieldNumber);
  Type& type = types[scope + '.' + std::string(name)];
  type.name = name;
  wire::for_each_bytes(bytes, EnumDescriptorProto::kValueFieldNumber, [&](std::string_view value) {
    using Proto = EnumValueDescriptorProto;
    const auto number = static_cast<int>(wire::integer_of(value, Proto::kNumberFieldNumber));
    type.names[number] = wire::bytes_of(value, Proto::kNameFieldNumber);
    type.values[type.names[number]] = number;
  });
}

void read_message(std::string_view bytes, const std::string& scope, Types& types) {
  const std::string_view name = wire::bytes_of(bytes, DescriptorProto::kNameFieldNumber);
  const std::string full_name = scope + '.' + std::string(name);
  Type& type = types[full_name];
  type.name = name;
  wire::for_each_bytes(bytes, DescriptorProto::kFieldFieldNumber, [&](std::string_view part) {
    const Field field = read_field(part, types);
    type.fields[field.name] = field;
    type.names[field.number] = field.name;
  });
  wire::for_each_bytes(bytes, DescriptorProto::kNestedTypeFieldNumber,
                       [&](std::string_view nested) { read_message(nested, full_name, types); });
}

Types read_types() {
  using File = FileDescriptorProto;
  Types types;
  const std::string_view all(reinterpret_cast<const char*>(kDescriptors), sizeof(kDescriptors));
  wire::for_each_bytes(all, FileDescriptorSet::kFileFieldNumber, [&](std::string_view file) {
    const std::string scope = '.' + std::string(wire::bytes_of(file, File::kPackageFieldNumber));
    wire::for_each_bytes(file, File::kMessageTypeFieldNumber,
                         [&](std::string_view bytes) { read_message(bytes, scope, types); });
    wire::for_each_bytes(file, File::kEnumTypeFieldNumber,
                         [&](std::string_view bytes) { read_enum(bytes, scope, types); });
  });
  return types;
}

// Made as the library is loaded, so no fork finds it half made. A thread may outlive the exit.
const Types* const kTypes = new Types(read_types());

}  // namespace

const Type& type_named(std::string_view name) { return kTypes->find(name)->second; }

}  // namespace treadle::schema
