#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <variant>

#include "tools/cli/arrays/npy.h"
#include "treadle/inspect.h"

namespace treadle::cli {

// What one input is to be fed: a value, or an array of which only the header has been read. It is
// read once, whole or in rows, and comes in the type that the graph takes.
class FeedSource {
 public:
  FeedSource(TensorInfo input, std::variant<Tensor, NpyReader> content)
      : input_(std::move(input)), content_(std::move(content)) {}

  // With the name as it was typed.
  const TensorInfo& input() const { return input_; }
  const Shape& shape() const;
  bool is_file() const { return std::holds_alternative<NpyReader>(content_); }

  // The memory that reading will take, for so many rows or else for all.
  double bytes_to_read(std::optional<int64_t> rows = {}) const;

  Tensor read_whole();

  // The next `count` indices of the first axis. The next call may overwrite them.
  Tensor read_rows(int64_t count);

 private:
  TensorInfo input_;
  std::variant<Tensor, NpyReader> content_;
  int64_t next_row_ = 0;
};

}  // namespace treadle::cli
