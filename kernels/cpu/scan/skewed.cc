// Runs a cell strip by strip, as skewing.h explains.
#include <algorithm>
#include <array>
#include <variant>

#include "kernels/cpu/backend.h"
#include "kernels/cpu/base/inner_preparation.h"
#include "kernels/cpu/base/stop_signal.h"
#include "kernels/cpu/elementwise/compiled_formula.h"
#include "kernels/cpu/scan/addresses.h"
#include "kernels/cpu/scan/skewing.h"
#include "kernels/cpu/scan/strip_product.h"

namespace treadle {
namespace {

using Role = Skewing::Role;

class StripFormula {
 public:
  StripFormula(const Formula& formula, int64_t units, int64_t width)
      : elements_(formula.shape.elements()), units_(units), program_(compile(formula, width)) {
    for (size_t i = 0; const auto& [dtype, shape] : formula.inputs) {
      element_bytes_[i++] = shape.elements() > 1 ? size_of(dtype) : 0;
    }
  }

  void run(std::byte* const* bases, Interval strip, const ScanAddresses::Operands& operands,
           Worker& worker) const {
    CompiledFormula::Addresses at;
    program_.bind_registers(worker, at);
    for (int64_t first = strip.begin; first < elements_; first += units_) {
      at[CompiledFormula::kOutput] = operands.at(bases, 0) + first * sizeof(float);
      for (size_t i = 0; i + 1 < operands.addresses.size(); ++i) {
        at[i] = operands.at(bases, i + 1) + first * element_bytes_[i];
      }
      program_.run(at, strip.size(), strip.size(), ~0U);
    }
  }

 private:
  static CompiledFormula compile(Formula formula, int64_t width) {
    formula.shape = {width};
    for (auto& [dtype, shape] : formula.inputs) shape = {shape.elements() > 1 ? width : 1};
    return {formula, TileGrid(formula, width)};
  }

  int64_t elements_;
  int64_t units_;
  CompiledFormula program_;
  std::array<uint8_t, Formula::kMaxInputs> element_bytes_{};  // 0 for a scalar
};

Formula as_formula(const work::Copies& plain) {
  const Shape shape{plain.copies[0].geometry.elements()};
  return {shape, {{DType::kFloat32, shape}}, {{.operands = {0, -1, -1}}}};
}

// Its scratch holds what the addresses need, two tables of bases, one of operands, and the scratch
// of each step.
class SkewedScan final : public Kernel {
 public:
  SkewedScan(const work::Scan& scan, const Skewing& skewing, KernelOptions options)
      : passes_(scan.passes), units_(skewing.units), addresses_(scan, /*overlaps=*/true) {
    options.allow_bfloat16 = false;
    calls_.reserve(scan.steps.size());
    for (size_t i = 0; i < scan.steps.size(); ++i) {
      const work::ScanStep& step = scan.steps[i];
      const Role role = skewing.roles[i];
      const double cost = rough_cost(step.work, 0);
      calls_.push_back({role, addresses_.operands_of(step), code_for(step.work, role, options),
                        cost >= kWorthSharingInScan});
      most_operands_ = std::max(most_operands_, calls_.back().operands.addresses.size());
      pass_cost_ += cost;
    }
  }

  KernelTraits traits() const override {
    KernelTraits traits{.cost = pass_cost_ * static_cast<double>(passes_)};
    for (const Call& call : calls_) {
      const auto* whole = std::get_if<KernelPtr>(&call.code);
      if (whole != nullptr) traits.table_bytes += (*whole)->traits().table_bytes;
    }
    return traits;
  }

  void prepare(Preparation& preparation) override {
    const size_t pointers = 2 * addresses_.bases() + most_operands_;
    int64_t end = addresses_.scratch_bytes() + static_cast<int64_t>(pointers * sizeof(void*));
    for (Call& call : calls_) {
      InnerPreparation own(preparation, call.operands.invariants);
      end = call.scratch = round_up(end, Buffer::kAlignment);
      if (auto* product = std::get_if<StripProduct>(&call.code)) {
        end += product->prepare(own);
      } else if (const auto* whole = std::get_if<KernelPtr>(&call.code)) {
        (*whole)->prepare(own);
        end += static_cast<int64_t>(own.scratch_bytes);
      }
    }
    preparation.reserve_scratch(end);
  }

  void run(const KernelContext& context) const override {
    auto* bases = reinterpret_cast<std::byte**>(context.scratch() + addresses_.scratch_bytes());
    auto* next_bases = bases + addresses_.bases();
    auto* const table = reinterpret_cast<void**>(next_bases + addresses_.bases());
    const int64_t strips = ceil_div(units_, width_);
    const auto strip = [&](int64_t i) {
      return Interval{i * width_, std::min((i + 1) * width_, units_)};
    };
    addresses_.find_bases(context, 0, bases);
    for (int64_t i = 0; i < strips; ++i) run_ahead(bases, strip(i), *context.worker);
    for (const Call& call : calls_) {
      const auto* product = std::get_if<StripProduct>(&call.code);
      if (product != nullptr) product->begin(bases, call.operands, call.scratch_in(context));
    }
    const int64_t shares =
        pass_cost_ >= kWorthSharingInScan ? std::min<int64_t>(context.threads(), strips) : 1;
    for (int64_t pass = 0; pass < passes_; ++pass, std::swap(bases, next_bases)) {
      if (context.stop != nullptr && pass > 0) context.stop->poll();
      const bool is_last = pass + 1 == passes_;
      const bool backwards = pass % 2 == 1;
      if (!is_last) addresses_.find_bases(context, pass + 1, next_bases);
      run_whole(context, bases, table);
      context.parallel_for(shares, [&](int64_t share, Worker& worker) {
        const auto [begin, end] = share_of(strips, share, shares);
        Turn turn{bases, is_last ? nullptr : next_bases, {}, pass == 0, backwards, shares > 1};
        for (int64_t i = begin; i < end; ++i) {
          turn.strip = strip(backwards ? begin + end - 1 - i : i);
          run_strip(context, turn, worker);
          if (!is_last) run_ahead(next_bases, turn.strip, worker);
        }
      });
    }
  }

 private:
  using Code = std::variant<KernelPtr, StripProduct, StripFormula>;

  struct Call {
    float* scratch_in(const KernelContext& context) const {
      return reinterpret_cast<float*>(context.scratch() + scratch);
    }

    Role role;
    ScanAddresses::Operands operands;
    Code code;
    bool shares;  // if it is whole
    int64_t scratch = 0;
  };

  Code code_for(const Work& work, Role role, const KernelOptions& options) const {
    if (role == Role::kWhole) return CpuBackend().make_kernel(work, options);
    if (const auto* product = std::get_if<work::Matmul>(&work)) {
      return StripProduct(*product, units_, role == Role::kRecurrent);
    }
    const auto* formula = std::get_if<Formula>(&work);
    return StripFormula(formula != nullptr ? *formula : as_formula(std::get<work::Copies>(work)),
                        units_, width_);
  }

  void run_whole(const KernelContext& context, std::byte* const* bases, void** table) const {
    for (const Call& call : calls_) {
      if (call.role != Role::kWhole) continue;
      KernelContext own = context;
      own.step_scratch = call.scratch_in(context);
      own.thread_pool = call.shares ? context.thread_pool : nullptr;
      call.operands.fill(bases, table);
      own.outputs = table;
      own.inputs = table + call.operands.outputs;
      std::get<KernelPtr>(call.code)->run(own);
    }
  }

  void run_strip(const KernelContext& context, const Turn& turn, Worker& worker) const {
    for (const Call& call : calls_) {
      if (const auto* product = std::get_if<StripProduct>(&call.code)) {
        product->run(turn, call.operands, call.scratch_in(context));
      } else if (call.role == Role::kStrip) {
        std::get<StripFormula>(call.code).run(turn.bases, turn.strip, call.operands, worker);
      }
    }
  }

  void run_ahead(std::byte* const* bases, Interval strip, Worker& worker) const {
    for (const Call& call : calls_) {
      if (call.role != Role::kAhead) continue;
      std::get<StripFormula>(call.code).run(bases, strip, call.operands, worker);
    }
  }

  int64_t passes_;
  int64_t units_;
  int64_t width_ = simd::skewed_microkernels().columns;  // of a strip
  ScanAddresses addresses_;
  std::vector<Call> calls_;
  size_t most_operands_ = 0;
  double pass_cost_ = 0;
};

}  // namespace

KernelPtr make_skewed_scan(const work::Scan& scan, const Skewing& skewing,
                           const KernelOptions& options) {
  return std::make_unique<SkewedScan>(scan, skewing, options);
}

}  // namespace treadle
