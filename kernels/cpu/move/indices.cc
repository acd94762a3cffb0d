// Kernels that make indices.
#include "kernels/cpu/base/kernel_for.h"

#include <algorithm>
#include <type_traits>

#include "graph/base/dispatch.h"
#include "kernels/cpu/base/heap_value.h"

namespace treadle {
namespace {

constexpr double kElementCost = 0.5;

template <class T>
void write_range(const KernelContext& context, int64_t length, T* out) {
  // Integers wrap on the way to a result that fits.
  using Number = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  const auto start = static_cast<Number>(*context.input<T>(0));
  const auto delta = static_cast<Number>(*context.input<T>(2));
  context.parallel_ranges(length, grain_for(kElementCost), [=](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      out[i] = static_cast<T>(start + static_cast<Number>(i) * delta);
    }
  });
}

template <class T>
void invert(const T* permutation, int64_t size, T* inverse) {
  std::fill_n(inverse, size, -1);
  for (int64_t i = 0; i < size; ++i) {
    const T index = permutation[i];
    if (index < 0 || index >= size) fail("index {} is out of range [0, {})", index, size);
    if (inverse[index] >= 0) fail("index {} comes twice", index);
    inverse[index] = static_cast<T>(i);
  }
}

}  // namespace

KernelPtr kernel_for(const work::Range& work) {
  const KernelTraits traits{.cost =
                                20 + kElementCost * static_cast<double>(work.length.value_or(0))};
  return dispatch<int32_t, int64_t, float, double>(work.dtype, [&]<class T>(T) {
    return make_kernel(traits, [work](const KernelContext& context) {
      if (work.length) return write_range(context, *work.length, context.output<T>());
      const int64_t found =
          range_length(work.dtype, context.input(0), context.input(1), context.input(2));
      void* out = context.dynamic_output().resize(work.dtype, {found}, context.memory);
      write_range(context, found, static_cast<T*>(out));
    });
  });
}

KernelPtr kernel_for(const work::InvertPermutation& work) {
  return dispatch<int32_t, int64_t>(work.dtype, [&]<class T>(T) {
    return make_kernel({.cost = 2 * static_cast<double>(work.size)},
                       [work](const KernelContext& context) {
                         invert(context.input<T>(0), work.size, context.output<T>());
                       });
  });
}

KernelPtr kernel_for(const work::ReversedPositions& work) {
  const Shape& span = work.span;
  const bool batch_first = work.batch_first;
  const int64_t outer_stride = strides_of(span)[0];
  const int64_t batches = batch_first ? span[0] : span.back();
  const int64_t steps = batch_first ? span.back() : span[0];
  const int64_t between = span.slice(1, span.rank() - 1).elements();
  const int64_t between_stride = span.back();
  const int64_t batch_stride = batch_first ? outer_stride : 1;
  const int64_t step_stride = batch_first ? 1 : outer_stride;
  const auto run = [=, type = work.index_type](const KernelContext& context) {
    for (int64_t batch = 0; batch < batches; ++batch) {
      const int64_t length = Indices(type, context.input(0))[batch];
      if (length < 0 || length > steps) {
        fail("length {}, at position {}, is not from 0 to {}", length, batch, steps);
      }
      for (int64_t i = 0; i < between; ++i) {
        const int64_t start = batch * batch_stride + i * between_stride;
        for (int64_t step = 0; step < steps; ++step) {
          context.output<int64_t>()[start + step * step_stride] =
              start + (step < length ? length - 1 - step : step) * step_stride;
        }
      }
    }
  };
  return make_kernel({.cost = static_cast<double>(span.elements())}, run);
}

}  // namespace treadle
