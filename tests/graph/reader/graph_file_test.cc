// Files as users bring them: the forms that load, and what is said of those that do not.
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <sys/stat.h>

#include <random>
#include <thread>

#include "graph/reader/bytes.h"
#include "graph/reader/text_format.h"
#include "tests/graph/reader/graph_files.h"
#include "tests/support/scratch_directory.h"
#include "treadle/session.h"

namespace treadle {
namespace {

using namespace std::string_literals;
using testing::AllOf;
using testing::AnyOf;
using testing::HasSubstr;

const std::string kText(kSampleGraph);

std::string binary() { return text_to_binary(kSampleGraph); }

bool is_sample(const Graph& graph) {
  const std::vector<NodeInfo> nodes = graph.nodes();
  return nodes.size() == 4 && nodes[3].op == "PartitionedCall" && nodes[3].inputs[2] == "^message";
}

std::string with_line_ends(std::string_view text, std::string_view end) {
  std::string result;
  for (const char& c : text) result += c == '\n' ? end : std::string_view(&c, 1);
  return result;
}

std::string load_refusal(const std::filesystem::path& path) {
  return refusal_of([&] { Graph::load(path); });
}

TEST(GraphFile, TheContentTellsTheFormat) {
  const ScratchDirectory directory;
  for (const std::string& content : {binary(), kText, gzip(binary()), gzip(kText)}) {
    EXPECT_TRUE(is_sample(parse(content)));
    EXPECT_TRUE(is_sample(Graph::load(directory.write("modèle (1).onnx", content))));
  }
}

// They stay in the file's own memory, and move there to be aligned.
TEST(GraphFile, LargeConstantsKeepTheirValues) {
  std::mt19937 random(1);
  std::string text;
  std::vector<std::string> names;
  std::vector<std::string> contents;
  for (const size_t floats : {1024, 1, 70'001, 1025, 1027, 300, 2000}) {
    std::string& content = contents.emplace_back(4 * floats, ' ');
    for (char& c : content) c = static_cast<char>('a' + random() % 26);
    text += fmt::format(
        R"(node {{ name: "{}" op: "Const" attr {{ key: "value" value {{ tensor {{ dtype: DT_INT32
           tensor_shape {{ dim {{ size: {} }} }} tensor_content: "{}" }} }} }} }})",
        names.emplace_back(names.size() + 1, 'c'), floats, content);
  }
  const std::string bytes = text_to_binary(text);
  const ScratchDirectory directory;
  const Tensor adopted =
      Tensor::of<uint8_t>({std::ssize(bytes)}, std::vector<uint8_t>(bytes.begin(), bytes.end()));
  for (const Graph& graph : {Graph::load(directory.write("graph.pb", bytes)), parse(bytes),
                             parse(gzip(bytes)), Graph::adopt(adopted)}) {
    const std::vector<Tensor> values = Session(graph).run(names);
    for (size_t i = 0; i < names.size(); ++i) {
      EXPECT_TRUE(std::string_view(static_cast<const char*>(values[i].data()), values[i].bytes()) ==
                  contents[i])
          << names[i];
    }
  }
}

TEST(GraphFile, TextMayComeFromAnyEditor) {
  const std::string commented = "# exported\n" + kText;
  EXPECT_TRUE(is_sample(parse("\xef\xbb\xbf" + with_line_ends(commented, "\r\n"))));
  EXPECT_TRUE(is_sample(parse(with_line_ends(commented, "\r"))));
  EXPECT_TRUE(is_sample(parse("# mixed\r" + kText)));
  std::string little = "\xff\xfe";
  std::string big = "\xfe\xff";
  for (const char c : commented) {
    little += {c, '\0'};
    big += {'\0', c};
  }
  EXPECT_TRUE(is_sample(parse(little)));
  EXPECT_TRUE(is_sample(parse(big)));
  EXPECT_TRUE(is_sample(parse(little.substr(2))));
  EXPECT_TRUE(is_sample(parse(big.substr(2))));
}

TEST(GraphFile, Utf16KeepsEveryCharacterOrIsRefused) {
  const std::u16string text = u"\ufeffnode { name: '\u5165\U0001f600' op: 'A' }\n";
  const std::string bytes(reinterpret_cast<const char*>(text.data()), 2 * text.size());
  EXPECT_EQ(parse(bytes).nodes()[0].name, "\xe5\x85\xa5\xf0\x9f\x98\x80");
  EXPECT_THAT(refusal(bytes + "x"), HasSubstr("truncated"));
}

TEST(GraphFile, AMisspeltFieldIsRefusedWithItsLine) {
  for (const std::string field : {"float_val", "dim", "input", "input_arg", "ret", "producer"}) {
    std::string text = kText;
    const size_t at = std::min(text.find(" " + field + ":"), text.find(" " + field + " {"));
    text.insert(at + 1 + field.size(), "s");
    EXPECT_THAT(refusal(text), AllOf(HasSubstr('"' + field + "s\""), HasSubstr("line ")));
  }
}

TEST(GraphFile, AGraphThatAsksForAnotherReaderIsRefused) {
  const auto with = [](const std::string& versions) {
    const std::string text = "node { name: 'a' op: 'A' } versions { " + versions + " }";
    EXPECT_EQ(refusal(text_to_binary(text)), refusal(text));
    return refusal(text);
  };
  EXPECT_THAT(with("min_consumer: 2130"), AllOf(HasSubstr("2130"), HasSubstr("export it again")));
  EXPECT_THAT(with("bad_consumers: [7, 2129]"), HasSubstr("bad_consumers"));
  EXPECT_THAT(with("producer: -1"), HasSubstr("producer"));
  EXPECT_EQ(with("producer: 9999 min_consumer: 2129 bad_consumers: [7, 2130]"), "(loaded)");
}

TEST(GraphFile, FieldsThatAreNotReadAreSkippedSilently) {
  testing::internal::CaptureStderr();
  EXPECT_TRUE(is_sample(parse(binary() + "\xf8\x07\x01"s + "\xfa\x07\x02hi")));
  EXPECT_TRUE(is_sample(parse(kText + "debug_info { files: 'a.py' } version: 3")));
  EXPECT_NO_THROW(parse("node { name: '\\377' op: 'A' experimental_type { type_id: TFT_ANY } }"));
  EXPECT_NO_THROW(parse("node { name: 'a' op: 'A' experimental_type { type_id: TFT_LATER } }"));
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
}

TEST(GraphFile, APipeOfUnknownLengthIsRead) {
  const ScratchDirectory directory;
  const std::string path = directory.path() + "/pipe";
  ASSERT_EQ(mkfifo(path.c_str(), S_IRWXU), 0);
  const std::jthread writer([&] { directory.write("pipe", std::string(300'000, ' ') + kText); });
  EXPECT_TRUE(is_sample(Graph::load(path)));
}

TEST(GraphFile, GzipMayHaveSeveralMembersAndAnyRatio) {
  EXPECT_TRUE(is_sample(parse(gzip(kText.substr(0, 99)) + gzip(kText.substr(99)))));
  EXPECT_TRUE(is_sample(parse(gzip(kText + std::string(1'000'000, ' ')))));
  EXPECT_TRUE(is_sample(parse(gzip(kText) + std::string(9, '\0'))));
  EXPECT_THAT(refusal(gzip(kText) + "x" + gzip("versions {}").substr(1)), HasSubstr("damaged"));
}

TEST(GraphFile, OtherFormatsAreNamedWithTheRemedy) {
  struct Case {
    std::string content, name, remedy;
  };
  for (const auto& [content, name, remedy] : std::vector<Case>{
           {"saved_model_schema_version: 1 meta_graphs {}", "SavedModel", "must have nodes"},
           {"# by hand\nmeta_info_def {}", "MetaGraph", "must have nodes"},
           {"model_checkpoint_path: 'ckpt-1'", "checkpoint", "freeze"},
           {"\0\0\x57\xfb\x80\x8b\x24\x75\x47\xdb"s, "checkpoint", "freeze"},
           {"\x89HDF\r\n\x1a\n", "HDF5", "freeze"},
           {"PK\3\4 config.json", "Keras", "freeze"},
           {"PK\3\4 graph.pb", "zip", "unpack"},
           {gzip(std::string(257, '\0') + "ustar"), "tar", "unpack"},
           {"\x08\x08\x12\x02tf\x3a\x00"s, "ONNX", "freeze"},
           {"\x1c\0\0\0TFL3"s, "TFLite", "freeze"},
           {"version https://git-lfs.github.com/spec/v1\n", "LFS", "git lfs pull"},
           {"\n\n<!DOCTYPE html>", "HTML", "raw file"},
           {"{\"format\": \"graph-model\"}", "JSON", "freeze"},
           {with_line_ends(binary(), "\r\n"), "line ends", "binary mode"},
           {"", "empty", "again"},
           {" \n", "empty", "again"}}) {
    EXPECT_THAT(refusal(content), AllOf(HasSubstr(name), HasSubstr(remedy)));
  }
}

TEST(GraphFile, AModelWithoutItsVariablesIsRefused) {
  const std::string meta_graph =
      "graph_def { node { name: 'v' op: 'VariableV2' attr { key: 'dtype' value { type: DT_FLOAT } "
      "} } }";
  for (const auto& [text, format] :
       {std::pair(meta_graph, FileFormat::kMetaGraph),
        {"saved_model_schema_version: 1 meta_graphs {" + meta_graph + "}",
         FileFormat::kSavedModel}}) {
    for (const std::string& content : {text, text_to_binary(text, format)}) {
      EXPECT_THAT(refusal(content), AllOf(HasSubstr(name_of(format)), HasSubstr("is missing")));
    }
  }
}

TEST(GraphFile, AnUnknownMessageIsNotTakenForAKnownOne) {
  EXPECT_THAT(refusal("\x08\xff\xff\x01\x3a\x00"s), HasSubstr("it is not a GraphDef"));
}

TEST(GraphFile, ASignatureInsideAValidGraphMeansNothing) {
  EXPECT_NO_THROW(parse(text_to_binary("node { name: 'TFL3' op: 'NoOp' }")));
}

TEST(GraphFile, PathsThatHoldNoGraphAreNamed) {
  const ScratchDirectory directory;
  EXPECT_THAT(load_refusal(directory.path() + "/absent.pb"),
              AllOf(HasSubstr("absent.pb"), HasSubstr("No such file")));
  EXPECT_THAT(load_refusal(directory.path()), HasSubstr("a directory"));
  EXPECT_THAT(load_refusal(directory.write("variables.data-00000-of-00001", "\1\2\3")),
              HasSubstr("checkpoint"));
  directory.write("saved_model.pb", "");
  EXPECT_THAT(load_refusal(directory.path()), HasSubstr("it is empty"));
}

TEST(GraphFile, ACutIsCalledTruncated) {
  const std::string whole = binary();
  int refused = 0;
  for (size_t size = 8; size < whole.size(); ++size) {
    // A cut between two nodes leaves a valid graph.
    const std::string message = refusal(whole.substr(0, size));
    EXPECT_THAT(message, AnyOf(HasSubstr("truncated"), "(loaded)")) << size;
    refused += message != "(loaded)" ? 1 : 0;
  }
  EXPECT_GE(refused, whole.size() - 15);
  EXPECT_THAT(refusal(kText.substr(0, 200)), HasSubstr("truncated"));
  EXPECT_THAT(refusal(gzip(whole).substr(0, 50)), HasSubstr("truncated"));
}

TEST(GraphFile, DamageIsLocated) {
  EXPECT_THAT(refusal("node {\n name: 'a'\n op: 7\n}\n"), HasSubstr("line 3, column 6"));
  EXPECT_THAT(refusal(binary() + std::string(9, '\0')),
              HasSubstr("damaged at byte " + std::to_string(binary().size())));
}

TEST(GraphFile, LimitsAreNamed) {
  const ScratchDirectory directory;
  const auto sparse = directory.write("large.pb", "");
  std::filesystem::resize_file(sparse, kMaxGraphBytes + 1);
  EXPECT_THAT(load_refusal(sparse), HasSubstr("larger than the limit of 2 GiB"));

  const std::string member = gzip(std::string(size_t{8} << 20, '\0'));
  std::string packed;
  for (int i = 0; i < 257; ++i) packed += member;
  EXPECT_THAT(refusal(packed), HasSubstr("unpacks to more than the limit of 2 GiB"));

  std::string nested = "node {";
  for (int i = 0; i < 100'000; ++i) nested += "attr { value { func {";
  EXPECT_THAT(refusal(nested), HasSubstr("too deep"));
}

TEST(GraphFile, ChangedBytesLoadOrAreRefused) {
  std::mt19937 random(1);
  int refused = 0;
  for (const std::string& original : {binary(), kText}) {
    for (int trial = 0; trial < 2000; ++trial) {
      std::string changed = original;
      for (int i = 0; i <= trial % 3; ++i) {
        changed[random() % changed.size()] = static_cast<char>(random());
      }
      refused += refusal(changed) != "(loaded)" ? 1 : 0;
    }
  }
  EXPECT_GT(refused, 1000);
}

}  // namespace
}  // namespace treadle
