// Frameworks spell the end of a layer norm in many ways: (x - m) * r * g + b, (x - m) / s,
// x * (r * g) + (b - m * (r * g)), and so on. Multiplied out they are all the same polynomial, so
// that is what is matched.
#include <algorithm>
#include <array>
#include <optional>
#include <set>
#include <utility>

#include "runtime/compile/passes.h"

namespace treadle {
namespace {

// What a value has one element for.
enum class Span : uint8_t { kElement, kRow, kColumn, kOther };

// A product of the input, its mean, its inverse deviation, and other operands.
struct Monomial {
  bool operator==(const Monomial&) const = default;

  bool negative = false;
  int inputs = 0;
  int means = 0;
  int inverses = 0;
  ValueId by_row = kNone;
  ValueId by_column = kNone;
};

using Polynomial = std::vector<Monomial>;

// No spelling has more maps from the deviation to its end, or takes more to multiply out.
constexpr int kMostMaps = 6;
constexpr int kMostExpansions = 12;

std::optional<Polynomial> multiply(const Polynomial& left, const Polynomial& right) {
  Polynomial product;
  for (const Monomial& a : left) {
    for (const Monomial& b : right) {
      if (std::min(a.by_row, b.by_row) != kNone || std::min(a.by_column, b.by_column) != kNone) {
        return std::nullopt;
      }
      product.push_back({a.negative != b.negative, a.inputs + b.inputs, a.means + b.means,
                         a.inverses + b.inverses, std::max(a.by_row, b.by_row),
                         std::max(a.by_column, b.by_column)});
    }
  }
  return product;
}

class LayerNormMatch {
 public:
  LayerNormMatch(Program& program, StepId root) : program_(program), root_(root) {}

  // Takes as many of the maps after the root as still make a layer norm.
  void fuse() {
    if (!find_statistics()) return;
    std::vector<StepId> ends;
    for (StepId id = root_; std::ssize(ends) < kMostMaps;) {
      const StepIds& readers = program_.storage_of(step(id).outputs[0]).readers;
      if (readers.empty() || step(readers.back()).does<work::Map>() == nullptr) break;
      id = ends.emplace_back(readers.back());
    }
    const std::set<StepId> statistics = members_;
    while (!ends.empty() && !fuse_into(ends.back())) {
      ends.pop_back();
      members_ = statistics;
    }
  }

 private:
  Program::Step& step(StepId id) const { return program_.steps[id]; }
  const Shape& shape(ValueId value) const { return program_.values[value].type.shape; }

  bool is_same(ValueId a, ValueId b) const {
    return b != kNone && program_.values[a].storage == program_.values[b].storage &&
           program_.values[a].offset == program_.values[b].offset &&
           shape(a).elements() == shape(b).elements();
  }

  // The step whose whole output the value is, if that does such work.
  template <class What>
  const Program::Step* writer(ValueId value) const {
    const StepId id = program_.storage_of(value).writer;
    const bool fits = id != kNone && step(id).live && program_.is_whole(value) &&
                      program_.values[value].type.dtype == DType::kFloat32;
    return fits && step(id).does<What>() != nullptr ? &step(id) : nullptr;
  }

  const Program::Step* map_of(ValueId value, Elementwise function) const {
    const Program::Step* map = writer<work::Map>(value);
    return map != nullptr && map->does<work::Map>()->function == function ? map : nullptr;
  }

  // Sets the sizes, or else checks them.
  const Program::Step* row_mean(ValueId value) {
    const Program::Step* mean = writer<work::Reduce>(value);
    if (mean == nullptr) return nullptr;
    const auto& [reducer, dtype, view, divisor] = *mean->does<work::Reduce>();
    if (work_.rows == 0) work_ = {.rows = view.outer, .length = view.length};
    const bool fits = reducer == Reducer::kAdd && divisor == static_cast<double>(view.length) &&
                      view.outer == work_.rows && view.length == work_.length && view.inner == 1;
    return fits ? mean : nullptr;
  }

  // Of an operand of a map whose output has that span.
  Span span_of(const Program::Step& map, Span output, ValueId operand) const {
    const Shape& whole = program_.output_type(map).shape;
    const Shape& part = shape(operand);
    if (part.elements() == whole.elements()) return output;
    if (output != Span::kElement) return Span::kOther;
    bool by_row = part.elements() == work_.rows;
    bool by_column = part.elements() == work_.length;
    int64_t inner = 1;
    for (int i = 1; i <= whole.rank(); inner *= whole[whole.rank() - i++]) {
      if (whole[whole.rank() - i] == 1) continue;
      const bool is_broadcast = i > part.rank() || part[part.rank() - i] == 1;
      const bool is_within_row = inner < work_.length;
      by_row &= is_broadcast == is_within_row;
      by_column &= is_broadcast != is_within_row;
    }
    return by_row ? Span::kRow : by_column ? Span::kColumn : Span::kOther;
  }

  void take(const Program::Step& member) {
    members_.insert(program_.storage_of(member.outputs[0]).writer);
  }

  // Whether `map` has the input and its mean as operands.
  bool take_centring(const Program::Step* map) {
    const Program::Step* mean = map != nullptr ? row_mean(map->inputs[1]) : nullptr;
    if (mean == nullptr || !is_same(map->inputs[0], mean->inputs[0]) ||
        span_of(*map, Span::kElement, map->inputs[0]) != Span::kElement ||
        span_of(*map, Span::kElement, map->inputs[1]) != Span::kRow) {
      return false;
    }
    take(*map);
    take(*mean);
    input_ = map->inputs[0];
    mean_ = map->inputs[1];
    return true;
  }

  // From the root back to the input.
  bool find_statistics() {
    using enum Elementwise;
    const Program::Step* sum = map_of(step(root_).inputs[0], kAdd);
    if (sum == nullptr) return false;
    const bool is_swapped = writer<work::Reduce>(sum->inputs[0]) == nullptr;
    epsilon_ = sum->inputs[is_swapped ? 0 : 1];
    const Program::Step* variance = row_mean(sum->inputs[is_swapped ? 1 : 0]);
    if (variance == nullptr || shape(epsilon_).elements() != 1 ||
        work_.length < work::LayerNorm::kLeastLength ||
        work_.length > work::LayerNorm::kMostLength) {
      return false;
    }
    members_ = {root_};
    take(*sum);
    take(*variance);
    const ValueId squares = variance->inputs[0];
    if (take_centring(map_of(squares, kSquaredDifference))) return true;
    const Program::Step* square = map_of(squares, kSquare);
    if (square == nullptr) square = map_of(squares, kMul);
    if (square == nullptr || !is_same(square->inputs[0], square->inputs.back()) ||
        shape(square->inputs[0]).elements() != shape(squares).elements()) {
      return false;
    }
    take(*square);
    if (!take_centring(map_of(square->inputs[0], kSub))) input_ = square->inputs[0];
    return true;
  }

  // Whether the value follows from the input's statistics by a few maps.
  bool is_inner(ValueId value, int depth) const {
    if (is_same(value, mean_) || is_same(value, step(root_).outputs[0])) return true;
    const Program::Step* map = depth > 0 ? writer<work::Map>(value) : nullptr;
    return map != nullptr && std::ranges::any_of(map->inputs, [&](ValueId input) {
             return is_inner(input, depth - 1);
           });
  }

  // `function` is kRsqrt for a factor, and kSqrt for a divisor.
  bool is_root(ValueId value, Span span, Elementwise function) const {
    return span == Span::kRow && map_of(value, function) == &step(root_);
  }

  std::optional<Polynomial> expand(ValueId value, Span span) {
    using enum Elementwise;
    if (span == Span::kElement && is_same(value, input_)) return Polynomial{{.inputs = 1}};
    if (span == Span::kRow && is_same(value, mean_)) return Polynomial{{.means = 1}};
    if (is_root(value, span, kRsqrt)) return Polynomial{{.inverses = 1}};
    if (!is_inner(value, kMostMaps)) {
      if (span == Span::kRow) return Polynomial{{.by_row = value}};
      const bool by_column = span == Span::kColumn || (span == Span::kElement && work_.rows == 1);
      return by_column ? std::optional(Polynomial{{.by_column = value}}) : std::nullopt;
    }
    const Program::Step* map = writer<work::Map>(value);
    const bool is_expandable = span == Span::kElement || span == Span::kRow;
    if (map == nullptr || !is_expandable || ++expansions_ > kMostExpansions) return std::nullopt;
    take(*map);
    const auto operand = [&](int i) {
      return expand(map->inputs[i], span_of(*map, span, map->inputs[i]));
    };
    const Polynomial minus{{.negative = true}};
    const Elementwise function = map->does<work::Map>()->function;
    if (function == kReciprocal && is_root(map->inputs[0], span, kSqrt)) {
      return Polynomial{{.inverses = 1}};
    }
    std::optional<Polynomial> left = operand(0);
    if (!left) return std::nullopt;
    if (function == kNeg) return multiply(*left, minus);
    if (function == kDiv && is_root(map->inputs[1], span_of(*map, span, map->inputs[1]), kSqrt)) {
      return multiply(*left, {{.inverses = 1}});
    }
    if (function != kAdd && function != kSub && function != kMul) return std::nullopt;
    std::optional<Polynomial> right = operand(1);
    if (!right) return std::nullopt;
    if (function == kMul) return multiply(*left, *right);
    if (function == kSub) right = multiply(*right, minus);
    left->insert(left->end(), right->begin(), right->end());
    return left;
  }

  // Whether nothing but the last of them can tell if the members run.
  bool are_private(StepId last) const {
    return std::ranges::all_of(members_, [&](StepId id) {
      const auto is_member = [&](StepId reader) { return members_.contains(reader); };
      return id == last ||
             (program_.is_private(step(id)) &&
              std::ranges::all_of(program_.storage_of(step(id).outputs[0]).readers, is_member));
    });
  }

  bool fuse_into(StepId id) {
    Program::Step& last = step(id);
    if (program_.output_type(last).shape.elements() != work_.rows * work_.length) return false;
    expansions_ = 0;
    std::optional<Polynomial> terms = expand(last.outputs[0], Span::kElement);
    if (!terms || !are_private(id)) return false;
    // Takes the term out, and returns its operand.
    const auto extract = [&](Monomial wanted, ValueId Monomial::* operand) {
      const auto found = std::ranges::find_if(*terms, [&](Monomial term) {
        return std::exchange(term.*operand, kNone) != kNone && term == wanted;
      });
      if (found == terms->end()) return kNone;
      const ValueId value = (*found).*operand;
      terms->erase(found);
      return value;
    };
    const auto first = std::ranges::find(*terms, 1, &Monomial::inputs);
    if (first == terms->end()) return false;
    const ValueId row_scale = first->by_row;
    const ValueId scale = first->by_column;
    const ValueId offset = scale != kNone ? extract({}, &Monomial::by_column) : kNone;
    const ValueId row_offset = extract({.by_column = scale}, &Monomial::by_row);
    Polynomial wanted{{.inputs = 1, .inverses = 1, .by_row = row_scale, .by_column = scale}};
    if (mean_ != kNone) {
      wanted.push_back(
          {.negative = true, .means = 1, .inverses = 1, .by_row = row_scale, .by_column = scale});
    }
    if (!std::ranges::is_permutation(*terms, wanted)) return false;

    const auto is_of_member = [&](ValueId value) {
      return value != kNone && members_.contains(program_.storage_of(value).writer);
    };
    const std::array operands{epsilon_, row_scale, row_offset, scale, offset};
    if (std::ranges::any_of(operands, is_of_member)) return false;

    last.inputs = {input_, epsilon_};
    const auto add_input = [&](ValueId value) {
      if (value == kNone) return 0;
      last.inputs.push_back(value);
      return static_cast<int>(last.inputs.size()) - 1;
    };
    last.work = work::LayerNorm{work_.rows,           work_.length,          mean_ != kNone,
                                add_input(row_scale), add_input(row_offset), add_input(scale),
                                add_input(offset)};
    // A trace then shows a Mean, which says more than the last Add would.
    std::swap(last.label, step(*members_.begin()).label);
    for (const StepId member : members_) {
      if (member != id) last.inherit(step(member));
    }
    return true;
  }

  Program& program_;
  StepId root_;  // the square root of the variance, or its reciprocal
  work::LayerNorm work_{};
  ValueId input_ = kNone;
  ValueId mean_ = kNone;
  ValueId epsilon_ = kNone;
  std::set<StepId> members_;
  int expansions_ = 0;
};

}  // namespace

void fuse_layer_norms(Program& program) {
  bool found_readers = false;
  program.for_each_step([&](StepId id, const Program::Step& step) {
    const auto* map = step.does<work::Map>();
    if (map == nullptr ||
        (map->function != Elementwise::kRsqrt && map->function != Elementwise::kSqrt)) {
      return;
    }
    if (!std::exchange(found_readers, true)) program.find_readers();
    LayerNormMatch(program, id).fuse();
  });
}

}  // namespace treadle
