#include "graph/reader/other_formats.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <span>
#include <system_error>

#include "graph/reader/text_format.h"
#include "graph/reader/wire.h"

namespace treadle {
namespace {

constexpr std::string_view kFreeze =
    "freeze the model with `python -m treadle.freeze MODEL OUT.pb`";
constexpr std::string_view kFreezeSource =
    "freeze the TensorFlow model that it was made from, with `python -m treadle.freeze`";
constexpr std::string_view kUnpack = "unpack it, and load the frozen graph inside";
constexpr std::string_view kDownloadRaw = "download the raw file, not the page that shows it";

struct Format {
  std::string_view name;
  std::string_view remedy;
};
constexpr Format kSavedModel{"a SavedModel", kFreeze};
constexpr Format kMetaGraph{"a checkpoint's MetaGraph", kFreeze};
constexpr Format kCheckpoint{"part of a TensorFlow checkpoint", kFreeze};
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
    {"saved_model_schema_version", kSavedModel},
    {"meta_graphs", kSavedModel},
    {"meta_info_def", kMetaGraph},
    {"graph_def", kMetaGraph},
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

// Other protobuf messages have no signature, but each has a field where a GraphDef has none.
std::optional<Format> recognize_message(std::string_view bytes) {
  constexpr int kOnnxGraph = 7;
  constexpr uint64_t kLargestVersion = 100;  // a SavedModel's fingerprint has a hash there
  try {
    if (bytes.starts_with('\x08')) {  // field 1 is a version
      if (bytes.starts_with("\x08\x01\x12")) return kSavedModel;
      if ((*wire::Fields(bytes)).bits(wire::Encoding::kVarint) > kLargestVersion) return {};
      if (find_field(bytes, kOnnxGraph)) return kOnnx;
    } else if (const auto graph = find_field(bytes, 2)) {
      // A MetaGraph has nodes with an op, where a GraphDef has functions with no such field.
      const auto node = find_field(graph->bytes(), 1);
      if (node && find_field(node->bytes(), 2)) return kMetaGraph;
    }
    return {};
  } catch (const wire::Malformed&) {
    return {};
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
  return recognize_message(bytes);
}

std::string explain(const Format& format) {
  return fmt::format("it is {}, not a frozen GraphDef; {}", format.name, format.remedy);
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

std::string describe_directory(const std::filesystem::path& path) {
  const auto holds = [&](std::string_view name) {
    std::error_code ignored;
    return std::filesystem::exists(path / name, ignored);
  };
  if (holds("saved_model.pb") || holds("saved_model.pbtxt")) return explain(kSavedModel);
  if (holds("checkpoint")) return explain({"a directory of checkpoints", kFreeze});
  return explain({"a directory", "name the graph's file"});
}

}  // namespace treadle
