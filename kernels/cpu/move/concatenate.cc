#include "kernels/cpu/base/kernel_for.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "graph/base/interval.h"
#include "kernels/cpu/move/block.h"
#include "kernels/cpu/move/chunk.h"

namespace treadle {
namespace {

// Work is split over the output, not by input, so that each of its cache lines is fetched once and
// by one thread.
class Concatenate final : public Kernel {
 public:
  Concatenate(int64_t rows, std::span<const int64_t> widths) : rows_(rows) {
    parts_.reserve(widths.size());
    for (const int64_t width : widths) {
      parts_.push_back({width_, width, nullptr});
      width_ += width;
      row_cost_ += cost_of_chunk(width);
    }
    for (Part& part : parts_) part.loops = choose_loops(block_of(part, rows));
    band_ = std::max<int64_t>(kBlockBytes / width_, 1);
    const int64_t width = widths.front();
    const int64_t short_band = std::max<int64_t>(kTransposedBytes / width_, 1);
    if (std::ranges::count(widths, width) == std::ssize(widths) && rows >= short_band) {
      transpose_ = simd::transpose_loops(transposed(short_band));
    }
    if (transpose_ != nullptr) {
      band_ = short_band;
      row_cost_ = cost_of_chunk(width_);
    }
    grain_ = round_up(grain_for(row_cost_), band_);
  }

  KernelTraits traits() const override {
    return {.cost =
                static_cast<double>(rows_) * row_cost_ + 2 * static_cast<double>(parts_.size())};
  }

  void run(const KernelContext& context) const override {
    if (width_ > kPieceBytes) {
      context.parallel_ranges(rows_ * width_, kPieceBytes,
                              [&](int64_t begin, int64_t end) { copy_bytes(context, begin, end); });
    } else if (rows_ <= band_) {
      copy_rows(context, 0, rows_);
    } else {
      context.parallel_ranges(rows_, grain_, [&](int64_t begin, int64_t end) {
        for (; begin < end; begin += band_) copy_rows(context, begin, std::min(band_, end - begin));
      });
    }
  }

 private:
  static constexpr int64_t kPieceBytes = 64 << 10;
  // Few enough that the next ones can be asked for all at once.
  static constexpr int64_t kTransposedBytes = 2 << 10;

  struct Part {
    int64_t start;  // within a row of the output
    int64_t width;
    CopyBlock loops;
  };

  Block block_of(const Part& part, int64_t rows) const {
    return {{1, 0, 0}, {rows, part.width, width_}, static_cast<size_t>(part.width)};
  }

  // From the same rows of each input, laid end to end.
  Block transposed(int64_t rows) const {
    const int64_t width = parts_.front().width;
    return {{rows, width, width_},
            {std::ssize(parts_), rows * width, width},
            static_cast<size_t>(width)};
  }

  void transpose_rows(const KernelContext& context, int64_t first, int64_t count) const {
    const auto prefetch_next = [](const std::byte* run, int64_t bytes) {
      for (int64_t at = bytes; at < 2 * bytes; at += 64) __builtin_prefetch(run + at, 0, 2);
    };
    const Block block = transposed(count);
    alignas(Buffer::kAlignment) std::array<std::byte, kBlockBytes> gathered;
    for (int input = 0; input < std::ssize(parts_); ++input) {
      const std::byte* in = context.input(input) + first * block.rows.from;
      prefetch_next(in, block.columns.from);
      std::memcpy(&gathered[input * block.columns.from], in, block.columns.from);
    }
    prefetch_next(context.output() + first * width_, count * width_);
    transpose_(block, gathered.data(), context.output() + first * width_);
  }

  void copy_rows(const KernelContext& context, int64_t first, int64_t count) const {
    if (transpose_ != nullptr) return transpose_rows(context, first, count);
    std::byte* out = context.output() + first * width_;
    int input = 0;
    for (const Part& part : parts_) {
      part.loops(block_of(part, count), context.input(input++) + first * part.width,
                 out + part.start);
    }
  }

  void copy_bytes(const KernelContext& context, int64_t begin, int64_t end) const {
    int64_t row = begin / width_;
    auto part = std::ranges::upper_bound(parts_, begin % width_, {}, &Part::start) - 1;
    int64_t skip = begin % width_ - part->start;
    while (begin < end) {
      const int64_t bytes = std::min(part->width - skip, end - begin);
      const std::byte* in = context.input(static_cast<int>(part - parts_.begin()));
      std::memcpy(context.output() + begin, in + row * part->width + skip, bytes);
      begin += bytes;
      skip = 0;
      if (++part == parts_.end()) {
        part = parts_.begin();
        ++row;
      }
    }
  }

  std::vector<Part> parts_;
  CopyBlock transpose_ = nullptr;  // if each part is one lane of a vector
  int64_t rows_;
  int64_t width_ = 0;
  int64_t band_ = 1;
  int64_t grain_ = 1;
  double row_cost_ = 0;
};

}  // namespace

KernelPtr kernel_for(const work::Concatenation& work) {
  return std::make_unique<Concatenate>(work.rows, work.widths);
}

}  // namespace treadle
