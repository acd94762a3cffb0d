#include <algorithm>

#include "cuda/kernels/kernels.h"
#include "graph/base/interval.h"

namespace treadle::cuda {
namespace {

constexpr size_t kMaxCalls = 64;

// Consecutive products whose operands lie at regular strides, which make one call of cuBLAS.
// Its manual asks for strides other than 0, but TensorFlow broadcasts with 0 too.
struct Stretch {
  int64_t first;
  int64_t count = 1;
  int64_t a_step = 0;  // in matrices
  int64_t b_step = 0;
};

// None if there are too many.
std::vector<Stretch> stretches_of(const MatmulGeometry& g) {
  std::vector<Stretch> stretches{{0}};
  for (int64_t product = 1; product < g.batch; ++product) {
    const int64_t a_step = g.a_index(product) - g.a_index(product - 1);
    const int64_t b_step = g.b_index(product) - g.b_index(product - 1);
    Stretch& last = stretches.back();
    if (last.count == 1 ? a_step >= 0 && b_step >= 0
                        : a_step == last.a_step && b_step == last.b_step) {
      last = {last.first, last.count + 1, a_step, b_step};
    } else if (stretches.size() < kMaxCalls) {
      stretches.push_back({product});
    } else {
      return {};
    }
  }
  return stretches;
}

// Left to itself, cuBLAS would allocate inside a capture, and its choices could vary with the other
// streams. Its manual asks for 16 KiB at least and up to 32 MiB, which small products cannot use.
size_t workspace_for(const MatmulGeometry& g) {
  const int64_t elements = g.m * g.k + g.k * g.n + g.m * g.n;
  const int64_t bytes = elements * static_cast<int64_t>(size_of(g.dtype));
  return round_up(std::clamp<int64_t>(bytes, 64 << 10, 32 << 20), DeviceMemory::kAlignment);
}

// cuBLAS reads a row-major matrix as its transpose, so it is asked for c' = b' a'.
template <class T>
KernelPtr cublas_kernel(const MatmulGeometry& g, const std::vector<Stretch>& stretches,
                        cudaDataType type, cublasComputeType_t arithmetic) {
  const size_t bytes = workspace_for(g);
  return kernel_of({bytes}, [=](Stream& stream, const DeviceOperands& operands) {
    const auto m = static_cast<int>(g.m), n = static_cast<int>(g.n), k = static_cast<int>(g.k);
    const cublasOperation_t a_form = g.transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N;
    const cublasOperation_t b_form = g.transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N;
    const int a_row = g.transpose_a ? m : k;
    const int b_row = g.transpose_b ? k : n;
    const T one = 1;
    const T zero = 0;
    cublasHandle_t handle = stream.cublas();
    TREADLE_CHECKED(cublasSetWorkspace, handle, operands.workspace, bytes);
    for (const auto& [first, count, a_step, b_step] : stretches) {
      const T* a = static_cast<const T*>(operands.inputs[0]) + g.a_index(first) * m * k;
      const T* b = static_cast<const T*>(operands.inputs[1]) + g.b_index(first) * k * n;
      T* c = static_cast<T*>(operands.outputs[0]) + first * m * n;
      if (count == 1) {
        TREADLE_CHECKED(cublasGemmEx, handle, b_form, a_form, n, m, k, &one, b, type, b_row, a,
                        type, a_row, &zero, c, type, n, arithmetic, CUBLAS_GEMM_DEFAULT);
      } else {
        TREADLE_CHECKED(cublasGemmStridedBatchedEx, handle, b_form, a_form, n, m, k, &one, b, type,
                        b_row, b_step * k * n, a, type, a_row, a_step * m * k, &zero, c, type, n,
                        g.m * g.n, static_cast<int>(count), arithmetic, CUBLAS_GEMM_DEFAULT);
      }
    }
  });
}

}  // namespace

bool takes(const work::Matmul& work) {
  return fits({work.m, work.k}) && fits({work.k, work.n}) && fits({work.batch, work.m, work.n});
}

KernelPtr kernel_for(const work::Matmul& work, const Setting& setting) {
  if (const auto stretches = stretches_of(work); is_floating(work.dtype) && !stretches.empty()) {
    if (work.dtype == DType::kFloat64) {
      return cublas_kernel<double>(work, stretches, CUDA_R_64F, CUBLAS_COMPUTE_64F);
    }
    return cublas_kernel<float>(
        work, stretches, CUDA_R_32F,
        setting.allow_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F);
  }
  return kernel_of({}, [work](Stream& stream, const DeviceOperands& operands) {
    const MatmulTask task{work, operands.inputs[0], operands.inputs[1], operands.outputs[0]};
    stream.run(task, work.batch * task.bands() * work.n);
  });
}

}  // namespace treadle::cuda
