#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "tools/cli/arrays/result_array.h"
#include "tools/cli/base/scratch_file.h"

namespace treadle::cli {

// One fetch's results, batch after batch, on a disk. They wait there because an archive holds one
// array after another, and because the width of strings is known only at the end.
class ResultSpool {
 public:
  ResultSpool(std::string name, const std::filesystem::path& folder);

  // `rows` has an axis. Throws Error if its other sizes are not those of the rows before.
  void append(const Array& rows);

  // All that was appended, which must be something. It refers to this spool.
  ResultArray result() const;

 private:
  // Rows that follow one another, with strings of one width.
  struct Stretch {
    int64_t rows;
    int64_t length;
  };

  void visit(const ResultArray::Visitor& visitor) const;

  std::string name_;
  ScratchFile file_;
  NpyHeader header_;
  std::vector<Stretch> stretches_;
};

}  // namespace treadle::cli
