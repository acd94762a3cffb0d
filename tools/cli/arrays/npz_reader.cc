#include <zip.h>

#include <array>
#include <memory>

#include "tools/cli/arrays/npy.h"
#include "tools/cli/arrays/npz.h"
#include "tools/cli/base/fail.h"

namespace treadle::cli {
namespace {

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;
using Member = std::unique_ptr<zip_file_t, decltype(&zip_fclose)>;

Archive open_archive(const std::filesystem::path& path) {
  int code = 0;
  Archive archive(zip_open(path.c_str(), ZIP_RDONLY, &code), &zip_discard);
  if (archive) return archive;
  if (code == ZIP_ER_NOZIP) {
    fail("it is not an .npz archive, or is cut short; give a .npy file as --input NAME=FILE.npy");
  }
  if (code == ZIP_ER_OPNOTSUPP) {
    fail("an .npz archive must be a regular file; save it to one first");
  }
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  const std::unique_ptr<zip_error_t, decltype(&zip_error_fini)> cleanup(&error, &zip_error_fini);
  fail("{}", zip_error_strerror(&error));
}

Member open_member(zip_t* archive, const zip_stat_t& entry) {
  Member member(zip_fopen_index(archive, entry.index, 0), &zip_fclose);
  if (!member) fail("{}", zip_strerror(archive));
  return member;
}

size_t read_some(const Member& member, std::span<std::byte> buffer) {
  size_t filled = 0;
  while (filled < buffer.size()) {
    const zip_int64_t count = zip_fread(member.get(), &buffer[filled], buffer.size() - filled);
    if (count < 0) fail("{}", zip_file_strerror(member.get()));
    if (count == 0) break;
    filled += count;
  }
  return filled;
}

// An array is allocated before it is read, so the size that an archive states for a member is
// believed only if it is modest. Otherwise a first pass measures it.
uint64_t size_of_member(zip_t* archive, const zip_stat_t& entry, uint64_t archive_bytes) {
  constexpr uint64_t kBelievedRatio = 16;
  if (entry.size / kBelievedRatio <= archive_bytes) return entry.size;
  const Member member = open_member(archive, entry);
  std::array<std::byte, 1 << 16> chunk;
  uint64_t size = 0;
  while (const size_t count = read_some(member, chunk)) size += count;
  return size;
}

ByteSource source_of(const std::shared_ptr<zip_t>& archive, const zip_stat_t& entry,
                     uint64_t archive_bytes) {
  // In this order, so that the member is closed before its archive.
  struct Open {
    std::shared_ptr<zip_t> archive;
    Member member;
  };
  ByteSource source;
  source.size = size_of_member(archive.get(), entry, archive_bytes);
  const auto open = std::make_shared<Open>(Open{archive, open_member(archive.get(), entry)});
  source.read = [open](std::span<std::byte> buffer) { return read_some(open->member, buffer); };
  // libzip compares the checksum only when a read meets the end.
  source.finish = [open] {
    std::byte extra{};
    if (read_some(open->member, {&extra, 1}) != 0) {
      fail("it is longer than its header says; save it again with numpy.savez");
    }
  };
  return source;
}

}  // namespace

std::vector<NpzMember> open_npz(const std::filesystem::path& path) {
  const std::shared_ptr<zip_t> archive =
      concerning("cannot read", path.native(), [&] { return open_archive(path); });
  const uint64_t bytes = std::filesystem::file_size(path);
  std::vector<NpzMember> members;
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive.get(), 0); ++i) {
    zip_stat_t entry;
    if (zip_stat_index(archive.get(), i, ZIP_FL_ENC_RAW, &entry) != 0) {
      fail("cannot read '{}': {}", path.native(), zip_strerror(archive.get()));
    }
    std::string_view name = entry.name;
    if (name.ends_with(".npy")) name.remove_suffix(4);
    const std::string kind = fmt::format("cannot read '{}': array", path.native());
    ByteSource source = concerning(kind, name, [&] { return source_of(archive, entry, bytes); });
    members.push_back(
        {std::string(name), NpyReader(std::move(source), fmt::format("{} '{}'", kind, name))});
  }
  return members;
}

}  // namespace treadle::cli
