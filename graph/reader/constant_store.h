#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "graph/ir/weight_cache.h"
#include "treadle/tensor.h"

namespace treadle {

// Lets a graph's large constants stay in the memory that its file was read into, so that loading
// never holds them twice. They lie there unaligned and among other fields. So each is promised a
// place nearer the start, and moves there once nothing else of the file is needed.
class ConstantStore {
 public:
  explicit ConstantStore(Tensor file) : file_(std::move(file)) {}

  // The tensor that `content`, a part of the file, is to become. Its elements are not there before
  // finish(). Nothing if it is better copied.
  std::optional<Tensor> adopt(std::string_view content, DType dtype, const Shape& shape);

  // Overwrites the file, and leaves its memory to `weights`.
  void finish(WeightCache& weights);

 private:
  struct Move {
    std::string_view from;
    char* to;
  };

  Tensor file_;
  std::vector<Move> moves_;  // in the file's order
};

}  // namespace treadle
