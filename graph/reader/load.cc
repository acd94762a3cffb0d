// From a path or bytes to a Graph: unpack, tell text from binary, read, link.
#include "graph/reader/load.h"

#include <system_error>

#include "graph/base/fail.h"
#include "graph/ir/module.h"
#include "graph/reader/bytes.h"
#include "graph/reader/graph_def.h"
#include "graph/reader/other_formats.h"
#include "graph/reader/text_format.h"
#include "graph/reader/wire.h"

namespace treadle {
namespace {

// Whether the bytes open a node and then that node's name, as every binary GraphDef does.
bool starts_with_node(std::string_view bytes) {
  const auto take_opening = [&] {
    if (!bytes.starts_with('\n')) return false;
    do {
      bytes.remove_prefix(1);
    } while (!bytes.empty() && static_cast<uint8_t>(bytes[0]) >= 0x80);
    bytes.remove_prefix(bytes.empty() ? 0 : 1);
    return true;
  };
  return take_opening() && (bytes.empty() || take_opening());
}

GraphDefContent read_binary(std::string_view bytes, OpLookup ops, ConstantStore* store) {
  try {
    return read_graph_def(bytes, ops, store);
  } catch (const wire::Malformed& malformed) {
    const auto offset = static_cast<size_t>(malformed.where - bytes.data());
    if (!starts_with_node(bytes)) fail("it is not a GraphDef, or one without nodes");
    if (offset < bytes.size()) {
      fail("it is a GraphDef that is damaged at byte {}; download or export it again", offset);
    }
    fail("it is a GraphDef that is truncated after {} bytes; download or copy it again", offset);
  }
}

GraphDefContent read_text(std::string_view text, OpLookup ops) {
  std::vector<std::string> later_types;
  const std::string binary = text_to_binary(text, &later_types);
  if (binary.empty()) fail("it is text, but no GraphDef: it has no `node {{ ... }}`");
  try {
    return read_graph_def(binary, ops, nullptr, later_types);
  } catch (const wire::Malformed&) {
    fail("it is text, but no valid GraphDef: it must have nodes, each with a name and an op");
  }
}

GraphDefContent read_unpacked(std::string_view bytes, OpLookup ops, ConstantStore* store) {
  try {
    return is_text(bytes) ? read_text(bytes, ops) : read_binary(bytes, ops, store);
  } catch (const Error&) {
    if (const auto other = recognize_content(bytes)) fail("{}", *other);
    throw;
  }
}

std::string_view characters_of(const Tensor& bytes) {
  return {static_cast<const char*>(bytes.data()), bytes.bytes()};
}

Tensor to_tensor(Bytes bytes) {
  const auto buffer = std::make_shared<Buffer>(std::move(bytes.buffer));
  return Tensor::view(DType::kUInt8, {static_cast<int64_t>(bytes.size)}, buffer->data(), buffer);
}

// Overwrites `file`, in which the large constants then lie.
GraphDefContent read_in_place(Tensor file, OpLookup ops) {
  if (is_gzip(characters_of(file))) file = to_tensor(gunzip(characters_of(file)));
  ConstantStore store(file);
  GraphDefContent content = read_unpacked(characters_of(file), ops, &store);
  store.finish();
  return content;
}

GraphDefContent read_path(const std::filesystem::path& path, OpLookup ops) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) fail("{}", describe_directory(path));
  return read_in_place(to_tensor(read_file(path)), ops);
}

Graph make_graph(GraphDefContent content) {
  return Module::make_graph(link(std::move(content.nodes)), std::move(content.library));
}

}  // namespace

Graph load_graph(const std::filesystem::path& path, OpLookup ops) {
  try {
    return make_graph(read_path(path, ops));
  } catch (const Error& error) {
    fail("cannot load '{}': {}", path.native(), recognize_name(path).value_or(error.what()));
  }
}

Graph parse_graph(std::string_view bytes, OpLookup ops) {
  try {
    check_size(bytes.size());
    return make_graph(is_gzip(bytes) ? read_in_place(to_tensor(gunzip(bytes)), ops)
                                     : read_unpacked(bytes, ops, nullptr));
  } catch (const Error& error) {
    fail("cannot load the graph: {}", error.what());
  }
}

Graph adopt_graph(Tensor bytes, OpLookup ops) {
  try {
    check_size(bytes.values<uint8_t>().size());
    return make_graph(read_in_place(std::move(bytes), ops));
  } catch (const Error& error) {
    fail("cannot load the graph: {}", error.what());
  }
}

}  // namespace treadle
