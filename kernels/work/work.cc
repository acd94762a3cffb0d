#include "kernels/work/work.h"

#include "graph/base/fail.h"

namespace treadle {
namespace {

class Offloaded final : public Kernel {
 public:
  Offloaded(Work work, double cost)
      : work_(std::make_shared<const Work>(std::move(work))), cost_(cost) {}

  // It varies so that the planner never runs it to resolve a shape.
  KernelTraits traits() const override { return {.cost = cost_, .varies = true}; }
  std::shared_ptr<const Work> work() const override { return work_; }

  void run(const KernelContext& /*context*/) const override {
    fail("its step was made for a device, but was placed on the CPU");
  }

 private:
  std::shared_ptr<const Work> work_;
  double cost_;
};

}  // namespace

std::unique_ptr<Kernel> make_offloaded_kernel(Work work, double cost) {
  return std::make_unique<Offloaded>(std::move(work), cost);
}

}  // namespace treadle
