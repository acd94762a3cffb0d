// Runs the steps of a cell, pass after pass. Between two passes nothing is planned or copied: only
// the addresses of the operands move.
#include <algorithm>

#include "kernels/cpu/backend.h"
#include "kernels/cpu/base/inner_preparation.h"
#include "kernels/cpu/base/kernel_for.h"
#include "kernels/cpu/base/stop_signal.h"

namespace treadle {
namespace {

using Operand = work::ScanStep::Operand;

// Its scratch holds the temporaries, a spare for each output that is not stacked, a table of
// addresses, and the scratch of the step in hand.
class ScanKernel final : public Kernel {
 public:
  ScanKernel(const work::Scan& scan, const KernelOptions& options)
      : passes_(scan.passes), inputs_(scan.inputs), scratch_end_(scan.temporary_bytes) {
    for (const auto& [item, stacked] : scan.outputs) {
      const auto bytes = static_cast<int64_t>(item.bytes());
      outputs_.push_back({stacked ? bytes : 0, stacked ? kStacked : take_scratch(bytes)});
    }
    size_t most_operands = 0;
    for (const work::ScanStep& step : scan.steps) {
      add_call(step, options);
      most_operands = std::max(most_operands, calls_.back().operands.size());
    }
    table_ = take_scratch(static_cast<int64_t>((bases() + most_operands) * sizeof(void*)));
  }

  KernelTraits traits() const override {
    KernelTraits traits{.cost = pass_cost_ * static_cast<double>(passes_)};
    for (const Call& call : calls_) traits.table_bytes += call.kernel->traits().table_bytes;
    return traits;
  }

  void prepare(Preparation& preparation) override {
    for (const Call& call : calls_) {
      InnerPreparation own(preparation, call.invariants, /*only_reader=*/true);
      call.kernel->prepare(own);
      preparation.reserve_scratch(scratch_end_ + own.scratch_bytes);
    }
  }

  void run(const KernelContext& context) const override {
    auto* const base = reinterpret_cast<std::byte**>(context.scratch() + table_);
    auto* const operands = reinterpret_cast<void**>(base + bases());
    KernelContext inner = context;
    inner.outputs = operands;
    inner.step_scratch = context.scratch() + scratch_end_;
    double unpolled = 0;
    for (int64_t pass = 0; pass < passes_; ++pass) {
      move_bases(context, pass, base);
      inner.backwards = pass % 2 == 1;
      for (const Call& call : calls_) {
        for (size_t i = 0; const auto [index, offset] : call.operands) {
          operands[i++] = base[index] + offset;
        }
        inner.inputs = operands + call.outputs;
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
  static constexpr int64_t kStacked = -1;
  static constexpr double kCheckpoint = 10'000;
  static constexpr double kWorthSharing = 8'000;

  struct Output {
    int64_t stride;
    int64_t spare;  // in the scratch
  };

  struct Address {
    size_t base;
    int64_t offset;
  };

  struct Call {
    KernelPtr kernel;
    std::vector<Address> operands;  // the outputs, then the inputs
    size_t outputs = 0;
    std::vector<int> invariants;  // for each input, that of the scan if it never moves, or -1
    bool shares = false;
  };

  // One for each input, one for each output, and one for the temporaries.
  size_t bases() const { return inputs_.size() + outputs_.size() + 1; }

  Address address_of(const Operand& operand) const {
    const size_t first = operand.space == Operand::Space::kInput    ? 0
                         : operand.space == Operand::Space::kOutput ? inputs_.size()
                                                                    : bases() - 1;
    return {first + operand.index, operand.offset};
  }

  int64_t take_scratch(int64_t bytes) {
    return std::exchange(scratch_end_, scratch_end_ + round_up(bytes, Buffer::kAlignment));
  }

  void add_call(const work::ScanStep& step, KernelOptions options) {
    options.allow_bfloat16 &= step.may_round;
    Call& call = calls_.emplace_back();
    call.kernel = CpuBackend().make_kernel(step.work, options);
    call.outputs = step.outputs.size();
    for (const Operand& output : step.outputs) call.operands.push_back(address_of(output));
    for (const Operand& input : step.inputs) {
      call.operands.push_back(address_of(input));
      const bool stays = input.space == Operand::Space::kInput &&
                         inputs_[input.index].stride == 0 && inputs_[input.index].carried < 0;
      call.invariants.push_back(stays ? input.index : -1);
    }
    const double cost = call.kernel->traits().cost;
    call.shares = cost >= kWorthSharing;
    pass_cost_ += cost;
  }

  // A state goes back and forth between its output and the spare, and ends in the output.
  void move_bases(const KernelContext& context, int64_t pass, std::byte** base) const {
    std::byte** const output = base + inputs_.size();
    for (int i = 0; const auto [stride, carried] : inputs_) {
      base[i] = carried >= 0 && pass > 0
                    ? output[carried]
                    : static_cast<std::byte*>(context.inputs[i]) + pass * stride;
      ++i;
    }
    for (int i = 0; const auto [stride, spare] : outputs_) {
      const bool in_spare = spare != kStacked && (passes_ - pass) % 2 == 0;
      output[i] = in_spare ? context.scratch() + spare : context.output(i) + pass * stride;
      ++i;
    }
    output[outputs_.size()] = context.scratch();
  }

  int64_t passes_;
  std::vector<work::Scan::Input> inputs_;
  std::vector<Output> outputs_;
  std::vector<Call> calls_;
  int64_t scratch_end_;
  int64_t table_ = 0;
  double pass_cost_ = 0;
};

}  // namespace

KernelPtr kernel_for(const work::Scan& work, const KernelOptions& options) {
  return std::make_unique<ScanKernel>(work, options);
}

}  // namespace treadle
