#include "kernels/cpu/elementwise/compiled_formula.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>

#include "graph/base/dispatch.h"
#include "graph/base/interval.h"
#include "kernels/cpu/elementwise/gates.h"

namespace treadle {
namespace {

using Action = simd::Link::Action;

// `swapped` if the running value is the function's second operand.
std::optional<Action> action_for(Elementwise function, bool swapped) {
  switch (function) {
    case Elementwise::kAdd: return Action::kAdd;
    case Elementwise::kMul: return Action::kMul;
    case Elementwise::kSub: return swapped ? Action::kSubFrom : Action::kSub;
    case Elementwise::kDiv: return swapped ? Action::kDivInto : Action::kDiv;
    // Swapping these could change the sign of a zero.
    case Elementwise::kMaximum: return swapped ? std::nullopt : std::optional(Action::kMaximum);
    case Elementwise::kMinimum: return swapped ? std::nullopt : std::optional(Action::kMinimum);
    case Elementwise::kNeg: return Action::kNeg;
    case Elementwise::kSquare: return Action::kSquare;
    case Elementwise::kRsqrt: return Action::kRsqrt;
    case Elementwise::kRelu: return Action::kRelu;
    case Elementwise::kRelu6: return Action::kRelu6;
    case Elementwise::kAbs: return Action::kAbs;
    default: return std::nullopt;
  }
}

}  // namespace

// Values are numbered as a formula's operands are: the inputs, then the instructions' results.
class CompiledFormula::Compiler {
 public:
  Compiler(const Formula& formula, const TileGrid& grid, CompiledFormula& program)
      : formula_(formula),
        grid_(grid),
        program_(program),
        num_inputs_(static_cast<int>(formula.inputs.size())),
        num_values_(num_inputs_ + static_cast<int>(formula.instructions.size())) {
    for (int value = num_values_ - 1; value >= num_inputs_; --value) {
      if (is_absorbed(value)) continue;
      const std::optional<Gate> gate = find_gate(value);
      if (gate) absorbed_ |= gate->absorbed;
      if (gate) gated_ |= uint64_t{1} << value;
      for (const int operand :
           gate ? std::array{gate->x, gate->y, gate->addend} : instruction_of(value).operands) {
        if (operand >= 0) ++readers_[operand];
      }
    }
  }

  void compile() {
    size_t widest = 0;
    for (int value = 0; value < num_values_; ++value) {
      widest = std::max(widest, size_of(dtype_of(value)));
      if (value < num_inputs_ || is_absorbed(value)) continue;
      const std::optional<Action> action = action_of(value);
      if (is_gated(value)) {
        add_gate(value, *find_gate(value));
      } else if (action && repays_a_chain(value)) {
        add_link(value, *action);
      } else {
        add_loop(value);
      }
    }
    const int64_t bytes = grid_.rows * grid_.row_elements * static_cast<int64_t>(widest);
    program_.register_bytes_ = round_up(bytes, Buffer::kAlignment) + simd::kRepeatOverrun;
  }

 private:
  static constexpr int kMaxValues = Formula::kMaxInputs + Formula::kMaxInstructions;

  const Formula::Instruction& instruction_of(int value) const {
    return formula_.instructions[value - num_inputs_];
  }
  DType dtype_of(int value) const {
    return value < num_inputs_ ? formula_.inputs[value].dtype : instruction_of(value).dtype;
  }

  bool is_absorbed(int value) const { return (absorbed_ >> value & 1) != 0; }
  bool is_gated(int value) const { return (gated_ >> value & 1) != 0; }
  std::optional<Gate> find_gate(int value) const {
    return gate_ending_in(formula_, value, [this](int input) { return is_scalar(input); });
  }

  // Whether the instruction is to take its second operand as the running value.
  bool is_swapped(int value) const { return instruction_of(value).operands[1] == value - 1; }

  std::optional<Action> action_of(int value) const {
    if (value < num_inputs_ || value == num_values_ || dtype_of(value) != DType::kFloat32 ||
        is_absorbed(value) || is_gated(value)) {
      return std::nullopt;
    }
    return action_for(instruction_of(value).function, is_swapped(value));
  }

  // On its own, an instruction is faster as a loop, unless that needs a scalar spread.
  bool repays_a_chain(int value) const {
    const auto& operands = instruction_of(value).operands;
    return action_of(value - 1) || action_of(value + 1) || is_scalar(operands[0]) ||
           is_scalar(operands[1]);
  }

  // In elements, from one of the formula's rows in a tile of the value to the next.
  int32_t pitch_of(int value) const {
    const RowLayout layout = value + 1 == num_values_            ? formula_.output_layout
                             : value >= 0 && value < num_inputs_ ? formula_.layout_of(value)
                                                                 : RowLayout();
    return static_cast<int32_t>(layout.is_dense() ? formula_.width : layout.pitch);
  }
  bool is_strided(int value) const {
    return program_.width_ > 0 && pitch_of(value) != formula_.width;
  }

  // The hardware's prefetcher loses its way between short rows.
  uint8_t rows_ahead(int value) const {
    constexpr int64_t kElements = 2048;
    return is_strided(value) ? static_cast<uint8_t>(ceil_div(kElements, formula_.width)) : 0;
  }

  // A call that computes `value` from `operands`, whose locations are yet to be filled in.
  Call call_for(int value, const std::array<int, 3>& operands) {
    Call call{.out = place(value)};
    if (program_.width_ == 0) return call;
    program_.pitches_.resize(program_.calls_.size() + 1);
    for (size_t i = 0; const int each : {value, operands[0], operands[1], operands[2]}) {
      call.by_rows |= is_strided(each);
      program_.pitches_.back()[i++] =
          each < 0 ? 0 : pitch_of(each) * static_cast<int64_t>(size_of(dtype_of(each)));
    }
    return call;
  }

  void add_loop(int value) {
    const auto& [function, dtype, operands] = instruction_of(value);
    // The result's register is taken first, since its operands' elements may be of another size.
    Call call = call_for(value, operands);
    DType operand_type = dtype;
    for (size_t i = 0; i < operands.size() && operands[i] >= 0; ++i) {
      call.operands[i] = read(operands[i]);
      operand_type = dtype_of(operands[i]);
    }
    call.loop = find_loop(function, operand_type, dtype);
    if (call.loop == nullptr) fail("type {} is not supported", operand_type);
    program_.calls_.push_back(call);
    program_.element_cost_ += cost_of(function, operand_type);
  }

  void add_gate(int value, const Gate& gate) {
    Call call = call_for(value, {gate.x, gate.y, gate.addend});
    const Location x = read(gate.x);
    const auto [y, y_period] = read_cyclic(gate.y, call);
    const auto [addend, addend_period] = read_cyclic(gate.addend, call);
    call.operands = {x, y, addend};
    program_.calls_.push_back(call);
    program_.gates_.push_back({gate.loop, gate.x_scale, gate.y_scale, gate.offset, gate.negates_x,
                               y_period, addend_period});
    program_.element_cost_ += cost_of(gate.function, DType::kFloat32);
  }

  void add_link(int value, Action action) {
    auto& calls = program_.calls_;
    const bool continues = !calls.empty() && calls.back().num_links > 0;
    if (!continues) calls.emplace_back();
    const auto push = [&](Action what, int operand) {
      const bool scalar = is_scalar(operand);
      const Location location = operand < 0 ? Location{0}
                                : scalar    ? static_cast<Location>(operand)
                                            : read(operand);
      program_.links_.push_back({what, location, scalar, rows_ahead(operand), pitch_of(operand)});
      calls.back().by_rows |= is_strided(operand);
      ++calls.back().num_links;
    };

    auto [running, other, unused] = instruction_of(value).operands;
    if (is_swapped(value)) std::swap(running, other);
    if (continues && running == value - 1) {
      if (readers_[running] == 1) take_back_store();
      read(running);
    } else {
      push(Action::kLoad, running);
    }
    push(action, other);
    program_.links_.push_back({Action::kStore, place(value), false, 0, pitch_of(value)});
    calls.back().by_rows |= is_strided(value);
    ++calls.back().num_links;
    program_.element_cost_ += cost_of(instruction_of(value).function, DType::kFloat32) / 2;
  }

  void take_back_store() {
    program_.links_.pop_back();
    --program_.calls_.back().num_links;
  }

  // Whether it is an input that gives each tile one element.
  bool is_scalar(int value) const {
    if (value < 0 || value >= num_inputs_) return false;
    for (int axis = grid_.cut; axis < grid_.rank; ++axis) {
      if (!grid_.is_broadcast(value, axis)) return false;
    }
    return true;
  }

  Location new_register() {
    return static_cast<Location>(kFirstRegister + program_.num_registers_++);
  }

  // Chooses where an instruction's result goes.
  Location place(int value) {
    const Location location = value + 1 == num_values_ ? kOutput
                              : num_free_ > 0          ? free_[--num_free_]
                                                       : new_register();
    locations_[value] = location;
    return location;
  }

  // Where a value is a whole tile. A result's register is free once its last reader has asked.
  Location read(int value) {
    std::optional<Location>& location = locations_[value];
    if (!location) location = spread(value);
    if (--readers_[value] == 0 && value >= num_inputs_) free_[num_free_++] = *location;
    return *location;
  }

  // The same, with its period. An input that gives each row of a tile the same is repeated only
  // until its length suits a gate.
  std::pair<Location, size_t> read_cyclic(int value, const Call& call) {
    using simd::CyclicOperand;
    if (value < 0) return {kOutput, CyclicOperand::kEndless};
    bool is_one_row = value < num_inputs_ && grid_.is_broadcast(value, grid_.cut);
    for (int axis = grid_.cut + 1; is_one_row && axis < grid_.rank; ++axis) {
      is_one_row = !grid_.is_broadcast(value, axis);
    }
    const int64_t period = std::lcm<int64_t>(grid_.row_elements, CyclicOperand::kUnit);
    const int64_t rows = period / grid_.row_elements;
    if (!is_one_row || rows >= grid_.rows || call.by_rows) {
      return {read(value), CyclicOperand::kEndless};
    }
    const auto input = static_cast<Location>(value);
    if (rows == 1) return {input, period};
    const Location location = new_register();
    program_.spreads_.push_back({find_repeat(DType::kFloat32), input, input, location, false, 1,
                                 static_cast<uint32_t>(grid_.row_elements * sizeof(float)),
                                 static_cast<uint32_t>(rows)});
    return {location, period};
  }

  // Works from the inside out, so that all within an axis is whole already: the block to repeat.
  Location spread(int input) {
    int64_t row_blocks = 1;
    for (int axis = grid_.cut + 1; axis < grid_.rank; ++axis) {
      if (!grid_.is_broadcast(input, axis)) row_blocks *= grid_.sizes[axis];
    }
    auto location = static_cast<Location>(input);
    auto block_bytes = static_cast<int64_t>(size_of(dtype_of(input)));
    for (int axis = grid_.rank - 1; axis >= grid_.cut;) {
      const bool broadcast = grid_.is_broadcast(input, axis);
      int64_t size = 1;
      for (; axis >= grid_.cut && grid_.is_broadcast(input, axis) == broadcast; --axis) {
        size *= axis == grid_.cut ? grid_.rows : grid_.sizes[axis];
      }
      if (!broadcast) row_blocks /= size;
      if (broadcast && size > 1) {
        const Location from = std::exchange(location, new_register());
        program_.spreads_.push_back(
            {find_repeat(dtype_of(input)), static_cast<Location>(input), from, location,
             !grid_.is_broadcast(input, grid_.cut), static_cast<uint32_t>(row_blocks),
             static_cast<uint32_t>(block_bytes), static_cast<uint32_t>(size)});
      }
      block_bytes *= size;
    }
    return location;
  }

  const Formula& formula_;
  const TileGrid& grid_;
  CompiledFormula& program_;
  int num_inputs_;
  int num_values_;
  std::array<int, kMaxValues> readers_{};  // those still to come
  std::array<std::optional<Location>, kMaxValues> locations_{};
  std::array<Location, Formula::kMaxInstructions> free_{};
  int num_free_ = 0;
  uint64_t gated_ = 0;     // a bit for each value that a gate gives
  uint64_t absorbed_ = 0;  // and for each that is a part of one
};

CompiledFormula::CompiledFormula(const Formula& formula, const TileGrid& grid)
    : width_(grid.cut < grid.row_axes ? formula.width : 0) {
  calls_.reserve(formula.instructions.size());
  links_.reserve(3 * formula.instructions.size());
  Compiler(formula, grid, *this).compile();
  is_one_chain_ = spreads_.empty() && calls_.size() == 1 && calls_[0].num_links > 0 && width_ == 0;
}

void CompiledFormula::run_by_rows(const Addresses& at, const Call& call, const GateCall* gate,
                                  const simd::Link* links, size_t rows) const {
  if (call.num_links > 0) return chain_({links, call.num_links}, at.data(), rows, width_);
  const auto& pitches = pitches_[&call - calls_.data()];
  simd::GateOperands operands{};
  if (call.loop == nullptr) operands = gate->operands(at, call.operands);
  for (size_t row = 0; row < rows; ++row) {
    const auto start = [&](size_t i) -> void* {
      return static_cast<std::byte*>(at[i == 0 ? call.out : call.operands[i - 1]]) +
             row * pitches[i];
    };
    if (call.loop != nullptr) {
      call.loop(start(0), start(1), start(2), start(3), width_);
      continue;
    }
    operands.x = static_cast<const float*>(start(1));
    operands.y.data = static_cast<const float*>(start(2));
    operands.addend.data = static_cast<const float*>(start(3));
    gate->loop(static_cast<float*>(start(0)), operands, width_);
  }
}

}  // namespace treadle
