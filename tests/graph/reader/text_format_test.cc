// The reader of text against protobuf's own.
#include "graph/reader/text_format.h"

#include <gmock/gmock.h>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>
#include <treadle_graphdef.pb.h>

#include <optional>
#include <random>

#include "tests/graph/reader/graph_files.h"

namespace treadle::test {
namespace {

namespace protobuf = google::protobuf;

// Without one, protobuf prints its errors.
class SilentCollector : public protobuf::io::ErrorCollector {
#if GOOGLE_PROTOBUF_VERSION < 4022000
  void AddError(int, int, const std::string&) override {}
#else
  void RecordError(int, int, absl::string_view) override {}
#endif
};

std::optional<std::string> by_protobuf(const std::string& text, protobuf::Message&& message) {
  SilentCollector silent;
  protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&silent);
  parser.AllowUnknownField(message.GetDescriptor() != graphdef::GraphDef::descriptor());
  if (!parser.ParseFromString(text, &message)) return std::nullopt;
  return message.SerializeAsString();
}

// Nothing also for a text with later types, which protobuf refuses.
std::optional<std::string> by_treadle(const std::string& text, FileFormat format) try {
  std::vector<std::string> later_types;
  const std::string bytes = text_to_binary(text, format, &later_types);
  return later_types.empty() ? std::optional(bytes) : std::nullopt;
} catch (const Error&) {
  return std::nullopt;
}

constexpr std::string_view kEveryForm = R"(
  node < name: 'a' "b" op: "\a\b\f\n\r\t\v\\\?\'\"\0\12\1234\777\x4\xfFe\u00e9\ud83d\ude00\U0001F600"; >
  node: [{ input: ["x", 'y'], input: [] name: "" name: "again" }, <>]  # a comment
  node { attr { value { list { i: [0, -0, 017, 0x1F, -9223372036854775808, 9223372036854775807]
    f: [1, 1., .5, -2.5e-3f, 1E+3, 7F, -inf, Infinity, NaN, 1e39, 1e-45, 1e999, 1e-999, - 0]
    b: [true, False, t, f, 0, 1] type: [DT_FLOAT, 3, -4, DT_INVALID] } } }
    attr { key: "zero" value { i: 0 } } attr { value { s: "" } } attr { value: { shape { dim {} } } }
    attr { value { tensor { double_val: [0.1, 18446744073709551616, 4.9e-324] int_val: -2147483648
      uint32_val: 4294967295 uint64_val: 0xffffffffffffffff version_number: 0 } } } }
  debug_info { frames_by_id { key: 12 } traces { value { frame_id: [1, 2] } } }
)";

TEST(TextFormat, GivesProtobufsBytesOrRefusesWhatItRefuses) {
  constexpr std::string_view kLetters = " \n#\"'\\{}<>[]:;,.-+0189efxuUt_a";
  std::mt19937 random(1);
  int read = 0;
  for (const std::string_view original : {kEveryForm, std::string_view(kSampleGraph)}) {
    for (int trial = 0; trial < 5000; ++trial) {
      std::string text(original);
      for (int change = 0; change < trial % 3; ++change) {
        text.replace(random() % text.size(), random() % 2, random() % 2,
                     kLetters[random() % kLetters.size()]);
      }
      const std::optional<std::string> want = by_protobuf(text, graphdef::GraphDef());
      ASSERT_TRUE(want || trial > 0);
      // Protobuf keeps an escape that lies beyond Unicode as text.
      if (want && want->find("\\U") != std::string::npos) continue;
      ASSERT_EQ(by_treadle(text, FileFormat::kGraphDef), want) << text;
      read += want ? 1 : 0;
    }
  }
  EXPECT_GT(read, 5000);
  EXPECT_LT(read, 9000);
}

TEST(TextFormat, UnknownFieldsOfAModelAreSkippedInEveryForm) {
  const std::string text = R"(
    a: 1 b: -inf c: "x" 'y' d { e: [1, 2] f < g: H > [x.y]: 2 [type.googleapis.com/x.Y] { i: 1 } }
    j: [{ k: 1 }, <>]; 17: 0x3 saver_def { l: 2.5, restore_op_name: "kept" })";
  const std::optional<std::string> bytes = by_treadle(text, FileFormat::kMetaGraph);
  EXPECT_EQ(bytes, by_protobuf("saver_def { restore_op_name: 'kept' }", graphdef::MetaGraphDef()));
  for (const char* broken : {"a 1", "a: }", "a {", "a: [1", "a { b >", "a: -'x'"}) {
    EXPECT_FALSE(by_treadle(broken, FileFormat::kMetaGraph)) << broken;
  }
}

TEST(TextFormat, AnAnyHoldsItsNameAndItsMessage) {
  graphdef::MetaGraphDef meta;
  ASSERT_TRUE(meta.ParseFromString(text_to_binary(
      "collection_def { value { any_list { value { [a.b/c.D] { filename: 'f' } } } } }",
      FileFormat::kMetaGraph)));
  const protobuf::Any& any = meta.collection_def(0).value().any_list().value(0);
  EXPECT_EQ(any.type_url(), "a.b/c.D");
  EXPECT_EQ(any.value(), by_protobuf("filename: 'f'", graphdef::AssetFileDef()));
}

}  // namespace
}  // namespace treadle::test
