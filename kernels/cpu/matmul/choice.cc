#include "kernels/cpu/base/composite.h"
#include "kernels/cpu/base/kernel_for.h"
#include "kernels/cpu/matmul/algorithms.h"

namespace treadle {

bool takes_epilogue(const work::Matmul& work) {
  const simd::MatmulMicrokernels microkernels = simd::matmul_microkernels(work.dtype);
  return !prefers_dots(work, microkernels) &&
         MatmulBlocking(work, microkernels).partitions.count == 1;
}

KernelPtr kernel_for(const work::Matmul& work) {
  const simd::MatmulMicrokernels microkernels = simd::matmul_microkernels(work.dtype);
  if (prefers_dots(work, microkernels)) return make_dot_matmul(work, microkernels);
  const MatmulBlocking blocking(work, microkernels);
  KernelPtr tiled = make_tiled_matmul(work, blocking, microkernels);
  if (blocking.partitions.count == 1) return tiled;
  const TensorType partial{work.dtype, {blocking.partitions.count, work.batch * work.m * work.n}};
  return in_sequence(std::move(tiled), partial.bytes(),
                     kernel_for(work::Reduce{Reducer::kAdd, work.dtype, {partial.shape, 0}}));
}

}  // namespace treadle
