#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tools/cli/call/feeds.h"
#include "treadle/session.h"

namespace treadle::cli {

// The feeds of `run --batch-size`. Inputs with a batch axis are read a batch at a time, and each of
// the others goes whole to every batch.
class Batches {
 public:
  // Throws Error if the inputs' lengths differ or do not suit the graph, if a batch would not fit
  // in the session's memory, or if the graph shows that a fetch has no batch axis.
  Batches(const FeedOptions& options, int64_t batch_size, const Session& session,
          const Goals& goals);

  // With no input to divide, there is one batch, and its results may have any shape.
  bool divides() const { return !divided_.empty(); }
  int64_t rows() const { return rows_; }
  int64_t rows_read() const { return end_; }

  // The first batch is there from the start, even if it is empty.
  const Feeds& feeds() const { return feeds_; }

  // Reads the next batch, unless this is the last.
  bool advance();

  // Throws Error unless it has a row for each of this batch's.
  void check_result(const std::string& fetch, const Tensor& result) const;

  // Such as "rows 64 to 127", for an error.
  std::string describe() const;

 private:
  void check_lengths() const;
  void check_fetches(const Graph& graph, const Goals& goals) const;
  void read_batch();

  int64_t batch_size_;
  std::vector<FeedSource> sources_;
  std::vector<size_t> divided_;  // indices of `sources_`
  Feeds feeds_;
  int64_t rows_ = 0;
  int64_t start_ = 0;
  int64_t end_ = 0;
};

}  // namespace treadle::cli
