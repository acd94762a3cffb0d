// Kernels that copy regions and rows.
#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "graph/base/axes.h"
#include "kernels/cpu/base/heap_value.h"
#include "kernels/cpu/base/kernel_for.h"
#include "kernels/cpu/move/chunk.h"
#include "kernels/cpu/move/strided_copy.h"

namespace treadle {

KernelPtr kernel_for(const work::Copies& work) {
  if (work.copies.size() == 1) {  // as most are, and it spares them a load
    const StridedCopy copy(work.dtype, work.copies[0].geometry);
    return make_kernel({.cost = copy.cost()},
                       [copy, source = work.copies[0].source](const KernelContext& context) {
                         copy.run(context, context.input(source), context.output());
                       });
  }
  std::vector<std::pair<int, StridedCopy>> copies;
  copies.reserve(work.copies.size());
  double cost = 0;
  for (const Copy& copy : work.copies) {
    cost += copies.emplace_back(copy.source, StridedCopy(work.dtype, copy.geometry)).second.cost();
  }
  return make_kernel({.cost = cost}, [copies = std::move(copies)](const KernelContext& context) {
    for (const auto& [source, copy] : copies) {
      copy.run(context, source == Copy::kResult ? context.output() : context.input(source),
               context.output());
    }
  });
}

KernelPtr kernel_for(const work::SlidingSlice& work) {
  const StridedCopy copy(work.dtype, work.sliding.region.extraction());
  return make_kernel({.cost = copy.cost()}, [=](const KernelContext& context) {
    const Indices indices(work.index_type, context.input(1));
    int64_t offset = 0;
    for (const Slider& slider : work.sliding.sliders) {
      offset += slider.offset(indices[slider.entry]);
    }
    copy.run(context, context.input(0) + offset * size_of(work.dtype), context.output());
  });
}

KernelPtr kernel_for(const work::Slice& work) {
  const double cost = 100 + cost_of_bytes(static_cast<double>(work.input.bytes()) / 8);
  return make_kernel({.cost = cost}, [=](const KernelContext& context) {
    const Indices begin(work.index_type, context.input(1));
    const Indices end(work.index_type, context.input(2));
    const Region region =
        std::visit([&](const auto& rule) { return rule.region(begin, end); }, work.rule);
    void* result = context.dynamic_output().resize(work.input.dtype, region.shape, context.memory);
    StridedCopy(work.input.dtype, region.extraction())
        .run(context, context.input(0), static_cast<std::byte*>(result));
  });
}

KernelPtr kernel_for(const work::SliceGradient& work) {
  const StridedCopy clear(work.whole.dtype, CopyGeometry::filling(work.whole.shape));
  return make_kernel({.cost = 100 + 2 * clear.cost()}, [=](const KernelContext& context) {
    const Region region =
        work.rule.region({work.index_type, context.input(1)}, {work.index_type, context.input(2)});
    const StridedCopy copy(work.whole.dtype, region.placement(work.gradient));
    clear.run(context, context.input(3), context.output());
    copy.run(context, context.input(0), context.output());
  });
}

KernelPtr kernel_for(const work::Stitch& work) {
  const size_t row_bytes = work.row.bytes();
  KernelTraits traits{.cost = 20};
  for (const size_t count : work.counts) {
    traits.cost += static_cast<double>(count) * (3 + 2 * cost_of_chunk(row_bytes));
  }
  return make_kernel(traits, [=](const KernelContext& context) {
    const int parts = static_cast<int>(work.counts.size());
    const auto part = [&](int k) { return std::span(context.input<int32_t>(k), work.counts[k]); };
    int64_t rows = work.rows.value_or(0);
    void* result = context.output();
    if (!work.rows) {
      for (int k = 0; k < parts; ++k) rows = work::Stitch::rows_for(rows, part(k));
      result = context.dynamic_output().resize(work.row.dtype, with_axis(work.row.shape, 0, rows),
                                               context.memory);
    }
    if (rows == 0 || row_bytes == 0) return;
    std::memset(result, 0, rows * row_bytes);
    for (int k = 0; k < parts; ++k) {
      const std::byte* from = context.input(parts + k);
      for (const int32_t index : part(k)) {
        std::memcpy(static_cast<std::byte*>(result) + index * row_bytes, from, row_bytes);
        from += row_bytes;
      }
    }
  });
}

KernelPtr kernel_for(const work::Band& work) {
  const int64_t height = work.view.length;
  const int64_t width = work.view.inner;
  const size_t element = size_of(work.dtype);
  const auto run = [=](const KernelContext& context, int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const size_t first = std::clamp<int64_t>(row % height - work.lower, 0, width) * element;
      const size_t last = std::min(row % height + work.upper + 1, width) * element;
      const size_t start = row * width * element;
      std::memset(context.output() + start, 0, width * element);
      std::memcpy(context.output() + start + first, context.input(0) + start + first, last - first);
    }
  };
  return make_range_kernel(work.view.outer * height, 10 + cost_of_chunk(width * element), run);
}

}  // namespace treadle
