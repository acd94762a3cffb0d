#include "kernels/cpu/list/arithmetic.h"

#include <algorithm>
#include <array>
#include <functional>
#include <memory>

#include "kernels/ops/lowering/arguments.h"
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

// Adds the list with fewer items to the other, which it takes if it may.
class AddLists final : public Kernel {
 public:
  KernelTraits traits() const override { return {.cost = kItemCost}; }
  void prepare(Preparation& preparation) override {
    last_use_ = {preparation.is_last_use(0), preparation.is_last_use(1)};
  }

  void run(const KernelContext& context) const override {
    const auto list = [&](int i) -> ListRef& { return *static_cast<ListRef*>(context.inputs[i]); };
    list(0)->require(list(1)->rules().dtype);
    if (list(0)->size() != list(1)->size()) {
      fail("the lists have {} and {} items", list(0)->size(), list(1)->size());
    }
    const int fuller = list(1)->slots_in_use() > list(0)->slots_in_use() ? 1 : 0;
    TensorList& sums = take_for_writing(list(fuller), last_use_[fuller], *context.output<ListRef>(),
                                        context.memory);
    sums.merge_shape(list(1 - fuller)->rules().shape);
    list(1 - fuller)->for_each_item([&](int64_t index, const TensorList::Item& term) {
      add_item(term, index, sums);
    });
  }

 private:
  std::array<bool, 2> last_use_{};
};

}  // namespace

Value zeros_like_list(Lowering& op, Value list) {
  return emit_change(op, {list}, [](const KernelContext& /*context*/, TensorList& zeros) {
    zeros.for_each_item([&](int64_t index, const TensorList::Item& item) {
      const size_t bytes = Shape(item.sizes).elements() * size_of(zeros.rules().dtype);
      std::fill_n(zeros.elements_of(index), bytes, std::byte{0});
    });
  });
}

Value add_lists(Lowering& op, Value a, Value b) {
  return op.emit(std::make_unique<AddLists>(), {as_list(a), as_list(b)}, a.type());
}

}  // namespace treadle
