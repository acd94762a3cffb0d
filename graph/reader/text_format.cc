#include "graph/reader/text_format.h"

#include <google/protobuf/arena.h>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/text_format.h>
#include <treadle_graphdef.pb.h>

#include <algorithm>
#include <array>
#include <map>

#include "graph/base/fail.h"
#include "graph/base/fork_safety.h"
#include "graph/reader/bytes.h"
#include "graph/reader/tensor_proto.h"

namespace treadle {
namespace {

namespace protobuf = google::protobuf;

// Keeps the first error. Without a collector, protobuf would print errors and warnings.
class FirstError : public protobuf::io::ErrorCollector {
 public:
#if GOOGLE_PROTOBUF_VERSION < 4022000
  void AddError(int line, int column, const std::string& message) override {
#else
  void RecordError(int line, int column, absl::string_view message) override {
#endif
    if (found()) return;
    line_ = line + 1;
    column_ = column + 1;
    cause_.assign(message.data(), std::min(message.size(), kMaxCause));
  }

  bool found() const { return !cause_.empty(); }

  [[noreturn]] void fail_in(std::string_view text, FileFormat format) const {
    const bool at_end = line_ > std::ranges::count(text, '\n');
    fail("it is text, but {}no valid {}: line {}, column {}: {} {}", at_end ? "truncated or " : "",
         name_of(format), line_, column_, cause_,
         "Correct it, or export the graph again in binary form.");
  }

 private:
  static constexpr size_t kMaxCause = 200;  // it may quote a token of any length

  int line_ = 0;
  int column_ = 0;
  std::string cause_;
};

const protobuf::Message& prototype_of(FileFormat format) {
  switch (format) {
    case FileFormat::kGraphDef: break;
    case FileFormat::kMetaGraph: return graphdef::MetaGraphDef::default_instance();
    case FileFormat::kSavedModel: return graphdef::SavedModel::default_instance();
    case FileFormat::kCheckpointState: return graphdef::CheckpointState::default_instance();
  }
  return graphdef::GraphDef::default_instance();
}

// An Any names its message as TensorFlow does. Only assets are read, and others count as ones.
class AssetFinder final : public protobuf::TextFormat::Finder {
 public:
  const protobuf::Descriptor* FindAnyType(const protobuf::Message& /*message*/,
                                          const std::string& /*prefix*/,
                                          const std::string& /*name*/) const override {
    return graphdef::AssetFileDef::descriptor();
  }
};

std::string parse(std::string_view text, FileFormat format) {
  constexpr int kMaxNesting = 100;
  protobuf::Arena arena;  // without one, protobuf leaks when an allocation fails
  protobuf::Message* graph = prototype_of(format).New(&arena);
  FirstError error;
  protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.SetRecursionLimit(kMaxNesting);
  parser.AllowUnknownField(format != FileFormat::kGraphDef);
  const AssetFinder finder;
  parser.SetFinder(&finder);
  protobuf::io::ArrayInputStream input(text.data(), static_cast<int>(text.size()));
  if (!parser.Parse(&input, graph)) error.fail_in(text, format);
  check_size(graph->ByteSizeLong());
  return graph->SerializeAsString();
}

// The enum that `word` is spelled like a value of, or null.
const protobuf::EnumDescriptor* enum_for(std::string_view word) {
  if (word.starts_with("DT_")) return graphdef::DataType_descriptor();
  return word.starts_with("TFT_") ? graphdef::FullTypeId_descriptor() : nullptr;
}

// Protobuf's parser takes any number for an enum, but no name that the enum lacks. So this writes
// the text again, with each token on its line and a number for each such name.
std::string number_later_types(std::string_view text, FileFormat format,
                               std::vector<std::string>& names) {
  using protobuf::io::Tokenizer;
  FirstError error;
  protobuf::io::ArrayInputStream input(text.data(), static_cast<int>(text.size()));
  Tokenizer tokenizer(&input, &error);
  tokenizer.set_comment_style(Tokenizer::SH_COMMENT_STYLE);
  tokenizer.set_allow_f_after_float(true);

  std::string numbered;
  std::map<std::string, size_t> places;  // in `names`
  bool in_type_field = false;
  for (int line = 0, column = 0; tokenizer.current().type != Tokenizer::TYPE_END;) {
    tokenizer.Next();
    const Tokenizer::Token& token = tokenizer.current();
    for (; line < token.line; ++line, column = 0) numbered += '\n';
    numbered.append(std::max(token.column - column, 0), ' ');
    column = token.end_column;

    const std::string& word = token.text;
    const protobuf::EnumDescriptor* known = enum_for(word);
    if (known == nullptr && token.type == Tokenizer::TYPE_IDENTIFIER) {
      in_type_field = word == "type" || word == "dtype" || word == "type_id";
    }
    if (known != nullptr && in_type_field && known->FindValueByName(word) == nullptr) {
      const auto [place, is_new] = places.try_emplace(word, names.size());
      if (is_new) names.push_back(word);
      numbered += std::to_string(kFirstLaterType + place->second);
    } else {
      numbered += word;
    }
  }
  if (error.found() && !names.empty()) error.fail_in(text, format);
  check_size(numbered.size());
  return numbered;
}

// Protobuf builds its tables of our messages on first use, and an allocation that fails there
// leaves them corrupt for good. So the first use is when the library is loaded.
[[maybe_unused]] const bool kTablesBuilt =
    !parse("meta_graphs { collection_def { value { any_list { value {} } } } }",
           FileFormat::kSavedModel)
         .empty();

}  // namespace

std::string_view name_of(FileFormat format) {
  constexpr std::array kNames{"GraphDef", "MetaGraph", "SavedModel", "list of checkpoints"};
  return kNames.at(static_cast<size_t>(format));
}

std::string text_to_binary(std::string_view text, FileFormat format,
                           std::vector<std::string>* later_types) {
  std::string storage;
  text = decode_text(text, storage);
  const NoFork no_fork;
  try {
    return parse(text, format);
  } catch (const Error&) {
    // Few files need this second pass, which takes as long as the first.
    std::vector<std::string> names;
    const std::string numbered = number_later_types(text, format, names);
    if (names.empty()) throw;
    if (later_types != nullptr) *later_types = std::move(names);
    return parse(numbered, format);
  }
}

}  // namespace treadle
