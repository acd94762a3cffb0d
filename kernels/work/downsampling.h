// Work that selects or averages whole rows of a tensor. It may change places with work that treats
// each of those rows by itself, which then has fewer to do.
#pragma once

#include <cstdint>
#include <optional>
#include <variant>

#include "graph/base/interval.h"
#include "kernels/work/work.h"

namespace treadle {

class Downsampling {
 public:
  // What a slice, an average pool, a mean or a strided convolution of one tap does to its first
  // input, which has this many elements. Nothing for other work, or if no fewer rows are left.
  static std::optional<Downsampling> of(const Work& work, int64_t elements);

  // What a view of some of a tensor's bytes does.
  static Downsampling of(Interval part, int64_t bytes);

  int64_t rows_before() const { return before_; }
  int64_t rows_after() const { return after_; }

  // Whether both are known to do the same.
  bool matches(const Downsampling& other) const;

  // As a step of its own, on rows of `width` elements.
  Work on_rows(DType dtype, int64_t width) const;

  // The work that gives the downsampled output of `work`, if the inputs that `moves` marks are
  // downsampled first. Nothing if there is none. The operands' sizes are as for image_of().
  struct Swapped {
    Work work;
    std::vector<bool> moves;
  };
  std::optional<Swapped> swap_with(const Work& work, std::span<const int64_t> inputs,
                                   int64_t output) const;

 private:
  // Each as it would be for rows of one element.
  using Method = std::variant<CopyGeometry, work::Pool, work::Reduce>;

  Downsampling(Method method, int64_t before, int64_t after)
      : method_(method), before_(before), after_(after) {}
  static Downsampling selection(CopyGeometry copy, int64_t elements);
  std::optional<Swapped> as_strides_of(work::Convolution conv, size_t inputs) const;

  Method method_;
  int64_t before_;
  int64_t after_;
};

// What is left of work that Downsampling::of() accepts, once its input comes downsampled.
std::optional<Work> without_downsampling(const Work& work);

}  // namespace treadle
