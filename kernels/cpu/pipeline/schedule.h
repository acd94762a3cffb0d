// Which rows each stage of a pipeline computes for each band.
//
// A band is a share of the rows of the stages whose outputs leave the pipeline. The other stages
// compute what their readers need, and under a window that overlaps what the band before needed. A
// thread that has done that band keeps those rows, and one that has not computes them again.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/work/rows.h"

namespace treadle {

class BandSchedule {
 public:
  // `pipeline` must outlive this.
  explicit BandSchedule(const work::Pipeline& pipeline);

  int64_t bands() const { return std::ssize(needs_.front()); }
  int64_t row_bytes(int stage) const { return row_bytes_[stage]; }

  // The rows that the band needs of the stage.
  Interval need(int stage, int64_t band) const { return needs_[stage][band]; }

  // Those of them that the band before did not need.
  Interval fresh(int stage, int64_t band) const;

  // The first of `rows` that are computed in one call. A kernel's order of summing may follow from
  // its size, so a row is always in the same run, whichever band it is computed for.
  Interval first_run(int stage, Interval rows) const;

 private:
  std::vector<int64_t> row_bytes_;
  std::vector<std::vector<Interval>> needs_;  // [stage][band]
};

}  // namespace treadle
