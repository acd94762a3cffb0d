#include "cuda/cudnn/engine.h"

#include <algorithm>
#include <array>

namespace treadle::cuda {
namespace {

using Result = work::Convolution::Result;

constexpr std::array<int64_t, 3> kTensorIds{'x', 'w', 'y'};
constexpr cudnnDataType_t kFloat = CUDNN_DATA_FLOAT;

// Each direction has names of its own for the same attributes.
struct OperationNames {
  cudnnBackendDescriptorType_t type;
  cudnnBackendAttributeName_t alpha, beta, window, input, filter, output;
};

OperationNames names_for(Result result) {
  switch (result) {
    case Result::kOutput:
      return {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
              CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
              CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA,
              CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
              CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
              CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
              CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y};
    case Result::kInputGradient:
      return {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY};
    case Result::kFilterGradient: break;
  }
  return {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY};
}

Descriptor tensor_of(const Layout& layout, int64_t id) {
  Descriptor tensor(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
  tensor.set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, &kFloat);
  tensor.set(CUDNN_ATTR_TENSOR_DIMENSIONS, layout.sizes);
  tensor.set(CUDNN_ATTR_TENSOR_STRIDES, layout.strides);
  tensor.set(CUDNN_ATTR_TENSOR_UNIQUE_ID, id);
  tensor.set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, int64_t{kCudnnAlignment});
  tensor.finalize();
  return tensor;
}

Descriptor window_of(const CudnnConvolution& convolution) {
  constexpr cudnnConvolutionMode_t kUnflipped = CUDNN_CROSS_CORRELATION;
  Descriptor window(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
  window.set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, &kFloat);
  window.set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, &kUnflipped);
  window.set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, std::ssize(convolution.pads));
  window.set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, convolution.pads);
  window.set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, convolution.pads);
  window.set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, convolution.strides);
  window.set(CUDNN_ATTR_CONVOLUTION_DILATIONS, convolution.dilations);
  window.finalize();
  return window;
}

// The last is the operation, which refers to the others.
std::vector<Descriptor> operation_of(const CudnnConvolution& convolution) {
  const OperationNames names = names_for(convolution.result);
  std::vector<Descriptor> parts;
  Descriptor operation(names.type);
  operation.set(names.input, parts.emplace_back(tensor_of(convolution.input, kTensorIds[0])));
  operation.set(names.filter, parts.emplace_back(tensor_of(convolution.filter, kTensorIds[1])));
  operation.set(names.output, parts.emplace_back(tensor_of(convolution.output, kTensorIds[2])));
  operation.set(names.window, parts.emplace_back(window_of(convolution)));
  operation.set(names.alpha, CUDNN_TYPE_FLOAT, &kOne);
  operation.set(names.beta, CUDNN_TYPE_FLOAT, &kZero);
  operation.finalize();
  parts.push_back(std::move(operation));
  return parts;
}

bool has_our_numerics(const Descriptor& engine, bool allow_tf32) {
  std::array<cudnnBackendNumericalNote_t, CUDNN_NUMERICAL_NOTE_TYPE_COUNT> notes{};
  const int64_t count = engine.get(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                                   notes.data(), notes.size());
  // Of the other notes, FFT and Winograd lose digits, and spread NaN beyond its windows.
  return count <= std::ssize(notes) &&
         std::all_of(notes.begin(), notes.begin() + count, [&](cudnnBackendNumericalNote_t note) {
           return note == CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP ||
                  (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && allow_tf32);
         });
}

// That would take seconds for each plan.
bool needs_compiling(const Descriptor& engine) {
  std::array<cudnnBackendBehaviorNote_t, CUDNN_BEHAVIOR_NOTE_TYPE_COUNT> notes;
  notes.fill(CUDNN_BEHAVIOR_NOTE_TYPE_COUNT);
  engine.get(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE, notes.data(), notes.size());
  return std::ranges::count(notes, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) > 0;
}

bool is_shunned(const Descriptor& engine, const CudnnConvolution& convolution) {
  const int64_t index = engine.integer(CUDNN_ATTR_ENGINE_GLOBAL_INDEX);
  // Engine 0 takes any problem and is cuDNN's last resort, but may be offered before better ones.
  if (index == 0) return true;
  // PyTorch's errata have engine 23 giving wrong results in three dimensions.
  return index == 23 && convolution.pads.size() == 3 &&
         (convolution.result == Result::kInputGradient ||
          (convolution.result == Result::kOutput && cudnnGetVersion() < 91500));
}

// Enough for an engine that turns all three tensors to another layout, but not for im2col.
int64_t most_workspace(const CudnnConvolution& convolution) {
  int64_t elements = 0;
  for (const Layout* tensor : {&convolution.input, &convolution.filter, &convolution.output}) {
    elements += tensor->sizes[0] * tensor->strides[0];
  }
  return 4 * elements * int64_t{sizeof(float)} + (1 << 20);
}

std::vector<Descriptor> offers_for(const Descriptor& graph, cudnnBackendHeurMode_t mode) {
  Descriptor heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristics.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph);
  heuristics.set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, &mode);
  if (!heuristics.try_to_finalize()) return {};
  const int64_t count =
      heuristics.get(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, nullptr, 0);
  return heuristics.descriptors(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                                count);
}

}  // namespace

Engine::Engine(const Context& context, std::vector<Descriptor> descriptors)
    : context_(context),
      descriptors_(std::move(descriptors)),
      workspace_bytes_(descriptors_.back().integer(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE)) {}

Engine::~Engine() {
  const auto lock = lock_out_captures();
  context_.if_alive([&] {
    while (!descriptors_.empty()) descriptors_.pop_back();
  });
}

bool Engine::run(cudnnHandle_t handle, void* input, void* filter, void* output,
                 void* workspace) const {
  const std::array addresses{input, filter, output};
  if (workspace_bytes_ == 0) workspace = nullptr;
  Descriptor operands(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  operands.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, kTensorIds);
  operands.set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR,
               static_cast<const void*>(addresses.data()), addresses.size());
  operands.set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR,
               static_cast<const void*>(&workspace));
  operands.finalize();
  const std::lock_guard lock(launching_);
  return TREADLE_SUPPORTED(cudnnBackendExecute, handle, descriptors_.back().handle(),
                           operands.handle());
}

std::unique_ptr<Engine> EngineFinder::find(const CudnnConvolution& convolution, bool allow_tf32) {
  const std::lock_guard lock(finding_);
  if (handle_.get() == nullptr) {
    handle_.create([](cudnnHandle_t* handle) { TREADLE_CHECKED(cudnnCreate, handle); });
  }
  cudnnHandle_t handle = handle_.get();
  std::vector<Descriptor> parts = operation_of(convolution);
  Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  graph.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, parts.back());
  graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, static_cast<const void*>(&handle));
  if (!graph.try_to_finalize()) return nullptr;

  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    for (Descriptor& offer : offers_for(graph, mode)) {
      const auto engine =
          offer.descriptors(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1);
      if (engine.empty() || !has_our_numerics(engine[0], allow_tf32) ||
          needs_compiling(engine[0]) || is_shunned(engine[0], convolution)) {
        continue;
      }
      Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
      plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE,
               static_cast<const void*>(&handle));
      plan.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, offer);
      if (!plan.try_to_finalize() ||
          plan.integer(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE) > most_workspace(convolution)) {
        continue;
      }
      for (Descriptor* part : {&graph, &offer, &plan}) parts.push_back(std::move(*part));
      return std::make_unique<Engine>(handle_.context(), std::move(parts));
    }
  }
  return nullptr;
}

}  // namespace treadle::cuda
