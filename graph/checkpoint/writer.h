#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "graph/base/file.h"
#include "graph/checkpoint/table.h"
#include "graph/ir/model.h"

namespace treadle {

// Saves a checkpoint that TensorFlow can restore. Until commit() returns, the prefix has the
// checkpoint that it had before or the whole new one, whatever becomes of the process or the disk.
// Writers of one prefix take turns. Every failure is an Error that names the file.
class CheckpointWriter {
 public:
  // Makes the folder if need be.
  explicit CheckpointWriter(std::filesystem::path prefix);
  ~CheckpointWriter();
  CheckpointWriter(const CheckpointWriter&) = delete;
  CheckpointWriter& operator=(const CheckpointWriter&) = delete;

  void add(const CheckpointKey& key, const Tensor& tensor);
  void add(const std::string& key, const StoredTensor& tensor);

  // Where TensorFlow has noted its latest checkpoint in the folder, this one becomes that.
  void commit();

 private:
  std::filesystem::path draft(const char* kind) const;
  void add_entry(const std::string& key, std::string entry, std::string_view bytes);
  void publish();
  void publish_index(int64_t shards);
  void note_as_latest() const;

  std::filesystem::path prefix_;
  File folder_;
  std::optional<File> lock_;
  std::optional<File> data_;
  uint64_t offset_ = 0;
  Table table_;
};

}  // namespace treadle
