// libzip writes only to a file that it can seek in and rename itself. Here every size is known at
// the start, so the archive is streamed, and can go to a pipe. Its records are always Zip64's,
// which leaves no separate path for files over 4 GB.

#include <zlib.h>

#include <algorithm>
#include <cstdint>
#include <limits>

#include "tools/cli/arrays/npy.h"
#include "tools/cli/arrays/npz.h"
#include "tools/cli/base/fail.h"
#include "tools/cli/base/text.h"

namespace treadle::cli {
namespace {

constexpr uint16_t kZip64Version = 45;
constexpr uint16_t kZip64Tag = 1;
constexpr uint16_t kNameIsUtf8 = 1 << 11;
constexpr uint16_t kStored = 0;
constexpr uint32_t kFirstOf1980 = 0x21 << 16;  // a fixed time, so equal results are equal files
constexpr uint16_t kSeeZip64Short = 0xffff;
constexpr uint32_t kSeeZip64 = 0xffffffff;
constexpr uint16_t kNoneShort = 0;
constexpr uint32_t kNone = 0;

// The fields' bytes, one after another.
template <class... Fields>
std::string pack(Fields... fields) {
  std::string bytes;
  (bytes.append(reinterpret_cast<const char*>(&fields), sizeof(fields)), ...);
  return bytes;
}

uint32_t extend_checksum(uint32_t checksum, std::span<const std::byte> bytes) {
  if (bytes.empty()) return checksum;  // given a null pointer, zlib would start again
  return crc32_z(checksum, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

// Returns the member's entry for the central directory.
std::string write_member(const ResultArray& member, OutputFile& file) {
  const std::string name = member.name + ".npy";
  if (name.size() > std::numeric_limits<uint16_t>::max() || name.find('\0') != std::string::npos) {
    fail("the name '{}' cannot be a key of an .npz archive; save that fetch alone, as .npy",
         printable(member.name));
  }
  const std::string header = npy_header(member.header);
  const uint64_t offset = file.size();
  uint64_t size = header.size();
  uint32_t checksum = extend_checksum(0, as_bytes(std::span(header)));
  member.visit([&](const Array& rows) {
    file.stop_if_signalled();
    size += rows.bytes().size();
    checksum = extend_checksum(checksum, rows.bytes());
  });
  // ASCII goes unmarked, as from NumPy: libzip refuses a marked name that has control codes.
  const bool ascii = std::ranges::all_of(name, [](unsigned char byte) { return byte < 0x80; });
  const std::string description =
      pack(kZip64Version, !ascii && is_utf8(name) ? kNameIsUtf8 : kNoneShort, kStored, kFirstOf1980,
           checksum, kSeeZip64, kSeeZip64, static_cast<uint16_t>(name.size()));

  const std::string sizes = pack(kZip64Tag, uint16_t{16}, size, size);
  file.write("PK\3\4" + description + pack(static_cast<uint16_t>(sizes.size())) + name + sizes +
             header);
  member.visit([&](const Array& rows) { file.write(rows.bytes()); });

  const std::string place = pack(kZip64Tag, uint16_t{24}, size, size, offset);
  return "PK\1\2" + pack(kZip64Version) + description +
         pack(static_cast<uint16_t>(place.size()), /*comment*/ kNoneShort, /*disk*/ kNoneShort,
              /*attributes*/ kNoneShort, kNone, /*offset*/ kSeeZip64) +
         name + place;
}

}  // namespace

void write_npz(std::span<const ResultArray> arrays, OutputFile& file) {
  // NumPy knows an empty archive only by the old form of its last record.
  if (arrays.empty()) {
    file.write("PK\5\6" + pack(/*disks*/ kNone, /*counts*/ kNone, /*size*/ kNone, /*offset*/ kNone,
                               /*comment*/ kNoneShort));
    return;
  }
  std::string directory;
  for (const ResultArray& member : arrays) directory += write_member(member, file);
  const uint64_t count = arrays.size();
  const uint64_t start = file.size();
  file.write(directory);
  const uint64_t end = file.size();
  file.write("PK\6\6" + pack(/*bytes that follow*/ uint64_t{44}, kZip64Version, kZip64Version,
                             /*disks*/ kNone, kNone, count, count, end - start, start));
  file.write("PK\6\7" + pack(/*disk*/ kNone, end, /*disks in all*/ uint32_t{1}));
  file.write("PK\5\6" + pack(/*disks*/ kNoneShort, kNoneShort, kSeeZip64Short, kSeeZip64Short,
                             kSeeZip64, kSeeZip64, /*comment*/ kNoneShort));
}

}  // namespace treadle::cli
