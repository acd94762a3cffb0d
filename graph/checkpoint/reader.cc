#include "graph/checkpoint/reader.h"

#include <fcntl.h>
#include <treadle_graphdef.pb.h>

#include <algorithm>
#include <cstring>

#include "graph/base/fail.h"
#include "graph/base/lookup_table.h"
#include "graph/base/pages.h"
#include "graph/base/wire.h"
#include "graph/checkpoint/format.h"
#include "graph/reader/tensor_proto.h"

namespace treadle {
namespace {

using graphdef::BundleEntry;
using graphdef::BundleHeader;
using graphdef::TensorSlice;

void refuse_lfs_pointer(const File& file) {
  constexpr std::string_view kStart = "version https://git-lfs";
  if (file.size() < kStart.size() || file.read(0, kStart.size()) != kStart) return;
  fail("'{}' is a Git LFS pointer; fetch the real file with `git lfs pull`", file.path().native());
}

Box whole_box(const Shape& shape) { return {std::vector<int64_t>(shape.rank()), shape}; }

Box intersection(const Box& a, const Box& b) {
  Box both;
  for (int axis = 0; axis < a.shape.rank(); ++axis) {
    both.start.push_back(std::max(a.start[axis], b.start[axis]));
    const int64_t end = std::min(a.start[axis] + a.shape[axis], b.start[axis] + b.shape[axis]);
    both.shape.push_back(std::max<int64_t>(end - both.start.back(), 0));
  }
  return both;
}

// Copies `box`, which has elements, from a tensor that is `from_box` to one that is `to_box`.
void copy_box(const Box& box, const Tensor& from, const Box& from_box, Tensor& to,
              const Box& to_box) {
  const int rank = box.shape.rank();
  const size_t size = size_of(to.dtype());
  const int64_t run = rank > 0 ? box.shape.back() : 1;
  for (int64_t first = 0; first < box.shape.elements(); first += run) {
    const auto offset_in = [&](const Box& outer) {
      int64_t offset = 0;
      int64_t stride = 1;
      for (int64_t axis = rank, rest = first; axis-- > 0;) {
        const int own = static_cast<int>(axis);
        offset += (box.start[own] - outer.start[own] + rest % box.shape[own]) * stride;
        stride *= outer.shape[own];
        rest /= box.shape[own];
      }
      return offset * size;
    };
    std::memcpy(static_cast<std::byte*>(to.data()) + offset_in(to_box),
                static_cast<const std::byte*>(from.data()) + offset_in(from_box), run * size);
  }
}

// All the lengths come first, then their checksum, and then all the characters.
Tensor read_strings(std::string_view stored, const Shape& shape, uint32_t& checksum) {
  std::string_view rest = stored;
  for (int64_t i = 0; i < shape.elements(); ++i) wire::take_varint(rest);
  const std::string_view checked = rest;
  wire::take_fixed<uint32_t>(rest);
  std::vector<std::string_view> strings(shape.elements());
  for (auto& string : strings) string = wire::take_bytes(rest, wire::take_varint(stored));
  checksum = checksum_of(checked, checksum_of_lengths(strings));
  return Tensor::of<std::string_view>(shape, strings);
}

}  // namespace

struct CheckpointReader::Entry {
  struct Part {
    Box box;
    std::vector<int64_t> lengths;  // as its key has them
  };

  DType dtype;
  Shape shape;
  const File* shard;
  uint64_t offset;
  uint64_t size;
  uint32_t checksum = 0;
  std::vector<Part> parts;
};

CheckpointReader::CheckpointReader(const std::filesystem::path& prefix)
    : index_(index_path(prefix)) {
  // A new index replaces the old one last, so the shards belong to an index that is still there.
  constexpr int kAttempts = 100;
  for (int attempt = 1;; ++attempt) {
    const File index(index_, O_RDONLY);
    try {
      open(prefix, index);
      if (index.is_current() || attempt == kAttempts) return;
    } catch (const Error&) {
      if (index.is_current() || attempt == kAttempts) throw;
    }
  }
}

void CheckpointReader::open(const std::filesystem::path& prefix, const File& index) {
  refuse_lfs_pointer(index);
  shards_.clear();
  try {
    table_ = read_table(index.read(0, index.size()));
    const auto header = table_.find("");
    if (header == table_.end()) fail_as_damaged();
    if (wire::integer_of(header->second, BundleHeader::kEndiannessFieldNumber) != 0) {
      fail("'{}' was saved on a big-endian machine; convert it with TensorFlow", index_.native());
    }
    const int64_t shards = wire::integer_of(header->second, BundleHeader::kNumShardsFieldNumber);
    for (int64_t shard = 0; shard < shards; ++shard) {
      const std::filesystem::path path = shard_path(prefix, shard, shards);
      if (std::error_code ignored; !exists(path, ignored)) {
        fail("the shard '{}' is missing; copy all of the checkpoint's files", path.native());
      }
      refuse_lfs_pointer(shards_.emplace_back(path, O_RDONLY));
    }
    // Entries that shared their bytes could make a small file fill the memory.
    std::vector<uint64_t> claimed(shards_.size());
    for (auto stored = std::next(header); stored != table_.end(); ++stored) {
      const auto field = [&](int number) -> uint64_t {
        return wire::integer_of(stored->second, number);
      };
      const uint64_t shard = field(BundleEntry::kShardIdFieldNumber);
      const uint64_t size = field(BundleEntry::kSizeFieldNumber);
      if (shard >= shards_.size()) fail_as_damaged();
      const uint64_t held = shards_[shard].size();
      if (size > held - claimed[shard] || field(BundleEntry::kOffsetFieldNumber) > held - size) {
        fail("'{}' has {} bytes, fewer than its index lists; copy it again",
             shards_[shard].path().native(), held);
      }
      claimed[shard] += size;
    }
  } catch (const wire::Malformed&) {
    fail_as_damaged();
  }
}

CheckpointReader::Entry CheckpointReader::entry_of(std::string_view stored) const {
  const auto field = [&](int number) { return wire::integer_of(stored, number); };
  const auto shape = read_shape(wire::message_of(stored, BundleEntry::kShapeFieldNumber)).exact();
  if (!shape) fail_as_damaged();
  Entry entry{read_dtype(field(BundleEntry::kDtypeFieldNumber)), *shape,
              &shards_[field(BundleEntry::kShardIdFieldNumber)],
              static_cast<uint64_t>(field(BundleEntry::kOffsetFieldNumber)),
              static_cast<uint64_t>(field(BundleEntry::kSizeFieldNumber))};
  for (const wire::Field& each : wire::Fields(stored)) {
    if (each.number() == BundleEntry::kCrc32CFieldNumber) {
      entry.checksum = static_cast<uint32_t>(each.bits(wire::Encoding::kFixed32));
    }
    if (each.number() != BundleEntry::kSlicesFieldNumber) continue;
    Entry::Part& part = entry.parts.emplace_back();
    for (const wire::Field& extent : wire::Fields(each.bytes())) {
      const int axis = part.box.shape.rank();
      const int64_t start =
          wire::integer_of(extent.bytes(), TensorSlice::Extent::kStartFieldNumber);
      int64_t length = kWholeAxis;
      for (const wire::Field& bound : wire::Fields(extent.bytes())) {
        if (bound.number() == TensorSlice::Extent::kLengthFieldNumber) length = bound.integer();
      }
      if (axis == shape->rank() || start < 0 || length < kWholeAxis) fail_as_damaged();
      part.lengths.push_back(length);
      part.box.start.push_back(start);
      part.box.shape.push_back(length == kWholeAxis ? (*shape)[axis] : length);
      if (start > (*shape)[axis] - part.box.shape.back()) fail_as_damaged();
    }
    if (part.box.shape.rank() != shape->rank()) fail_as_damaged();
  }
  return entry;
}

Tensor CheckpointReader::read_whole(const Entry& entry, std::string_view name) const {
  uint32_t checksum = 0;
  bool is_whole = true;
  Tensor tensor;
  if (entry.dtype == DType::kString) {
    try {
      tensor = read_strings(entry.shard->read(entry.offset, entry.size), entry.shape, checksum);
    } catch (const wire::Malformed&) {
      is_whole = false;
    }
  } else {
    if (entry.size != entry.shape.elements() * size_of(entry.dtype)) fail_as_damaged();
    tensor = Tensor::uninitialized(entry.dtype, entry.shape);
    const std::span bytes(static_cast<char*>(tensor.data()), tensor.bytes());
    populate_pages(std::as_writable_bytes(bytes));
    entry.shard->read(entry.offset, bytes);
    checksum = checksum_of({bytes.data(), bytes.size()});
    if (entry.dtype == DType::kBool) std::ranges::replace_if(bytes, std::identity(), 1);
  }
  if (!is_whole || masked(checksum) != entry.checksum) {
    fail("'{}' is damaged: the checksum of '{}' does not match; download or copy it again",
         entry.shard->path().native(), name);
  }
  return tensor;
}

Tensor CheckpointReader::read_box(const Entry& entry, std::string_view name, const Box& box) const {
  std::vector<std::pair<Box, Tensor>> parts;
  if (entry.parts.empty()) parts.emplace_back(whole_box(entry.shape), read_whole(entry, name));
  for (const auto& [own, lengths] : entry.parts) {
    const auto overlaps = [&own = own](const auto& other) {
      return intersection(own, other.first).shape.elements() > 0;
    };
    if (own != box && intersection(own, box).shape.elements() == 0) continue;
    const auto stored = table_.find(part_key(name, own.start, lengths));
    if (stored == table_.end() || std::ranges::any_of(parts, overlaps)) fail_as_damaged();
    const Entry part = entry_of(stored->second);
    if (part.dtype != entry.dtype || part.shape != own.shape) fail_as_damaged();
    parts.emplace_back(own, read_whole(part, name));
  }
  int64_t found = 0;
  for (const auto& [own, tensor] : parts) {
    if (own == box) return tensor;
    found += intersection(own, box).shape.elements();
  }
  if (found != box.shape.elements()) {
    fail("'{}' lacks some partitions of '{}'; save the whole model", index_.native(), name);
  }
  Tensor joined = Tensor::uninitialized(entry.dtype, box.shape);
  for (const auto& [own, tensor] : parts) {
    if (found > 0) copy_box(intersection(own, box), tensor, own, joined, box);
  }
  return entry.dtype == DType::kString ? joined.clone() : joined;
}

std::optional<Tensor> CheckpointReader::read(const Variable& variable,
                                             std::string_view scope) const {
  if (variable.table) return read_lookup_table(variable, *variable.table, scope);
  const auto& [own_name, part, whole] = variable.key;
  const std::string name = std::string(scope) + own_name;
  const auto stored = table_.find(name);
  if (stored == table_.end() || name.empty()) return std::nullopt;
  try {
    const Entry entry = entry_of(stored->second);
    const bool fits = part ? entry.shape == whole && variable.shape.admits(part->shape)
                           : variable.shape.admits(entry.shape);
    if (!fits || variable.dtype != entry.dtype || is_object(entry.dtype)) {
      fail("'{}' has {}{} for variable '{}', which is {}{}; use a checkpoint of this model",
           index_.native(), entry.dtype, entry.shape, variable.name,
           variable.dtype ? name_of(*variable.dtype) : "",
           part ? to_string(whole) : to_string(variable.shape));
    }
    return read_box(entry, name, part.value_or(whole_box(entry.shape)));
  } catch (const wire::Malformed&) {
    fail_as_damaged();
  }
}

std::optional<StoredTensor> CheckpointReader::read_stored(std::string_view key) const {
  const auto stored = table_.find(key);
  if (stored == table_.end() || key.empty()) return std::nullopt;
  const std::string& entry = stored->second;
  if (!wire::bytes_of(entry, BundleEntry::kSlicesFieldNumber).empty()) return std::nullopt;
  const auto field = [&](int number) { return wire::integer_of(entry, number); };
  const File& shard = shards_[field(BundleEntry::kShardIdFieldNumber)];
  return StoredTensor{entry, shard.read(field(BundleEntry::kOffsetFieldNumber),
                                        field(BundleEntry::kSizeFieldNumber))};
}

std::string CheckpointReader::scope_of(std::span<const Variable> variables) const {
  const auto first = std::ranges::find_if(variables, &Variable::is_saved);
  if (first == variables.end() || table_.contains(first->key.name) ||
      !table_.contains(kObjectGraphKey)) {
    return "";
  }
  std::vector<std::string> scopes;
  for (const auto& [key, entry] : table_) {
    if (!key.ends_with('/' + first->key.name)) continue;
    const std::string scope = key.substr(0, key.size() - first->key.name.size());
    const auto is_there = [&](const Variable& each) {
      return !each.is_saved || table_.contains(scope + each.key.name);
    };
    if (std::ranges::all_of(variables, is_there)) scopes.push_back(scope);
  }
  return scopes.size() == 1 ? scopes[0] : "";
}

std::optional<Tensor> CheckpointReader::read_lookup_table(const Variable& variable,
                                                          const TableInfo& table,
                                                          std::string_view scope) const {
  const auto column = [&](const std::string& key, DType dtype) {
    Variable part;
    part.name = variable.name;
    part.key.name = key;
    part.dtype = dtype;
    return read(part, scope);
  };
  const std::optional<Tensor> keys = column(variable.key.name, table.keys);
  const std::optional<Tensor> values = column(table.values_key, table.values);
  if (!keys || !values) return std::nullopt;
  if (keys->shape() != values->shape()) fail_as_damaged();
  return make_lookup_table(*keys, *values);
}

std::string CheckpointReader::object_graph() const {
  Variable text;
  text.name = text.key.name = kObjectGraphKey;
  text.dtype = DType::kString;
  text.shape.sizes.emplace();
  const std::optional<Tensor> tensor = read(text);
  return tensor ? std::string(tensor->values<std::string_view>()[0]) : "";
}

std::vector<std::filesystem::path> CheckpointReader::files() const {
  std::vector paths = {index_};
  for (const File& shard : shards_) paths.push_back(shard.path());
  return paths;
}

void CheckpointReader::fail_as_damaged() const {
  fail("'{}' is damaged, or is no checkpoint's index; download or copy it again", index_.native());
}

}  // namespace treadle
