// Ops that exist to throw if a tensor is not as expected.
#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <iterator>
#include <string>
#include <type_traits>
#include <vector>

#include "kernels/ops/lowering/arguments.h"
#include "kernels/ops/lowering/map.h"
#include "kernels/ops/families.h"
#include "graph/base/truth.h"

namespace treadle {
namespace {

struct EnsureShape {
  explicit EnsureShape(Attributes& attributes) : shape(attributes.get<PartialShape>("shape", {})) {}

  void lower(Lowering& op) const {
    const Value x = op.input(0);
    if (!shape.admits(x.shape())) fail("shape {} does not fit the expected {}", x.shape(), shape);
    op.output(x);
  }

  PartialShape shape;
};

template <class T>
T element(const void* data, int64_t index) {
  if constexpr (std::is_same_v<T, bool>) {
    return static_cast<const uint8_t*>(data)[index] != 0;  // a caller's memory may hold any byte
  } else {
    return static_cast<const T*>(data)[index];
  }
}

// Up to `limit` elements, as Assert shows them.
std::string summarize(const TensorType& type, const void* data, int64_t limit) {
  if (size_of(type.dtype) == 2) return fmt::format("{}{}", type.dtype, type.shape);
  const int64_t elements = type.shape.elements();
  const int64_t shown = limit < 0 ? elements : std::min(elements, limit);
  return dispatch<float, double, int32_t, int64_t, bool, uint8_t, int8_t, std::string_view>(
      type.dtype, [&]<class T>(T) {
        std::string text;
        for (int64_t i = 0; i < shown; ++i) {
          const T value = element<T>(data, i);
          fmt::format_to(std::back_inserter(text), "{}{}", text.empty() ? "" : " ", value);
        }
        return fmt::format("[{}{}]", text, shown < elements ? "..." : "");
      });
}

struct Assert {
  explicit Assert(Attributes& attributes) : limit(attributes.get<int64_t>("summarize", 3)) {}

  void lower(Lowering& op) const {
    if (op.input(0).elements() != 1 || op.input(0).rank() > 1) {
      fail("the condition must be a scalar, but has shape {}", op.input(0).shape());
    }
    std::vector<TensorType> types;
    for (const Value input : op.inputs()) types.push_back(input.type());
    const auto check = [types, limit = limit](const KernelContext& context) {
      if (is_true(DType::kBool, {}, context.input(0))) return;
      std::string shown;
      for (size_t i = 1; i < types.size(); ++i) {
        shown += " " + summarize(types[i], context.inputs[i], limit);
      }
      fail("assertion failed:{}", shown);
    };
    op.emit(make_kernel({.checks = true}, check), op.inputs(), std::span<const TensorType>());
  }

  int64_t limit;
};

struct CheckNumerics {
  explicit CheckNumerics(Attributes& attributes)
      : message(attributes.get<std::string>("message", "")) {}

  void lower(Lowering& op) const {
    const Value x = op.input(0);
    require_floating(x);
    const Value wide = size_of(x.dtype()) == 2 ? cast(op, x, DType::kFloat32) : x;
    const Value finite = map(op, Elementwise::kIsFinite, {wide});
    const auto check = [count = x.elements(), message = message](const KernelContext& context) {
      context.parallel_ranges(count, grain_for(cost_of_bytes(1)), [&](int64_t begin, int64_t end) {
        if (std::memchr(context.input(0) + begin, 0, end - begin) != nullptr) {
          fail("{}: the tensor has NaN or Inf values", message);
        }
      });
    };
    const KernelTraits traits{.cost = cost_of_bytes(static_cast<double>(x.elements())),
                              .checks = true};
    op.emit(make_kernel(traits, check), {&finite, 1}, std::span<const TensorType>());
    op.output(x);
  }

  std::string message;
};

}  // namespace

void add_check_ops(OpTable& table) {
  table.add<Assert>("Assert", "bool, T... ->");
  table.add<CheckNumerics>("CheckNumerics", "T -> T");
  table.add<EnsureShape>("EnsureShape", "T -> T");
}

}  // namespace treadle
