#include "graph/checkpoint/finder.h"

#include <fcntl.h>
#include <treadle_graphdef.pb.h>

#include <cstring>

#include "graph/base/fail.h"
#include "graph/base/file.h"
#include "graph/base/wire.h"
#include "graph/checkpoint/format.h"
#include "graph/reader/text_format.h"

namespace treadle {
namespace {

namespace fs = std::filesystem;

std::optional<fs::path> if_saved(const fs::path& prefix) {
  std::error_code ignored;
  return exists(index_path(prefix), ignored) ? std::optional(prefix) : std::nullopt;
}

// TensorFlow notes its latest checkpoint in a file, mostly by a path of the machine that trained.
// So only the last part of that counts, which also keeps a model within its folder.
std::optional<fs::path> noted_in(const fs::path& folder) {
  try {
    const File file(folder / "checkpoint", O_RDONLY);
    const std::string state =
        text_to_binary(file.read(0, file.size()), FileFormat::kCheckpointState);
    const std::string_view path =
        wire::bytes_of(state, graphdef::CheckpointState::kModelCheckpointPathFieldNumber);
    return if_saved(folder / path.substr(path.find_last_of("/\\") + 1));
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

fs::path folder_of(const fs::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

std::optional<fs::path> latest_file(const fs::path& folder, const fs::path& extension) {
  std::optional<fs::path> latest;
  std::error_code error;
  for (fs::directory_iterator file(folder, error); file != fs::directory_iterator();
       file.increment(error)) {
    const fs::path& path = file->path();
    if (path.extension() != extension || path.filename().native().starts_with('.')) continue;
    if (!latest || strverscmp(path.c_str(), latest->c_str()) > 0) latest = path;
  }
  return latest;
}

std::optional<fs::path> find_checkpoint(const fs::path& path) {
  if (auto prefix = if_saved(path)) return prefix;
  if (std::error_code ignored; is_directory(path, ignored)) {
    if (auto prefix = if_saved(path / "variables/variables")) return prefix;
    if (auto prefix = noted_in(path)) return prefix;
    std::optional<fs::path> index = latest_file(path, ".index");
    return index ? std::optional(index->replace_extension()) : std::nullopt;
  }
  const std::string extension = path.extension();
  const bool is_part =
      extension == ".index" || extension == ".meta" || extension.starts_with(".data-");
  return is_part ? if_saved(fs::path(path).replace_extension()) : std::nullopt;
}

}  // namespace treadle
