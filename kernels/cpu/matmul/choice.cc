#include "kernels/cpu/base/composite.h"
#include "kernels/cpu/base/kernel_for.h"
#include "kernels/cpu/conv/bfloat16.h"
#include "kernels/cpu/conv/sparse/convolve.h"
#include "kernels/cpu/matmul/algorithms.h"

namespace treadle {
namespace {

constexpr int64_t kCachedBytes = 1 << 20;

// A product is a convolution with one tap, whose positions are its rows.
KernelPtr as_convolution(const work::Matmul& work, const KernelOptions& options) {
  if (work.dtype != DType::kFloat32 || work.batch > 1 || work.transpose_a || work.transpose_b ||
      !work.a_layout.is_dense() || !work.b_layout.is_dense()) {
    return nullptr;
  }
  ConvGeometry conv{
      .in_channels = work.k, .out_channels = work.n, .target_pitch = work.output_layout.pitch};
  conv.window.back() = {.input = work.m, .output = work.m};
  MatmulGeometry in_vectors = work;
  in_vectors.n = round_up(work.n, simd::matmul_microkernels(work.dtype).lanes);
  const double limit = 1.1 * in_vectors.cost();  // which counts only the multiply-adds
  KernelPtr sparse = work.sparse_input ? sparse_convolve(conv, work.epilogue, limit) : nullptr;
  KernelPtr rounded = options.allow_bfloat16 && gains_from_bfloat16(work)
                          ? bfloat16_convolve(conv, work.epilogue, work.sparse_input,
                                              sparse ? sparse->traits().cost : limit)
                          : nullptr;
  return std::move(rounded ? rounded : sparse);
}

}  // namespace

bool gains_from_bfloat16(const work::Matmul& work) {
  // One row is bound by reading the weights, and gains only if they come from beyond the cache.
  return work.m > 1 || work.k * work.n * int64_t{sizeof(float)} > kCachedBytes;
}

bool takes_epilogue(const work::Matmul& work) {
  const simd::MatmulMicrokernels microkernels = simd::matmul_microkernels(work.dtype);
  return !prefers_dots(work, microkernels) && !prefers_strassen(work) &&
         MatmulBlocking(work, microkernels).partitions.count == 1;
}

KernelPtr kernel_for(const work::Matmul& work, const KernelOptions& options) {
  if (KernelPtr cheaper = as_convolution(work, options)) return cheaper;
  const simd::MatmulMicrokernels microkernels = simd::matmul_microkernels(work.dtype);
  // Only tiles know strides. A product that has some is never so deep as to be partitioned.
  if (work.is_dense()) {
    if (work.epilogue.size > 0 && !takes_epilogue(work)) {
      return make_matmul_then_epilogue(work, options);
    }
    if (prefers_dots(work, microkernels)) return make_dot_matmul(work, microkernels);
    if (prefers_strassen(work)) return make_strassen_matmul(work, microkernels);
  }
  const MatmulBlocking blocking(work, microkernels, options.one_thread);
  KernelPtr tiled = make_tiled_matmul(work, blocking, microkernels);
  if (blocking.partitions.count == 1) return tiled;
  const TensorType partial{work.dtype, {blocking.partitions.count, work.batch * work.m * work.n}};
  return in_sequence(std::move(tiled), partial.bytes(),
                     kernel_for(work::Reduce{Reducer::kAdd, work.dtype, {partial.shape, 0}}));
}

}  // namespace treadle
