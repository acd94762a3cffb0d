// Writes a kernel's source. Input 3 is loaded as x3, instruction 2 of stage 1 is v1_2, and what
// stage 1 gives is v1. A stage with a value for each row is computed once. Any other is computed
// again in each pass over the row that needs it, from loads that the cache then serves.
#include "cuda/jit/source.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>

#include "cuda/jit/expressions.h"
#include "graph/base/interval.h"

namespace treadle::cuda {
namespace {

int widest_vector(const Fusion& fusion, size_t alignment, const OwnProduct* own) {
  using Kind = Fusion::Stage::Kind;
  size_t widest = 1;
  int64_t sizes =
      fusion.has_rows() ? fusion.length : fusion.rows;  // or-ed, for the lanes to divide
  if (own != nullptr) sizes |= own->width;
  for (const Fusion::Stage& stage : fusion.stages) {
    if (stage.kind == Kind::kFormula && fusion.is_per_row(stage)) continue;
    widest = std::max(widest, size_of(stage.dtype));
    for (const auto& [source, dtype, runs] : stage.operands) {
      widest = std::max(widest, size_of(dtype));
      if (!runs.empty()) sizes |= runs.back().period > 1 ? runs.back().period : runs.back().size;
    }
  }
  constexpr size_t kWidestLoad = 16;
  const size_t lanes = std::min<size_t>(4, kWidestLoad / widest);
  return sizes % lanes == 0 && alignment >= lanes * widest ? static_cast<int>(lanes) : 1;
}

class Writer {
 public:
  Writer(const Fusion& fusion, size_t alignment, const OwnProduct* own)
      : fusion_(fusion),
        stages_(fusion.stages),
        own_(own),
        lanes_(widest_vector(fusion, alignment, own)) {}

  Generated write() {
    Parameters& parameters = result_.parameters;
    result_.source = kernel_head(own_ != nullptr ? own_->header : "generated.h");
    if (own_ != nullptr) {
      write_epilogue();
    } else if (fusion_.has_rows()) {
      parameters.rows = rows_for(fusion_.rows, fusion_.length, lanes_);
      result_.threads = threads_of(parameters.rows);
      write_rows();
    } else {
      parameters.elements = static_cast<Index>(fusion_.rows);
      result_.threads = fusion_.rows / lanes_;
      line("const Index i = TREADLE_THREAD * {};\nif (i >= p.elements) return;", lanes_);
      write_output();
    }
    line("}}");
    return std::move(result_);
  }

 private:
  using Kind = Fusion::Stage::Kind;
  static constexpr std::string_view kPass =
      "for (Index i = row.begin; i < row.end; i += row.step) {";

  template <class... Arguments>
  void line(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    fmt::format_to(std::back_inserter(result_.source), format,
                   std::forward<Arguments>(arguments)...);
    result_.source += '\n';
  }

  int last() const { return static_cast<int>(stages_.size()) - 1; }

  void write_epilogue() {
    result_.parameters.products = own_->products;
    result_.parameters.patches = own_->patches;
    result_.threads = own_->blocks > 0 ? own_->blocks * kBlockThreads : fusion_.rows / lanes_;
    line("{}(p.products, p.patches, p.inputs[0], p.inputs[1], TREADLE_THREAD)", own_->type);
    line(".multiply<{0}>([&](Index i, Vector<float, {0}> product) {{", lanes_);
    write_output();
    line("}});");
  }

  void write_rows() {
    line("const RowShare row(p.rows, TREADLE_THREAD, {});", lanes_);
    for (int s = 0; s <= last(); ++s) {
      if (!fusion_.is_per_row(stages_[s])) continue;
      line("{} v{};\n{{", value_type(stages_[s].dtype), s);
      if (stages_[s].kind == Kind::kReduce) {
        write_reduction(s);
      } else {
        write_loads(s, "row.number", 1);
        line("[[maybe_unused]] const int lane = 0;");
        line("v{} = {};", s, write_instructions(s));
      }
      line("}}");
    }
    if (fusion_.is_per_row(stages_.back())) {
      return line("if (row.is_first) static_cast<{}*>(p.outputs[0])[row.number] = v{};",
                  stored_type(stages_.back().dtype), last());
    }
    line("{}", kPass);
    write_output();
    line("}}");
  }

  void write_reduction(int s) {
    // A float32 that took more terms one after another would lose digits.
    constexpr int64_t kLongSum = 64;
    const Fusion::Stage& stage = stages_[s];
    const bool is_long = fusion_.length >> result_.parameters.rows.threads_log2 > kLongSum;
    const DType dtype = is_long && stage.reducer == Reducer::kAdd && is_floating(stage.dtype)
                            ? DType::kFloat64
                            : stage.dtype;
    const std::array<std::string, 2> names{"a", "b"};
    line("const auto combine = []({0} a, {0} b) {{ return {1}; }};", value_type(dtype),
         expression(function_of(stage.reducer, dtype), dtype, dtype, names, ""));
    line("auto own = {}({});\n{}", value_type(dtype), identity_of(stage.reducer, dtype), kPass);
    open_lanes(s);
    line("own = combine(own, {});\n}}\n}}", name_of(stage.operands[0]));
    line("v{} = {}(row.combine(own, combine));", s, value_type(stage.dtype));
    if (stage.divisor == 1 || !is_floating(stage.dtype)) return;
    result_.parameters.counts[s] = stage.divisor;
    line("v{0} /= {1}(p.counts[{0}]);", s, value_type(stage.dtype));
  }

  void write_output() {
    line("Vector<{}, {}> result;", stored_type(stages_.back().dtype), lanes_);
    open_lanes(last());
    line("result[lane] = v{};\n}}\nstore(p.outputs[0], i, result);", last());
  }

  // Loads what stage `root` needs of the elements from `i` on, and computes it for each lane.
  void open_lanes(int root) {
    std::vector<bool> needed(root + 1);
    needed[root] = true;
    for (int s = root; s >= 0; --s) {
      for (const Fusion::Operand& operand : stages_[s].operands) {
        const int writer = operand.source.stage;
        if (needed[s] && writer >= 0 && !fusion_.is_per_row(stages_[writer])) needed[writer] = true;
      }
    }
    for (int s = 0; s <= root; ++s) {
      if (needed[s]) write_loads(s, "i", lanes_);
    }
    line("#pragma unroll\nfor (int lane = 0; lane < {}; ++lane) {{", lanes_);
    for (int s = 0; s <= root; ++s) {
      if (!needed[s] || stages_[s].kind == Kind::kReduce) continue;
      line("const auto v{} = {};", s, write_instructions(s));
    }
  }

  void write_loads(int s, std::string_view position, int lanes) {
    const Fusion::Stage& stage = stages_[s];
    if (stage.kind == Kind::kProduct && own_ == nullptr) {
      line("auto product = load<{}, {}>(p.product, i);", stored_type(stage.dtype), lanes);
    }
    const int64_t elements =
        stage.kind == Kind::kReduce ? fusion_.rows * fusion_.length : stage.elements;
    for (const auto& [source, dtype, runs] : stage.operands) {
      if (source.input < 0) continue;
      const bool varies = !runs.empty() && runs.back().period == 1;
      line("auto x{0} = load<{1}, {2}>(p.inputs[{0}], {3});", source.input, stored_type(dtype),
           varies ? lanes : 1, index_of(runs, elements, position));
    }
  }

  std::string index_of(std::span<const Fusion::Run> runs, int64_t elements,
                       std::string_view position) {
    std::string index = "0";
    for (const auto& run : runs) {
      std::string own(position);
      if (run.period > 1) own += " / " + divisor(run.period);
      if (run.period * run.size < elements) own += " % " + divisor(run.size);
      index = &run == runs.data()
                  ? own
                  : fmt::format("({}) * {}.value() + {}", index, divisor(run.size), own);
    }
    return index;
  }

  std::string divisor(int64_t value) {
    const auto number = std::ranges::find(divisors_, value) - divisors_.begin();
    if (number == std::ssize(divisors_)) {
      divisors_.push_back(value);
      result_.parameters.divisors[number] = Divisor(value);
    }
    return fmt::format("p.divisors[{}]", number);
  }

  static std::string name_of(const Fusion::Operand& operand) {
    if (operand.source.stage >= 0) return fmt::format("v{}", operand.source.stage);
    return fmt::format("{}(x{}[lane])", value_type(operand.dtype), operand.source.input);
  }

  // Returns the name of the stage's result.
  std::string write_instructions(int s) {
    const Fusion::Stage& stage = stages_[s];
    if (stage.kind != Kind::kFormula) return "product[lane]";
    std::vector<Named> operands;
    operands.reserve(stage.operands.size());
    for (const Fusion::Operand& operand : stage.operands) {
      operands.push_back({name_of(operand), operand.dtype});
    }
    return write_statements(result_.source, std::move(operands), stage.instructions,
                            fmt::format("v{}_", s), "i + lane");
  }

  const Fusion& fusion_;
  const std::vector<Fusion::Stage>& stages_;
  const OwnProduct* own_;
  int lanes_;
  std::vector<int64_t> divisors_;
  Generated result_;
};

}  // namespace

Generated generate(const Fusion& fusion, size_t alignment, const OwnProduct* own) {
  return Writer(fusion, alignment, own).write();
}

std::string kernel_head(std::string_view header) {
  return fmt::format(
      "#include \"cuda/tasks/generated.h\"\n#include \"cuda/tasks/{}\"\n"
      "using namespace treadle::cuda;\nTREADLE_KERNEL void {}(TREADLE_PARAMETERS p) {{\n",
      header, kKernelName);
}

// Threads take four turns each if there are rows enough to fill a GPU even so, and else one.
Rows rows_for(int64_t count, int64_t length, int lanes) {
  constexpr int64_t kManyThreads = 1 << 16;
  const int64_t vectors = ceil_div(length, lanes);
  const int64_t wanted = std::max(ceil_div(vectors, 4), std::min(vectors, kManyThreads / count));
  Index log2 = 0;
  while (int64_t{1} << log2 < std::min<int64_t>(wanted, kBlockThreads)) ++log2;
  return {static_cast<Index>(count), static_cast<Index>(length), log2};
}

int64_t threads_of(const Rows& rows) {
  return round_up(int64_t{rows.count} << rows.threads_log2, kBlockThreads);
}

}  // namespace treadle::cuda
