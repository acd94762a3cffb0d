// What the reader makes of a GraphDef's nodes, attributes, constants and functions.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <cmath>

#include "graph/ir/module.h"
#include "graph/reader/text_format.h"
#include "tests/graph/reader/graph_files.h"

namespace treadle {
namespace {

using namespace std::string_literals;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

AttributeMap attributes_of(std::string_view graph) {
  return Module::of(parse(graph)).main.nodes.at(0).attributes;
}

template <class T>
T attribute(const std::string& value) {
  const auto map =
      attributes_of("node { name: 'n' op: 'Op' attr { key: 'a' value {" + value + "}}}");
  return std::get<T>(map.entries().at(0).second);
}

template <class T = Literal>
T constant(std::string_view dtype, int64_t size, std::string_view values) {
  return attribute<T>(fmt::format(
      "tensor {{ dtype: DT_{} tensor_shape {{ dim {{ size: {} }} }} {} }}", dtype, size, values));
}

template <class T>
std::vector<T> values(const Literal& literal) {
  const auto span = literal.values().values<T>();
  return {span.begin(), span.end()};
}

template <class T>
T function(const std::string& body) {
  const Graph graph = parse(R"(node { name: "n" op: "NoOp" } library { function {
      signature { name: "f" input_arg { name: "x" } output_arg { name: "p" } output_arg { name: "q" } }
      )" + body + "}}");
  return std::get<T>(Module::of(graph).library.at("f"));
}

TEST(GraphDef, LinksInputsByNameInAnyOrder) {
  const Graph graph = parse(R"(node { name: "b" op: "B" input: ["a:2", "a", "^a"] }
                               node { name: "a" op: "A" })");
  const Node& node = Module::of(graph).main.nodes[0];
  EXPECT_THAT(node.inputs, ElementsAre(Edge{1, 2}, Edge{1, 0}));
  EXPECT_THAT(node.controls, ElementsAre(1));
}

TEST(GraphDef, RefusesBrokenNames) {
  EXPECT_THAT(refusal("node { name: 'a' op: 'A' input: 'ghost' }"), HasSubstr("'ghost'"));
  EXPECT_THAT(refusal("node { name: 'a' op: 'A' } node { name: 'a' op: 'B' }"),
              HasSubstr("two nodes are named 'a'"));
  EXPECT_THAT(refusal("node { name: 'a' }"), HasSubstr("a name and an op"));
}

TEST(GraphDef, ReadsEveryKindOfAttribute) {
  EXPECT_EQ(attribute<bool>("b: false"), false);
  EXPECT_EQ(attribute<int64_t>("i: -5000000000"), -5000000000);
  EXPECT_EQ(attribute<float>("f: 0.25"), 0.25F);
  EXPECT_EQ(attribute<std::string>("s: ''"), "");
  EXPECT_EQ(attribute<FunctionName>("func { name: 'f' }").name, "f");
  EXPECT_EQ(to_string(attribute<PartialShape>("shape { dim { size: -1 } dim {} }")), "[?,0]");
  EXPECT_EQ(to_string(attribute<PartialShape>("shape { unknown_rank: true }")), "[...]");
  EXPECT_THAT(attribute<std::vector<int64_t>>("list { i: [1, -2] }"), ElementsAre(1, -2));
  EXPECT_THAT(attribute<std::vector<float>>("list { f: [0.5] }"), ElementsAre(0.5F));
  EXPECT_THAT(attribute<std::vector<std::string>>("list { s: ['a', ''] }"), ElementsAre("a", ""));
  EXPECT_THAT(attribute<std::vector<DType>>("list { type: DT_BOOL }"), ElementsAre(DType::kBool));
  EXPECT_EQ(attribute<std::vector<PartialShape>>("list { shape {} shape {} }").size(), 2);
  EXPECT_NO_THROW(attribute<EmptyList>("list {}"));
}

TEST(GraphDef, ReadsTypesAsWhatTheyStore) {
  EXPECT_EQ(attribute<DType>("type: DT_FLOAT_REF"), DType::kFloat32);
  EXPECT_EQ(attribute<DType>("type: DT_QUINT8"), DType::kUInt8);
  EXPECT_EQ(attribute<DType>("type: DT_QINT32"), DType::kInt32);
  EXPECT_EQ(attribute<DType>("type: DT_VARIANT"), DType::kList);
  EXPECT_EQ(attribute<DType>("type: DT_RESOURCE"), DType::kResource);
}

TEST(GraphDef, ALaterTypeSpoilsOnlyItsAttribute) {
  EXPECT_THAT(attribute<Unusable>("type: DT_INT4").reason, HasSubstr("DT_INT4"));
  EXPECT_THAT(attribute<Unusable>("type: DT_INT2").reason, HasSubstr("DT_INT2"));
  EXPECT_THAT(attribute<Unusable>("type: 77").reason, HasSubstr("77"));
  EXPECT_THAT(attribute<Unusable>("list { type: [DT_FLOAT, DT_Z, DT_A] }").reason,
              HasSubstr("DT_Z"));
  EXPECT_THAT(constant<Unusable>("FLOAT6", 1, "").reason, HasSubstr("DT_FLOAT6"));
  EXPECT_THAT(refusal("node { name: 'a' op: 'A' attr { value { i: DT_A } } }"), HasSubstr("DT_A"));
  EXPECT_THAT(refusal("node { attr { value { type: DT_A } } inputs: 'b' }"), HasSubstr("inputs"));
}

TEST(GraphDef, DropsAnnotationsAndKeepsTheLastOfRepeatedAttributes) {
  const AttributeMap map = attributes_of(R"(node { name: "n" op: "Op"
      attr { key: "k" value { i: 1 } } attr { key: "_class" value { s: "loc:@gone" } }
      attr { key: "k" value { i: 2 } } })");
  ASSERT_EQ(map.entries().size(), 1);
  EXPECT_EQ(*map.find_as<int64_t>("k"), 2);
}

TEST(GraphDef, AnOldPlaceholdersEmptyShapeIsUnknown) {
  const auto shape = [](const std::string& op, const std::string& versions) {
    const auto map = attributes_of("node { name: 'x' op: '" + op +
                                   "' attr { key: 'shape' value { shape {} } } }" + versions);
    return to_string(*map.find_as<PartialShape>("shape"));
  };
  EXPECT_EQ(shape("Placeholder", ""), "[...]");
  EXPECT_EQ(shape("Placeholder", "versions { producer: 21 }"), "[...]");
  EXPECT_EQ(shape("Placeholder", "versions { producer: 22 }"), "[]");
  EXPECT_EQ(shape("PlaceholderV2", ""), "[]");
}

TEST(Constants, AreReadFromEachTypesList) {
  EXPECT_THAT(values<double>(constant("DOUBLE", 2, "double_val: [0.1, -2]")), ElementsAre(0.1, -2));
  EXPECT_THAT(values<int8_t>(constant("INT8", 2, "int_val: [-128, 7]")), ElementsAre(-128, 7));
  EXPECT_THAT(values<uint8_t>(constant("QUINT8", 1, "int_val: 255")), ElementsAre(255));
  EXPECT_THAT(values<int64_t>(constant("INT64", 1, "int64_val: -1")), ElementsAre(-1));
  EXPECT_THAT(values<bool>(constant("BOOL", 2, "bool_val: [true, false]")),
              ElementsAre(true, false));
  EXPECT_EQ(values<Float16>(constant("HALF", 1, "half_val: 15360"))[0].bits, 15360);
  EXPECT_TRUE(std::isnan(values<float>(constant("FLOAT", 1, "float_val: nan"))[0]));
}

TEST(Constants, AreReadFromRawBytes) {
  EXPECT_THAT(values<int16_t>(constant("INT16", 2, R"(tensor_content: "\001\002\377\377")")),
              ElementsAre(0x201, -1));
  EXPECT_THAT(
      values<std::string_view>(constant("STRING", 3, R"(tensor_content: "\002\000\001abc")")),
      ElementsAre("ab", "", "c"));
  const Literal bools = constant("BOOL", 2, R"(tensor_content: "\000\377")");
  EXPECT_EQ(std::string(static_cast<const char*>(bools.values().data()), 2), "\0\1"s);
}

TEST(Constants, AreReadFromListsThatAreNotPacked) {
  const auto field = [](char tag, const std::string& body) {
    return std::string{tag, static_cast<char>(body.size())} + body;
  };
  const std::string tensor = "\x08\x03" + field(0x12, field(0x12, "\x08\x03")) + "\x38\x05\x38\x06";
  const std::string entry = field(0x0a, "value") + field(0x12, field(0x42, tensor));
  const auto map =
      attributes_of(field(0x0a, field(0x0a, "c") + field(0x12, "Const") + field(0x2a, entry)));
  EXPECT_THAT(values<int32_t>(*map.find_as<Literal>("value")), ElementsAre(5, 6, 6));
}

TEST(Constants, RepeatTheirLastValueOrZero) {
  EXPECT_THAT(values<float>(constant("FLOAT", 4, "float_val: [1, 2]")), ElementsAre(1, 2, 2, 2));
  EXPECT_THAT(values<int32_t>(constant("INT32", 2, "")), ElementsAre(0, 0));
  EXPECT_THAT(values<int32_t>(constant("INT32", 1, "int_val: [3, 4]")), ElementsAre(3));
  EXPECT_THAT(values<int32_t>(constant("INT32", 0, "int_val: 3")), IsEmpty());
  EXPECT_THAT(values<std::string_view>(constant("STRING", 3, "string_val: ['a', 'b']")),
              ElementsAre("a", "b", "b"));
  EXPECT_THAT(values<std::string_view>(constant("STRING", 2, "")), Each(""));
}

TEST(Constants, StayCompactWhenLarge) {
  constexpr int64_t kHuge = int64_t{1} << 50;
  const Literal literal = constant("FLOAT", kHuge, "float_val: [1, 2]");
  EXPECT_EQ(literal.shape(), Shape{kHuge});
  EXPECT_THAT(values<float>(literal), ElementsAre(1, 2));
  EXPECT_THAT(values<std::string_view>(constant("STRING", kHuge, "")), ElementsAre(""));
}

TEST(Constants, ThatCannotBeHeldAreUnusableWithTheReason) {
  const auto reason = [](std::string_view dtype, int64_t size, std::string_view values) {
    return constant<Unusable>(dtype, size, values).reason;
  };
  EXPECT_THAT(reason("COMPLEX128", 1, "dcomplex_val: [1, 2]"), HasSubstr("complex128"));
  EXPECT_THAT(reason("FLOAT", 2, "tensor_content: 'abcd'"), HasSubstr("has 4 bytes"));
  EXPECT_THAT(reason("STRING", 1LL << 50, "tensor_content: 'a'"), HasSubstr("too few bytes"));
  EXPECT_THAT(reason("FLOAT", -1, ""), HasSubstr("unknown shape"));
  EXPECT_THAT(reason("FLOAT", INT64_MAX, ""), HasSubstr("too many elements"));
  EXPECT_THAT(reason("VARIANT", 1, ""), HasSubstr("variant"));
  EXPECT_THAT(reason("STRING", 1, R"(tensor_content: "\001ab")"), HasSubstr("too many bytes"));
  EXPECT_THAT(reason("DOUBLE", 1, "float_val: 3"), HasSubstr("list them in 'double_val'"));
  EXPECT_THAT(reason("INT64", 1, "int_val: 3"), HasSubstr("list them in 'int64_val'"));
}

TEST(Functions, NumberNamedOutputsAndReturnInTheSignaturesOrder) {
  const auto f = function<Function>(R"(
      node_def { name: "parts" op: "Split" input: ["top:indices:0", "x", "^check"] }
      node_def { name: "top" op: "TopKV2" input: "x" }
      node_def { name: "check" op: "Assert" input: "top:values:0" }
      ret { key: "q" value: "x" } ret { key: "p" value: "parts:output:2" }
      control_ret { key: "done" value: "check" })");
  ASSERT_EQ(f.nodes.size(), 4);
  EXPECT_EQ(f.num_arguments, 1);
  EXPECT_EQ(f.nodes[0].op, kArgumentOp);
  EXPECT_THAT(f.nodes[1].inputs, ElementsAre(Edge{2, 1}, Edge{0, 0}));
  EXPECT_THAT(f.nodes[1].controls, ElementsAre(3));
  EXPECT_THAT(f.results, ElementsAre(Edge{1, 2}, Edge{0, 0}));
  EXPECT_THAT(f.targets, ElementsAre(3));
}

TEST(Functions, TakeEveryFormOfReference) {
  const auto f = function<Function>(R"(
      node_def { name: "parts" op: "Unpack" input: "x:0" attr { key: "num" value { i: 2 } } }
      node_def { name: "top" op: "TopKV2" input: "parts:output" }
      node_def { name: "call" op: "f" input: "top:indices" }
      node_def { name: "neg" op: "Neg" input: "call:q:0" }
      ret { key: "p" value: "neg:y" } ret { key: "q" value: "x:0" })");
  EXPECT_THAT(f.nodes[1].inputs, ElementsAre(Edge{0, 0}));
  EXPECT_THAT(f.nodes[2].inputs, ElementsAre(Edge{1, 0}, Edge{1, 1}));
  EXPECT_THAT(f.nodes[3].inputs, ElementsAre(Edge{2, 1}));
  EXPECT_THAT(f.nodes[4].inputs, ElementsAre(Edge{3, 1}));
  EXPECT_THAT(f.results, ElementsAre(Edge{4, 0}, Edge{0, 0}));
}

TEST(Functions, OfOneNameMustBeTheSame) {
  const std::string a =
      "node_def { name: 'a' op: 'A' input: 'x' attr { key: 'k' value { f: nan } } }";
  const auto twins = [&](const std::string& nodes) {
    const auto function = [](const std::string& body) {
      return "function { signature { name: 'twin' input_arg { name: 'x' } }" + body + "}";
    };
    return refusal("node { name: 'n' op: 'NoOp' } library {" +
                   function(a + "node_def { name: 'b' op: 'B' input: 'a:y:0' }") + function(nodes) +
                   "}");
  };
  EXPECT_EQ(twins("node_def { name: 'b' op: 'B' input: 'a:y' }" + a), "(loaded)");
  for (const char* other :
       {"op: 'C' input: 'a:y'", "op: 'B' input: 'x'", "op: 'B' input: 'ghost'",
        "op: 'B' input: ['a:y', '^x']", "op: 'B' input: 'a:y' attr { key: 'k' value { i: 1 } }"}) {
    EXPECT_THAT(twins(a + "node_def { name: 'b' " + other + "}"),
                HasSubstr("two different functions are named 'twin'"));
  }
}

TEST(Functions, ThatAreBrokenAreUnusableWithTheReason) {
  const auto reason = [](const std::string& q) {
    return function<Unusable>("node_def { name: 'top' op: 'TopKV2' } ret { key: 'p' value: 'x' }" +
                              (q.empty() ? "" : "ret { key: 'q' value: '" + q + "' }"))
        .reason;
  };
  EXPECT_THAT(reason(""), HasSubstr("result 'q'"));
  EXPECT_THAT(reason("ghost:y:0"), HasSubstr("ghost"));
  EXPECT_THAT(reason("top:sizes:0"), HasSubstr("no output 'sizes'"));
  EXPECT_THAT(reason("top:1"), HasSubstr("node:output:index"));
  EXPECT_THAT(reason("top:values:1"), HasSubstr("names no tensor"));
  EXPECT_THAT(reason("x:1"), HasSubstr("names no tensor"));
  EXPECT_THAT(reason("(results)"), HasSubstr("no node"));
}

TEST(GraphDef, ALongChainLoads) {
  constexpr int kNodes = 100'000;
  std::string binary = text_to_binary("node { name: 'n000000' op: 'Placeholder' }");
  const std::string link = text_to_binary("node { name: 'nAAAAAA' op: 'Neg' input: 'nBBBBBB' }");
  for (int i = 1; i < kNodes; ++i) {
    std::string node = link;
    node.replace(link.find("AAAAAA"), 6, fmt::format("{:06}", i));
    binary += node.replace(link.find("BBBBBB"), 6, fmt::format("{:06}", i - 1));
  }
  const Graph graph = parse(binary);
  EXPECT_THAT(Module::of(graph).main.nodes.back().inputs, ElementsAre(Edge{kNodes - 2, 0}));
}

}  // namespace
}  // namespace treadle
