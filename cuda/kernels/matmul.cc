#include <algorithm>

#include "cuda/kernels/fused.h"
#include "graph/base/interval.h"

namespace treadle::cuda {
namespace {

// cuBLAS's manual allows no batch stride of 0, so operands that broadcast are given by address.
bool has_strides(const MatmulGeometry& g) {
  return g.a_index.matrices() == g.batch && g.b_index.matrices() == g.batch;
}

// It cannot see such addresses, and so takes them to be aligned to 16 bytes if k is a multiple
// of 8.
bool suits_cublas(const MatmulGeometry& g, size_t alignment) {
  const size_t result_bytes = g.m * g.n * size_of(g.dtype);
  return is_floating(g.dtype) &&
         (has_strides(g) || g.k % 8 != 0 || (alignment | result_bytes) % 16 == 0);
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
KernelPtr cublas_kernel(const MatmulGeometry& g, cudaDataType type,
                        cublasComputeType_t arithmetic) {
  const size_t bytes = workspace_for(g);
  const size_t list_bytes = has_strides(g) ? 0 : 3 * g.batch * sizeof(void*);
  return kernel_of({bytes + list_bytes}, [=](Stream& stream, const DeviceOperands& operands) {
    const auto m = static_cast<int>(g.m), n = static_cast<int>(g.n), k = static_cast<int>(g.k);
    const cublasOperation_t a_form = g.transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N;
    const cublasOperation_t b_form = g.transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N;
    const int a_row = g.transpose_a ? m : k;
    const int b_row = g.transpose_b ? k : n;
    const T one = 1;
    const T zero = 0;
    cublasHandle_t handle = stream.cublas();
    TREADLE_CHECKED(cublasSetWorkspace, handle, operands.workspace, bytes);
    auto* const a = static_cast<char*>(operands.inputs[0]);
    auto* const b = static_cast<char*>(operands.inputs[1]);
    auto* const c = static_cast<char*>(operands.outputs[0]);
    const auto count = static_cast<int>(g.batch);
    if (count == 1) {
      TREADLE_CHECKED(cublasGemmEx, handle, b_form, a_form, n, m, k, &one, b, type, b_row, a, type,
                      a_row, &zero, c, type, n, arithmetic, CUBLAS_GEMM_DEFAULT);
    } else if (has_strides(g)) {
      TREADLE_CHECKED(cublasGemmStridedBatchedEx, handle, b_form, a_form, n, m, k, &one, b, type,
                      b_row, g.k * g.n, a, type, a_row, g.m * g.k, &zero, c, type, n, g.m * g.n,
                      count, arithmetic, CUBLAS_GEMM_DEFAULT);
    } else {
      auto* const list = reinterpret_cast<void**>(Workspace::part(operands, bytes));
      stream.run(AddressTask{g, a, b, c, list}, count);
      TREADLE_CHECKED(cublasGemmBatchedEx, handle, b_form, a_form, n, m, k, &one, list + g.batch,
                      type, b_row, list, type, a_row, &zero, list + 2 * g.batch, type, n, count,
                      arithmetic, CUBLAS_GEMM_DEFAULT);
    }
  });
}

}  // namespace

bool takes(const work::Matmul& work) {
  return fits({work.m, work.k}) && fits({work.k, work.n}) && fits({work.batch, work.m, work.n});
}

KernelPtr kernel_for(const work::Matmul& work, const Setting& setting) {
  if (const auto own = own_product(work, setting, setting.multiprocessors)) {
    return generated_kernel(*own, setting);
  }
  if (suits_cublas(work, setting.alignment)) {
    if (work.dtype == DType::kFloat64) {
      return cublas_kernel<double>(work, CUDA_R_64F, CUBLAS_COMPUTE_64F);
    }
    return cublas_kernel<float>(work, CUDA_R_32F,
                                setting.allow_bfloat16 ? CUBLAS_COMPUTE_32F_FAST_16BF
                                : setting.allow_tf32   ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                       : CUBLAS_COMPUTE_32F);
  }
  return kernel_of({}, [work](Stream& stream, const DeviceOperands& operands) {
    const MatmulTask task{work, operands.inputs[0], operands.inputs[1], operands.outputs[0]};
    stream.run(task, work.batch * task.bands() * work.n);
  });
}

}  // namespace treadle::cuda
