// Writes the source of a scan. A block takes one row of the batch through all passes, so it waits
// for no other block. Its row of each tensor of a pass lies in shared memory, at `m`.
#include "cuda/jit/scan.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>

#include "cuda/jit/expressions.h"
#include "graph/base/interval.h"

namespace treadle::cuda {
namespace {

using Operand = work::ScanStep::Operand;
using Space = Operand::Space;

// The cell is not of the kind that can be written.
struct Declined {};

void require(bool holds) {
  if (!holds) throw Declined();
}

// The rows of the batch are those of the first product.
int64_t batch_of(const work::Scan& scan) {
  for (const work::ScanStep& step : scan.steps) {
    if (const auto* matmul = std::get_if<work::Matmul>(&step.work)) return matmul->m;
  }
  throw Declined();
}

// In each pass, every block reads the weights that its registers and its cache do not hold. Times
// are in microseconds on an H100.
bool is_faster_than_unrolled(int64_t batch, int64_t weights) {
  constexpr int64_t kBlocksAtOnce = 128;
  constexpr int64_t kNearWeights = 56 << 10;
  const double pass = 1 + static_cast<double>(std::max<int64_t>(weights - kNearWeights, 0)) / 20e3;
  const double unrolled = 7 + static_cast<double>(batch) * static_cast<double>(weights) / 12e6;
  return static_cast<double>(ceil_div(batch, kBlocksAtOnce)) * pass < unrolled;
}

class ScanWriter {
 public:
  ScanWriter(const work::Scan& scan, size_t alignment)
      : scan_(scan), alignment_(alignment), batch_(batch_of(scan)) {}

  Generated write() {
    constexpr int64_t kMostShared = 48 << 10;
    require(scan_.inputs.size() <= Parameters::kMaxInputs &&
            scan_.outputs.size() <= Parameters::kMaxOutputs && fits({batch_, kBlockThreads}) &&
            fits({scan_.passes}));
    for (int i = 0; i < std::ssize(scan_.outputs); ++i) add_output(i);
    for (int i = 0; i < std::ssize(scan_.inputs); ++i) add_input(i);
    for (const work::ScanStep& step : scan_.steps) {
      std::visit([&](const auto& what) { add(what, step); }, step.work);
    }
    require(shared_bytes_ <= kMostShared && is_faster_than_unrolled(batch_, weights_));
    return {.source = fmt::format(
                "{}const Index t = TREADLE_THREAD % kBlockThreads;\n"
                "const uint64_t row = TREADLE_THREAD / kBlockThreads;\n"
                "TREADLE_SHARED Vector<char, 16> memory[{}];\nchar* const m = memory[0].lanes;\n{}"
                "for (Index pass = 0; pass < p.passes; ++pass) {{\n"
                "await_copies<0>();\nsync_block();\n{}{}}}\n}}\n",
                kernel_head("recurrence.h"), shared_bytes_ / 16, before_, steps_, after_),
            .parameters = {.batch = static_cast<Index>(batch_),
                           .passes = static_cast<Index>(scan_.passes)},
            .threads = batch_ * kBlockThreads};
  }

 private:
  // This block's row of a tensor.
  struct Row {
    std::string address;  // an expression of type char*
    int64_t bytes;
  };

  Row new_row(int64_t bytes) {
    const int64_t offset = std::exchange(shared_bytes_, shared_bytes_ + round_up(bytes, 16));
    return {fmt::format("m + {}", offset), bytes};
  }

  int64_t row_bytes(int64_t bytes) const {
    require(bytes % batch_ == 0);
    return bytes / batch_;
  }

  static std::string input_at(int index, std::string_view offset) {
    return fmt::format("static_cast<const char*>(p.inputs[{}]) + {}", index, offset);
  }

  static std::string copy(DType dtype, int64_t bytes, std::string_view to, std::string_view from) {
    return fmt::format("copy_row<{}, {}>({}, {}, t);\n", stored_type(dtype), bytes / size_of(dtype),
                       to, from);
  }

  void add_output(int index) {
    const auto& [item, stacked] = scan_.outputs[index];
    require(has_expression(Elementwise::kCopy, item.dtype, item.dtype));
    const Row& row = rows_[{Space::kOutput, index, 0}] =
        new_row(row_bytes(static_cast<int64_t>(item.bytes())));
    const std::string to = fmt::format("static_cast<char*>(p.outputs[{}]) + ({}row) * {}", index,
                                       stacked ? "uint64_t{pass} * p.batch + " : "", row.bytes);
    after_ += (stacked ? "" : "if (pass + 1 == p.passes) ") +
              copy(item.dtype, row.bytes, to, row.address);
  }

  void add_input(int index) {
    const auto [stride, carried] = scan_.inputs[index];
    if (carried >= 0) {
      const DType dtype = scan_.outputs[carried].item.dtype;
      const Row next = rows_.at({Space::kOutput, carried, 0});
      const Row& state = rows_[{Space::kInput, index, 0}] = new_row(next.bytes);
      before_ += copy(dtype, state.bytes, state.address,
                      input_at(index, fmt::format("row * {}", state.bytes)));
      after_ += copy(dtype, state.bytes, state.address, next.address);
    } else if (stride > 0) {
      rows_[{Space::kInput, index, 0}] = item_of(index, row_bytes(stride));
    }
  }

  // The next item is fetched during a pass, into the buffer that this pass does not read. Those
  // that are not whole words, such as masks, are read where they are.
  Row item_of(int index, int64_t bytes) {
    const auto at = [&](std::string_view pass) {
      return input_at(index, fmt::format("(uint64_t{{{}}} * p.batch + row) * {}", pass, bytes));
    };
    const int64_t pitch = round_up(bytes, 16);
    const std::string both = new_row(2 * pitch).address;
    if ((bytes | alignment_) % 4 != 0) return {at("pass"), bytes};
    before_ += fmt::format("start_row<{}>({}, {}, t);\n", bytes / 4, both, at("0"));
    steps_ +=
        fmt::format("if (pass + 1 < p.passes) start_row<{}>({} + (pass + 1) % 2 * {}, {}, t);\n",
                    bytes / 4, both, pitch, at("pass + 1"));
    return {fmt::format("{} + pass % 2 * {}", both, pitch), bytes};
  }

  bool is_invariant(const Operand& operand) const {
    return operand.space == Space::kInput && !rows_.contains({Space::kInput, operand.index, 0});
  }

  // For an operand that all rows share.
  std::string whole(const Operand& operand) const {
    require(is_invariant(operand));
    return input_at(operand.index, std::to_string(operand.offset));
  }

  // For an operand that a step takes for rows of `bytes`. Only if there is one row can a view of a
  // tensor be a view of its row.
  std::string address_of(const Operand& operand, int64_t bytes) const {
    if (is_invariant(operand)) return fmt::format("{} + row * {}", whole(operand), bytes);
    auto found = rows_.upper_bound({operand.space, operand.index, operand.offset});
    require(found-- != rows_.begin());
    const auto& [key, row] = *found;
    const int64_t offset = operand.offset - std::get<2>(key);
    require(batch_ == 1 || (offset == 0 && bytes == row.bytes));
    return fmt::format("{} + {}", row.address, offset);
  }

  std::string address_to_write(const Operand& operand, int64_t bytes) {
    if (operand.space == Space::kTemporary) name(operand, new_row(bytes));
    return address_of(operand, bytes);
  }

  void name(const Operand& temporary, Row row) {
    rows_[{temporary.space, temporary.index, temporary.offset}] = std::move(row);
  }

  // Gives the step's output the bytes of `row`, which do not change before the pass ends.
  void give(const work::ScanStep& step, DType dtype, Row row) {
    const Operand& output = step.outputs[0];
    if (output.space == Space::kTemporary) return name(output, std::move(row));
    steps_ +=
        copy(dtype, row.bytes, address_of(output, row.bytes), row.address) + "sync_block();\n";
  }

  void add(const work::Matmul& matmul, const work::ScanStep& step) {
    constexpr int64_t kLeastSteps = 8;
    require(matmul.dtype == DType::kFloat32 && matmul.batch == 1 && matmul.m == batch_ &&
            !matmul.transpose_a && !matmul.transpose_b && matmul.epilogue.size == 0 &&
            fits({matmul.k, matmul.n}));
    const auto slices_for = [&](int64_t lanes) {
      return std::max<int64_t>(std::min(kBlockThreads / (matmul.n / lanes), matmul.k / kLeastSteps),
                               1);
    };
    const bool has_vectors = matmul.n % 4 == 0;
    const int64_t lanes = has_vectors && alignment_ % 16 == 0 ? 4 : 1;
    const int64_t slices = slices_for(lanes);
    const int64_t steps = ceil_div(matmul.k, slices);
    const int64_t held = std::min(steps, registers_left_ / lanes);
    registers_left_ -= held * lanes;
    weights_ += matmul.k * matmul.n;
    const std::string product = fmt::format("product{}", &step - scan_.steps.data());
    before_ += fmt::format("const RowProduct<{}, {}, {}, {}, {}, {}> {}({}, t);\n", matmul.k,
                           matmul.n, lanes, slices, steps, held, product, whole(step.inputs[1]));
    const Row sums = new_row(4 * matmul.n * slices_for(has_vectors ? 4 : 1));
    steps_ += fmt::format(
        "{}.multiply(reinterpret_cast<const float*>({}), reinterpret_cast<float*>({}));\n"
        "sync_block();\n",
        product, address_of(step.inputs[0], 4 * matmul.k), sums.address);
    give(step, DType::kFloat32, {sums.address, 4 * matmul.n});
  }

  void add(const Formula& formula, const work::ScanStep& step) {
    const int first = batch_ > 1 ? 1 : 0;  // of the axes of a row
    require(fusion_of(Work(formula)) &&
            (batch_ == 1 || (formula.shape.rank() > 0 && formula.shape[0] == batch_)));
    const int64_t count = formula.shape.elements() / batch_;
    steps_ += fmt::format("for (Index i = t; i < {}; i += kBlockThreads) {{\n", count);
    std::vector<Named> operands;
    for (size_t k = 0; const auto& [dtype, shape] : formula.inputs) {
      std::string index = "0";
      int64_t period = count;
      for (int axis = first; axis < shape.rank(); ++axis) {
        period /= formula.shape[axis];
        if (shape[axis] == 1) continue;
        index = fmt::format("({0}) * {1} + i / {2} % {1}", index, shape[axis], period);
      }
      const Operand& input = step.inputs[k++];
      const int64_t bytes = shape.elements() / batch_ * static_cast<int64_t>(size_of(dtype));
      const std::string address =
          batch_ == 1 || shape[0] > 1 ? address_of(input, bytes) : whole(input);
      operands.push_back({fmt::format("x{}", k), dtype});
      steps_ += fmt::format("const auto x{} = {}(load<{}, 1>({}, {})[0]);\n", k, value_type(dtype),
                            stored_type(dtype), address, index);
    }
    const DType dtype = formula.instructions.back().dtype;
    const std::string result =
        write_statements(steps_, std::move(operands), formula.instructions, "v", "i");
    steps_ += fmt::format(
        "reinterpret_cast<{}*>({})[i] = {};\n}}\nsync_block();\n", stored_type(dtype),
        address_to_write(step.outputs[0], count * static_cast<int64_t>(size_of(dtype))), result);
  }

  // Some neighbouring columns, such as a gate's, are a view of a row.
  void add(const work::Copies& copies, const work::ScanStep& step) {
    require(copies.copies.size() == 1 &&
            has_expression(Elementwise::kCopy, copies.dtype, copies.dtype));
    const CopyGeometry& geometry = copies.copies[0].geometry;
    auto axes = std::span(geometry.axes).first(geometry.rank);
    int64_t width = 1;
    if (!axes.empty() && axes.back().from == 1 && axes.back().to == 1) {
      width = axes.back().size;
      axes = axes.first(axes.size() - 1);
    }
    int64_t pitch = 0;  // of the source's rows
    if (axes.empty()) {
      pitch = width = row_bytes(width);
    } else {
      require(axes.size() == 1 && axes[0].size == batch_ && axes[0].to == width);
      pitch = axes[0].from;
    }
    require(batch_ == 1 || geometry.from + width <= pitch);
    const auto size = static_cast<int64_t>(size_of(copies.dtype));
    const std::string source = address_of(step.inputs[copies.copies[0].source], pitch * size);
    give(step, copies.dtype, {fmt::format("{} + {}", source, geometry.from * size), width * size});
  }

  static void add(const auto& /*other*/, const work::ScanStep& /*step*/) { throw Declined(); }

  const work::Scan& scan_;
  size_t alignment_;
  int64_t batch_;
  std::map<std::tuple<Space, int, int64_t>, Row> rows_;  // by where their tensors start
  int64_t shared_bytes_ = 0;
  int64_t weights_ = 0;
  int64_t registers_left_ = 128;  // of a thread, for weights
  std::string before_;            // the code before the loop,
  std::string steps_;             // that of a pass,
  std::string after_;             // and that which ends a pass
};

}  // namespace

std::optional<Generated> generate(const work::Scan& scan, size_t alignment) {
  try {
    return ScanWriter(scan, alignment).write();
  } catch (const Declined&) {
    return std::nullopt;
  }
}

}  // namespace treadle::cuda
