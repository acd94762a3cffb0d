// Runs the steps of a cell, pass after pass. Between two passes nothing is planned or copied: only
// the addresses of the operands move.
#include <algorithm>

#include "kernels/cpu/backend.h"
#include "kernels/cpu/base/inner_preparation.h"
#include "kernels/cpu/base/kernel_for.h"
#include "kernels/cpu/base/stop_signal.h"
#include "kernels/cpu/scan/addresses.h"
#include "kernels/cpu/scan/skewing.h"

namespace treadle {
namespace {

// Its scratch holds what the addresses need, a table of bases, one of operands, and the scratch of
// the step in hand.
class ScanKernel final : public Kernel {
 public:
  ScanKernel(const work::Scan& scan, const KernelOptions& options)
      : passes_(scan.passes), addresses_(scan, /*overlaps=*/false) {
    size_t most_operands = 0;
    for (const work::ScanStep& step : scan.steps) {
      add_call(step, options);
      most_operands = std::max(most_operands, calls_.back().operands.addresses.size());
    }
    const auto tables = static_cast<int64_t>((addresses_.bases() + most_operands) * sizeof(void*));
    scratch_end_ = addresses_.scratch_bytes() + round_up(tables, Buffer::kAlignment);
  }

  KernelTraits traits() const override {
    KernelTraits traits{.cost = pass_cost_ * static_cast<double>(passes_)};
    for (const Call& call : calls_) traits.table_bytes += call.kernel->traits().table_bytes;
    return traits;
  }

  void prepare(Preparation& preparation) override {
    for (const Call& call : calls_) {
      InnerPreparation own(preparation, call.operands.invariants);
      call.kernel->prepare(own);
      preparation.reserve_scratch(scratch_end_ + own.scratch_bytes);
    }
  }

  void run(const KernelContext& context) const override {
    auto* const bases =
        reinterpret_cast<std::byte**>(context.scratch() + addresses_.scratch_bytes());
    auto* const operands = reinterpret_cast<void**>(bases + addresses_.bases());
    KernelContext inner = context;
    inner.outputs = operands;
    inner.step_scratch = context.scratch() + scratch_end_;
    double unpolled = 0;
    for (int64_t pass = 0; pass < passes_; ++pass) {
      addresses_.find_bases(context, pass, bases);
      inner.backwards = pass % 2 == 1;
      for (const Call& call : calls_) {
        call.operands.fill(bases, operands);
        inner.inputs = operands + call.operands.outputs;
        inner.thread_pool = call.shares ? context.thread_pool : nullptr;
        call.kernel->run(inner);
      }
      unpolled += pass_cost_;
      if (context.stop != nullptr && unpolled >= kCheckpoint) {
        context.stop->poll();
        unpolled = 0;
      }
    }
  }

 private:
  static constexpr double kCheckpoint = 10'000;

  struct Call {
    KernelPtr kernel;
    ScanAddresses::Operands operands;
    bool shares;
  };

  void add_call(const work::ScanStep& step, KernelOptions options) {
    options.allow_bfloat16 &= step.has_weights;
    KernelPtr kernel = CpuBackend().make_kernel(step.work, options);
    const double cost = kernel->traits().cost;
    calls_.push_back(
        {std::move(kernel), addresses_.operands_of(step), cost >= kWorthSharingInScan});
    pass_cost_ += cost;
  }

  int64_t passes_;
  ScanAddresses addresses_;
  std::vector<Call> calls_;
  int64_t scratch_end_;
  double pass_cost_ = 0;
};

}  // namespace

KernelPtr kernel_for(const work::Scan& work, const KernelOptions& options) {
  if (const std::optional<Skewing> skewing = Skewing::of(work, options)) {
    return make_skewed_scan(work, *skewing, options);
  }
  return std::make_unique<ScanKernel>(work, options);
}

}  // namespace treadle
