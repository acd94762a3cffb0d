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

GraphDefContent read_binary(std::string_view bytes, OpLookup ops) {
  try {
    return read_graph_def(bytes, ops);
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
    return read_graph_def(binary, ops, later_types);
  } catch (const wire::Malformed&) {
    fail("it is text, but no valid GraphDef: it must have nodes, each with a name and an op");
  }
}

GraphDefContent read_unpacked(std::string_view bytes, OpLookup ops) {
  try {
    return is_text(bytes) ? read_text(bytes, ops) : read_binary(bytes, ops);
  } catch (const Error&) {
    if (const auto other = recognize_content(bytes)) fail("{}", *other);
    throw;
  }
}

GraphDefContent read_path(const std::filesystem::path& path, OpLookup ops) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) fail("{}", describe_directory(path));
  Bytes bytes = read_file(path);
  if (is_gzip(bytes.view())) bytes = gunzip(bytes.view());  // here, to free the packed bytes early
  return read_unpacked(bytes.view(), ops);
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
    GraphDefContent content = read_unpacked(is_gzip(bytes) ? gunzip(bytes).view() : bytes, ops);
    return make_graph(std::move(content));
  } catch (const Error& error) {
    fail("cannot load the graph: {}", error.what());
  }
}

}  // namespace treadle
