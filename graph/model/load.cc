// From a path or bytes to a Graph: find the files, read the model, and restore its variables.
#include "graph/model/load.h"

#include <algorithm>
#include <system_error>

#include "graph/base/fail.h"
#include "graph/base/wire.h"
#include "graph/checkpoint/finder.h"
#include "graph/checkpoint/reader.h"
#include "graph/model/checkpoint_keys.h"
#include "graph/model/model_file.h"
#include "graph/reader/bytes.h"
#include "graph/reader/other_formats.h"

namespace treadle {
namespace {

namespace fs = std::filesystem;

// The file with the graph, if `path` is a folder, a prefix or another file of a checkpoint.
fs::path graph_file_for(const fs::path& path) {
  std::error_code ignored;
  const bool is_folder = is_directory(path, ignored);
  for (const char* name : {"saved_model.pb", "saved_model.pbtxt"}) {
    if (is_folder && exists(path / name, ignored)) return path / name;
  }
  const std::optional<fs::path> prefix = find_checkpoint(path);
  if (!prefix || path.extension() == ".meta") {
    if (!is_folder) return path;
    if (auto meta = latest_file(path, ".meta")) return *meta;
    fail("it is a directory with no SavedModel and no checkpoint; name the graph's file");
  }
  if (*prefix == path && !is_folder && exists(path, ignored)) return path;  // a graph, by chance
  if (fs::path meta = prefix->native() + ".meta"; exists(meta, ignored)) return meta;
  // A run of training often writes its graph only once.
  if (auto meta = latest_file(folder_of(*prefix), ".meta")) return *meta;
  fail(
      "it is a checkpoint without a graph, which only has values; load its model and restore it, "
      "or freeze both with `python -m treadle.freeze`");
}

std::optional<fs::path> checkpoint_for(const fs::path& path, const fs::path& file,
                                       FileFormat format) {
  if (format == FileFormat::kSavedModel) {
    return find_checkpoint(folder_of(file) / "variables/variables");
  }
  std::optional<fs::path> prefix = find_checkpoint(path);
  if (prefix) return prefix;
  // A step's graph must not be given the values of another step, or of another model.
  prefix = find_checkpoint(folder_of(file));
  const bool is_own = prefix && prefix->filename().native().starts_with(file.stem().native() + '-');
  return is_own ? prefix : std::nullopt;
}

// TensorFlow keeps assets in one folder, so a name that leads elsewhere is none of the model's.
void add_assets(const MetaGraph& meta, const fs::path& file, Model& model) {
  for (const auto& [tensor, name] : meta.assets) {
    const fs::path path = folder_of(file) / "assets" / fs::path(name).filename();
    model.setup_feeds.emplace_back(tensor, Tensor::scalar<std::string_view>(path.native()));
    if (std::error_code ignored; is_regular_file(path, ignored)) model.files.assets.push_back(path);
  }
}

bool can_hold(const Variable& variable) { return variable.dtype && !is_object(*variable.dtype); }

// `keys` are those that the model's saver restores.
void restore(const CheckpointReader& checkpoint, std::set<std::string> keys, Model& model) {
  model.files.checkpoint = checkpoint.files();
  for (Variable& variable : model.variables) {
    if (!can_hold(variable) || (variable.table && variable.is_unsaved)) continue;
    variable.value = checkpoint.read(variable);
    keys.erase(variable.key.name);
    if (variable.table) keys.erase(variable.table->values_key);
  }
  for (const std::string& key : keys) {
    if (auto stored = checkpoint.read_stored(key)) model.other_tensors[key] = *std::move(stored);
  }
}

// Without a checkpoint, only a model that sets its variables up by itself is whole.
void require_no_checkpoint(const Model& model) {
  const auto needs_one = [&](const Variable& variable) {
    return can_hold(variable) &&
           (variable.is_saved || (!variable.is_unsaved && model.setup_targets.empty()));
  };
  if (std::ranges::none_of(model.variables, needs_one)) return;
  fail(
      "it is {}, but {} with its variables is missing; name the whole folder, or freeze the "
      "model with `python -m treadle.freeze` where that is",
      model.files.is_saved_model ? "a SavedModel" : "a checkpoint's MetaGraph",
      model.files.is_saved_model ? "'variables/variables.index'" : "the .index file");
}

// `path` is what the user named, and `file` is what has been read. Both are empty for bytes.
Graph make_graph(ModelFile content, const fs::path& path, const fs::path& file, OpLookup ops) {
  Function& main = content.graph.main;
  Library& library = content.graph.library;
  MetaGraph& meta = content.meta;
  Model model = model_of(main, library);
  model.files = {file, content.format != FileFormat::kGraphDef,
                 content.format == FileFormat::kSavedModel};
  model.signatures = std::move(meta.signatures);
  model.setup_targets = meta.setup_targets;
  if (!file.empty()) add_assets(meta, file, model);
  if (!model.files.is_meta_graph) meta.restore_op = "save/restore_all";  // as a Saver calls it

  if (!model.variables.empty()) {
    const bool looks = model.files.is_meta_graph && !file.empty();
    const std::optional<CheckpointReader> checkpoint(
        looks ? checkpoint_for(path, file, content.format) : std::nullopt);
    try {
      auto keys = find_checkpoint_keys(main, library, meta,
                                       checkpoint ? checkpoint->object_graph() : "", ops, model);
      if (checkpoint) restore(*checkpoint, std::move(keys), model);
    } catch (const wire::Malformed&) {
      fail("its checkpoint is damaged; export the model again");
    }
    if (model.files.is_meta_graph && !checkpoint) require_no_checkpoint(model);
  }
  return Module::make_graph(std::move(main), std::move(content.graph.ids), std::move(library),
                            std::move(model), std::move(content.weights));
}

}  // namespace

Graph load_graph(const fs::path& path, OpLookup ops) {
  try {
    const fs::path file = graph_file_for(path);
    return make_graph(read_model_in_place(to_tensor(read_file(file)), ops), path, file, ops);
  } catch (const Error& error) {
    const std::optional<std::string> part =
        find_checkpoint(path) ? std::nullopt : recognize_name(path);
    fail("cannot load '{}': {}", path.native(), part.value_or(error.what()));
  }
}

Graph parse_graph(std::string_view bytes, OpLookup ops) {
  try {
    check_size(bytes.size());
    return make_graph(read_model(bytes, ops), {}, {}, ops);
  } catch (const Error& error) {
    fail("cannot load the graph: {}", error.what());
  }
}

Graph adopt_graph(Tensor bytes, OpLookup ops) {
  try {
    check_size(bytes.values<uint8_t>().size());
    return make_graph(read_model_in_place(std::move(bytes), ops), {}, {}, ops);
  } catch (const Error& error) {
    fail("cannot load the graph: {}", error.what());
  }
}

}  // namespace treadle
