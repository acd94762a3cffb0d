// Einsum, as diagonals, sums and transposes around at most one batched matrix product.
#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "kernels/ops/families.h"
#include "kernels/ops/lowering/arguments.h"
#include "kernels/ops/lowering/map.h"
#include "kernels/ops/lowering/matmul.h"
#include "kernels/ops/lowering/rearrange.h"
#include "kernels/ops/lowering/reduce.h"

namespace treadle {
namespace {

// One character per axis. An equation's own are printable. The axes of its ellipsis are numbered
// from the right, since that is how they broadcast, as the characters 1 to Shape::kMaxRank.
using Labels = std::string;

bool is_named(char label) { return label >= ' ' && label <= '~' && label != '.'; }

bool has(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }

// The labels for which `keep` holds, each once.
template <class Keep>
Labels distinct(const Labels& labels, const Keep& keep) {
  Labels kept;
  for (const char label : labels) {
    if (keep(label) && !has(kept, label)) kept += label;
  }
  return kept;
}

Labels distinct(const Labels& labels) {
  return distinct(labels, [](char) { return true; });
}

Labels shared(const Labels& labels, const Labels& others) {
  return distinct(labels, [&](char label) { return has(others, label); });
}

Labels without(const Labels& labels, const Labels& others) {
  return distinct(labels, [&](char label) { return !has(others, label); });
}

// What an equation says of one operand or of the result, such as "b...ij".
struct Subscript {
  explicit Subscript(std::string_view text) : named(text), ellipsis(text.find("...")) {
    if (has_ellipsis()) named.erase(ellipsis, 3);
    if (!std::ranges::all_of(named, is_named)) {
      fail("subscript '{}' may hold only labels and one ellipsis", text);
    }
  }

  bool has_ellipsis() const { return ellipsis != Labels::npos; }

  Labels labels(int ellipsis_rank) const {
    Labels all = named;
    for (int i = 1; i <= ellipsis_rank; ++i) all.insert(ellipsis, 1, static_cast<char>(i));
    return all;
  }

  Labels named;
  size_t ellipsis;  // its place among them
};

// A tensor whose axes have labels. Axes of size 1 have none: without them, an axis that one operand
// broadcasts simply belongs to the other.
struct Term {
  Value value;
  Labels labels;
};

class Contraction {
 public:
  explicit Contraction(Lowering& op) : op_(op) {}

  // Notes the sizes of the operand's labels.
  Term declare(Value value, const Labels& labels) {
    Term term{value, ""};
    for (int axis = 0; axis < value.rank(); ++axis) {
      const char label = labels[axis];
      const int64_t size = value.shape()[axis];
      int64_t& known = sizes_.try_emplace(label, size).first->second;
      if (known != size && is_named(label)) {
        fail("label '{}' has sizes {} and {}", label, known, size);
      }
      if (size == 1) continue;
      if (known != size && known != 1) fail("sizes {} and {} do not broadcast", known, size);
      known = size;
      term.labels += label;
    }
    return term;
  }

  // Sums over the labels that are not `needed`, and takes the diagonal of those that repeat.
  Term sum_others(const Term& term, const Labels& needed) {
    const Labels labels = distinct(term.labels);
    const Value value = arrange(term, labels);
    std::vector<int> axes;
    for (int axis = 0; axis < value.rank(); ++axis) {
      if (!has(needed, labels[axis])) axes.push_back(axis);
    }
    return {axes.empty() ? value : reduce(op_, Reduction::kSum, value, axes),
            shared(labels, needed)};
  }

  Term multiply(const Term& a, const Term& b, const Labels& result) {
    // Orders are taken from `b`, so that weights stay a view of their constant and can be packed.
    const Labels both = shared(b.labels, a.labels);
    const Labels batch = shared(both, result);
    const Labels inner = without(both, result);
    const Labels rows = without(a.labels, both);
    const Labels columns = without(b.labels, both);
    const Labels labels = batch + rows + columns;
    if (inner.empty()) {
      const int64_t count = elements(batch);
      const Value left = op_.reshape(arrange(a, batch + rows), {count, elements(rows), 1});
      const Value right = op_.reshape(arrange(b, batch + columns), {count, 1, elements(columns)});
      return {map(op_, Elementwise::kMul, {left, right}), labels};
    }
    const bool transpose_a = a.labels == batch + inner + rows;
    const bool transpose_b = b.labels == batch + columns + inner;
    const Value left = transpose_a ? stack(a, batch, inner, rows) : stack(a, batch, rows, inner);
    const Value right =
        transpose_b ? stack(b, batch, columns, inner) : stack(b, batch, inner, columns);
    return {matmul(op_, left, right, transpose_a, transpose_b), labels};
  }

  // The term with axes `labels`. Where one repeats, it lies on the diagonal among zeros.
  Value finish(const Term& term, const Labels& labels) {
    const Shape shape = shape_of(labels);
    const auto zero = [&] { return scalar(op_, term.value.dtype(), 0); };
    if (shape.elements() == 0) return broadcast(op_, zero(), shape);
    Value value = arrange(term, distinct(labels));
    Shape spread = shape;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (first_axis(labels, axis) != axis) spread.set(axis, 1);
    }
    value = op_.reshape(value, spread);
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (spread[axis] == shape[axis]) continue;
      const Value on_diagonal =
          map(op_, Elementwise::kEqual,
              {positions(shape, axis), positions(shape, first_axis(labels, axis))});
      value = map(op_, Elementwise::kSelect, {on_diagonal, value, zero()});
    }
    return value;
  }

 private:
  static int first_axis(const Labels& labels, int axis) {
    return static_cast<int>(labels.find(labels[axis]));
  }

  Shape shape_of(const Labels& labels) const {
    Shape shape;
    for (const char label : labels) shape.push_back(sizes_.at(label));
    return shape;
  }

  int64_t elements(const Labels& labels) const { return shape_of(labels).elements(); }

  // The term with its axes in this order. A label that it has twice steps along both axes at once.
  Value arrange(const Term& term, const Labels& order) {
    const Shape shape = shape_of(order);
    if (order == term.labels) return op_.reshape(term.value, shape);
    std::vector<int64_t> strides(order.size());
    int64_t stride = 1;
    for (auto label = term.labels.rbegin(); label != term.labels.rend(); ++label) {
      strides[order.find(*label)] += stride;
      stride *= sizes_.at(*label);
    }
    return strided(op_, term.value, shape, strides, 0);
  }

  // The term as a batch of matrices.
  Value stack(const Term& term, const Labels& batch, const Labels& rows, const Labels& columns) {
    return op_.reshape(arrange(term, batch + rows + columns),
                       {elements(batch), elements(rows), elements(columns)});
  }

  // Each element's index along `axis`, in a form that broadcasts to `shape`.
  Value positions(const Shape& shape, int axis) {
    const auto number = [&](int64_t value) { return op_.constant(Tensor::scalar(value)); };
    const Value indices =
        op_.emit(work::Range{DType::kInt64, shape[axis]},
                 {number(0), number(shape[axis]), number(1)}, {DType::kInt64, {shape[axis]}});
    return along_axis(op_, indices, axis, shape.rank());
  }

  Lowering& op_;
  std::map<char, int64_t> sizes_;
};

class Einsum {
 public:
  explicit Einsum(Attributes& attributes) : equation_(attributes.get<std::string>("equation")) {
    const std::string_view equation = equation_;
    const size_t arrow = equation.find("->");
    if (arrow == std::string_view::npos) fail("equation '{}' has no '->'", equation);
    const std::string_view inputs = equation.substr(0, arrow);
    const size_t comma = inputs.find(',');
    if (comma != inputs.rfind(',')) fail("equation '{}' has more than two operands", equation);
    operands_.emplace_back(inputs.substr(0, comma));
    if (comma != std::string_view::npos) operands_.emplace_back(inputs.substr(comma + 1));
    result_ = Subscript(equation.substr(arrow + 2));
    const Labels unknown = without(result_.named, operands_.front().named + operands_.back().named);
    if (!unknown.empty()) fail("no operand of '{}' has the label '{}'", equation, unknown[0]);
  }

  void lower(Lowering& op) const {
    if (op.inputs().size() != operands_.size()) {
      fail("equation '{}' takes {} inputs, not {}", equation_, operands_.size(),
           op.inputs().size());
    }
    Contraction contraction(op);
    std::vector<Term> terms;
    int ellipsis_rank = 0;
    for (const Subscript& subscript : operands_) {
      const Value value = op.inputs()[terms.size()];
      const int64_t extra = value.rank() - std::ssize(subscript.named);
      if (extra < 0 || (extra > 0 && !subscript.has_ellipsis())) {
        fail("input {} of shape {} does not fit '{}'", terms.size(), value.shape(), equation_);
      }
      ellipsis_rank = std::max(ellipsis_rank, static_cast<int>(extra));
      terms.push_back(contraction.declare(value, subscript.labels(static_cast<int>(extra))));
    }
    if (ellipsis_rank > 0 && !result_.has_ellipsis()) {
      fail("the result of '{}' has no ellipsis for the {} axes of the inputs'", equation_,
           ellipsis_rank);
    }

    const Labels result = result_.labels(ellipsis_rank);
    if (terms.size() == 1) {
      return op.output(contraction.finish(contraction.sum_others(terms[0], result), result));
    }
    const Term a = contraction.sum_others(terms[0], result + terms[1].labels);
    const Term b = contraction.sum_others(terms[1], result + terms[0].labels);
    op.output(contraction.finish(contraction.multiply(a, b, result), result));
  }

  OpenSizes infer(Inference& op) const {
    if (op.num_inputs() != std::ssize(operands_)) throw UnknownRank();
    std::map<char, OpenSizes> by_label;
    int ellipsis_rank = 0;
    for (int i = 0; i < op.num_inputs(); ++i) {
      const OpenSizes sizes = op.sizes(i);
      const auto extra = static_cast<int>(std::ssize(sizes) - std::ssize(operands_[i].named));
      if (extra < 0 || (extra > 0 && !(operands_[i].has_ellipsis() && result_.has_ellipsis()))) {
        throw UnknownRank();
      }
      ellipsis_rank = std::max(ellipsis_rank, extra);
      for (int axis = 0; const char label : operands_[i].labels(extra)) {
        by_label[label] = broadcast_sizes(by_label[label], {sizes[axis++]});
      }
    }
    OpenSizes sizes;
    for (const char label : result_.labels(ellipsis_rank)) sizes.push_back(by_label[label][0]);
    return sizes;
  }

 private:
  std::string equation_;
  std::vector<Subscript> operands_;
  Subscript result_{""};
};

}  // namespace

template <>
void add_ops<OpFamily::kEinsum>(OpTable& table) {
  table.add<Einsum>("Einsum", "N*T -> T").with(kWidensHalves);
}

}  // namespace treadle
