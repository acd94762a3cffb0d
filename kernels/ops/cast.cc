#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "kernels/ops/lowering/map.h"
#include "kernels/ops/families.h"

namespace treadle {
namespace {

// Clears all but the first `digits` bits of each significand, so that a cast has nothing to round.
template <class T>
Value keep_digits(Lowering& op, Value value, int digits) {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  const Bits mask = ~Bits{0} << (std::numeric_limits<T>::digits - digits);
  const int64_t count = value.elements();
  const auto run = [=](const KernelContext& context) {
    const T* in = context.input<T>(0);
    T* out = context.output<T>();
    context.parallel_ranges(count, grain_for(1), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        out[i] = std::isnan(in[i]) ? in[i] : std::bit_cast<T>(std::bit_cast<Bits>(in[i]) & mask);
      }
    });
  };
  return op.emit(make_kernel({.cost = static_cast<double>(count), .in_place = 1}, run), {value},
                 value.type());
}

// TensorFlow heeds Truncate for these pairs alone.
Value truncate_for(Lowering& op, Value value, DType to) {
  if (value.dtype() == DType::kFloat32) {
    if (to == DType::kFloat16) return keep_digits<float>(op, value, 11);
    if (to == DType::kBFloat16) return keep_digits<float>(op, value, 8);
  } else if (value.dtype() == DType::kFloat64) {
    if (to == DType::kFloat16) return keep_digits<double>(op, value, 11);
    if (to == DType::kFloat32) return keep_digits<double>(op, value, 24);
  }
  return value;
}

struct Cast {
  explicit Cast(Attributes& attributes)
      : to(attributes.get<DType>("DstT")), truncate(attributes.get<bool>("Truncate", false)) {}

  void lower(Lowering& op) const {
    op.output(cast(op, truncate ? truncate_for(op, op.input(0), to) : op.input(0), to));
  }

  DType to;
  bool truncate;
};

}  // namespace

void add_cast_ops(OpTable& table) { table.add<Cast>("Cast", "SrcT -> DstT"); }

}  // namespace treadle
