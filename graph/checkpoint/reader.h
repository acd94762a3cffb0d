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
  std::optional<Tensor> read(const Variable& variable, std::string_view scope = {}) const;

  // Nothing if it lacks the key, or has it in partitions.
  std::optional<StoredTensor> read_stored(std::string_view key) const;

  // TensorFlow 2's keys are paths from the object that was saved, which may be one that holds the
  // model, as in Checkpoint(model=...). This gives what the keys then start with: the one scope
  // that has all the saved variables, if there is one, and else nothing.
  std::string scope_of(std::span<const Variable> variables) const;

  // Empty if it has none.
  std::string object_graph() const;

  const std::filesystem::path& index() const { return index_; }
  std::vector<std::filesystem::path> files() const;

 private:
  struct Entry;

  void open(const std::filesystem::path& prefix, const File& index);
  std::optional<Tensor> read_lookup_table(const Variable& variable, const TableInfo& table,
                                          std::string_view scope) const;
  Entry entry_of(std::string_view stored) const;
  Tensor read_whole(const Entry& entry, std::string_view name) const;
  Tensor read_box(const Entry& entry, std::string_view name, const Box& box) const;
  [[noreturn]] void fail_as_damaged() const;

  std::filesystem::path index_;
  Table table_;
  std::vector<File> shards_;
};

}  // namespace treadle
