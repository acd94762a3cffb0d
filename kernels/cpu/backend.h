#pragma once

#include "kernels/cpu/base/kernel.h"
#include "kernels/work/backend.h"

namespace treadle {

// It has no state, so anyone may make one.
class CpuBackend final : public WorkSupport, public Backend<Kernel> {
 public:
  bool supports(const Work& work) const override;
  KernelPtr make_kernel(const Work& work, const KernelOptions& options) override;
};

}  // namespace treadle
