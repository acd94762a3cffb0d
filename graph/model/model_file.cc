#include "graph/model/model_file.h"

#include "graph/base/fail.h"
#include "graph/base/wire.h"
#include "graph/reader/text_format.h"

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

ModelFile read_message(std::string_view bytes, FileFormat format, OpLookup ops,
                       ConstantStore* store, std::span<const std::string> later_types = {}) {
  ModelFile file{format};
  file.weights = std::make_shared<WeightCache>();
  if (format == FileFormat::kSavedModel) bytes = choose_meta_graph(bytes);
  if (format != FileFormat::kGraphDef) {
    file.meta = read_meta_graph(bytes);
    bytes = std::exchange(file.meta.graph_def, {});
  }
  file.graph = read_graph_def(bytes, ops, store, later_types);
  return file;
}

ModelFile read_binary(std::string_view bytes, FileFormat format, OpLookup ops,
                      ConstantStore* store) {
  try {
    return read_message(bytes, format, ops, store);
  } catch (const wire::Malformed& malformed) {
    const auto offset = static_cast<size_t>(malformed.where - bytes.data());
    if (format == FileFormat::kGraphDef && !starts_with_node(bytes)) {
      fail("it is not a GraphDef, or one without nodes");
    }
    if (offset < bytes.size()) {
      fail("it is a {} that is damaged at byte {}; download or export it again", name_of(format),
           offset);
    }
    fail("it is a {} that is truncated after {} bytes; download or copy it again", name_of(format),
         offset);
  }
}

ModelFile read_text(std::string_view text, FileFormat format, OpLookup ops) {
  std::vector<std::string> later_types;
  const std::string binary = text_to_binary(text, format, &later_types);
  if (binary.empty()) fail("it is text, but no GraphDef: it has no `node {{ ... }}`");
  try {
    return read_message(binary, format, ops, nullptr, later_types);
  } catch (const wire::Malformed&) {
    fail("it is text, but no valid {}: it must have nodes, each with a name and an op",
         name_of(format));
  }
}

ModelFile read_unpacked(std::string_view bytes, OpLookup ops, ConstantStore* store) {
  try {
    const FileFormat format = format_of(bytes);
    return is_text(bytes) ? read_text(bytes, format, ops) : read_binary(bytes, format, ops, store);
  } catch (const Error&) {
    if (const auto other = recognize_content(bytes)) fail("{}", *other);
    throw;
  }
}

std::string_view characters_of(const Tensor& bytes) {
  return {static_cast<const char*>(bytes.data()), bytes.bytes()};
}

}  // namespace

Tensor to_tensor(Bytes bytes) {
  const auto buffer = std::make_shared<Buffer>(std::move(bytes.buffer));
  return Tensor::view(DType::kUInt8, {static_cast<int64_t>(bytes.size)}, buffer->data(), buffer);
}

ModelFile read_model(std::string_view bytes, OpLookup ops) {
  return is_gzip(bytes) ? read_model_in_place(to_tensor(gunzip(bytes)), ops)
                        : read_unpacked(bytes, ops, nullptr);
}

ModelFile read_model_in_place(Tensor file, OpLookup ops) {
  if (is_gzip(characters_of(file))) file = to_tensor(gunzip(characters_of(file)));
  ConstantStore store(file);
  ModelFile content = read_unpacked(characters_of(file), ops, &store);
  store.finish(*content.weights);
  return content;
}

}  // namespace treadle
