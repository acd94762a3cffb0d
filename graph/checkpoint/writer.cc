#include "graph/checkpoint/writer.h"

#include <fcntl.h>
#include <sys/file.h>
#include <treadle_graphdef.pb.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <iomanip>
#include <sstream>

#include "graph/base/fail.h"
#include "graph/base/wire.h"
#include "graph/checkpoint/finder.h"
#include "graph/checkpoint/format.h"
#include "graph/reader/tensor_proto.h"

namespace treadle {
namespace {

namespace fs = std::filesystem;
using graphdef::BundleEntry;
using graphdef::BundleHeader;
using graphdef::TensorSlice;

constexpr std::array kDrafts{"data", "index", "link", "note"};
constexpr int kNewFile = O_WRONLY | O_CREAT | O_EXCL;

File open_folder(const fs::path& prefix) {
  if (!prefix.has_filename()) {
    fail("'{0}' names a folder; add a prefix for the files, as in '{0}ckpt'", prefix.native());
  }
  std::error_code error;
  if (create_directories(folder_of(prefix), error); error) {
    fail("cannot make the folder '{}': {}", folder_of(prefix).native(), error.message());
  }
  return {folder_of(prefix), O_RDONLY | O_DIRECTORY};
}

void move_file(const fs::path& from, const fs::path& to) {
  std::error_code error;
  if (rename(from, to, error); error) fail("cannot write '{}': {}", to.native(), error.message());
}

// Of the checkpoint that is there, or 0 if none is that could be read.
int64_t count_shards(const fs::path& prefix) {
  if (std::error_code ignored; !exists(index_path(prefix), ignored)) return 0;
  const File index(index_path(prefix), O_RDONLY);
  try {
    return wire::integer_of(read_table(index.read(0, index.size()))[""],
                            BundleHeader::kNumShardsFieldNumber);
  } catch (const wire::Malformed&) {
    return 0;
  }
}

void remove_shards(const fs::path& prefix, int64_t shards) {
  for (int64_t shard = 0; shard < shards; ++shard) {
    if (unlink(shard_path(prefix, shard, shards).c_str()) != 0) return;
  }
}

std::string describe_tensor(DType dtype, const Shape& shape) {
  using graphdef::TensorShapeProto;
  std::string sizes;
  for (const int64_t size : shape) {
    std::string axis;
    wire::put_integer(axis, TensorShapeProto::Dim::kSizeFieldNumber, size);
    wire::put_bytes(sizes, TensorShapeProto::kDimFieldNumber, axis);
  }
  std::string entry;
  wire::put_integer(entry, BundleEntry::kDtypeFieldNumber, number_of(dtype));
  wire::put_bytes(entry, BundleEntry::kShapeFieldNumber, sizes);
  return entry;
}

}  // namespace

CheckpointWriter::CheckpointWriter(fs::path prefix)
    : prefix_(std::move(prefix)), folder_(open_folder(prefix_)) {
  // The writer before removes the file that it has locked. On a file system without locks, writers
  // have to keep apart by themselves.
  do {
    const int lock = lock_.emplace(draft("lock"), O_WRONLY | O_CREAT).descriptor();
    while (flock(lock, LOCK_EX) != 0 && errno == EINTR) continue;
  } while (!lock_->is_current());
  for (const char* kind : kDrafts) unlink(draft(kind).c_str());  // left by a kill
  data_.emplace(draft("data"), kNewFile);
}

CheckpointWriter::~CheckpointWriter() {
  try {
    for (const char* kind : kDrafts) unlink(draft(kind).c_str());
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the next writer removes them
  }
  if (!lock_) return;
  unlink(lock_->path().c_str());
  flock(lock_->descriptor(), LOCK_UN);  // a forked child may still have it open
}

fs::path CheckpointWriter::draft(const char* kind) const {
  return fmt::format("{}.unfinished-{}", prefix_.native(), kind);
}

void CheckpointWriter::add(const CheckpointKey& key, const Tensor& tensor) {
  std::string_view bytes(static_cast<const char*>(tensor.data()), tensor.bytes());
  std::string strings;
  uint32_t checksum = 0;
  if (tensor.dtype() == DType::kString) {
    const auto elements = tensor.values<std::string_view>();
    for (const std::string_view element : elements) wire::put_varint(strings, element.size());
    const size_t lengths = strings.size();
    checksum = checksum_of_lengths(elements);
    wire::put_fixed(strings, masked(checksum));
    for (const std::string_view element : elements) strings += element;
    bytes = strings;
    checksum = checksum_of(bytes.substr(lengths), checksum);
  } else {
    checksum = checksum_of(bytes);
  }
  std::string entry = describe_tensor(tensor.dtype(), tensor.shape());
  wire::put_integer(entry, BundleEntry::kSizeFieldNumber, std::ssize(bytes));
  wire::put_tag(entry, BundleEntry::kCrc32CFieldNumber, wire::Encoding::kFixed32);
  wire::put_fixed(entry, masked(checksum));
  if (!key.part) return add_entry(key.name, std::move(entry), bytes);
  const auto& [start, shape] = *key.part;
  if (shape != tensor.shape()) fail("a partition of '{}' has changed its shape", key.name);
  std::string extents;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    std::string extent;
    wire::put_integer(extent, TensorSlice::Extent::kStartFieldNumber, start[axis]);
    wire::put_integer(extent, TensorSlice::Extent::kLengthFieldNumber, shape[axis]);
    wire::put_bytes(extents, TensorSlice::kExtentFieldNumber, extent);
  }
  const auto whole = table_.try_emplace(key.name, describe_tensor(tensor.dtype(), key.whole)).first;
  wire::put_bytes(whole->second, BundleEntry::kSlicesFieldNumber, extents);
  add_entry(part_key(key.name, start, shape), std::move(entry), bytes);
}

void CheckpointWriter::add(const std::string& key, const StoredTensor& tensor) {
  add_entry(key, tensor.entry, tensor.bytes);
}

// Of two fields with one number the later counts, so this also moves an entry that has a place.
void CheckpointWriter::add_entry(const std::string& key, std::string entry,
                                 std::string_view bytes) {
  wire::put_integer(entry, BundleEntry::kShardIdFieldNumber, 0);
  wire::put_integer(entry, BundleEntry::kOffsetFieldNumber, static_cast<int64_t>(offset_));
  if (!table_.emplace(key, std::move(entry)).second) fail("two variables have the key '{}'", key);
  if (data_) data_->write(bytes);
  offset_ += bytes.size();
}

// Or else the folder would still stand for an older one.
void CheckpointWriter::note_as_latest() const {
  constexpr std::string_view kField = "model_checkpoint_path:";
  const fs::path path = folder_of(prefix_) / "checkpoint";
  if (std::error_code ignored; !is_regular_file(path, ignored)) return;
  const File old(path, O_RDONLY);
  const std::string text = old.read(0, old.size());
  if (!text.starts_with(kField)) return;
  std::ostringstream lines;
  lines << kField << ' ' << std::quoted(prefix_.filename().native())
        << text.substr(std::min(text.find('\n'), text.size()));
  const File note(draft("note"), kNewFile);
  note.write(lines.view());
  note.sync();
  move_file(note.path(), path);
}

void CheckpointWriter::commit() {
  publish();
  note_as_latest();
}

void CheckpointWriter::publish_index(int64_t shards) {
  std::string version;
  wire::put_integer(version, graphdef::VersionDef::kProducerFieldNumber, 1);
  std::string& header = table_[""] = "";
  wire::put_integer(header, BundleHeader::kNumShardsFieldNumber, shards);
  wire::put_bytes(header, BundleHeader::kVersionFieldNumber, version);
  const File index(draft("index"), kNewFile);
  index.write(write_table(table_));
  index.sync();
  folder_.sync();  // so that the shards are there before the index is
  move_file(index.path(), index_path(prefix_));
  folder_.sync();
}

// Two files cannot be replaced at once. But a shard's name holds the number of shards, so a new
// checkpoint with another number leaves the old one whole until its index is replaced.
void CheckpointWriter::publish() {
  if (data_) data_->sync();
  int64_t old_shards = count_shards(prefix_);
  if (old_shards != 1) {
    move_file(draft("data"), shard_path(prefix_, 0, 1));
    publish_index(1);
    return remove_shards(prefix_, old_shards);
  }
  move_file(draft("data"), shard_path(prefix_, 0, 2));
  File(shard_path(prefix_, 1, 2), O_WRONLY | O_CREAT).sync();
  publish_index(2);
  // It is saved. People expect the usual names, so the same data gets them if that can be done.
  try {
    if (link(shard_path(prefix_, 0, 2).c_str(), draft("link").c_str()) == 0) {
      move_file(draft("link"), shard_path(prefix_, 0, 1));
      publish_index(1);
      old_shards = 2;
    }
  } catch (const Error&) {
    return;
  }
  remove_shards(prefix_, old_shards);
}

}  // namespace treadle
