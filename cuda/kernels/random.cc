#include "cuda/kernels/kernels.h"
#include "graph/base/interval.h"

namespace treadle::cuda {
namespace {

template <class T>
KernelPtr random_kernel(const work::Random& work) {
  return kernel_of({}, [work](Stream& stream, const DeviceOperands& operands) {
    stream.run(RandomTask<T>{work.distribution, static_cast<Index>(work.count),
                             static_cast<const uint64_t*>(operands.inputs[0]),
                             static_cast<const uint64_t*>(operands.inputs[1]), operands.outputs[0]},
               ceil_div(work.count, RandomTask<T>::kGroup));
  });
}

}  // namespace

bool takes(const work::Random& work) {
  return fits({work.count}) && size_of(work.dtype) >= sizeof(float);
}

// A stream's position belongs to the session, and fresh seeds come from the system.
bool takes(const work::KeyAndCounter& work) { return !work.seeds; }

KernelPtr kernel_for(const work::Random& work, const Setting& /*setting*/) {
  return size_of(work.dtype) == sizeof(float) ? random_kernel<float>(work)
                                              : random_kernel<double>(work);
}

KernelPtr kernel_for(const work::KeyAndCounter& /*work*/, const Setting& /*setting*/) {
  return kernel_of({}, [](Stream& stream, const DeviceOperands& operands) {
    stream.run(KeyTask{static_cast<const uint64_t*>(operands.inputs[0]),
                       static_cast<uint64_t*>(operands.outputs[0]),
                       static_cast<uint64_t*>(operands.outputs[1])},
               1);
  });
}

}  // namespace treadle::cuda
