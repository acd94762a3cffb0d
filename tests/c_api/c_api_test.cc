#include "treadle/c_api.h"

#include <gmock/gmock.h>

#include <array>
#include <cmath>
#include <span>
#include <thread>
#include <utility>

#include "tests/support/scratch_directory.h"
#include "tools/repro/allocator.h"

namespace treadle::test {
namespace {

using namespace repro;
using testing::ElementsAre;
using testing::HasSubstr;
using Names = std::vector<const char*>;
using Sizes = std::vector<int64_t>;

constexpr const char* kModule = TREADLE_MODELS "/module";

constexpr std::string_view kGraph = R"(
    node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
    node { name: "axis" op: "Const" attr { key: "value" value { tensor {
        dtype: DT_INT32 tensor_shape { dim { size: 1 } } int_val: 0 } } } }
    node { name: "reversed" op: "ReverseV2" input: "x" input: "axis" }
    node { name: "negated" op: "Neg" input: "x" }
    node { name: "where" op: "Where" input: "x" }
    node { name: "odd" op: "NoSuchOp" input: "x" })";

// A handle that is freed at the end of its scope. `&handle` is where a new one goes.
template <class T, void (*kFree)(T*)>
class Owned {
 public:
  Owned() = default;
  Owned(Owned&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  ~Owned() { kFree(handle_); }
  T** operator&() { return &handle_; }
  operator T*() const { return handle_; }

 private:
  T* handle_ = nullptr;
};

using CGraph = Owned<treadle_graph, treadle_graph_free>;
using CSession = Owned<treadle_session, treadle_session_free>;
using CTensor = Owned<treadle_tensor, treadle_tensor_free>;
using CCall = Owned<treadle_call, treadle_call_free>;
using CInspection = Owned<treadle_inspection, treadle_inspection_free>;
using CSessionOptions = Owned<treadle_session_options, treadle_session_options_free>;
using CRunOptions = Owned<treadle_run_options, treadle_run_options_free>;

// The message of a status that must have that code.
std::string expect(int code, treadle_status* status) {
  std::string message = treadle_status_message(status);
  EXPECT_EQ(treadle_status_code(status), code) << message;
  treadle_status_free(status);
  return message;
}

void ok(treadle_status* status) { expect(TREADLE_OK, status); }
std::string refusal(treadle_status* status) { return expect(TREADLE_ERROR, status); }

CSession small_session(const treadle_session_options* options = nullptr) {
  CGraph graph;
  CSession session;
  ok(treadle_graph_parse(kGraph.data(), kGraph.size(), &graph));
  ok(treadle_session_new(graph, options, &session));
  return session;
}

CSession module_session(const char* signature) {
  CGraph graph;
  CSession session;
  CSession other;
  ok(treadle_graph_load(kModule, &graph));
  ok(treadle_session_new(graph, nullptr, &session));
  ok(treadle_session_with_signature(session, signature, &other));
  return other;
}

CTensor view(int dtype, const Sizes& sizes, void* data) {
  CTensor tensor;
  ok(treadle_tensor_view(dtype, static_cast<int>(sizes.size()), sizes.data(), data, &tensor));
  return tensor;
}

CTensor view(std::span<float> values) {
  return view(TREADLE_FLOAT32, {std::ssize(values)}, values.data());
}

CCall prepare(const treadle_session* session, const Names& fetches, const Names& feeds) {
  CCall call;
  ok(treadle_session_prepare(session, fetches.data(), fetches.size(), feeds.data(), feeds.size(),
                             nullptr, 0, &call));
  return call;
}

template <class T>
std::vector<T> values_of(const treadle_tensor* tensor) {
  const auto* data = static_cast<const T*>(treadle_tensor_data(tensor));
  return {data, data + treadle_tensor_elements(tensor)};
}

template <class T>
T scalar_variable(const treadle_session* session, const char* name) {
  CTensor value;
  ok(treadle_session_variable(session, name, &value));
  return values_of<T>(value).at(0);
}

std::vector<std::string> strings_of(const treadle_tensor* tensor) {
  std::vector<std::string> strings;
  size_t length = 0;
  while (const char* string = treadle_tensor_string(tensor, std::ssize(strings), &length)) {
    strings.emplace_back(string, length);
  }
  return strings;
}

TEST(CApi, RunsAGraphAndDescribesTheResults) {
  std::array<float, 3> x{1, 0, 3};
  CTensor input = view(x);
  const Names fetches = {"reversed", "where"};
  const char* feed = "x";
  std::array<treadle_tensor*, 2> results{};
  ok(treadle_session_run(small_session(), fetches.data(), 2, &feed, &input, 1, nullptr, 0, nullptr,
                         results.data()));
  EXPECT_THAT(values_of<float>(results[0]), ElementsAre(3, 0, 1));
  EXPECT_EQ(treadle_tensor_dtype(results[1]), TREADLE_INT64);
  ASSERT_EQ(treadle_tensor_rank(results[1]), 2);
  EXPECT_EQ(treadle_tensor_sizes(results[1])[0], 2);
  EXPECT_THAT(values_of<int64_t>(results[1]), ElementsAre(0, 2));
  for (treadle_tensor* result : results) treadle_tensor_free(result);
}

TEST(CApi, EachTypeHasTheNumberThatAGraphGivesIt) {
  int known = 0;
  for (int number = -1; number < 40; ++number) {
    CTensor tensor;
    if (treadle_status* status = treadle_tensor_zeros(number, 0, nullptr, &tensor)) {
      EXPECT_THAT(refusal(status), HasSubstr("no type has the number"));
      continue;
    }
    ++known;
    const std::string text =
        "node { name: 'x' op: 'Placeholder' attr { key: 'dtype' value { type: " +
        std::to_string(number) + " } } }";
    const char* name = "x";
    CGraph graph;
    CInspection found;
    ok(treadle_graph_parse(text.data(), text.size(), &graph));
    ok(treadle_graph_inspect(graph, &name, 1, nullptr, 0, nullptr, 0, &found));
    EXPECT_EQ(treadle_tensor_info_dtype(treadle_inspection_tensor(found, TREADLE_INPUTS, 0)),
              number);
    EXPECT_EQ(treadle_tensor_dtype(tensor), number);
  }
  EXPECT_EQ(known, 15);
}

TEST(CApi, InspectionListsSignaturesTensorsAndVariables) {
  CGraph graph;
  CGraph train;
  CInspection found;
  ok(treadle_graph_load(kModule, &graph));
  ASSERT_EQ(treadle_graph_num_signatures(graph), 6);
  EXPECT_STREQ(treadle_graph_signature(graph, 5), "train");
  EXPECT_EQ(treadle_graph_signature(graph, 6), nullptr);
  ok(treadle_graph_with_signature(graph, "train", &train));
  ok(treadle_graph_inspect(train, nullptr, 0, nullptr, 0, nullptr, 0, &found));

  EXPECT_EQ(treadle_inspection_num_obstacles(found), 0);
  EXPECT_EQ(treadle_inspection_num_tensors(found, TREADLE_OUTPUTS), 2);
  EXPECT_EQ(treadle_inspection_num_tensors(found, TREADLE_VARIABLES), 7);
  EXPECT_EQ(treadle_inspection_num_tensors(found, 3), 0);
  EXPECT_EQ(treadle_inspection_tensor(found, TREADLE_INPUTS, 2), nullptr);
  const treadle_tensor_info* y = treadle_inspection_tensor(found, TREADLE_INPUTS, 1);
  EXPECT_STREQ(treadle_tensor_info_name(y), "y");
  EXPECT_EQ(treadle_tensor_info_has_default(y), 0);
  ASSERT_EQ(treadle_tensor_info_rank(y), 2);
  EXPECT_THAT(Sizes(treadle_tensor_info_sizes(y), treadle_tensor_info_sizes(y) + 2),
              ElementsAre(-1, 2));
}

TEST(CApi, InspectionNamesAnObstacleAndAnOpenRank) {
  CGraph graph;
  CInspection found;
  const char* fetch = "odd";
  ok(treadle_graph_parse(kGraph.data(), kGraph.size(), &graph));
  ok(treadle_graph_inspect(graph, &fetch, 1, nullptr, 0, nullptr, 0, &found));
  EXPECT_THAT(treadle_inspection_obstacle(found, 0), HasSubstr("node 'odd' (NoSuchOp): "));
  EXPECT_EQ(treadle_inspection_obstacle(found, 1), nullptr);
  EXPECT_EQ(treadle_tensor_info_rank(treadle_inspection_tensor(found, TREADLE_INPUTS, 0)), -1);
}

TEST(CApi, AWarmCallUsesTheCallersMemoryAndAllocatesNothing) {
  std::array<float, 3> x{1, 2, 3};
  std::array<float, 3> y{};
  const CCall call = prepare(small_session(), {"reversed", "negated"}, {"x"});
  ok(treadle_call_set_input(call, 0, view(x)));
  ok(treadle_call_set_output(call, 0, view(y)));
  CRunOptions options;
  ok(treadle_run_options_new(&options));
  ok(treadle_run_options_set_timeout(options, 1000));
  treadle_run_options_set_should_stop(options, [](void*) { return 0; }, nullptr);
  for (int warm = 0; warm < 3; ++warm) ok(treadle_call_run(call, options));

  x[0] = 7;
  const int64_t made = allocations().made;
  treadle_status* status = treadle_call_run(call, options);
  EXPECT_EQ(allocations().made, made);
  ok(status);
  EXPECT_THAT(y, ElementsAre(3, 2, 7));
  EXPECT_THAT(values_of<float>(treadle_call_output(call, 1)), ElementsAre(-7, -2, -3));
  EXPECT_EQ(treadle_call_output(call, 2), nullptr);
}

TEST(CApi, AnOutputThatIsNotSetFollowsTheShapeOfEachRun) {
  std::array<float, 3> x{1, 0, 0};
  const CCall call = prepare(small_session(), {"where"}, {"x"});
  ok(treadle_call_set_input(call, 0, view(x)));
  ok(treadle_call_run(call, nullptr));
  EXPECT_THAT(values_of<int64_t>(treadle_call_output(call, 0)), ElementsAre(0));
  x = {0, 1, 1};
  ok(treadle_call_run(call, nullptr));
  EXPECT_THAT(values_of<int64_t>(treadle_call_output(call, 0)), ElementsAre(1, 2));
}

TEST(CApi, AnOutputMayBeTheNextInput) {
  std::vector<float> state(1000);
  for (size_t i = 0; i < state.size(); ++i) state[i] = static_cast<float>(i);
  const std::vector<float> first = state;
  const std::vector<float> reversed(state.rbegin(), state.rend());
  const CCall call = prepare(small_session(), {"reversed"}, {"x"});
  ok(treadle_call_set_input(call, 0, view(state)));
  ok(treadle_call_set_output(call, 0, view(state)));
  ok(treadle_call_run(call, nullptr));
  EXPECT_EQ(state, reversed);

  ok(treadle_call_set_output(call, 0, nullptr));
  for (const std::vector<float>& want : {first, reversed, first}) {
    ok(treadle_call_run(call, nullptr));
    EXPECT_EQ(values_of<float>(treadle_call_output(call, 0)), want);
    ok(treadle_call_set_input(call, 0, treadle_call_output(call, 0)));
  }
  EXPECT_EQ(state, reversed);
}

TEST(CApi, ACallRefusesMissingInputsAndOverlappingOutputs) {
  std::array<float, 3> x{};
  std::array<float, 5> y{};
  const CCall call = prepare(small_session(), {"reversed", "negated"}, {"x"});
  EXPECT_THAT(refusal(treadle_call_run(call, nullptr)), HasSubstr("feed 'x' has no tensor"));
  EXPECT_THAT(refusal(treadle_call_set_input(call, 1, view(x))), HasSubstr("no input 1"));
  EXPECT_THAT(refusal(treadle_call_set_output(call, 2, view(x))), HasSubstr("no output 2"));
  ok(treadle_call_set_input(call, 0, view(x)));
  ok(treadle_call_run(call, nullptr));
  ok(treadle_call_set_output(call, 0, view(std::span(y).first(3))));
  ok(treadle_call_set_output(call, 1, view(std::span(y).last(3))));
  EXPECT_THAT(refusal(treadle_call_run(call, nullptr)),
              HasSubstr("'reversed' and 'negated' overlap"));
}

TEST(CApi, AnOutputThatDoesNotFitFailsTheRunAndChangesNoVariable) {
  const CSession session = module_session("train");
  std::array<float, 3> x{1, 2, 3};
  std::array<float, 2> y{};
  const CCall call = prepare(session, {"loss"}, {"x", "y"});
  ok(treadle_call_set_input(call, 0, view(TREADLE_FLOAT32, {1, 3}, x.data())));
  ok(treadle_call_set_input(call, 1, view(TREADLE_FLOAT32, {1, 2}, y.data())));
  float loss = 0;
  ok(treadle_call_set_output(call, 0, view(TREADLE_FLOAT32, {1}, &loss)));
  EXPECT_EQ(refusal(treadle_call_run(call, nullptr)),
            "fetch 'loss' is float32 [], but its output was set to float32 [1]");
  EXPECT_EQ(scalar_variable<int64_t>(session, "steps"), 0);

  ok(treadle_call_set_output(call, 0, view(TREADLE_FLOAT32, {}, &loss)));
  ok(treadle_call_run(call, nullptr));
  EXPECT_GT(loss, 0);
  EXPECT_EQ(scalar_variable<int64_t>(session, "steps"), 1);
}

TEST(CApi, StringsKeepEveryByte) {
  const CCall call = prepare(module_session("rename"), {"words"}, {"words"});
  const int64_t size = 1;
  const char* string = "a\0b";
  const size_t length = 3;
  CTensor counted;
  CTensor terminated;
  ok(treadle_tensor_of_strings(1, &size, &string, &length, &counted));
  ok(treadle_tensor_of_strings(1, &size, &string, nullptr, &terminated));
  EXPECT_THAT(strings_of(terminated), ElementsAre("a"));
  EXPECT_EQ(treadle_tensor_data(counted), nullptr);

  std::array<float, 3> floats{};
  EXPECT_THAT(refusal(treadle_call_set_output(call, 0, view(floats))), HasSubstr("strings"));
  ok(treadle_call_set_input(call, 0, counted));
  ok(treadle_call_run(call, nullptr));
  EXPECT_THAT(strings_of(treadle_call_output(call, 0)),
              ElementsAre(std::string(string, 3), "one", ""));
}

TEST(CApi, VariablesAreSetSavedAndRestored) {
  const ScratchDirectory directory;
  const std::string prefix = directory.path() + "/ckpt";
  const CSession session = module_session("train");
  const char* name = "left";
  float left = 42;
  CTensor value = view(TREADLE_FLOAT32, {}, &left);
  ok(treadle_session_set_variables(session, &name, &value, 1));
  ok(treadle_session_save(session, prefix.c_str()));

  const CSession other = module_session("train");
  EXPECT_EQ(scalar_variable<float>(other, name), 1);
  ok(treadle_session_restore(other, prefix.c_str()));
  EXPECT_EQ(scalar_variable<float>(other, name), 42);
}

TEST(CApi, ATargetRunsForItsEffect) {
  CGraph graph;
  CSession session;
  CTensor x;
  const Sizes sizes = {1, 200};
  const char* feed = "x";
  const char* target = "train";
  ok(treadle_graph_load(TREADLE_MODELS "/checkpoint", &graph));
  ok(treadle_session_new(graph, nullptr, &session));
  ok(treadle_tensor_zeros(TREADLE_FLOAT32, 2, sizes.data(), &x));
  const auto before = scalar_variable<float>(session, "beta1_power");
  ok(treadle_session_run(session, nullptr, 0, &feed, &x, 1, &target, 1, nullptr, nullptr));
  EXPECT_FLOAT_EQ(scalar_variable<float>(session, "beta1_power"), before * 0.9F);
}

TEST(CApi, ARunIsStoppedInEachOfThreeWaysAndChangesNoVariable) {
  const CSession session = module_session("loops");
  int32_t passes = INT32_MAX;
  const CCall call = prepare(session, {"total"}, {"n"});
  ok(treadle_call_set_input(call, 0, view(TREADLE_INT32, {}, &passes)));
  CRunOptions options;
  ok(treadle_run_options_new(&options));

  ok(treadle_run_options_set_timeout(options, 0.01));
  expect(TREADLE_STOPPED, treadle_call_run(call, options));
  ok(treadle_run_options_set_timeout(options, INFINITY));

  int asked = 0;
  const auto at_third = [](void* count) { return ++*static_cast<int*>(count) >= 3 ? 1 : 0; };
  treadle_run_options_set_should_stop(options, at_third, &asked);
  expect(TREADLE_STOPPED, treadle_call_run(call, options));
  EXPECT_GE(asked, 3);
  treadle_run_options_set_should_stop(options, nullptr, nullptr);

  {
    const std::jthread stopper([&] { treadle_run_options_stop(options); });
    expect(TREADLE_STOPPED, treadle_call_run(call, options));
  }
  EXPECT_EQ(scalar_variable<float>(session, "left"), 1);
  passes = 2;
  ok(treadle_call_run(call, nullptr));
  EXPECT_EQ(scalar_variable<float>(session, "left"), 1.5);
}

TEST(CApi, OptionsReachTheSession) {
  CGraph graph;
  ok(treadle_graph_parse(kGraph.data(), kGraph.size(), &graph));
  const auto refusal_with = [&](const auto& set) {
    CSessionOptions options;
    CSession session;
    ok(treadle_session_options_new(&options));
    set(options);
    return refusal(treadle_session_new(graph, options, &session));
  };
  using Options = treadle_session_options*;
  EXPECT_THAT(refusal_with([](Options o) { treadle_session_options_set_inter_op(o, -2); }),
              HasSubstr("-2"));
  EXPECT_THAT(refusal_with([](Options o) { treadle_session_options_set_intra_op(o, -3); }),
              HasSubstr("-3"));
  EXPECT_THAT(refusal_with([](Options o) { ok(treadle_session_options_set_device(o, "tpu")); }),
              HasSubstr("tpu"));
  EXPECT_THAT(refusal_with([](Options o) { ok(treadle_session_options_set_precision(o, "int3")); }),
              HasSubstr("int3"));

  CSessionOptions options;
  ok(treadle_session_options_new(&options));
  treadle_session_options_set_memory_limit(options, 1024);
  const CSession session = small_session(options);
  EXPECT_STREQ(treadle_session_device(session), "cpu");
  std::vector<float> x(1 << 20);
  const CCall call = prepare(session, {"negated"}, {"x"});
  ok(treadle_call_set_input(call, 0, view(x)));
  EXPECT_THAT(refusal(treadle_call_run(call, nullptr)), HasSubstr("limit"));
}

TEST(CApi, BadArgumentsAreNamedAndMakeNoHandle) {
  const CSession session = small_session();
  auto* graph = reinterpret_cast<treadle_graph*>(8);
  EXPECT_THAT(refusal(treadle_graph_load("absent.pb", &graph)), HasSubstr("absent.pb"));
  EXPECT_EQ(graph, nullptr);
  EXPECT_THAT(refusal(treadle_graph_load(nullptr, &graph)), HasSubstr("'path'"));
  EXPECT_THAT(refusal(treadle_graph_load(kModule, nullptr)), HasSubstr("last argument"));
  EXPECT_THAT(refusal(treadle_graph_parse(nullptr, 5, &graph)), HasSubstr("'bytes'"));
  EXPECT_THAT(refusal(treadle_call_run(nullptr, nullptr)), HasSubstr("'call'"));

  CTensor tensor;
  const int64_t negative = -1;
  std::array<float, 2> x{};
  EXPECT_THAT(refusal(treadle_tensor_zeros(TREADLE_FLOAT32, -1, nullptr, &tensor)),
              HasSubstr("rank"));
  EXPECT_THAT(refusal(treadle_tensor_zeros(TREADLE_FLOAT32, 1, nullptr, &tensor)),
              HasSubstr("'sizes'"));
  refusal(treadle_tensor_zeros(TREADLE_FLOAT32, 1, &negative, &tensor));
  refusal(treadle_tensor_view(TREADLE_FLOAT32, 0, nullptr, nullptr, &tensor));
  refusal(treadle_tensor_view(TREADLE_STRING, 0, nullptr, x.data(), &tensor));

  const char* name = "negated";
  treadle_tensor* none = nullptr;
  auto* result = reinterpret_cast<treadle_tensor*>(8);
  EXPECT_THAT(refusal(treadle_session_run(session, &name, 1, &name, &none, 1, nullptr, 0, nullptr,
                                          &result)),
              HasSubstr("item 0 of the argument 'inputs'"));
  EXPECT_EQ(result, nullptr);

  CRunOptions options;
  ok(treadle_run_options_new(&options));
  refusal(treadle_run_options_set_timeout(options, NAN));
  refusal(treadle_run_options_set_timeout(options, -1));
}

TEST(CApi, EachAllocationFailingInTurnIsAStatusAndLeaksNothing) {
  treadle_set_num_threads(1);
  // The code of the first failure. The last step always has one, and so makes a message.
  const auto attempt = [] {
    std::array<float, 2> x{1, 2};
    const int64_t size = x.size();
    const char* feed = "x";
    const char* fetch = "negated";
    CGraph graph;
    CSession session;
    CTensor input;
    CTensor result;
    CCall call;
    treadle_status* status = treadle_graph_parse(kGraph.data(), kGraph.size(), &graph);
    const auto then = [&](const auto& function, auto... arguments) {
      if (status == nullptr) status = function(arguments...);
    };
    then(treadle_session_new, +graph, nullptr, &session);
    then(treadle_tensor_view, TREADLE_FLOAT32, 1, &size, x.data(), &input);
    then(treadle_session_run, +session, &fetch, 1, &feed, &input, 1, nullptr, 0, nullptr, &result);
    then(treadle_session_prepare, +session, &fetch, 1, &feed, 1, nullptr, 0, &call);
    then(treadle_call_set_input, +call, 0, +result);
    then(treadle_call_set_output, +call, 0, +result);
    then(treadle_call_run, +call, nullptr);
    then(treadle_call_set_input, +call, 1, +result);
    const int code = treadle_status_code(status);
    treadle_status_free(status);
    return code;
  };
  ASSERT_EQ(attempt(), TREADLE_ERROR);
  const int64_t live = allocations().live;
  int64_t allocation = 0;
  for (;; ++allocation) {
    const int64_t failed = allocations().failed;
    fail_allocation_after(allocation);
    const int code = attempt();
    stop_failing_allocations();
    if (allocations().failed == failed) break;
    EXPECT_NE(code, TREADLE_OK);
  }
  EXPECT_GT(allocation, 50);
  EXPECT_LE(allocations().live, live);
  treadle_set_num_threads(0);
}

}  // namespace
}  // namespace treadle::test
