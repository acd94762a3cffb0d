#include <algorithm>
#include <array>
#include <functional>

#include "graph/base/axes.h"
#include "graph/base/dispatch.h"
#include "kernels/cpu/base/kernel_for.h"
#include "kernels/cpu/list/access.h"

namespace treadle {
namespace {

void add_item(const TensorList::Item& term, int64_t index, TensorList& sums) {
  const Shape shape(term.sizes);
  const auto sum = sums.find(index);
  if (!sum) return sums.write(index, shape, term.data);
  if (Shape(sum->sizes) != shape) {
    fail("item {} has shapes {} and {}", index, Shape(sum->sizes), shape);
  }
  dispatch<float, double>(sums.rules().dtype, [&]<class T>(T) {
    const auto* from = reinterpret_cast<const T*>(term.data);
    auto* to = reinterpret_cast<T*>(sums.elements_of(index));
    std::transform(to, to + shape.elements(), from, to, std::plus());
  });
}

// What the element shapes leave open, the items that are written may settle.
Shape common_shape(const TensorList& list, ItemShape known) {
  known.merge(list.rules().shape);
  const auto item = known.exact() ? std::nullopt : list.first_item();
  if (item) known.merge(ItemShape(item->sizes));
  return blank_shape(list, known);
}

class ListKernel final : public Kernel {
 public:
  explicit ListKernel(const work::List& work) : work_(work) {}

  KernelTraits traits() const override {
    const auto bytes = static_cast<double>(work_.tensor.bytes());
    const bool stacks =
        work_.operation == kStack || work_.operation == kGather || work_.operation == kConcat;
    return {.cost = stacks ? kStackCost : kItemCost + cost_of_bytes(bytes)};
  }

  void prepare(Preparation& preparation) override {
    last_use_ = {preparation.is_last_use(0), work_.operation == kAdd && preparation.is_last_use(1)};
  }

  void run(const KernelContext& context) const override {
    const auto& [operation, tensor, element_shape, length] = work_;
    const auto number = [&](int input) { return *context.input<int32_t>(input); };
    switch (operation) {
      case kReserve:
      case kEmpty:
        return make_list(*context.output<ObjectRef>(), context.memory)
            .reset({tensor.dtype, element_shape.read(context.input(0)),
                    operation == kEmpty ? number(1) : -1},
                   operation == kEmpty ? 0 : number(1));
      case kFromTensor: {
        TensorList& list = make_list(*context.output<ObjectRef>(), context.memory);
        list.reset({tensor.dtype, element_shape.read(context.input(1))}, tensor.shape[0]);
        return unstack_items(tensor, context.input(0), std::identity(), list);
      }
      case kGet: return read(context, input(context, 0), number(1), 2, context.dynamic_output());
      case kSet:
      case kSetOrExtend: return write(change(context, 0), number(1), context.input(2));
      case kPush: return push(change(context, 0), context.input(1));
      case kPop: return pop(context);
      case kStack: return stack(context, input(context, 0));
      case kGather: return gather(context, input(context, 0));
      case kScatter: return scatter(context, change(context, 0));
      case kSplit: {
        TensorList& list = make_list(*context.output<ObjectRef>(), context.memory);
        list.reset({tensor.dtype, element_shape.read(context.input(1))}, length);
        return split_items(tensor, context.input(0), std::span(context.input<int64_t>(2), length),
                           list);
      }
      case kConcat: return concatenate(context, input(context, 0));
      case kElementShape: return give_element_shape(context);
      case kLength:
        *context.output<int32_t>() = static_cast<int32_t>(input(context, 0).size());
        return;
      case kZerosLike: return clear(change(context, 0));
      case kAdd: return add(context);
    }
  }

 private:
  using enum work::List::Operation;

  static const TensorList& input(const KernelContext& context, int index) {
    return list_at(*context.input<ObjectRef>(index));
  }

  // The output list, with the contents of that input.
  TensorList& change(const KernelContext& context, int index, void* output = nullptr) const {
    return take_for_writing(*static_cast<ObjectRef*>(context.inputs[index]), last_use_[index],
                            *static_cast<ObjectRef*>(output != nullptr ? output : context.output()),
                            context.memory);
  }

  void read(const KernelContext& context, const TensorList& list, int64_t index, int shape_input,
            HeapValue& item) const {
    list.require(work_.tensor.dtype);
    const auto blank = [&] {
      return common_shape(list, work_.element_shape.read(context.input(shape_input)));
    };
    read_item(list, index, blank, item, context.memory);
  }

  void write(TensorList& list, int64_t index, const std::byte* item) const {
    list.require(work_.tensor.dtype);
    if (work_.operation != kSet) list.extend_to(index);
    list.write(index, work_.tensor.shape, item);
  }

  void push(TensorList& list, const std::byte* item) const {
    if (const int64_t bound = list.rules().bound; bound != -1 && list.size() >= bound) {
      fail("the list is full, with max_num_elements {}; raise that bound", bound);
    }
    write(list, list.size(), item);
  }

  // One step gives both the shorter list and the item: a second reader would force a copy.
  void pop(const KernelContext& context) const {
    TensorList& list =
        change(context, 0, context.dynamic_output(0).resize(DType::kList, {}, context.memory));
    if (list.size() == 0) fail("the list is empty");
    read(context, list, list.size() - 1, 1, context.dynamic_output(1));
    list.pop();
  }

  void stack(const KernelContext& context, const TensorList& list) const {
    list.require(work_.tensor.dtype);
    if (work_.length != -1 && work_.length != list.size()) {
      fail("the list has {} items, but num_elements is {}", list.size(), work_.length);
    }
    stack_items(context, list, common_shape(list, work_.element_shape.read(context.input(1))),
                list.size(), std::identity());
  }

  // Only the items that are gathered must agree in shape.
  void gather(const KernelContext& context, const TensorList& list) const {
    list.require(work_.tensor.dtype);
    const std::span indices(context.input<int32_t>(1), work_.length);
    ItemShape known = work_.element_shape.read(context.input(2));
    for (const int32_t index : indices) {
      if (const auto item = list.find(index)) known.merge(ItemShape(item->sizes));
    }
    stack_items(context, list, blank_shape(list, known), work_.length,
                [&](int64_t i) { return indices[i]; });
  }

  void scatter(const KernelContext& context, TensorList& list) const {
    const std::span indices(context.input<int32_t>(1), work_.length);
    for (const int32_t index : indices) list.extend_to(index);
    unstack_items(work_.tensor, context.input(2), [&](int64_t i) { return indices[i]; }, list);
  }

  // An unwritten item has the length that is given for it, or else the one that all others have.
  void concatenate(const KernelContext& context, const TensorList& list) const {
    list.require(work_.tensor.dtype);
    ItemShape known = work_.element_shape.read(context.input(1));
    known.merge(list.rules().shape);
    const auto sizes = known.known_sizes();
    if (sizes && sizes->empty()) fail("the items are scalars, and have no axis to join along");
    ItemShape row = sizes ? ItemShape(sizes->subspan(1)) : ItemShape();
    std::optional<int64_t> common;  // -1 if the lengths differ
    if (sizes && sizes->front() >= 0) common = sizes->front();
    list.for_each_item([&](int64_t /*index*/, const TensorList::Item& item) {
      if (item.sizes.empty()) return;
      row.merge(ItemShape(item.sizes.subspan(1)));
      common = common.value_or(item.sizes[0]) == item.sizes[0] ? item.sizes[0] : -1;
    });
    concatenate_items(context, list, row, [&](int64_t i) {
      const int64_t length = i < work_.length ? context.input<int64_t>(2)[i] : common.value_or(-1);
      const std::optional<Shape> exact = row.exact();
      if (length < 0 || !exact) fail("item {} has not been written, and its shape is not known", i);
      return with_axis(*exact, 0, length);
    });
  }

  void give_element_shape(const KernelContext& context) const {
    const auto sizes = input(context, 0).rules().shape.known_sizes();
    const Shape shape = sizes ? Shape{std::ssize(*sizes)} : Shape{};
    dispatch<int32_t, int64_t>(work_.tensor.dtype, [&]<class T>(T) {
      auto* out =
          static_cast<T*>(context.dynamic_output().resize(dtype_of<T>(), shape, context.memory));
      if (sizes) {
        std::ranges::copy(*sizes, out);
      } else {
        *out = -1;
      }
    });
  }

  static void clear(TensorList& list) {
    list.for_each_item([&](int64_t index, const TensorList::Item& item) {
      const size_t bytes = Shape(item.sizes).elements() * size_of(list.rules().dtype);
      std::fill_n(list.elements_of(index), bytes, std::byte{0});
    });
  }

  // Adds the list with fewer items to the other, which it takes if it may.
  void add(const KernelContext& context) const {
    const std::array lists{&input(context, 0), &input(context, 1)};
    lists[0]->require(lists[1]->rules().dtype);
    if (lists[0]->size() != lists[1]->size()) {
      fail("the lists have {} and {} items", lists[0]->size(), lists[1]->size());
    }
    const int fuller = lists[1]->slots_in_use() > lists[0]->slots_in_use() ? 1 : 0;
    TensorList& sums = change(context, fuller);
    const TensorList& terms = *lists[1 - fuller];
    sums.merge_shape(terms.rules().shape);
    terms.for_each_item(
        [&](int64_t index, const TensorList::Item& term) { add_item(term, index, sums); });
  }

  work::List work_;
  std::array<bool, 2> last_use_{};
};

}  // namespace

KernelPtr kernel_for(const work::List& work) { return std::make_unique<ListKernel>(work); }

}  // namespace treadle
