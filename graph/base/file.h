#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace treadle {

// An open file or folder. Every failure is an Error that names it.
class File {
 public:
  // `flags` are those of open().
  File(std::filesystem::path path, int flags);
  File(File&& other) noexcept;
  File& operator=(File&&) = delete;
  ~File();

  const std::filesystem::path& path() const { return path_; }
  int descriptor() const { return descriptor_; }

  // Throws Error unless it is a plain file.
  uint64_t size() const;

  // Whether its path still leads to it.
  bool is_current() const;

  void read(uint64_t offset, std::span<char> bytes) const;
  std::string read(uint64_t offset, uint64_t size) const;
  void write(std::string_view bytes) const;

  // Returns once what was written would survive a loss of power.
  void sync() const;

 private:
  [[noreturn]] void fail_to(std::string_view verb) const;

  std::filesystem::path path_;
  int descriptor_;
};

}  // namespace treadle
