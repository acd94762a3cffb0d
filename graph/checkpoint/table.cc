// A table is blocks of entries, an index block that points to those, and a footer that points to
// the index. Each entry gives its key as a length of the key before it, and a suffix.
#include "graph/checkpoint/table.h"

#include <isa-l/crc.h>
#include <snappy.h>

#include <algorithm>
#include <bit>

#include "graph/base/function_ref.h"
#include "graph/base/wire.h"

namespace treadle {
namespace {

constexpr std::string_view kTableMagic = "\x57\xfb\x80\x8b\x24\x75\x47\xdb";
constexpr size_t kFooterBytes = 48;
constexpr char kPlainBlock = 0;
constexpr char kSnappyBlock = 1;

// Compression and shared prefixes both multiply, so a small file could otherwise fill the memory.
constexpr size_t kMostGrowth = 256;

class TableReader {
 public:
  explicit TableReader(std::string_view file) : file_(file), room_(kMostGrowth * file.size()) {}

  Table read() {
    if (!is_table(file_)) throw wire::Malformed(file_);
    std::string_view footer = file_.substr(file_.size() - kFooterBytes);
    wire::take_varint(footer);  // where the block of metadata is, which has none
    wire::take_varint(footer);
    Table table;
    for_each_entry(footer, [&](const std::string&, std::string_view handle) {
      for_each_entry(handle, [&](const std::string& key, std::string_view value) {
        table.emplace(key, value);
      });
    });
    return table;
  }

 private:
  void spend(size_t bytes) {
    if (bytes > room_) throw wire::Malformed(file_);
    room_ -= bytes;
  }

  std::string block_at(std::string_view handle) {
    std::string_view rest = file_;
    wire::take_bytes(rest, wire::take_varint(handle));
    const std::string_view stored = wire::take_bytes(rest, wire::take_varint(handle));
    const std::string_view kind = wire::take_bytes(rest, 1);
    spend(stored.size() + 1);
    if (wire::take_fixed<uint32_t>(rest) != masked(checksum_of(kind, checksum_of(stored)))) {
      throw wire::Malformed(stored);
    }
    if (kind[0] == kPlainBlock) return std::string(stored);
    size_t size = 0;
    if (kind[0] != kSnappyBlock ||
        !snappy::GetUncompressedLength(stored.data(), stored.size(), &size)) {
      throw wire::Malformed(stored);
    }
    spend(size);
    std::string block(size, '\0');
    if (!snappy::RawUncompress(stored.data(), stored.size(), block.data())) {
      throw wire::Malformed(stored);
    }
    return block;
  }

  void for_each_entry(std::string_view handle,
                      FunctionRef<void(const std::string&, std::string_view)> visit) {
    const std::string block = block_at(handle);
    // It ends with the places where a search may start, and their count.
    std::string_view count =
        std::string_view(block).substr(block.size() - std::min<size_t>(block.size(), 4));
    const size_t tail = 4 * (size_t{wire::take_fixed<uint32_t>(count)} + 1);
    if (tail > block.size()) throw wire::Malformed(file_);
    std::string key;
    for (std::string_view rest(block.data(), block.size() - tail); !rest.empty();) {
      const uint64_t shared = wire::take_varint(rest);
      const uint64_t own = wire::take_varint(rest);
      const uint64_t value = wire::take_varint(rest);
      if (shared > key.size()) throw wire::Malformed(file_);
      key.resize(shared);
      key += wire::take_bytes(rest, own);
      spend(shared);
      visit(key, wire::take_bytes(rest, value));
    }
  }

  std::string_view file_;
  size_t room_;
};

// Appends a block whose keys are all whole, and returns its handle.
std::string append_block(std::string& file, const Table& entries) {
  const size_t offset = file.size();
  std::string starts;
  for (const auto& [key, value] : entries) {
    wire::put_fixed(starts, static_cast<uint32_t>(file.size() - offset));
    for (const size_t size : {size_t{0}, key.size(), value.size()}) wire::put_varint(file, size);
    file += key + value;
  }
  if (entries.empty()) wire::put_fixed(starts, uint32_t{0});
  file += starts;
  wire::put_fixed(file, static_cast<uint32_t>(starts.size() / 4));
  std::string handle;
  wire::put_varint(handle, offset);
  wire::put_varint(handle, file.size() - offset);
  file += kPlainBlock;
  wire::put_fixed(file, masked(checksum_of(std::string_view(file).substr(offset))));
  return handle;
}

}  // namespace

bool is_table(std::string_view file) {
  return file.size() >= kFooterBytes && file.ends_with(kTableMagic);
}

Table read_table(std::string_view file) { return TableReader(file).read(); }

std::string write_table(const Table& table) {
  std::string file;
  Table index;
  if (!table.empty()) index[table.rbegin()->first] = append_block(file, table);
  std::string footer = append_block(file, {});
  footer += append_block(file, index);
  footer.resize(kFooterBytes - kTableMagic.size());
  return file.append(footer).append(kTableMagic);
}

uint32_t checksum_of(std::string_view bytes, uint32_t before) {
  constexpr size_t kMostAtOnce = size_t{1} << 30;  // the library counts in an int
  uint32_t state = ~before;
  for (size_t done = 0; done < bytes.size(); done += kMostAtOnce) {
    const std::string_view part = bytes.substr(done, kMostAtOnce);
    state = crc32_iscsi(reinterpret_cast<unsigned char*>(const_cast<char*>(part.data())),
                        static_cast<int>(part.size()), state);
  }
  return ~state;
}

uint32_t masked(uint32_t checksum) { return std::rotr(checksum, 15) + 0xa282ead8; }

}  // namespace treadle
