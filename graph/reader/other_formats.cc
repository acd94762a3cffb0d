#include "graph/reader/other_formats.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <span>
#include <system_error>

#include "graph/base/wire.h"
#include "graph/reader/text_format.h"

namespace treadle {
namespace {

constexpr std::string_view kFreeze =
    "freeze the model with `python -m treadle.freeze MODEL OUT.pb`";
constexpr std::string_view kFreezeSource =
    "freeze the TensorFlow model that it was made from, with `python -m treadle.freeze`";
constexpr std::string_view kUnpack = "unpack it, and load the model inside";
constexpr std::string_view kDownloadRaw = "download the raw file, not the page that shows it";

struct Format {
  std::string_view name;
  std::string_view remedy;
};
constexpr Format kCheckpoint{
    "part of a TensorFlow checkpoint",
    "keep its .meta, .index and .data files together and load their prefix. If it is a single "
    "file, as before TensorFlow 0.12, freeze it with `python -m treadle.freeze`"};
constexpr Format kOnnx{"an ONNX model", kFreezeSource};
constexpr Format kWebPage{"an HTML page", kDownloadRaw};

struct Signature {
  std::string_view bytes;
  Format format;
  size_t offset = 0;
};

constexpr auto kBinarySignatures = std::to_array<Signature>({
    {"\x89HDF\r\n", {"an HDF5 file, such as a Keras model", kFreeze}},
    {"TFL3", {"a TFLite (TensorFlow Lite) model", kFreezeSource}, 4},
    {"PK\x03\x04", {"a zip archive", kUnpack}},
    {"ustar", {"a tar archive", kUnpack}, 257},
    {"BZh", {"compressed with bzip2", kUnpack}},
    {"\xfd\x37zXZ", {"compressed with xz", kUnpack}},
    {"\x28\xb5\x2f\xfd", {"compressed with zstd", kUnpack}},
    {"\x1f\x8b", {"gzipped more than once", kUnpack}},
    {"\x93NUMPY", {"a NumPy array", "give it as an input, and a frozen graph as the graph"}},
    {"\r\n",
     {"a binary file whose line ends were converted",
      "copy it again in binary mode, and tell Git that it is binary"}},
});

// Each is the text's first word.
constexpr auto kTextSignatures = std::to_array<Signature>({
    {"version https://git-lfs", {"a Git LFS pointer", "fetch the real file with `git lfs pull`"}},
    {"model_checkpoint_path", kCheckpoint},
    {"ir_version", kOnnx},
    {"<?xml", {"an XML file, such as an OpenVINO model or a server's error", kFreezeSource}},
    {"<", kWebPage},
    {"{", {"a JSON file, such as a Keras or TensorFlow.js model", kFreezeSource}},
});

std::optional<Format> match(std::span<const Signature> signatures, std::string_view bytes) {
  for (const auto& [signature, format, offset] : signatures) {
    if (offset < bytes.size() && bytes.substr(offset).starts_with(signature)) return format;
  }
  return {};
}

// Skips a byte-order mark, blank space and comments.
std::string_view from_first_word(std::string_view text) {
  const auto skip_to = [&](size_t position) {
    text.remove_prefix(std::min(position, text.size()));
  };
  for (;;) {
    skip_to(text.find_first_not_of(" \t\r\n\xef\xbb\xbf"));
    if (!text.starts_with('#')) return text;
    skip_to(text.find('\n'));
  }
}

// The first field of that number, as far as the message can be read.
std::optional<wire::Field> find_field(std::string_view message, int number) {
  for (const wire::Field& field : wire::Fields(message)) {
    if (field.number() == number) return field;
  }
  return {};
}

// It has no signature, but starts with a version, where a GraphDef has a node.
bool is_onnx(std::string_view bytes) {
  constexpr int kOnnxGraph = 7;
  constexpr uint64_t kLargestVersion = 100;  // a SavedModel's fingerprint has a hash there
  try {
    return bytes.starts_with('\x08') &&
           (*wire::Fields(bytes)).bits(wire::Encoding::kVarint) <= kLargestVersion &&
           find_field(bytes, kOnnxGraph);
  } catch (const wire::Malformed&) {
    return false;
  }
}

// It has one header and then nodes with an op, where a GraphDef has nodes and then functions with
// no such field.
bool is_meta_graph(std::string_view bytes) {
  try {
    wire::Field graph = wire::Field::take(bytes);
    if (graph.number() == 1 && bytes.starts_with('\x12')) graph = wire::Field::take(bytes);
    const auto node = graph.number() == 2 ? find_field(graph.bytes(), 1) : std::nullopt;
    return node && find_field(node->bytes(), 2);
  } catch (const wire::Malformed&) {
    return false;
  }
}

std::optional<Format> recognize_binary(std::string_view bytes) {
  constexpr std::string_view kTableFooter = "\x57\xfb\x80\x8b\x24\x75\x47\xdb";
  if (bytes.ends_with(kTableFooter)) return kCheckpoint;
  if (bytes.starts_with("PK")) {
    // An archive ends with the list of its members.
    constexpr size_t kListed = size_t{1} << 20;
    const std::string_view tail = bytes.substr(bytes.size() - std::min(bytes.size(), kListed));
    const auto lists = [&](std::string_view name) { return tail.find(name) != tail.npos; };
    if (lists("config.json")) return Format{"a Keras archive", kFreeze};
    if (lists("data.pkl")) return Format{"a PyTorch model", "Treadle runs only TensorFlow graphs"};
  }
  if (const auto format = match(kBinarySignatures, bytes)) return format;
  return is_onnx(bytes) ? std::optional(kOnnx) : std::nullopt;
}

std::string explain(const Format& format) {
  return fmt::format("it is {}, not a graph; {}", format.name, format.remedy);
}

}  // namespace

std::optional<std::string> recognize_content(std::string_view bytes) {
  std::optional<Format> format;
  if (is_text(bytes)) {
    const std::string_view text = from_first_word(bytes);
    if (text.empty()) return "it is empty; download or export it again";
    format = match(kTextSignatures, text);
  } else {
    format = recognize_binary(bytes);
  }
  return format ? std::optional(explain(*format)) : std::nullopt;
}

std::optional<std::string> recognize_name(const std::filesystem::path& path) {
  if (!path.extension().native().starts_with(".data-")) return {};
  return explain(kCheckpoint);
}

FileFormat format_of(std::string_view bytes) {
  if (!is_text(bytes)) {
    if (bytes.starts_with("\x08\x01\x12")) return FileFormat::kSavedModel;
    return is_meta_graph(bytes) ? FileFormat::kMetaGraph : FileFormat::kGraphDef;
  }
  std::string storage;
  const std::string_view text = from_first_word(decode_text(bytes, storage));
  if (text.starts_with("saved_model_schema_version") || text.starts_with("meta_graphs")) {
    return FileFormat::kSavedModel;
  }
  const bool is_meta = text.starts_with("meta_info_def") || text.starts_with("graph_def");
  return is_meta ? FileFormat::kMetaGraph : FileFormat::kGraphDef;
}

}  // namespace treadle
