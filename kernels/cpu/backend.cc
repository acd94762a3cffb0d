#include "kernels/cpu/backend.h"

#include <algorithm>

#include "graph/base/fail.h"
#include "kernels/cpu/base/kernel_for.h"
#include "kernels/cpu/elementwise/loops.h"

namespace treadle {
namespace {

// The kernels that have no place for an epilogue know no strides either.
bool is_dense(const work::Matmul& work) { return work.is_dense(); }
bool is_dense(const work::Convolution& work) { return work.geometry.target_pitch == 0; }

}  // namespace

// Batch norm is left to maps and reductions, which fuse with their neighbours.
bool CpuBackend::supports(const Work& work) const {
  return std::visit(
      []<class What>(const What& what) {
        if constexpr (std::is_same_v<What, work::Map>) {
          return find_loop(what.function, what.operand, what.result) != nullptr;
        } else if constexpr (std::is_same_v<What, work::Pipeline>) {
          return std::ranges::all_of(what.stages, runs_in_bands, &work::PipelineStage::work);
        } else if constexpr (requires { what.epilogue; }) {
          return (what.epilogue.size == 0 && is_dense(what)) || takes_epilogue(what);
        } else {
          return !std::is_same_v<What, work::BatchNorm>;
        }
      },
      work);
}

KernelPtr CpuBackend::make_kernel(const Work& work, const KernelOptions& options) {
  return std::visit(
      [&](const auto& what) -> KernelPtr {
        if constexpr (requires { kernel_for(what, options); }) return kernel_for(what, options);
        if constexpr (requires { kernel_for(what); }) return kernel_for(what);
        fail("the CPU has no kernel for its work");
      },
      work);
}

}  // namespace treadle
