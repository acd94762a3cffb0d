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
  explicit Concatenate(const work::Concatenation& work)
      : rows_(work.rows), pitch_(work.output_pitch()) {
    parts_.reserve(work.widths.size());
    int64_t start = 0;
    for (int input = 0; const int64_t width : work.widths) {
      if (!work.is_placed(input)) {
        parts_.push_back({input, start, width_, width, nullptr});
        width_ += width;
        row_cost_ += cost_of_chunk(width);
      }
      start += width;
      ++input;
    }
    for (Part& part : parts_) part.loops = choose_loops(block_of(part, rows_));
    band_ = std::max<int64_t>(kBlockBytes / width_, 1);
    const int64_t width = parts_.front().width;
    const int64_t short_band = std::max<int64_t>(kTransposedBytes / width_, 1);
    if (std::ranges::count(parts_, width, &Part::width) == std::ssize(parts_) && width_ == pitch_ &&
        rows_ >= short_band) {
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
    int input;
    int64_t start;   // within a row of the output
    int64_t before;  // the bytes of a row that earlier parts copy
    int64_t width;
    CopyBlock loops;
  };

  Block block_of(const Part& part, int64_t rows) const {
    return {{1, 0, 0}, {rows, part.width, pitch_}, static_cast<size_t>(part.width)};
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
    std::byte* out = context.output() + first * pitch_;
    for (const Part& part : parts_) {
      part.loops(block_of(part, count), context.input(part.input) + first * part.width,
                 out + part.start);
    }
  }

  void copy_bytes(const KernelContext& context, int64_t begin, int64_t end) const {
    int64_t row = begin / width_;
    auto part = std::ranges::upper_bound(parts_, begin % width_, {}, &Part::before) - 1;
    int64_t skip = begin % width_ - part->before;
    while (begin < end) {
      const int64_t bytes = std::min(part->width - skip, end - begin);
      std::memcpy(context.output() + row * pitch_ + part->start + skip,
                  context.input(part->input) + row * part->width + skip, bytes);
      begin += bytes;
      skip = 0;
      if (++part == parts_.end()) {
        part = parts_.begin();
        ++row;
      }
    }
  }

  std::vector<Part> parts_;        // those that are not yet in place
  CopyBlock transpose_ = nullptr;  // if each part is one lane of a vector
  int64_t rows_;
  int64_t pitch_;
  int64_t width_ = 0;  // of those parts together
  int64_t band_ = 1;
  int64_t grain_ = 1;
  double row_cost_ = 0;
};

}  // namespace

KernelPtr kernel_for(const work::Concatenation& work) {
  if (std::ranges::count(work.placed, true) == std::ssize(work.widths)) {
    return make_kernel({}, [](const KernelContext&) {});
  }
  return std::make_unique<Concatenate>(work);
}

}  // namespace treadle
