#include "graph/checkpoint/format.h"

#include <fmt/format.h>

#include <bit>

#include "graph/base/wire.h"
#include "graph/checkpoint/table.h"

namespace treadle {
namespace {

// A part's key is in a code whose bytes sort as its numbers do.

// The count of bytes, and then those, the highest first.
void put_ordered(std::string& key, uint64_t number) {
  const int bytes = (static_cast<int>(std::bit_width(number)) + 7) / 8;
  key += static_cast<char>(bytes);
  for (int i = bytes; i-- > 0;) key += static_cast<char>(number >> (8 * i));
}

// As many leading bits as there are bytes differ from the sign.
void put_ordered_signed(std::string& key, int64_t number) {
  const auto magnitude = static_cast<uint64_t>(number < 0 ? ~number : number);
  const int bytes = static_cast<int>(std::bit_width(magnitude)) / 7 + 1;
  const size_t first = key.size();
  for (int i = bytes; i-- > 0;) key += static_cast<char>(number >> std::min(8 * i, 63));
  for (int bit = 0; bit < bytes; ++bit) {
    key[first + bit / 8] = static_cast<char>(key[first + bit / 8] ^ (0x80 >> bit % 8));
  }
}

}  // namespace

std::filesystem::path index_path(const std::filesystem::path& prefix) {
  return prefix.native() + ".index";
}

std::filesystem::path shard_path(const std::filesystem::path& prefix, int64_t shard,
                                 int64_t shards) {
  return fmt::format("{}.data-{:05}-of-{:05}", prefix.native(), shard, shards);
}

std::string part_key(std::string_view name, std::span<const int64_t> starts,
                     std::span<const int64_t> lengths) {
  std::string key;
  put_ordered(key, 0);
  for (const char letter : name) {
    key += letter;
    if (letter == '\0' || letter == '\xff') key += static_cast<char>(~letter);
  }
  key.append({'\0', '\1'});
  put_ordered(key, starts.size());
  for (size_t axis = 0; axis < starts.size(); ++axis) {
    put_ordered_signed(key, starts[axis]);
    put_ordered_signed(key, lengths[axis]);
  }
  return key;
}

uint32_t checksum_of_lengths(std::span<const std::string_view> strings) {
  std::string lengths;
  for (const std::string_view string : strings) {
    if (string.size() <= UINT32_MAX) {
      wire::put_fixed(lengths, static_cast<uint32_t>(string.size()));
    } else {
      wire::put_fixed(lengths, uint64_t{string.size()});
    }
  }
  return checksum_of(lengths);
}

}  // namespace treadle
