#include "kernels/cpu/base/kernel_for.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>

#include "graph/base/dispatch.h"
#include "graph/base/fail.h"
#include "graph/base/interval.h"
#include "kernels/cpu/move/chunk.h"

namespace treadle {
namespace {

constexpr int64_t kNoRow = -1;

template <class Index>
void locate_rows(const Selection& selection, const void* data, int64_t begin, int64_t end,
                 int64_t* rows) {
  const Shape& indexed = selection.indexed;
  const int depth = indexed.rank();
  int64_t i = begin;
  if (depth == 1) {  // the usual case, up to the first bad index
    const auto* index = static_cast<const Index*>(data);
    const auto size = static_cast<uint64_t>(indexed[0]);
    for (; i < end && static_cast<uint64_t>(index[i]) < size; ++i) rows[i] = index[i];
  }
  for (; i < end; ++i) {
    const Index* index = static_cast<const Index*>(data) + i * depth;
    uint64_t row = 0;
    bool inside = true;
    for (int axis = 0; axis < depth; ++axis) {
      const auto size = static_cast<uint64_t>(indexed[axis]);
      inside &= static_cast<uint64_t>(index[axis]) < size;
      row = row * size + static_cast<uint64_t>(index[axis]);
    }
    if (!inside && !selection.lenient) {
      fail("index [{}], at position {}, is out of range for sizes {}",
           fmt::join(index, index + depth, ","), i, indexed);
    }
    rows[i] = inside ? static_cast<int64_t>(row) : kNoRow;
  }
}

// Checks each index once, and turns it into the number of a row, whatever its type and depth.
class IndexedKernel : public Kernel {
 public:
  explicit IndexedKernel(const Selection& selection)
      : selection_(selection),
        row_bytes_(selection.row * size_of(selection.dtype)),
        indices_(selection.batches * selection.count),
        locate_(selection.index_type == DType::kInt64 ? locate_rows<int64_t>
                                                      : locate_rows<int32_t>) {}

  void prepare(Preparation& preparation) final {
    preparation.reserve_scratch(indices_ * sizeof(int64_t));
  }

 protected:
  const int64_t* locate(const KernelContext& context) const {
    auto* rows = context.scratch<int64_t>();
    context.parallel_ranges(indices_, grain_for(kIndexCost), [&](int64_t begin, int64_t end) {
      locate_(selection_, context.input(1), begin, end, rows);
    });
    return rows;
  }

  double locating_cost() const { return 5 + kIndexCost * static_cast<double>(indices_); }

  Selection selection_;
  size_t row_bytes_;

 private:
  static constexpr double kIndexCost = 1;

  int64_t indices_;
  void (*locate_)(const Selection&, const void*, int64_t, int64_t, int64_t*);
};

template <class Chunk>
void gather_rows(const std::byte* table, const int64_t* rows, int64_t count, size_t bytes,
                 std::byte* out) {
  for (int64_t i = 0; i < count; ++i, out += bytes) {
    if (rows[i] == kNoRow) [[unlikely]] {
      std::memset(out, 0, bytes);
    } else {
      Chunk::copy(table + rows[i] * bytes, out, bytes);
    }
  }
}

class Gather final : public IndexedKernel {
 public:
  explicit Gather(const Selection& selection)
      : IndexedKernel(selection),
        total_(selection.batches * selection.planes * selection.count),
        row_cost_(0.5 + cost_of_chunk(row_bytes_)),
        grain_(grain_for(row_cost_)),
        gather_(
            dispatch_chunk(row_bytes_, []<class Chunk>(Chunk) { return &gather_rows<Chunk>; })) {}

  KernelTraits traits() const override {
    return {.cost = locating_cost() + static_cast<double>(total_) * row_cost_};
  }

  void run(const KernelContext& context) const override {
    const int64_t* rows = locate(context);
    const int64_t count = selection_.count;
    const int64_t planes = selection_.planes;
    const size_t plane_bytes = selection_.indexed.elements() * row_bytes_;
    context.parallel_ranges(total_, grain_, [&](int64_t begin, int64_t end) {
      int64_t plane = begin / count;
      int64_t batch = plane / planes;
      for (; begin < end; ++plane) {
        if (plane == (batch + 1) * planes) ++batch;
        const int64_t first = begin - plane * count;
        const int64_t some = std::min(count - first, end - begin);
        gather_(context.input(0) + plane * plane_bytes, rows + batch * count + first, some,
                row_bytes_, context.output() + begin * row_bytes_);
        begin += some;
      }
    });
  }

 private:
  int64_t total_;
  double row_cost_;
  int64_t grain_;
  decltype(&gather_rows<LongChunk>) gather_;
};

// A caller's bool may be any byte, which a C++ bool may not.
enum class Truth : uint8_t { kFalse, kTrue };

Truth operator+(Truth a, Truth b) {
  return (static_cast<uint8_t>(a) | static_cast<uint8_t>(b)) != 0 ? Truth::kTrue : Truth::kFalse;
}

// Integers come as their unsigned types, which wrap.
template <class T>
void add_row(const T* __restrict from, T* __restrict to, int64_t size) {
  constexpr int64_t kVector = 16 / sizeof(T);  // a fixed count, which compilers vectorise at -O2
  int64_t i = 0;
  for (; i + kVector <= size; i += kVector) {
    for (int64_t j = 0; j < kVector; ++j) to[i + j] = static_cast<T>(to[i + j] + from[i + j]);
  }
  for (; i < size; ++i) to[i] = static_cast<T>(to[i] + from[i]);
}

// Each piece owns a stretch of the table and looks through all the indices for its own.
template <class T>
class Scatter final : public IndexedKernel {
 public:
  explicit Scatter(const Selection& selection)
      : IndexedKernel(selection),
        cost_(static_cast<double>(selection.indexed.elements() + selection.count) *
              cost_of_chunk(row_bytes_)) {
    // Looking through the indices again must stay cheap beside a piece's share of the work.
    const double pieces = cost_ / (5000 + 4 * locating_cost());
    grain_ = ceil_div(selection.indexed.elements(),
                      static_cast<int64_t>(std::clamp(pieces, 1.0, 1024.0)));
  }

  KernelTraits traits() const override { return {.cost = locating_cost() + cost_}; }

  void run(const KernelContext& context) const override {
    const int64_t* rows = locate(context);
    const int64_t size = selection_.row;
    T* table = context.output<T>();
    const int64_t table_rows = selection_.indexed.elements();
    context.parallel_ranges(table_rows, grain_, [&](int64_t begin, int64_t end) {
      std::memset(table + begin * size, 0, (end - begin) * row_bytes_);
      for (int64_t i = 0; i < selection_.count; ++i) {
        if (rows[i] < begin || rows[i] >= end) continue;
        add_row(context.input<T>(0) + i * size, table + rows[i] * size, size);
      }
    });
  }

 private:
  double cost_;
  int64_t grain_;
};

template <class T>
T combined(Elementwise function, T old, T update) {
  // Integers wrap.
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  const auto [a, b] = std::pair(static_cast<Wrapping>(old), static_cast<Wrapping>(update));
  switch (function) {
    case Elementwise::kAdd: return static_cast<T>(a + b);
    case Elementwise::kSub: return static_cast<T>(a - b);
    case Elementwise::kMul: return static_cast<T>(a * b);
    case Elementwise::kMinimum: return std::min(old, update);
    case Elementwise::kMaximum: return std::max(old, update);
    default: break;
  }
  if (std::is_integral_v<T> && update == 0) fail("an integer is divided by zero");
  return std::is_integral_v<T> && update == -1 ? static_cast<T>(-a) : old / update;
}

template <class T>
void combine_row(Elementwise function, const std::byte* updates, std::byte* row, size_t bytes) {
  auto* const to = reinterpret_cast<T*>(row);
  for (size_t i = 0; i < bytes / sizeof(T); ++i) {
    to[i] = combined(function, to[i], reinterpret_cast<const T*>(updates)[i]);
  }
}

void replace_row(Elementwise /*function*/, const std::byte* updates, std::byte* row, size_t bytes) {
  std::memcpy(row, updates, bytes);
}

class Update final : public IndexedKernel {
 public:
  explicit Update(const work::Update& work)
      : IndexedKernel(work.selection),
        work_(work),
        combine_(work.combine == Elementwise::kCopy
                     ? replace_row
                     : dispatch<float, double, int32_t, int64_t>(
                           work.selection.dtype, []<class T>(T) { return &combine_row<T>; })) {}

  KernelTraits traits() const override {
    const auto rows = static_cast<double>(selection_.indexed.elements() + selection_.count);
    return {.cost = locating_cost() + rows * cost_of_chunk(row_bytes_), .in_place = 1};
  }

  void run(const KernelContext& context) const override {
    const int64_t* rows = locate(context);
    std::byte* const table = context.output();
    if (table != context.input(0)) {
      const auto bytes = static_cast<int64_t>(selection_.indexed.elements() * row_bytes_);
      context.parallel_ranges(bytes, grain_for(cost_of_bytes(2)), [&](int64_t begin, int64_t end) {
        std::memcpy(table + begin, context.input(0) + begin, end - begin);
      });
    }
    for (int64_t i = 0; i < selection_.count; ++i) {
      if (rows[i] == kNoRow) continue;
      combine_(work_.combine, context.input(2) + i * row_bytes_, table + rows[i] * row_bytes_,
               row_bytes_);
    }
    if (!work_.distinct) return;
    const std::span sorted(context.scratch<int64_t>(), selection_.count);
    std::ranges::sort(sorted);
    if (const auto twice = std::ranges::adjacent_find(sorted); twice != sorted.end()) {
      fail("index {} comes twice; sum the gradients of each row first, as optimizers do", *twice);
    }
  }

 private:
  work::Update work_;
  decltype(&replace_row) combine_;
};

}  // namespace

KernelPtr kernel_for(const work::Update& work) { return std::make_unique<Update>(work); }

KernelPtr kernel_for(const work::Gather& work) { return std::make_unique<Gather>(work.selection); }

KernelPtr kernel_for(const work::Scatter& work) {
  const Selection& selection = work.selection;
  switch (selection.dtype) {
    case DType::kFloat32: return std::make_unique<Scatter<float>>(selection);
    case DType::kFloat64: return std::make_unique<Scatter<double>>(selection);
    case DType::kInt32: return std::make_unique<Scatter<uint32_t>>(selection);
    case DType::kInt64: return std::make_unique<Scatter<uint64_t>>(selection);
    case DType::kUInt8: return std::make_unique<Scatter<uint8_t>>(selection);
    case DType::kBool: return std::make_unique<Scatter<Truth>>(selection);
    default: fail("type {} is not supported", selection.dtype);
  }
}

}  // namespace treadle
