// Work as rows of its output, of which any run can be computed without the others.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "graph/base/interval.h"
#include "kernels/work/work.h"

namespace treadle {

// A pipeline has no more bands than this, as each has its own table of calls.
inline constexpr int64_t kMostBands = 2048;

// A band is one thread's work, so a pipeline must have many, or else short ones.
constexpr bool spreads_well(int64_t bands, double cost) {
  constexpr int64_t kEnoughBands = 14;
  constexpr double kShortBand = 10'000;
  constexpr double kShortPipeline = 64'000;
  return bands >= kEnoughBands ||
         cost <= std::max(kShortPipeline, kShortBand * static_cast<double>(bands));
}

// A band should give a product enough rows to repay reading the weights. With the least it is a
// few percent slower, but that costs less than the meetings that a pipeline saves.
inline constexpr int64_t kWantedProductRows = 48;
inline constexpr int64_t kLeastProductRows = 12;

struct Rows {
  int64_t count;
  // The rows are this many images or matrices. A run lies within one, or is several whole ones.
  int64_t repeats = 1;
  // How many rows of the first input two neighbouring runs both read.
  int64_t halo = 0;
  // A bit for each input of which a run reads more than the rows that lie at about its own place.
  uint32_t scattered = 0;
  bool in_order = true;  // each row of the output lies after the one before
};

// Nothing if the work has no such rows, or can fail.
std::optional<Rows> rows_of(const Work& work);

// The bytes of an input that `run` reads.
Interval bytes_read(const Work& work, Interval run, int input);

// Where a row begins in the output, in bytes. Nothing if the output is dense.
std::optional<int64_t> strided_start(const Work& work, int64_t row);

// How many rows of padding the first window of `run` begins with.
int64_t padding_before(const Work& work, Interval run);

// The work of `run` alone. Its operands begin where bytes_read() and the run itself do.
Work part_of(const Work& work, Interval run);

}  // namespace treadle
