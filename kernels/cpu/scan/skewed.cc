// Runs a cell strip by strip, as skewing.h explains.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <variant>

#include "graph/base/pages.h"
#include "kernels/cpu/backend.h"
#include "kernels/cpu/base/inner_preparation.h"
#include "kernels/cpu/base/stop_signal.h"
#include "kernels/cpu/elementwise/compiled_formula.h"
#include "kernels/cpu/scan/addresses.h"
#include "kernels/cpu/scan/skewing.h"
#include "kernels/simd/matmul.h"
#include "kernels/simd/skewed_product.h"

namespace treadle {
namespace {

using Role = Skewing::Role;

// Where a pass has come to.
struct Turn {
  std::byte* const* bases;
  std::byte* const* next_bases;  // null in the last pass
  Interval strip;
  bool first_pass;
  bool backwards;
  bool shared;  // whether other strips of the pass may be running
};

// Weights as [strip][gate][depth][the strip's units, up to a whole vector].
struct StripLayout {
  int64_t floats() const { return gates * depth * round_up(units, microkernels.lanes); }
  int64_t strip_at(int64_t unit) const { return gates * depth * unit; }

  // Calls visit(offset in the plain weights, offset in the packed, columns, packed row's length).
  template <class Visit>
  void for_each_block(const Visit& visit) const {
    for (int64_t unit = 0; unit < units; unit += microkernels.columns) {
      const int64_t columns = std::min(microkernels.columns, units - unit);
      const int64_t width = round_up(columns, microkernels.lanes);
      for (int64_t gate = 0; gate < gates; ++gate) {
        visit(gate * units + unit, strip_at(unit) + gate * depth * width, columns, width);
      }
    }
  }

  void pack(const float* weights, float* packed) const {
    for_each_block([&](int64_t plain, int64_t block, int64_t columns, int64_t width) {
      if (columns < width) std::fill_n(packed + block, depth * width, 0);
      copy({weights + plain, gates * units, 1}, depth, columns, packed + block, width);
    });
  }

  void unpack(const float* packed, float* weights) const {
    for_each_block([&](int64_t plain, int64_t block, int64_t columns, int64_t width) {
      copy({packed + block, width, 1}, depth, columns, weights + plain, gates * units);
    });
  }

  int64_t depth;
  int64_t gates;
  int64_t units;
  simd::SkewedMicrokernels microkernels = simd::skewed_microkernels();
  decltype(simd::MatmulMicrokernels::copy) copy = simd::matmul_microkernels(DType::kFloat32).copy;
};

// Its scratch holds the sums that wait for the next pass, and then any weights that it has packed.
class StripProduct {
 public:
  StripProduct(const work::Matmul& product, int64_t units, bool is_recurrent)
      : layout_{product.k, product.n / units, units},
        epilogue_(product.epilogue),
        is_recurrent_(is_recurrent) {}

  // Returns the bytes of its scratch.
  int64_t prepare(InnerPreparation& preparation) {
    Packing::Unpack unpack;
    if (layout_.floats() * sizeof(float) >= kLeastDiscardedBytes) {
      unpack = [layout = layout_](const void* packed, void* weights) {
        layout.unpack(static_cast<const float*>(packed), static_cast<float*>(weights));
      };
    }
    const std::string format = fmt::format("strips {} {} {} {}", layout_.microkernels.lanes,
                                           layout_.depth, layout_.gates, layout_.units);
    const auto pack = [&](const void* weights, void* packed, const KernelContext&) {
      layout_.pack(static_cast<const float*>(weights), static_cast<float*>(packed));
    };
    const size_t bytes = layout_.floats() * sizeof(float);
    packed_ = static_cast<const float*>(preparation.pack(1, {format, bytes, pack, unpack}));
    return (partial_floats() + (packed_ != nullptr ? 0 : layout_.floats())) *
           int64_t{sizeof(float)};
  }

  void begin(std::byte* const* bases, const ScanAddresses::Operands& operands,
             float* scratch) const {
    if (packed_ == nullptr) layout_.pack(operands.at<float>(bases, 2), scratch + partial_floats());
  }

  void run(const Turn& turn, const ScanAddresses::Operands& operands, float* scratch) const {
    std::array<void*, 3 + Epilogue::kMaxPostOps> table;
    operands.fill(turn.bases, table.data());
    const float* weights = packed_ != nullptr ? packed_ : scratch + partial_floats();
    const auto [begin, end] = turn.strip;
    const Interval below{0, begin};
    const Interval above{end, layout_.depth};
    const bool skews = is_recurrent_ && !turn.shared;
    layout_.microkernels.multiply({.row = operands.at<float>(turn.bases, 1),
                                   .next_row = skews && turn.next_bases != nullptr
                                                   ? operands.at<float>(turn.next_bases, 1)
                                                   : nullptr,
                                   .earlier = !is_recurrent_   ? Interval{}
                                              : turn.backwards ? below
                                                               : above,
                                   .once = is_recurrent_ ? turn.strip : Interval{0, layout_.depth},
                                   .twice = !is_recurrent_   ? Interval{}
                                            : turn.backwards ? above
                                                             : below,
                                   .weights = weights + layout_.strip_at(begin),
                                   .depth = layout_.depth,
                                   .columns = end - begin,
                                   .gates = layout_.gates,
                                   .partial = scratch + layout_.gates * begin,
                                   .resumes = skews && !turn.first_pass,
                                   .output = operands.at<float>(turn.bases, 0),
                                   .column = begin,
                                   .gate_stride = layout_.units,
                                   .epilogue = &epilogue_,
                                   .inputs = table.data() + 1});
  }

 private:
  int64_t partial_floats() const {
    return layout_.gates * round_up(layout_.units, layout_.microkernels.columns);
  }

  StripLayout layout_;
  Epilogue epilogue_;
  bool is_recurrent_;
  const float* packed_ = nullptr;
};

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
      InnerPreparation own(preparation, call.operands.invariants, /*only_reader=*/true);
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
