#pragma once

#include <csignal>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>

namespace treadle::cli {

// Delays Ctrl-C and its kin until the end of a scope. Helpers block all signals, so this holds for
// the whole process.
class HeldSignals {
 public:
  HeldSignals() = default;
  ~HeldSignals();
  HeldSignals(const HeldSignals&) = delete;
  HeldSignals& operator=(const HeldSignals&) = delete;

  void hold();
  bool any_arrived() const;

 private:
  sigset_t held_{};
};

// A file that the command reads.
struct InputFile {
  std::filesystem::path path;
  std::string role;  // such as "the graph"
};

// A file that appears whole or not at all: it is written beside its path, and commit() renames it.
// After a failure or a signal nothing is left, and an earlier file is as it was. A file that is
// replaced keeps its permissions. A pipe, a device or an open descriptor, such as /dev/stdout, is
// written directly. Every failure throws Error.
class OutputFile {
 public:
  explicit OutputFile(std::filesystem::path path);
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  // Finds a wrong path before a long run, not after it, and one that would replace an input or
  // another of them, under whatever name. An empty path stands for none.
  static void check_writable(std::initializer_list<std::filesystem::path> paths,
                             std::span<const InputFile> inputs);

  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  uint64_t size() const { return size_; }
  void commit();

  // For long work between two writes, while signals are held.
  void stop_if_signalled() const;

 private:
  void require(bool succeeded) const;

  HeldSignals signals_;  // first, so that a signal strikes only after the draft is removed
  std::filesystem::path path_;
  std::filesystem::path target_;  // `path_` with its links followed
  std::filesystem::path draft_;   // empty when writing directly, and once committed
  int descriptor_ = -1;
  uint64_t size_ = 0;
};

// What to do about that errno, to end a message with. It may be empty.
std::string_view remedy_for_writing(int error);

// Where to keep results until `output` is written. Its own disk is sure to be meant for as much,
// while /tmp is often small or in memory.
std::filesystem::path scratch_folder_for(const std::filesystem::path& output);

}  // namespace treadle::cli
