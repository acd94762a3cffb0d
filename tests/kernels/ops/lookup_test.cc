#include "tests/support/ops.h"
#include "tests/support/verifying.h"

namespace treadle::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Tensor texts(std::initializer_list<std::string_view> values) {
  return Tensor::of({std::ssize(values)}, values);
}

std::vector<std::string> strings_of(const Tensor& tensor) {
  return {tensor.values<std::string_view>().begin(), tensor.values<std::string_view>().end()};
}

// A table from strings to int32, in the version of TensorFlow's ops that the parameter names.
class Tables : public testing::TestWithParam<std::string> {
 protected:
  void open(const std::string& op) {
    b.add("table", op + GetParam(), {},
          {{"key_dtype", DType::kString}, {"value_dtype", DType::kInt32}});
    use("find", "LookupTableFind", {texts({"a", "b", ""}), number(-1)});
    use("size", "LookupTableSize", {});
  }
  void use(const std::string& name, const std::string& op, const std::vector<Tensor>& operands,
           const Attrs& attributes = {}) {
    std::vector<std::string> inputs{"table"};
    for (const Tensor& operand : operands) inputs.push_back(b.constant(operand));
    b.add(name, op.ends_with("V2") ? op : op + GetParam(), inputs, attributes);
  }
  static void perform(const Session& session, const std::string& target) {
    RunOptions options;
    options.targets = {target};
    session.run({}, {}, options);
  }

  GraphBuilder b;
};

TEST_P(Tables, AFixedOneIsFoundInOnceItIsInitialized) {
  open("HashTable");
  use("fill", "InitializeTable", {texts({"", "a", "a"}), ints({1, 2, 2})});
  use("clash", "InitializeTable", {texts({"a", "a"}), ints({1, 2})});
  use("insert", "LookupTableInsert", {texts({"b"}), ints({1})});
  use("mistyped", "LookupTableFind", {ints({1}), number(0)});
  const Session session = verifying_session(b.build(), {});
  EXPECT_THAT(error_of([&] { session.run({"find"}, {}); }), HasSubstr("run its initializer"));
  EXPECT_THAT(error_of([&] { perform(session, "clash"); }), HasSubstr("comes twice"));
  perform(session, "fill");
  EXPECT_TRUE(identical(session.run({"find"}, {})[0], ints({2, -1, 1})));
  EXPECT_TRUE(identical(session.run({"size"}, {})[0], longs({}, {2})));
  EXPECT_THAT(error_of([&] { perform(session, "insert"); }), HasSubstr("cannot be changed"));
  EXPECT_THAT(error_of([&] { session.run({"mistyped"}, {}); }), HasSubstr("maps string to int32"));
}

TEST_P(Tables, AMutableOneStartsEmptyAndKeepsItsChanges) {
  open("MutableHashTable");
  use("import", "LookupTableImport", {texts({"a", "b"}), ints({1, 2})});
  use("insert", "LookupTableInsert", {texts({"b", "c"}), ints({3, 4})});
  use("remove", "LookupTableRemoveV2", {texts({"a", "z"})});
  use("export", "LookupTableExport", {});
  const Session session = verifying_session(b.build(), {});
  EXPECT_TRUE(identical(session.run({"find"}, {})[0], ints({-1, -1, -1})));
  for (const char* change : {"insert", "import", "insert", "remove"}) perform(session, change);
  const auto entries = session.run({"export:0", "export:1"}, {});
  EXPECT_THAT(strings_of(entries[0]), ElementsAre("b", "c"));
  EXPECT_TRUE(identical(entries[1], ints({3, 4})));
}

TEST_P(Tables, NoFileIsReadThatIsNoAsset) {
  open("HashTable");
  use("fill", "InitializeTableFromTextFile", {texts({"words.txt"})},
      {{"key_index", int64_t{-2}}, {"value_index", int64_t{-1}}});
  EXPECT_THAT(error_of([&] { perform(Session(b.build()), "fill"); }),
              HasSubstr("none of a SavedModel's assets"));
}

INSTANTIATE_TEST_SUITE_P(BothVersions, Tables, testing::Values("", "V2"));

TEST(AsString, PrintsAsPrintfDoes) {
  const auto printed = [](const Tensor& numbers, const Attrs& attributes) {
    GraphBuilder b;
    b.add("y", "AsString", {b.constant(numbers)}, attributes);
    return strings_of(verifying_session(b.build(), {}).run({"y"}, {})[0]);
  };
  EXPECT_THAT(printed(ints({-7, 1234}), {{"width", int64_t{3}}, {"fill", std::string("0")}}),
              ElementsAre("-07", "1234"));
  EXPECT_THAT(printed(floats({1}, {0.5F}), {}), ElementsAre("0.500000"));
  EXPECT_THAT(printed(Tensor::scalar(true), {}), ElementsAre("true"));
  EXPECT_THAT(error_of([&] { printed(ints({1}), {{"fill", std::string("s")}}); }),
              HasSubstr("fill is 's'"));
}

TEST(StringFormat, ShowsTensorsAsTensorFlowDoes) {
  const auto formatted = [](const std::string& text, const std::vector<Tensor>& tensors) {
    GraphBuilder b;
    std::vector<std::string> inputs;
    inputs.reserve(tensors.size());
    for (const Tensor& tensor : tensors) inputs.push_back(b.constant(tensor));
    b.add("y", "StringFormat", inputs, {{"template", text}, {"summarize", int64_t{1}}});
    return strings_of(verifying_session(b.build(), {}).run({"y"}, {})[0])[0];
  };
  EXPECT_EQ(formatted("%s, %s!", {ints({2, 3}, {1, 2, 3, 4, 5, 6}), texts({"a\"\n", ""})}),
            "[[1 ... 3]\n [4 ... 6]], [\"a\\\"\\n\" \"\"]!");
  EXPECT_EQ(formatted("%s%s", {floats({2}, {0.1F, 1.0F / 3}), Tensor::scalar(true)}),
            "[0.1 0.333333343]1");
  EXPECT_EQ(formatted("plain", {}), "plain");
  EXPECT_THAT(error_of([&] { formatted("%s %s", {number(1)}); }), HasSubstr("2 placeholders"));
}

TEST(StringToHashBucket, GivesTensorFlowsBucketsForEveryClassOfLength) {
  std::string text;
  while (text.size() < 150) text += static_cast<char>(text.size() * 37 + 1);
  std::vector<std::string_view> starts;
  for (const size_t size : {0, 3, 7, 16, 32, 64, 150}) starts.emplace_back(text.data(), size);
  const std::vector inputs{Tensor::of<std::string_view>({7}, starts)};
  const Attrs buckets{{"num_buckets", int64_t{100003}}};
  EXPECT_TRUE(identical(run_op("StringToHashBucket", inputs, buckets),
                        longs({7}, {17044, 5255, 80129, 94717, 89210, 54207, 28847})));
  EXPECT_TRUE(identical(run_op("StringToHashBucketFast", inputs, buckets),
                        longs({7}, {61252, 79792, 32156, 27496, 64463, 98102, 87816})));
  EXPECT_TRUE(
      identical(run_op("StringToHashBucketStrong", inputs, {buckets[0], {"key", Ints{1, 2}}}),
                longs({7}, {25538, 32524, 72537, 65541, 64999, 36730, 95156})));
}

}  // namespace
}  // namespace treadle::test
