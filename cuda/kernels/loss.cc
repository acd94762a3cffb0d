#include <fmt/format.h>

#include "cuda/kernels/kernels.h"

namespace treadle::cuda {
namespace {

template <class T>
void run_loss(Stream& stream, const work::SparseLoss& work, const DeviceOperands& operands) {
  stream.run(SparseLossTask<T>{.classes = static_cast<Index>(work.classes),
                               .probabilities = static_cast<const T*>(operands.inputs[0]),
                               .logarithms = static_cast<const T*>(operands.inputs[1]),
                               .labels = static_cast<const int64_t*>(operands.inputs[2]),
                               .losses = static_cast<T*>(operands.outputs[0]),
                               .gradient = static_cast<T*>(operands.outputs[1]),
                               .fault = operands.fault},
             work.rows * work.classes);
}

}  // namespace

bool takes(const work::SparseLoss& work) { return fits({work.rows, work.classes}); }

KernelPtr kernel_for(const work::SparseLoss& work, const Setting& /*setting*/) {
  return kernel_of(
      {.checks = true},
      [work](Stream& stream, const DeviceOperands& operands) {
        (work.dtype == DType::kFloat32 ? run_loss<float> : run_loss<double>)(stream, work,
                                                                             operands);
      },
      [classes = work.classes](Fault fault) {
        return fmt::format("label {} of row {} is out of range for {} classes", value_of(fault),
                           fault.position(), classes);
      });
}

}  // namespace treadle::cuda
