// cuBLAS's products, column-major as its manual defines them.
#include <cublas_v2.h>

#include <Eigen/Core>
#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "tests/cuda/simulator/simulator.h"

struct cublasContext {
  cudaStream_t stream = nullptr;
  void* workspace = nullptr;
  size_t workspace_bytes = 0;
};

namespace treadle::simulator {
namespace {

// op(X), of `rows` and `columns`, for each product of a batch.
struct Matrices {
  template <class T>
  T& at(int64_t product, int64_t row, int64_t column) const {
    if (form == CUBLAS_OP_T) std::swap(row, column);
    T* first =
        is_list ? static_cast<T* const*>(data)[product] : static_cast<T*>(const_cast<void*>(data));
    return first[product * stride + column * leading + row];
  }

  template <class T>
  void require_valid(int count) const {
    require(rows > 0 && columns > 0 && stride >= 0, "matrices are not empty");
    require(leading >= (form == CUBLAS_OP_T ? columns : rows),
            "a leading dimension spans a column");
    if (is_list) return require_on_device(data, count * sizeof(void*), sizeof(void*));
    const T* last = &at<T>(count - 1, rows - 1, columns - 1);
    require_on_device(data, (last + 1 - static_cast<const T*>(data)) * sizeof(T), sizeof(T));
  }

  const void* data;
  cublasOperation_t form;
  int rows, columns, leading;
  int64_t stride;
  bool is_list = false;  // of each matrix's address
};

float as_bfloat16(float x) {
  return std::bit_cast<float>((std::bit_cast<uint32_t>(x) + 0x8000) & 0xffff0000);
}

template <class T>
void multiply(const cublasContext& handle, const Matrices& a, const Matrices& b, const Matrices& c,
              int count, const void* alpha, const void* beta, cublasComputeType_t arithmetic) {
  for (const Matrices& operand : {a, b, c}) operand.require_valid<T>(count);
  require(*static_cast<const T*>(beta) == 0, "results are not read");
  enqueue([=, scale = *static_cast<const T*>(alpha)] {
    std::memset(handle.workspace, 0xff, handle.workspace_bytes);
    const auto read = [&](T x) -> double {
      if (arithmetic == CUBLAS_COMPUTE_32F_FAST_16BF) return as_bfloat16(static_cast<float>(x));
      return arithmetic == CUBLAS_COMPUTE_32F_FAST_TF32 ? as_tf32(static_cast<float>(x)) : x;
    };
    for (int product = 0; product < count; ++product) {
      for (const Matrices& operand : {a, b, c}) {
        if (!operand.is_list) continue;
        require_on_device(&operand.at<T>(product, 0, 0), sizeof(T) * operand.rows * operand.columns,
                          a.columns % 8 == 0 ? 16 : sizeof(T));
      }
      const auto dense = [&](const Matrices& x) -> Eigen::MatrixXd {
        return Eigen::MatrixXd::NullaryExpr(x.rows, x.columns, [&](int64_t row, int64_t column) {
          return read(x.at<T>(product, row, column));
        });
      };
      const Eigen::MatrixXd sums = dense(a) * dense(b);
      for (int column = 0; column < c.columns; ++column) {
        for (int row = 0; row < c.rows; ++row) {
          c.at<T>(product, row, column) = static_cast<T>(scale * sums(row, column));
        }
      }
    }
  });
}

cublasStatus_t gemm(cublasHandle_t handle, const Matrices& a, const Matrices& b, const Matrices& c,
                    std::array<cudaDataType, 3> types, int count, const void* alpha,
                    const void* beta, cublasComputeType_t arithmetic) {
  const bool wide = arithmetic == CUBLAS_COMPUTE_64F;
  require(std::ranges::count(types, wide ? CUDA_R_64F : CUDA_R_32F) == 3,
          "the types go with the arithmetic");
  require(handle->stream != nullptr && handle->workspace_bytes >= (16 << 10),
          "cuBLAS has a stream and a workspace");
  note_call("cuBLAS");
  if (is_simulating("failing libraries")) return CUBLAS_STATUS_EXECUTION_FAILED;
  (wide ? multiply<double> : multiply<float>)(*handle, a, b, c, count, alpha, beta, arithmetic);
  return CUBLAS_STATUS_SUCCESS;
}

}  // namespace

SIMULATED cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  require_context();
  wait_for_whole_gpu();
  *handle = new cublasContext;
  return CUBLAS_STATUS_SUCCESS;
}

SIMULATED cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  require_context();
  wait_for_whole_gpu();
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

SIMULATED cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  *handle = {stream};  // the manual has this reset the workspace
  return CUBLAS_STATUS_SUCCESS;
}

SIMULATED cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace, size_t bytes) {
  require_on_device(workspace, bytes, 256);
  *handle = {handle->stream, workspace, bytes};
  return CUBLAS_STATUS_SUCCESS;
}

SIMULATED cublasStatus_t cublasGemmStridedBatchedEx(
    cublasHandle_t handle, cublasOperation_t a_form, cublasOperation_t b_form, int m, int n, int k,
    const void* alpha, const void* a, cudaDataType a_type, int lda, long long a_stride,
    const void* b, cudaDataType b_type, int ldb, long long b_stride, const void* beta, void* c,
    cudaDataType c_type, int ldc, long long c_stride, int count, cublasComputeType_t arithmetic,
    cublasGemmAlgo_t /*algorithm*/) {
  require(count == 1 || (a_stride > 0 && b_stride > 0 && c_stride > 0), "no batch stride is 0");
  return gemm(handle, {a, a_form, m, k, lda, a_stride}, {b, b_form, k, n, ldb, b_stride},
              {c, CUBLAS_OP_N, m, n, ldc, c_stride}, {a_type, b_type, c_type}, count, alpha, beta,
              arithmetic);
}

SIMULATED cublasStatus_t cublasGemmBatchedEx(
    cublasHandle_t handle, cublasOperation_t a_form, cublasOperation_t b_form, int m, int n, int k,
    const void* alpha, const void* const* a, cudaDataType a_type, int lda, const void* const* b,
    cudaDataType b_type, int ldb, const void* beta, void* const* c, cudaDataType c_type, int ldc,
    int count, cublasComputeType_t arithmetic, cublasGemmAlgo_t /*algorithm*/) {
  return gemm(handle, {static_cast<const void*>(a), a_form, m, k, lda, 0, true},
              {static_cast<const void*>(b), b_form, k, n, ldb, 0, true},
              {static_cast<const void*>(c), CUBLAS_OP_N, m, n, ldc, 0, true},
              {a_type, b_type, c_type}, count, alpha, beta, arithmetic);
}

SIMULATED cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t a_form,
                                      cublasOperation_t b_form, int m, int n, int k,
                                      const void* alpha, const void* a, cudaDataType a_type,
                                      int lda, const void* b, cudaDataType b_type, int ldb,
                                      const void* beta, void* c, cudaDataType c_type, int ldc,
                                      cublasComputeType_t arithmetic, cublasGemmAlgo_t algorithm) {
  return cublasGemmStridedBatchedEx(handle, a_form, b_form, m, n, k, alpha, a, a_type, lda, 0, b,
                                    b_type, ldb, 0, beta, c, c_type, ldc, 0, 1, arithmetic,
                                    algorithm);
}

}  // namespace treadle::simulator
