// cuDNN's convolutions. Every descriptor goes to the real library, with a description of a GPU in
// place of the handle. Only the execution of a plan happens here.
#include <dlfcn.h>

#include <Eigen/Core>
#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>

#include "tests/cuda/simulator/strided.h"

#define REAL(function) reinterpret_cast<decltype(&(function))>(dlsym(RTLD_NEXT, #function))

namespace treadle::simulator {
namespace {

using Handle = cudnnBackendDescriptor_t;

constexpr std::string_view kH100 = R"({"deviceName": "H100", "deviceVer": 900, "driverVer": 13000,
  "cudaDeviceId": 0, "pciDeviceId": 0, "isTccDriver": 0, "supportCoopLaunch": 1, "warpSize": 32,
  "multiProcessorCount": 132, "maxCtasPerSM": 32, "maxThreadsPerSM": 2048, "maxThreadsPerBlock": 1024,
  "maxBlockSize": [1024, 1024, 64], "maxGridSize": [2147483647, 65535, 65535],
  "maxRegistersPerSM": 65536, "regsPerBlock": 65536, "maxSharedMemoryPerBlock": 49152,
  "maxSharedMemoryPerBlockOptin": 232448, "reservedSharedMemoryPerBlock": 1024,
  "totalGlobalMem": 85000000000, "l2CacheSize": 52428800, "smClockRateKHz": 1980000,
  "memClockRateKHz": 2619000})";

cudnnStatus_t name_gpu(Handle descriptor, cudnnBackendAttributeName_t name) {
  static Handle gpu = [] {
    Handle made = nullptr;
    cudnnBackendCreateDescriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &made);
    REAL(cudnnBackendSetAttribute)
    (made, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, kH100.size(), kH100.data());
    require(REAL(cudnnBackendFinalize)(made) == CUDNN_STATUS_SUCCESS,
            "cuDNN can plan without a GPU");
    return made;
  }();
  return REAL(cudnnBackendSetAttribute)(descriptor, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                                        static_cast<void*>(&gpu));
}

// cuDNN wants no more room than an attribute can fill.
template <class T>
std::vector<T> get(Handle descriptor, cudnnBackendAttributeName_t name,
                   cudnnBackendAttributeType_t type, int64_t most = 1) {
  std::vector<T> values(most);
  int64_t count = 0;
  require(cudnnBackendGetAttribute(descriptor, name, type, most, &count,
                                   static_cast<void*>(values.data())) == CUDNN_STATUS_SUCCESS,
          "descriptors are finalized before they are used");
  values.resize(count);
  return values;
}

Numbers numbers(Handle descriptor, cudnnBackendAttributeName_t name, int64_t most = 1) {
  return get<int64_t>(descriptor, name, CUDNN_TYPE_INT64, most);
}

// Descriptors that the plug-in keeps for as long as the plan.
struct Convolution {
  enum Result : uint8_t { kInput, kFilter, kOutput } result = kOutput;
  std::array<Handle, 3> tensors{};  // in that order
  Handle window = nullptr;
  bool tf32 = false;
};

thread_local Convolution described;  // the one that the thread is planning
thread_local Handle latest_graph;
thread_local Numbers ids;  // these three of its latest variant pack, which cannot be read back
thread_local std::vector<void*> addresses;
thread_local void* latest_workspace;
std::mutex planning;
auto& plans = *new std::map<Handle, Convolution>;

void note_engine(Handle plan, Handle configuration) {
  Handle engine = nullptr;
  int64_t count = 0;
  cudnnBackendCreateDescriptor(CUDNN_BACKEND_ENGINE_DESCRIPTOR, &engine);
  cudnnBackendGetAttribute(configuration, CUDNN_ATTR_ENGINECFG_ENGINE,
                           CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &count, static_cast<void*>(&engine));
  const auto notes =
      get<cudnnBackendNumericalNote_t>(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                       CUDNN_TYPE_NUMERICAL_NOTE, CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  cudnnBackendDestroyDescriptor(engine);
  require(std::ranges::count(notes, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC) == 0,
          "engines are deterministic");
  described.tf32 = std::ranges::count(notes, CUDNN_NUMERICAL_NOTE_TENSOR_CORE) > 0;
  const std::lock_guard lock(planning);
  plans[plan] = described;
}

void note_link(Handle descriptor, cudnnBackendAttributeName_t name, Handle other) {
  const auto as_result = [&](Convolution::Result result) {
    described.result = result;
    described.window = other;
  };
  switch (name) {
    case CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC: return as_result(Convolution::kOutput);
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC: return as_result(Convolution::kInput);
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC:
      return as_result(Convolution::kFilter);
    case CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X:
      described.tensors[Convolution::kInput] = other;
      break;
    case CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW:
      described.tensors[Convolution::kFilter] = other;
      break;
    case CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY:
    case CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY:
      described.tensors[Convolution::kOutput] = other;
      break;
    case CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG: return note_engine(descriptor, other);
    default: break;
  }
}

using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

// Part of a tensor as a matrix, whose columns are consecutive channels.
struct Part {
  std::vector<const float*> rows;
  int64_t columns, stride;
};

// With one tap of one group, the pixels that read no padding have y = x w'. Of the three, two give
// the third.
void add_product(const Convolution& what, const std::array<Part, 3>& parts, const float* target,
                 std::vector<double>& sums) {
  const auto read = [&](Convolution::Result which) -> Matrix {
    const Part& part = parts[which];
    return Matrix::NullaryExpr(std::ssize(part.rows), part.columns, [&](int64_t i, int64_t j) {
      const float value = part.rows[i][j * part.stride];
      return double{what.tf32 ? as_tf32(value) : value};
    });
  };
  using enum Convolution::Result;
  const Matrix left = read(what.result == kOutput ? kInput : kOutput);
  const Matrix right = read(what.result == kFilter ? kInput : kFilter);
  Matrix product;
  if (what.result == kOutput) product.noalias() = left * right.transpose();
  if (what.result == kInput) product.noalias() = left * right;
  if (what.result == kFilter) product.noalias() = left.transpose() * right;
  const Part& part = parts[what.result];
  for (int64_t i = 0; i < product.rows(); ++i) {
    for (int64_t j = 0; j < part.columns; ++j) {
      sums.at(part.rows[i] + j * part.stride - target) += product(i, j);
    }
  }
}

void convolve(const Convolution& what, const std::array<Strided, 3>& tensors,
              const Sliding& window) {
  const Strided &x = tensors[0], &w = tensors[1], &y = tensors[2];
  const int64_t groups = x.channels / w.channels, group_outputs = y.channels / groups;
  const Strided& target = tensors[what.result];
  std::vector<double> sums(target.batch * target.channels * target.pixels());
  // A plane of one image at a time keeps the matrices small.
  for_each_place({y.batch, y.sizes[0], groups}, [&](const Place& plane) {
    const int64_t n = plane[0], first_output = plane[2] * group_outputs;
    for_each_place(window.taps, [&](const Place& tap) {
      Part inputs{{}, w.channels, x.channel_stride}, weights{{}, w.channels, w.channel_stride};
      Part outputs{{}, group_outputs, y.channel_stride};
      for_each_place({1, y.sizes[1], y.sizes[2]}, [&](Place p) {
        p[0] = plane[1];
        if (const std::optional<Place> source = window.source(p, tap, x)) {
          inputs.rows.push_back(&x.at(n, plane[2] * w.channels, *source));
          outputs.rows.push_back(&y.at(n, first_output, p));
        }
      });
      for (int64_t k = 0; k < group_outputs; ++k) {
        weights.rows.push_back(&w.at(first_output + k, 0, tap));
      }
      add_product(what, {std::move(inputs), std::move(weights), std::move(outputs)}, target.data,
                  sums);
    });
  });
  std::ranges::copy(sums, target.data);
}

}  // namespace

SIMULATED cudnnStatus_t cudnnBackendSetAttribute(Handle descriptor,
                                                 cudnnBackendAttributeName_t name,
                                                 cudnnBackendAttributeType_t type, int64_t count,
                                                 const void* values) {
  const auto* integers = static_cast<const int64_t*>(values);
  const auto* pointers = static_cast<void* const*>(values);
  if (name == CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS) ids.assign(integers, integers + count);
  if (name == CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS) addresses.assign(pointers, pointers + count);
  if (name == CUDNN_ATTR_VARIANT_PACK_WORKSPACE) latest_workspace = *pointers;
  require(name != CUDNN_ATTR_CONVOLUTION_CONV_MODE ||
              *static_cast<const cudnnConvolutionMode_t*>(values) == CUDNN_CROSS_CORRELATION,
          "filters are not flipped");
  if (name == CUDNN_ATTR_OPERATIONGRAPH_HANDLE) {
    latest_graph = descriptor;
    return CUDNN_STATUS_SUCCESS;
  }
  if (name == CUDNN_ATTR_EXECUTION_PLAN_HANDLE) {
    return name_gpu(descriptor, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP);
  }
  if (name == CUDNN_ATTR_ENGINEHEUR_MODE) name_gpu(descriptor, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP);
  if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) note_link(descriptor, name, *pointers);
  if (name == CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG && is_simulating("choosy cuDNN")) {
    return CUDNN_STATUS_SUCCESS;  // and so the plan cannot be finalized
  }
  return REAL(cudnnBackendSetAttribute)(descriptor, name, type, count, values);
}

// The plug-in passes over what cuDNN turns down, which must not hide a wrong description.
SIMULATED cudnnStatus_t cudnnBackendFinalize(Handle descriptor) {
  const cudnnStatus_t status = REAL(cudnnBackendFinalize)(descriptor);
  if (descriptor == latest_graph) {
    require(status == CUDNN_STATUS_SUCCESS, "cuDNN accepts each convolution, with its shapes");
    note_call("cuDNN");
    latest_graph = nullptr;
  }
  return status;
}

// The real library has by now refused any output of another shape than the one that it computes.
SIMULATED cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, Handle plan,
                                            Handle /*operands*/) {
  const Convolution what = (std::lock_guard(planning), plans.at(plan));
  const auto tensor = [&](Handle form) {
    const auto id = std::ranges::find(ids, numbers(form, CUDNN_ATTR_TENSOR_UNIQUE_ID)[0]);
    return Strided(numbers(form, CUDNN_ATTR_TENSOR_DIMENSIONS, 5),
                   numbers(form, CUDNN_ATTR_TENSOR_STRIDES, 5), addresses.at(id - ids.begin()));
  };
  const std::array tensors{tensor(what.tensors[0]), tensor(what.tensors[1]),
                           tensor(what.tensors[2])};
  const Sliding window{
      tensors[Convolution::kFilter].sizes,
      spatial(numbers(what.window, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, 3), 0, 0),
      spatial(numbers(what.window, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, 3), 0, 1),
      spatial(numbers(what.window, CUDNN_ATTR_CONVOLUTION_DILATIONS, 3), 0, 1)};
  require(handle->stream != nullptr, "cuDNN has a stream");
  const size_t bytes = numbers(plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE)[0];
  void* workspace = latest_workspace;
  if (bytes > 0) require_on_device(workspace, bytes, 128);
  if (is_simulating("refused launches")) return CUDNN_STATUS_NOT_SUPPORTED;
  if (is_simulating("failing libraries")) return CUDNN_STATUS_EXECUTION_FAILED;
  enqueue([=] {
    if (bytes > 0) std::memset(workspace, 0xff, bytes);
    convolve(what, tensors, window);
  });
  return CUDNN_STATUS_SUCCESS;
}

}  // namespace treadle::simulator
