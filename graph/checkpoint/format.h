// What the reader and the writer of checkpoints agree on. TensorFlow calls the format a bundle.
//
// PREFIX.index is a table from a tensor's name to its type, shape, checksum and place in one of the
// shards, PREFIX.data-K-of-N. A partitioned tensor's entry lists its parts instead, and each of
// those has an entry of its own.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "graph/ir/model.h"

namespace treadle {

// The key under which TensorFlow 2 describes the objects that it saved.
inline constexpr std::string_view kObjectGraphKey = "_CHECKPOINTABLE_OBJECT_GRAPH";

// A length that stands for all of an axis.
inline constexpr int64_t kWholeAxis = -1;

std::filesystem::path index_path(const std::filesystem::path& prefix);
std::filesystem::path shard_path(const std::filesystem::path& prefix, int64_t shard,
                                 int64_t shards);

// The key of one part of a partitioned tensor.
std::string part_key(std::string_view name, std::span<const int64_t> starts,
                     std::span<const int64_t> lengths);

// The checksum of the lengths that precede a tensor's strings.
uint32_t checksum_of_lengths(std::span<const std::string_view> strings);

}  // namespace treadle
