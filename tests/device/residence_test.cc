// Feeds, results and variables that stay on the device.
#include <array>

#include "runtime/device/device_tensors.h"
#include "runtime/device/transfers.h"
#include "tests/device/simulation.h"
#include "tests/support/loops.h"
#include "tests/support/random_graph.h"

namespace treadle::test {
namespace {

using testing::HasSubstr;

class Residing : public OnDevice {
 protected:
  Tensor some(const Shape& shape) { return random_tensor(random, DType::kFloat32, shape); }

  // With `shifted`, it starts one element into its memory.
  Tensor up(const Tensor& tensor, bool shifted = false) {
    Tensor copy =
        gpu->allocate({tensor.dtype(), {tensor.elements() + 1}}).part(tensor.shape(), shifted);
    Transfers(&open_device(0)).upload(copy.data(), tensor.data(), tensor.bytes());
    return copy;
  }

  std::shared_ptr<DeviceTensors> gpu = std::make_shared<DeviceTensors>(open_device(0), 0);
};

TEST_F(Residing, AWarmRunCopiesAndAllocatesNothing) {
  const Graph graph = branching_graph(3, 2);
  const Session session = on_device(graph);
  const std::array hosts{some({5, 16}), some({5, 16})};
  const std::array feeds{up(hosts[0]), up(hosts[1])};
  for (int run = 0; run < 8; ++run) {
    device.counts.clear();
    const Tensor y = session.run({"y"}, {{"x", feeds[run % 2]}}, {.results_on_gpu = true})[0];
    if (run >= 4) {
      EXPECT_EQ(take_count("replay"), 1);
      for (const char* call : {"upload", "download", "launch", "allocate"}) {
        EXPECT_EQ(take_count(call), 0) << call;
      }
    }
    ASSERT_EQ(y.gpu(), 0);
    EXPECT_TRUE(identical(gpu->download(y), Session(graph).run({"y"}, {{"x", hosts[run % 2]}})[0]));
  }
}

TEST_F(Residing, RandomGraphsGiveTheCpusBitsWhereverFeedsAndOutputsAre) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    random.seed(seed);
    const int64_t size = random_int(random, 1, 20);
    const auto [graph, fetches] = random_graph(random, size, false);
    device.refused = seed % 3 == 0 ? random() : 0;
    const PreparedCall call = on_device(graph).prepare(fetches, {"x"});
    for (int run = 0; run < 4; ++run) {
      const Tensor x = some({size, size});
      const std::vector<Tensor> want = Session(graph).run(fetches, {{"x", x}});
      const auto anywhere = [&](const Tensor& tensor) {
        return random() % 4 == 0 ? tensor.clone() : up(tensor, random() % 4 == 0);
      };
      std::vector<Tensor> outputs;
      outputs.reserve(want.size());
      for (const Tensor& each : want) {
        outputs.push_back(anywhere(Tensor::zeros(each.dtype(), each.shape())));
      }
      const std::vector<Tensor> given = outputs;
      const Tensor feed = anywhere(x);
      call({&feed, 1}, outputs);
      for (size_t i = 0; i < want.size(); ++i) {
        ASSERT_EQ(outputs[i].data(), given[i].data());
        ASSERT_TRUE(identical(given[i].gpu() ? gpu->download(given[i]) : given[i], want[i]))
            << "seed " << seed;
      }
      ASSERT_TRUE(identical(feed.gpu() ? gpu->download(feed) : feed, x));
    }
  }
}

TEST_F(Residing, AFeedThatDecidesAShapeOrEntersALaterStageComesToTheHost) {
  GraphBuilder b;
  b.add("shaped", "Reshape",
        {b.add("", "Neg", {b.placeholder("x", DType::kFloat32)}),
         b.placeholder("shape", DType::kInt32)});
  b.add("picked", "GatherNd",
        {"x", b.add("", "Where", {b.add("", "Less", {"x", b.add("", "Neg", {"x"})})})});
  const Graph graph = b.build();
  const Session session = on_device(graph);
  const Names fetches{"shaped", "picked", "x"};
  for (const Tensor& shape : {ints({2, 6}), ints({3, 4}), ints({2, 6})}) {
    const Tensor x = some({12});
    const auto got = session.run(fetches, {{"x", up(x)}, {"shape", up(shape)}});
    const auto want = Session(graph).run(fetches, {{"x", x}, {"shape", shape}});
    for (size_t i = 0; i < want.size(); ++i) EXPECT_TRUE(identical(got[i], want[i]));
  }
}

TEST_F(Residing, AStateCanBeFedAndFetchedInOneTensor) {
  const Graph graph = branching_graph(2, 2);
  const Tensor first = some({5, 16});
  Tensor state = up(first);
  on_device(graph).prepare({"y"}, {"x"})({&state, 1}, {&state, 1});
  EXPECT_TRUE(identical(gpu->download(state), Session(graph).run({"y"}, {{"x", first}})[0]));
}

TEST_F(Residing, ARunWaitsForTheStreamThatWritesItsFeed) {
  const Graph graph = branching_graph(1, 1);
  const Tensor x = some({5, 16});
  Tensor feed = up(some({5, 16}));
  std::function<void()> stream = [&] {
    Transfers(&open_device(0)).upload(feed.data(), x.data(), x.bytes());
  };
  EXPECT_TRUE(identical(on_device(graph).run({"y"}, {{"x", feed}}, {.cuda_stream = &stream})[0],
                        Session(graph).run({"y"}, {{"x", x}})[0]));
}

TEST_F(Residing, TheWrongDeviceIsRefused) {
  const Graph graph = branching_graph(1, 1);
  const Tensor x = up(some({5, 16}));
  EXPECT_EQ(error_of([&] { Session(graph).run({"y"}, {{"x", x}}); }),
            "feed 'x': it is on GPU 0, but the session runs on cpu; use device 'cuda:0'");
  EXPECT_THAT(error_of([&] { Session(graph, {.device = "cuda:1"}).run({"y"}, {{"x", x}}); }),
              HasSubstr("runs on cuda:1"));
  EXPECT_THAT(error_of([&] {
                Session(graph).run({"y"}, {{"x", some({5, 16})}}, {.results_on_gpu = true});
              }),
              HasSubstr("need a session on one"));
  EXPECT_THAT(error_of([&] { x.clone(); }), HasSubstr("is on GPU 0"));
  EXPECT_THAT(error_of([&] { x.values<float>(); }), HasSubstr("is on GPU 0"));
}

TEST_F(Residing, ResultsOutliveTheirSessionAndDeadOnesDoNotPileUp) {
  Tensor last;
  {
    const Session session = on_device(branching_graph(1, 1));
    for (int64_t rows = 300; rows > 0; --rows) {
      last = session.run({"y"}, {{"x", Tensor::zeros(DType::kFloat32, {rows, 16})}},
                         {.results_on_gpu = true})[0];
      ASSERT_LT(device.allocated, 10 * 300 * 16 * sizeof(float));
    }
  }
  EXPECT_TRUE(identical(gpu->download(last), Tensor::zeros(DType::kFloat32, {1, 16})));
}

TEST_F(Residing, ADroppedResultIsWrittenAgainOnlyAfterAWaitForTheCallersStream) {
  GraphBuilder b;
  b.add("y", "Tanh", {b.placeholder("x", DType::kFloat32)});
  b.add("step", "Assign", {b.add("w", "VariableV2", {}, {{"dtype", DType::kFloat32}}), "y"});
  const Session session = on_device(b.build());
  Tensor result = session.run({"y"}, {{"x", some({8})}}, {.results_on_gpu = true})[0];
  const Tensor want = gpu->download(result);
  const Tensor still_read = Tensor::gpu_view(DType::kFloat32, {8}, result.data(), 0);
  result = {};
  session.run({}, {{"x", some({8})}}, {.targets = {"step"}});
  Tensor read;
  std::function<void()> stream = [&] { read = gpu->download(still_read); };
  result =
      session.run({"y"}, {{"x", some({8})}}, {.cuda_stream = &stream, .results_on_gpu = true})[0];
  EXPECT_EQ(result.data(), still_read.data());
  EXPECT_TRUE(identical(read, want));
}

TEST_F(Residing, TrainingMovesOnlyTheBatchAndAFailedStepChangesNothing) {
  GraphBuilder b;
  b.placeholder("x", DType::kFloat32);
  for (const char* name : {"w", "v", "frozen"}) {
    b.add(name, "VariableV2", {}, {{"dtype", DType::kFloat32}});
  }
  b.add("y", "Tanh", {b.add("", "MatMul", {b.add("", "MatMul", {"x", "frozen"}), "w"})});
  b.add("step", "NoOp",
        {"^" + b.add("", "Assign", {"w", b.add("", "AddV2", {"y", "v"})}),
         "^" + b.add("", "Assign", {"v", b.add("", "Mul", {"y", "y"})})});
  const Graph graph = b.build();
  const Session cpu(graph);
  const Session session = on_device(graph);
  const Session::Feeds values{{"w", some({8, 8})}, {"v", some({8, 8})}, {"frozen", some({8, 8})}};
  cpu.set_variables(values);
  session.set_variables(values);
  for (int step = 0; step < 10; ++step) {
    const Session::Feeds feeds{{"x", some({8, 8})}};
    cpu.run({}, feeds, {.targets = {"step"}});
    device.counts.clear();
    session.run({}, feeds, {.targets = {"step"}});
    EXPECT_EQ(take_count("bytes uploaded"), feeds[0].second.bytes());
    EXPECT_EQ(take_count("download"), 0);
    if (step < 6) continue;
    EXPECT_EQ(take_count("replay"), 1);
    EXPECT_EQ(take_count("allocate") + take_count("launch"), 0);
  }
  device.kernels_until_failure = 3;
  EXPECT_THROW(session.run({}, {{"x", some({8, 8})}}, {.targets = {"step"}}), Error);
  for (const char* name : {"w", "v"}) {
    EXPECT_TRUE(identical(session.variable(name), cpu.variable(name)));
  }
}

}  // namespace
}  // namespace treadle::test
