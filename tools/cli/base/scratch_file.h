#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <span>

namespace treadle::cli {

// Room on a disk for what does not fit in memory. It has no name, so nothing is left of it however
// the process ends. Every failure throws Error.
class ScratchFile {
 public:
  explicit ScratchFile(std::filesystem::path folder);

  void append(std::span<const std::byte> bytes);
  void read_at(uint64_t offset, std::span<std::byte> buffer) const;

 private:
  void require(bool succeeded) const;

  std::filesystem::path folder_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_{nullptr, &std::fclose};
};

// TMPDIR, or else /tmp.
std::filesystem::path temporary_folder();

// Fills the buffer from that offset, unless the file ends first, and returns the count. Throws
// Error with the system's reason.
size_t read_file_at(int descriptor, uint64_t offset, std::span<std::byte> buffer);

}  // namespace treadle::cli
