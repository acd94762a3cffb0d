#pragma once

#include <filesystem>
#include <optional>
#include <string_view>
#include <vector>

#include "graph/base/file.h"
#include "graph/checkpoint/table.h"
#include "graph/ir/model.h"

namespace treadle {

// One checkpoint, as it was when it was opened, also if another is saved in its place meanwhile.
// Every failure is an Error that names the file. No size is believed that the files do not hold.
class CheckpointReader {
 public:
  explicit CheckpointReader(const std::filesystem::path& prefix);

  // Nothing if it lacks the key. Throws Error if the tensor does not fit the variable.
  std::optional<Tensor> read(const Variable& variable) const;

  // Empty if it has none.
  std::string object_graph() const;

  const std::filesystem::path& index() const { return index_; }
  std::vector<std::filesystem::path> files() const;

 private:
  struct Entry;

  void open(const std::filesystem::path& prefix, const File& index);
  std::optional<Tensor> read_lookup_table(const Variable& variable, const TableInfo& table) const;
  Entry entry_of(std::string_view stored) const;
  Tensor read_whole(const Entry& entry, std::string_view name) const;
  Tensor read_box(const Entry& entry, std::string_view name, const Box& box) const;
  [[noreturn]] void fail_as_damaged() const;

  std::filesystem::path index_;
  Table table_;
  std::vector<File> shards_;
};

}  // namespace treadle
