#pragma once

#include <filesystem>
#include <optional>

namespace treadle {

// The prefix of the checkpoint that `path` stands for: the prefix itself, one of its files, a
// SavedModel's folder, or a folder of checkpoints, of which it takes the latest. Nothing if there
// is no such index.
std::optional<std::filesystem::path> find_checkpoint(const std::filesystem::path& path);

// The file of a folder that has this extension and the highest step in its name, if any has.
std::optional<std::filesystem::path> latest_file(const std::filesystem::path& folder,
                                                 const std::filesystem::path& extension);

// "." for a bare name.
std::filesystem::path folder_of(const std::filesystem::path& path);

}  // namespace treadle
