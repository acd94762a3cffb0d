#include "kernels/cpu/scan/skewing.h"

#include <algorithm>

#include "kernels/cpu/matmul/algorithms.h"
#include "kernels/simd/skewed_product.h"

namespace treadle {
namespace {

using Operand = work::ScanStep::Operand;
using Role = Skewing::Role;

constexpr int64_t kFloat = sizeof(float);

// Of fewer, too many stay in the first-level cache anyway.
constexpr int64_t kLeastWeights = 24 << 10;
constexpr int64_t kLeastUnits = 64;  // two strips

const work::Matmul* product_of_one_row(const work::ScanStep& step) {
  const auto* product = std::get_if<work::Matmul>(&step.work);
  const bool suits = product != nullptr && step.has_weights && product->dtype == DType::kFloat32 &&
                     product->batch * product->m == 1 && !product->transpose_b &&
                     product->is_dense() && product->k <= simd::SkewedStrip::kMaxDepth;
  return suits ? product : nullptr;
}

// How many floats it copies, if that is all it does, or else 0.
int64_t plain_copy_length(const work::Copies& copies) {
  if (copies.dtype != DType::kFloat32 || copies.copies.size() != 1) return 0;
  const CopyGeometry copy = copies.copies[0].geometry.collapsed();
  const bool is_plain = copies.copies[0].source == 0 && copy.from == 0 && copy.to == 0 &&
                        copy.rank == 1 && copy.axes[0].from == 1 && copy.axes[0].to == 1;
  return is_plain ? copy.elements() : 0;
}

class Analysis {
 public:
  Analysis(const work::Scan& scan, int64_t units) : scan_(scan), units_(units) {}

  std::optional<Skewing> run() {
    for (int i = 0; const auto [stride, carried] : scan_.inputs) {
      const Operand state{Operand::Space::kInput, i++, 0};
      if (carried < 0) continue;
      const TensorType& item = scan_.outputs[carried].item;
      if (item.dtype != DType::kFloat32) return std::nullopt;
      tensors_.push_back({state, item.shape.elements(), Role::kAhead});
    }
    Skewing skewing{units_};
    for (const work::ScanStep& step : scan_.steps) {
      const std::optional<Role> role = add(step);
      if (!role) return std::nullopt;
      skewing.roles.push_back(*role);
    }
    return skewed_weights_ >= kLeastWeights ? std::optional(std::move(skewing)) : std::nullopt;
  }

 private:
  // A state, or what follows from one.
  struct Dependent {
    Operand first;
    int64_t elements;
    Role role;  // of its writer; a state is as early as what runs ahead
  };

  const Dependent* find(const Operand& operand) const {
    const auto found = std::ranges::find_if(tensors_, [&](const Dependent& tensor) {
      const int64_t offset = operand.offset - tensor.first.offset;
      return operand.space == tensor.first.space && operand.index == tensor.first.index &&
             offset >= 0 && offset < tensor.elements * kFloat;
    });
    return found != tensors_.end() ? &*found : nullptr;
  }

  bool begins_a_gate(const Operand& operand) const {
    const Dependent* tensor = find(operand);
    return tensor == nullptr || (operand.offset - tensor->first.offset) % (units_ * kFloat) == 0;
  }

  // Whether a strip of it is known as soon as that strip of the pass before is.
  bool is_early(const Operand& operand) const {
    const Dependent* tensor = find(operand);
    return tensor != nullptr ? tensor->role == Role::kAhead
                             : operand.space == Operand::Space::kInput;
  }

  std::optional<Role> add(const work::ScanStep& step) {
    const auto depends = [&](const Operand& input) { return find(input) != nullptr; };
    if (std::ranges::none_of(step.inputs, depends)) return Role::kWhole;
    if (!std::ranges::all_of(step.inputs, [&](auto& input) { return begins_a_gate(input); })) {
      return std::nullopt;
    }
    Dependent output{step.outputs[0], 0, Role::kStrip};
    if (const work::Matmul* product = product_of_one_row(step)) {
      output.elements = product->n;
      if (depends(step.inputs[0])) {
        if (product->k != units_ || !is_early(step.inputs[0])) return std::nullopt;
        output.role = Role::kRecurrent;
        skewed_weights_ += product->k * product->n;
      }
    } else if (const auto* formula = std::get_if<Formula>(&step.work)) {
      output.elements = formula->shape.elements();
      if (formula->instructions.back().dtype != DType::kFloat32 || formula->width > 0) {
        return std::nullopt;
      }
      for (size_t i = 0; i < step.inputs.size(); ++i) {
        const int64_t elements = formula->inputs[i].shape.elements();
        const bool is_scalar = elements == 1 && !depends(step.inputs[i]);
        if (elements != output.elements && !is_scalar) return std::nullopt;
      }
      // The next pass's outputs lie where this one still reads its states.
      if (output.first.space == Operand::Space::kTemporary &&
          std::ranges::all_of(step.inputs, [&](auto& input) { return is_early(input); })) {
        output.role = Role::kAhead;
      }
    } else if (const auto* copies = std::get_if<work::Copies>(&step.work)) {
      output.elements = plain_copy_length(*copies);
    }
    if (output.elements == 0 || output.elements % units_ != 0) return std::nullopt;
    return tensors_.emplace_back(output).role;
  }

  const work::Scan& scan_;
  int64_t units_;
  std::vector<Dependent> tensors_;
  int64_t skewed_weights_ = 0;
};

}  // namespace

std::optional<Skewing> Skewing::of(const work::Scan& scan, const KernelOptions& options) {
  for (const work::ScanStep& step : scan.steps) {
    const work::Matmul* product = product_of_one_row(step);
    if (product == nullptr || product->k < kLeastUnits) continue;
    // Rounded weights are half as many bytes too, and take no more arithmetic.
    if (options.allow_bfloat16 && gains_from_bfloat16(*product)) break;
    if (std::optional<Skewing> skewing = Analysis(scan, product->k).run()) return skewing;
  }
  return std::nullopt;
}

}  // namespace treadle
