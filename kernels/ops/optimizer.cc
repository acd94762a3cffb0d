// The update ops of TensorFlow's optimizers. Each rule is written once, and serves four ops: on
// references and on resources, dense and sparse. A sparse one applies it to the rows that it names.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <tuple>

#include "kernels/ops/families.h"
#include "kernels/ops/lowering/arguments.h"
#include "kernels/ops/lowering/map.h"
#include "kernels/ops/lowering/variable.h"

namespace treadle {
namespace optimizer {
namespace {

using enum Elementwise;

// A value with arithmetic, so that a rule reads like its formula.
struct Term {
  Term then(Elementwise function) const { return {op, map(*op, function, {value})}; }
  Term with(Elementwise function, const Term& other) const {
    return {op, map(*op, function, {value, other.value})};
  }
  Term number(double constant) const { return {op, scalar(*op, value.dtype(), constant)}; }
  Term complement() const { return number(1).with(kSub, *this); }

  Lowering* op = nullptr;
  Value value;
};

Term operator+(const Term& a, const Term& b) { return a.with(kAdd, b); }
Term operator-(const Term& a, const Term& b) { return a.with(kSub, b); }
Term operator*(const Term& a, const Term& b) { return a.with(kMul, b); }
Term operator/(const Term& a, const Term& b) { return a.with(kDiv, b); }
Term root(const Term& a) { return a.then(kSqrt); }

// Moves a running mean towards `sample`.
void blend(Term& mean, const Term& sample, const Term& decay) {
  mean = mean + (sample - mean) * decay.complement();
}

// The step of both L1 and L2 regularization.
Term shrunk(const Term& weights, const Term& rate, const Term& l1, const Term& l2) {
  const Term size = (weights.then(kAbs) - rate * l1).with(kMaximum, l1.number(0));
  return weights.then(kSign) * size / (l2.number(1) + l2 * rate);
}

// The variables, and then the other inputs but for the indices, in TensorFlow's order.
struct Inputs {
  template <size_t kCount>
  auto all() {
    return [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
      return std::tie(terms[kIndex]...);
    }(std::make_index_sequence<kCount>());
  }

  std::array<Term, 11> terms;
  bool flag;  // the rule's one option
};

void descend(Inputs& in) {
  auto [weights, rate, gradient] = in.all<3>();
  weights = weights - gradient * rate;
}

void descend_proximally(Inputs& in) {
  auto [weights, rate, l1, l2, gradient] = in.all<5>();
  weights = shrunk(weights - gradient * rate, rate, l1, l2);
}

void momentum(Inputs& in) {
  auto [weights, sum, rate, gradient, decay] = in.all<5>();
  sum = sum * decay + gradient;
  weights = weights - (in.flag ? gradient * rate + sum * decay * rate : sum * rate);
}

void keras_momentum(Inputs& in) {
  auto [weights, velocity, rate, gradient, decay] = in.all<5>();
  const Term step = gradient * rate;
  velocity = velocity * decay - step;
  weights = weights + (in.flag ? velocity * decay - step : velocity);
}

void adagrad(Inputs& in) {
  auto [weights, squares, rate, gradient] = in.all<4>();
  if (in.flag) squares = squares + gradient * gradient;
  weights = weights - gradient * rate * squares.then(kRsqrt);
}

void adagrad_with_epsilon(Inputs& in) {
  auto [weights, squares, rate, epsilon, gradient] = in.all<5>();
  if (in.flag) squares = squares + gradient * gradient;
  weights = weights - gradient * rate / (root(squares) + epsilon);
}

void proximal_adagrad(Inputs& in) {
  auto [weights, squares, rate, l1, l2, gradient] = in.all<6>();
  squares = squares + gradient * gradient;
  const Term own_rate = rate * squares.then(kRsqrt);
  weights = shrunk(weights - gradient * own_rate, own_rate, l1, l2);
}

void dual_averaging(Inputs& in) {
  auto [weights, sum, squares, gradient, rate, l1, l2, steps] = in.all<8>();
  sum = sum + gradient;
  squares = squares + gradient * gradient;
  const Term size = (sum.then(kAbs) - steps * l1).with(kMaximum, l1.number(0));
  weights = rate.then(kNeg) * sum.then(kSign) * size / (l2 * steps * rate + root(squares));
}

void adadelta(Inputs& in) {
  auto [weights, squares, updates, rate, decay, epsilon, gradient] = in.all<7>();
  squares = squares * decay + gradient * gradient * decay.complement();
  const Term update = root(updates + epsilon) * (squares + epsilon).then(kRsqrt) * gradient;
  weights = weights - update * rate;
  updates = updates * decay + update * update * decay.complement();
}

void rms_prop(Inputs& in) {
  auto [weights, squares, velocity, rate, decay, friction, epsilon, gradient] = in.all<8>();
  blend(squares, gradient * gradient, decay);
  velocity = velocity * friction + gradient * rate / root(squares + epsilon);
  weights = weights - velocity;
}

void centered_rms_prop(Inputs& in) {
  auto [weights, mean, squares, velocity, rate, decay, friction, epsilon, gradient] = in.all<9>();
  blend(squares, gradient * gradient, decay);
  blend(mean, gradient, decay);
  velocity = velocity * friction + gradient * rate / root(squares - mean * mean + epsilon);
  weights = weights - velocity;
}

void adam(Inputs& in) {
  auto [weights, mean, squares, power1, power2, rate, beta1, beta2, epsilon, gradient] =
      in.all<10>();
  blend(mean, gradient, beta1);
  blend(squares, gradient * gradient, beta2);
  const Term direction = in.flag ? gradient * beta1.complement() + beta1 * mean : mean;
  const Term step = rate * root(power2.complement()) / power1.complement();
  weights = weights - direction * step / (root(squares) + epsilon);
}

void amsgrad(Inputs& in) {
  auto [weights, mean, squares, peak, power1, power2, rate, beta1, beta2, epsilon, gradient] =
      in.all<11>();
  blend(mean, gradient, beta1);
  blend(squares, gradient * gradient, beta2);
  peak = peak.with(kMaximum, squares);
  const Term step = rate * root(power2.complement()) / power1.complement();
  weights = weights - mean * step / (root(peak) + epsilon);
}

void adamax(Inputs& in) {
  auto [weights, mean, peak, power1, rate, beta1, beta2, epsilon, gradient] = in.all<9>();
  blend(mean, gradient, beta1);
  peak = (beta2 * peak).with(kMaximum, gradient.then(kAbs));
  weights = weights - rate / power1.complement() * (mean / (peak + epsilon));
}

// The flag keeps the linear sum multiplied by the rate.
void ftrl_with_shrinkage(Inputs& in) {
  auto [weights, squares, linear, gradient, rate, l1, l2, shrinkage, power] = in.all<9>();
  const Term scale = in.flag ? rate : rate.number(1);
  const Term divisor = in.flag ? rate.number(1) : rate;
  const Term before = squares.with(kPow, power.then(kNeg));
  squares = squares + gradient * gradient;
  const Term after = squares.with(kPow, power.then(kNeg));
  const Term pulled = gradient + (shrinkage + shrinkage) * weights;
  linear = linear + (pulled * scale - (after - before) / divisor * weights);
  const Term bound = l1 * scale;
  const Term clipped = linear.with(kMinimum, bound).with(kMaximum, bound.then(kNeg));
  weights = (clipped - linear).with(kDivNoNan, after / divisor + (l2 + l2) * scale);
}

void ftrl(Inputs& in) {
  in.terms[8] = std::exchange(in.terms[7], in.terms[0].number(0));
  ftrl_with_shrinkage(in);
}

struct Rule {
  const char* name;
  void (*apply)(Inputs&);
  // An input is a variable (v), a scalar (s), the gradient (g), or a count of steps (n).
  std::string_view inputs;
  const char* option = nullptr;
  bool by_default = false;
  bool has_sparse = true;
};

constexpr auto kRules = std::to_array<Rule>({
    {"GradientDescent", descend, "vsg", nullptr, false, false},
    {"ProximalGradientDescent", descend_proximally, "vsssg"},
    {"Momentum", momentum, "vvsgs", "use_nesterov"},
    {"KerasMomentum", keras_momentum, "vvsgs", "use_nesterov"},
    {"Adagrad", adagrad, "vvsg", "update_slots", true},
    {"AdagradV2", adagrad_with_epsilon, "vvssg", "update_slots", true},
    {"ProximalAdagrad", proximal_adagrad, "vvsssg"},
    {"AdagradDA", dual_averaging, "vvvgsssn"},
    {"Adadelta", adadelta, "vvvsssg"},
    {"RMSProp", rms_prop, "vvvssssg"},
    {"CenteredRMSProp", centered_rms_prop, "vvvvssssg"},
    {"Adam", adam, "vvvssssssg", "use_nesterov", false, false},
    {"AdamWithAmsgrad", amsgrad, "vvvvssssssg", nullptr, false, false},
    {"AdaMax", adamax, "vvvsssssg", nullptr, false, false},
    {"Ftrl", ftrl, "vvvgssss", "multiply_linear_by_lr"},
    {"FtrlV2", ftrl_with_shrinkage, "vvvgsssss", "multiply_linear_by_lr"},
});

struct Apply : VariableOp {
  Apply(Attributes& attributes, const Rule* rule, bool is_sparse)
      : VariableOp(attributes),
        rule(*rule),
        is_sparse(is_sparse),
        flag(rule->option != nullptr && attributes.get<bool>(rule->option, rule->by_default)) {}

  void lower(Lowering& op) const {
    const Value weights = value_of(op);
    require_floating(weights);
    const auto gradient = static_cast<int>(rule.inputs.find('g'));
    std::optional<TableRows> rows;
    if (is_sparse) rows.emplace(op, weights, op.input(gradient + 1));
    Inputs inputs{.flag = flag};
    for (int i = 0; const char kind : rule.inputs) {
      Value value = kind == 'v' ? value_of(op, i) : op.input(is_sparse && i > gradient ? i + 1 : i);
      if (kind == 'n') value = cast(op, value, weights.dtype());
      require_type(weights, value);
      if (kind == 'v') require_same_shape(weights, value);
      if (kind == 'v' && rows) value = rows->read(op, value);
      if (kind == 'g') require_same_shape(inputs.terms[0].value, value);
      if (kind == 's' || kind == 'n') require_rank(value, 0, "each of its rates and constants");
      inputs.terms.at(i++) = {&op, value};
    }
    rule.apply(inputs);
    for (int i = 0; rule.inputs[i] == 'v'; ++i) {
      const Value value = inputs.terms.at(i).value;
      op.output(rows ? rows->write(op, op.input(i), value, kCopy, /*distinct=*/true) : value);
    }
  }

  const Rule& rule;
  bool is_sparse;
  bool flag;
};

void add_rule(OpTable& table, const Rule& rule, bool is_sparse, bool is_resource) {
  std::string inputs;
  for (const char kind : rule.inputs) {
    inputs += kind == 'v' ? ", variable" : kind == 'n' ? ", int64" : ", T";
    if (kind == 'g' && is_sparse) inputs += ", Tindices";
  }
  const std::string name = fmt::format("{}{}Apply{}", is_resource ? "Resource" : "",
                                       is_sparse ? "Sparse" : "", rule.name);
  const std::string signature =
      fmt::format("{} ->{}; use_locking", inputs.substr(2), is_resource ? "" : " T");
  table.add<Apply>(table.keep(name), table.keep(signature), &rule, is_sparse)
      .with(kWritesVariables | kHasState | kHasSideEffect | (is_sparse ? kCpuOnly : 0));
}

}  // namespace
}  // namespace optimizer

template <>
void add_ops<OpFamily::kOptimizer>(OpTable& table) {
  for (const optimizer::Rule& rule : optimizer::kRules) {
    // These two came after references.
    const bool has_reference =
        rule.apply != optimizer::keras_momentum && rule.apply != optimizer::amsgrad;
    for (const bool is_sparse : {false, true}) {
      if (is_sparse && !rule.has_sparse) continue;
      if (has_reference) optimizer::add_rule(table, rule, is_sparse, /*is_resource=*/false);
      optimizer::add_rule(table, rule, is_sparse, /*is_resource=*/true);
    }
  }
}

}  // namespace treadle
