#include "runtime/compile/scanning.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "graph/base/axes.h"
#include "graph/passes/sequences.h"
#include "kernels/ops/lowering/rearrange.h"
#include "kernels/work/rows.h"
#include "runtime/compile/cell.h"
#include "runtime/device/device.h"

namespace treadle {
namespace {

// The first chunk of one layer and the last of the next have nothing to overlap with, so chunks
// are short. But each has kernels to make, and should repay handing it to another thread.
constexpr int64_t kMostChunks = 20;
constexpr double kLeastChunkCost = 25'000;
// A scan whose items are all ready has less to overlap with. Its chunks are longer, as the first
// pass of each reads all the weights, where the others may read little more than half.
constexpr double kLeastLoneChunkCost = 125'000;

// On a device, each chunk costs as much as several passes, for its launch and to load its weights.
constexpr int64_t kMostDeviceChunks = 5;
constexpr int64_t kLeastDevicePasses = 20;

// A product should have whole tiles, and enough rows to repay the fast product. It needs more if
// its weights have to come from far away for each chunk.
constexpr int64_t kProductRows = 16;
constexpr int64_t kCachedWeights = 64 << 10;

// Whether the second copy takes every element back to where the first has found it.
bool undoes(const work::Copies& second, const work::Copies& first) {
  if (first.copies.size() != 1 || second.copies.size() != 1) return false;
  const CopyGeometry back = first.copies[0].geometry.reversed().collapsed();
  const CopyGeometry copy = second.copies[0].geometry.collapsed();
  const auto moves_on = [](const CopyAxis& axis) { return axis.to > 0; };
  return copy.from == back.from && copy.to == back.to &&
         std::ranges::all_of(std::span(back.axes).first(back.rank), moves_on) &&
         std::ranges::equal(std::span(copy.axes).first(copy.rank),
                            std::span(back.axes).first(back.rank));
}

class Scanning {
 public:
  Scanning(Program& program, NodeLowering& op, NodeId id, std::span<const ValueId> inputs,
           std::vector<StepId>& awaited)
      : program_(program),
        op_(op),
        id_(id),
        loop_(*program.routine->entries[id].loop),
        roles_(loop_.scan->roles),
        inputs_(inputs),
        awaited_(awaited) {}

  std::optional<std::vector<ValueId>> run() {
    if (!count_passes() || !has_all_items()) return std::nullopt;
    std::optional<Cell> cell = lower_cell(program_, loop_, inputs_, op_);
    if (!cell || !fills_its_lists(*cell)) return std::nullopt;
    cell->scan.passes = passes_;
    if (program_.device != nullptr && !program_.device->supports(cell->scan)) return std::nullopt;
    // An input that no chunk reads may have a fault to report, or control edges of its own.
    for (const ValueId input : inputs_) {
      const StepId writer = program_.storage_of(input).writer;
      if (writer != kNone && !is_known_to_be_empty(input)) awaited_.push_back(writer);
    }
    const NodeId first_node = program_.number_nodes_of(*loop_.cell);
    for (NodeId& node : cell->nodes) node += first_node;

    std::vector<std::vector<Value>> chunks(cell->scan.outputs.size());  // of each output
    const int64_t length = chunk_length(*cell);
    for (int64_t begin = 0; begin < passes_; begin += length) {
      add_chunk(*cell, {begin, std::min(begin + length, passes_)}, chunks);
    }
    return last_values(*cell, chunks);
  }

 private:
  using Role = ScanForm::Role;

  Value input(size_t index) const { return op_.handle(inputs_[index]); }

  std::optional<int32_t> known_number(Value value) {
    if (value.type() != TensorType{DType::kInt32, {}}) return std::nullopt;
    const std::optional<Tensor> known = op_.resolve_if_fixed(value);
    return known ? std::optional(known->values<int32_t>()[0]) : std::nullopt;
  }

  // The step that writes all of `value`, if it does work of that kind.
  template <class What>
  const Program::Step* writer_of(Value value) const {
    const StepId writer = program_.storage_of(value.id()).writer;
    if (writer == kNone || !program_.is_whole(value.id())) return nullptr;
    return program_.steps[writer].does<What>() != nullptr ? &program_.steps[writer] : nullptr;
  }

  // Making such a list cannot fail, and its control edges do without its step.
  bool is_known_to_be_empty(ValueId list) const {
    const KnownLists& lists = op_.known_lists();
    return lists.knows(list) && std::ranges::all_of(lists.items_of(list), &Value::dead);
  }

  // The matmul that has multiplied all the items ahead, if `sequence` is its result.
  const Program::Step* product_behind(Value sequence) const {
    const Program::Step* step = writer_of<work::Matmul>(sequence);
    return step != nullptr && program_.node(step->label.node).op == kProductsOp ? step : nullptr;
  }

  // Whether the items may be made while the scan runs: by a product, or by an earlier scan.
  bool comes_in_chunks(Value sequence) const {
    while (const Program::Step* copy = writer_of<work::Copies>(sequence)) {
      sequence = op_.handle(copy->inputs[0]);
    }
    const Program::Step* joining = writer_of<work::Concatenation>(sequence);
    return product_behind(sequence) != nullptr ||
           (joining != nullptr && program_.node(joining->label.node).loop);
  }

  bool count_passes() {
    for (size_t i = 0; i < roles_.size(); ++i) {
      if (roles_[i] == Role::kCounter && known_number(input(i)) != 0) return false;
    }
    for (const auto [argument, constant] : loop_.scan->limits) {
      const std::optional<int32_t> limit = argument < 0 ? constant : known_number(input(argument));
      passes_ = std::min<int64_t>(passes_, limit.value_or(0));
    }
    return passes_ > 0;
  }

  // Products that were not worth computing ahead are empty. A cell that did read an item of an
  // empty sequence would have a step that fails, and be refused for that.
  bool has_all_items() const {
    for (size_t i = 0; i < roles_.size(); ++i) {
      if (roles_[i] != Role::kSequence) continue;
      const Shape& shape = input(i).shape();
      if (shape.rank() == 0 || (shape[0] > 0 && shape[0] < passes_)) return false;
    }
    return true;
  }

  // Whether each list is new, and has room for just the items that the passes write.
  bool fills_its_lists(const Cell& cell) {
    for (size_t i = 0; i < cell.outputs.size(); ++i) {
      if (roles_[i] == Role::kCounter || roles_[i] == Role::kState) continue;
      const TensorType& item = cell.scan.outputs[cell.outputs[i]].item;
      if (roles_[i] == Role::kFlow) {
        if (!takes_items(array_of(i), item)) return false;
        continue;
      }
      const Program::Step* maker = writer_of<work::List>(input(i));
      if (maker == nullptr) return false;
      const work::List& list = *maker->does<work::List>();
      if (list.operation != work::List::Operation::kReserve || list.tensor.dtype != item.dtype ||
          known_number(op_.handle(maker->inputs[1])) != (roles_[i] == Role::kList ? passes_ : 1)) {
        return false;
      }
      const auto declared = known_element_shape(op_, list, op_.handle(maker->inputs[0]));
      if (!declared || !declared->admits(item.shape)) return false;
    }
    return true;
  }

  Value array_of(size_t flow) const { return input(loop_.scan->arrays.at(static_cast<int>(flow))); }

  bool takes_items(Value array, const TensorType& item) {
    const Program::Step* maker = writer_of<work::Array>(array);
    if (maker == nullptr) return false;
    const ListRules& rules = maker->does<work::Array>()->rules;
    return rules.dtype == item.dtype && rules.shape.admits(item.shape) &&
           known_number(op_.handle(maker->inputs[0])) >= passes_;
  }

  // Does at once what the passes would have written one by one.
  void scatter(Value array, Value items) {
    Tensor indices = Tensor::uninitialized(DType::kInt32, {passes_});
    std::iota(indices.values<int32_t>().begin(), indices.values<int32_t>().end(), 0);
    op_.emit(work::Array{work::Array::Operation::kScatter, {items.dtype()}, items.shape()},
             std::array{array, op_.constant(indices), items}, {}, {});
    awaited_.push_back(static_cast<StepId>(program_.steps.size()) - 1);
  }

  int64_t chunk_length(Cell& cell) const {
    if (program_.device != nullptr) {
      // A chunk that began at an odd address, as in a mask, would have to do without wide loads.
      int64_t aligned = kOperandAlignment;
      for (const auto [stride, carried] : cell.scan.inputs) aligned = std::gcd(aligned, stride);
      return round_up(std::max(ceil_div(passes_, kMostDeviceChunks), kLeastDevicePasses),
                      int64_t{kOperandAlignment} / aligned);
    }
    cell.scan.passes = 1;
    const double pass_cost = std::max(rough_cost(cell.scan, 0), 1.0);
    const bool is_lone = std::ranges::none_of(cell.sources, [&](const Cell::Source& source) {
      return source.is_sequence && comes_in_chunks(op_.handle(source.value));
    });
    const double least_cost = is_lone ? kLeastLoneChunkCost : kLeastChunkCost;
    int64_t length = std::max(ceil_div(passes_, kMostChunks),
                              static_cast<int64_t>(std::ceil(least_cost / pass_cost)));
    for (const auto [source, is_sequence] : cell.sources) {
      const Program::Step* step = is_sequence ? product_behind(op_.handle(source)) : nullptr;
      if (step == nullptr) continue;
      const work::Matmul& product = *step->does<work::Matmul>();
      const int64_t rows =
          product.k * product.n <= kCachedWeights ? kProductRows : kWantedProductRows;
      length = round_up(length, ceil_div(rows, op_.handle(source).shape()[1]));
    }
    return passes_ < length + length / 2 ? passes_ : length;
  }

  void add_chunk(const Cell& cell, Interval passes, std::vector<std::vector<Value>>& chunks) {
    std::vector<Value> inputs;
    for (size_t i = 0; const auto [source, is_sequence] : cell.sources) {
      const int carried = cell.scan.inputs[i++].carried;
      inputs.push_back(is_sequence                        ? items_of(op_.handle(source), passes)
                       : carried >= 0 && passes.begin > 0 ? last_item(cell, chunks, carried)
                                                          : op_.handle(source));
    }
    std::vector<TensorType> types;
    types.reserve(cell.scan.outputs.size());
    for (const auto& [item, stacked] : cell.scan.outputs) {
      types.push_back({item.dtype, stacked ? with_axis(item.shape, 0, passes.size()) : item.shape});
    }
    work::Scan scan = cell.scan;
    scan.passes = passes.size();
    std::vector<Value> outputs(types.size());
    op_.begin(id_, {}, kNone);
    op_.emit(std::move(scan), inputs, types, outputs);
    program_.steps.back().label.fused = cell.nodes;
    chunk_steps_.push_back(static_cast<StepId>(program_.steps.size()) - 1);
    for (size_t i = 0; i < outputs.size(); ++i) chunks[i].push_back(outputs[i]);
  }

  // Some of the items, without waiting for the others. Products get a matmul for just these.
  Value items_of(Value sequence, Interval items) {
    const Shape item = axes_from(sequence.shape(), 1);
    const Shape shape = with_axis(item, 0, items.size());
    if (const Program::Step* step = product_behind(sequence)) {
      Work part = part_of(step->work, {items.begin * item[0], items.end * item[0]});
      const NodeId node = step->label.node;
      bypass(sequence);
      const Value weights = op_.handle(step->inputs[1]);
      const Value rows = items_of(op_.handle(step->inputs[0]), items);
      op_.begin(node, {}, kNone);
      const Value products = op_.emit(std::move(part), {rows, weights}, {sequence.dtype(), shape});
      // It may run beside the chunk before its own. Any further ahead it would leave the cache.
      if (chunk_steps_.size() > 1) program_.steps.back().after = {chunk_steps_.end()[-2]};
      return products;
    }
    const Interval elements{items.begin * item.elements(), items.end * item.elements()};
    return op_.reshape(elements_of(before_round_trip(sequence), elements), shape);
  }

  // One layer puts the batch first, and the next puts time first again.
  Value before_round_trip(Value value) {
    const Program::Step* second = writer_of<work::Copies>(value);
    if (second == nullptr || second->inputs.size() != 1) return value;
    const Value between = op_.handle(second->inputs[0]);
    const Program::Step* first = writer_of<work::Copies>(between);
    if (first == nullptr || first->inputs.size() != 1 ||
        !undoes(*second->does<work::Copies>(), *first->does<work::Copies>())) {
      return value;
    }
    bypass(value);
    bypass(between);
    return op_.handle(first->inputs[0]);
  }

  // For a value that the scan does without, although the graph has it read.
  void bypass(Value value) {
    const StepId writer = program_.storage_of(value.id()).writer;
    if (std::ranges::count(awaited_, writer) == 0) awaited_.push_back(writer);
    program_.steps[writer].bypassed = true;
  }

  // If `value` joins the chunks of an earlier scan, they are taken from those.
  Value elements_of(Value value, Interval wanted) {
    const Program::Step* joining = writer_of<work::Concatenation>(value);
    const bool has_chunks = joining != nullptr && program_.node(joining->label.node).loop;
    if (has_chunks) bypass(value);
    std::vector<Value> parts;
    int64_t first = 0;
    for (const ValueId id : has_chunks ? joining->inputs : ValueIds{value.id()}) {
      const Value chunk = op_.handle(id);
      const int64_t begin = std::max(wanted.begin, first);
      const int64_t end = std::min(wanted.end, first + chunk.elements());
      if (begin < end) parts.push_back(op_.view(chunk, {end - begin}, begin - first));
      first += chunk.elements();
    }
    op_.begin(id_, {}, kNone);
    return concatenate(op_, parts, 0);
  }

  // What the last pass so far has written to an output.
  Value last_item(const Cell& cell, std::span<const std::vector<Value>> chunks, int output) {
    const Value chunk = chunks[output].back();
    const auto& [item, stacked] = cell.scan.outputs[output];
    return stacked ? op_.view(chunk, item.shape, chunk.elements() - item.shape.elements()) : chunk;
  }

  std::vector<ValueId> last_values(const Cell& cell, std::span<const std::vector<Value>> chunks) {
    op_.begin(id_, {}, kNone);
    std::vector<ValueId> values;
    for (size_t i = 0; i < cell.outputs.size(); ++i) {
      const int output = cell.outputs[i];
      if (roles_[i] == Role::kCounter) {
        values.push_back(op_.constant(Tensor::scalar(static_cast<int32_t>(passes_))).id());
        continue;
      }
      if (roles_[i] == Role::kFlow) {
        scatter(array_of(i), concatenate(op_, chunks[output], 0));
        values.push_back(inputs_[i]);
        continue;
      }
      Value value = roles_[i] == Role::kList ? concatenate(op_, chunks[output], 0)
                                             : last_item(cell, chunks, output);
      if (roles_[i] == Role::kLastItem) value = op_.reshape(value, with_axis(value.shape(), 0, 1));
      if (roles_[i] != Role::kState) {
        const Value shape = op_.handle(writer_of<work::List>(input(i))->inputs[0]);
        value = op_.emit(work::List{work::List::Operation::kFromTensor, value.type(),
                                    ShapeOperand::of(shape.type())},
                         {value, shape}, {DType::kList, {}});
      }
      values.push_back(value.id());
    }
    return values;
  }

  Program& program_;
  NodeLowering& op_;
  NodeId id_;
  const Routine::Loop& loop_;
  std::span<const Role> roles_;
  std::span<const ValueId> inputs_;
  std::vector<StepId>& awaited_;
  int64_t passes_ = INT32_MAX;
  std::vector<StepId> chunk_steps_;
};

}  // namespace

std::optional<std::vector<ValueId>> lower_as_scan(Program& program, NodeLowering& op, NodeId loop,
                                                  std::span<const ValueId> inputs,
                                                  std::vector<StepId>& awaited) {
  if (!program.routine->entries[loop].loop->scan) return std::nullopt;
  return Scanning(program, op, loop, inputs, awaited).run();
}

}  // namespace treadle
