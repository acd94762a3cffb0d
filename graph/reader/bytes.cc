#include "graph/reader/bytes.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <new>
#include <system_error>

#include "graph/base/fail.h"
#include "graph/base/pages.h"
#include "graph/base/scope_exit.h"

namespace treadle {
namespace {

constexpr size_t kChunk = size_t{64} << 10;

[[noreturn]] void fail_with_errno() { fail("{}", std::generic_category().message(errno)); }

// Returns 0 at the end.
size_t read_some(int file, char* out, size_t room) {
  for (;;) {
    const ssize_t count = read(file, out, room);
    if (count >= 0) return count;
    if (errno != EINTR) fail_with_errno();
  }
}

class Inflater {
 public:
  Inflater() {
    constexpr int kExpectGzip = 16;
    if (inflateInit2(&stream_, MAX_WBITS + kExpectGzip) != Z_OK) throw std::bad_alloc();
  }
  ~Inflater() { inflateEnd(&stream_); }
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;

  // Returns the unpacked size. If that is more than `out` holds, `out` is left with garbage.
  size_t unpack(std::string_view packed, const Buffer& out) {
    inflateReset(&stream_);
    stream_.next_in = reinterpret_cast<const Bytef*>(packed.data());
    stream_.avail_in = static_cast<uInt>(packed.size());
    for (size_t total = 0;;) {
      const size_t offset = total % out.size();
      stream_.next_out = out.data<Bytef>() + offset;
      stream_.avail_out = static_cast<uInt>(out.size() - offset);
      const int status = inflate(&stream_, Z_NO_FLUSH);
      total += out.size() - offset - stream_.avail_out;
      if (total > kMaxGraphBytes) fail("it unpacks to more than the limit of 2 GiB");
      switch (status) {
        case Z_OK: break;
        case Z_STREAM_END:  // of a member, after which come others or a padding of zeros
          if (packed.find_first_not_of('\0', packed.size() - stream_.avail_in) == packed.npos) {
            return total;
          }
          inflateReset(&stream_);
          break;
        case Z_MEM_ERROR: throw std::bad_alloc();
        case Z_BUF_ERROR: fail("it is a truncated gzip file; download or copy it again");
        default: fail("it is a damaged gzip file; download or copy it again");
      }
    }
  }

 private:
  z_stream stream_{};
};

// A gzip file ends with its unpacked size, which is believed only if it is modest.
size_t likely_unpacked_size(std::string_view packed) {
  constexpr size_t kBelievedRatio = 16;
  uint32_t stated = 0;
  if (packed.size() < sizeof(stated)) return 0;
  std::memcpy(&stated, packed.data() + packed.size() - sizeof(stated), sizeof(stated));
  return stated <= std::min(kMaxGraphBytes, kBelievedRatio * packed.size()) ? stated : 0;
}

}  // namespace

void check_size(size_t bytes) {
  if (bytes > kMaxGraphBytes) fail("it is larger than the limit of 2 GiB for a GraphDef");
}

Bytes read_file(const std::filesystem::path& path) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) fail_with_errno();
  const ScopeExit closer([file] { close(file); });
  struct stat status{};  // a pipe has no size
  const size_t expected = fstat(file, &status) == 0 && S_ISREG(status.st_mode) ? status.st_size : 0;
  check_size(expected);
  // One byte more, to see the end.
  Bytes bytes{Buffer::in_huge_pages(std::max(expected + 1, kChunk))};
  populate_pages({bytes.buffer.data(), expected});
  while (const size_t count = read_some(file, bytes.buffer.data<char>() + bytes.size,
                                        bytes.buffer.size() - bytes.size)) {
    bytes.size += count;
    check_size(bytes.size);
    if (bytes.size == bytes.buffer.size()) {
      Buffer larger(std::min(2 * bytes.size, kMaxGraphBytes + 1));
      std::memcpy(larger.data(), bytes.buffer.data(), bytes.size);
      bytes.buffer = std::move(larger);
    }
  }
  return bytes;
}

bool is_gzip(std::string_view bytes) { return bytes.starts_with("\x1f\x8b"); }

// If the guess at the size is too small the first pass only measures, so a file that unpacks to
// more than the limit is refused without the memory for it.
Bytes gunzip(std::string_view packed) {
  Inflater inflater;
  Bytes bytes{Buffer(std::max(likely_unpacked_size(packed), kChunk))};
  bytes.size = inflater.unpack(packed, bytes.buffer);
  if (bytes.size > bytes.buffer.size()) {
    bytes.buffer.reserve(bytes.size);
    bytes.size = std::min(inflater.unpack(packed, bytes.buffer), bytes.size);
  }
  return bytes;
}

}  // namespace treadle
