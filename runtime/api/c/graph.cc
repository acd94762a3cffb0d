#include <array>

#include "runtime/api/c/boundary.h"
#include "runtime/api/c/handles.h"
#include "treadle/inspect.h"

using namespace treadle;
using namespace treadle::c;

struct treadle_tensor_info {
  TensorInfo info;
};

struct treadle_inspection {
  std::array<std::vector<treadle_tensor_info>, TREADLE_VARIABLES + 1> lists;
  std::vector<std::string> obstacles;
};

treadle_status* treadle_graph_load(const char* path, treadle_graph** graph) {
  return make_handle(graph, [&] { return Graph::load(given(path, "path")); });
}

treadle_status* treadle_graph_parse(const void* bytes, size_t size, treadle_graph** graph) {
  return make_handle(graph, [&] {
    return Graph::parse(array_of(static_cast<const std::byte*>(bytes), size, "bytes"));
  });
}

size_t treadle_graph_num_signatures(const treadle_graph* graph) {
  return graph->graph.signatures().size();
}

const char* treadle_graph_signature(const treadle_graph* graph, size_t index) {
  const std::span<const SignatureInfo> signatures = graph->graph.signatures();
  return index < signatures.size() ? signatures[index].key.c_str() : nullptr;
}

treadle_status* treadle_graph_with_signature(const treadle_graph* graph, const char* key,
                                             treadle_graph** other) {
  return make_handle(
      other, [&] { return given(graph, "graph")->graph.with_signature(given(key, "key")); });
}

void treadle_graph_free(treadle_graph* graph) { delete graph; }

treadle_status* treadle_graph_inspect(const treadle_graph* graph, const char* const* fetches,
                                      size_t num_fetches, const char* const* feeds,
                                      size_t num_feeds, const char* const* targets,
                                      size_t num_targets, treadle_inspection** inspection) {
  return make_handle(inspection, [&] {
    const Graph& whole = given(graph, "graph")->graph;
    const Inspection found =
        inspect(whole, names_of(fetches, num_fetches, "fetches"),
                names_of(feeds, num_feeds, "feeds"), names_of(targets, num_targets, "targets"));
    treadle_inspection made;
    for (const TensorInfo& input : found.inputs) made.lists[TREADLE_INPUTS].push_back({input});
    for (const TensorInfo& output : found.outputs) made.lists[TREADLE_OUTPUTS].push_back({output});
    for (const auto& [name, dtype, shape] : whole.variables()) {
      const TensorInfo variable{name, dtype, shape};
      made.lists[TREADLE_VARIABLES].push_back({variable});
    }
    for (const auto& [node, op, cause] : found.obstacles) {
      made.obstacles.push_back(node.empty() ? cause
                                            : fmt::format("node '{}' ({}): {}", node, op, cause));
    }
    return made;
  });
}

size_t treadle_inspection_num_tensors(const treadle_inspection* inspection, int list) {
  return list >= 0 && list < std::ssize(inspection->lists) ? inspection->lists[list].size() : 0;
}

const treadle_tensor_info* treadle_inspection_tensor(const treadle_inspection* inspection, int list,
                                                     size_t index) {
  if (index >= treadle_inspection_num_tensors(inspection, list)) return nullptr;
  return &inspection->lists[list][index];
}

size_t treadle_inspection_num_obstacles(const treadle_inspection* inspection) {
  return inspection->obstacles.size();
}

const char* treadle_inspection_obstacle(const treadle_inspection* inspection, size_t index) {
  return index < inspection->obstacles.size() ? inspection->obstacles[index].c_str() : nullptr;
}

void treadle_inspection_free(treadle_inspection* inspection) { delete inspection; }

const char* treadle_tensor_info_name(const treadle_tensor_info* info) {
  return info->info.name.c_str();
}

int treadle_tensor_info_dtype(const treadle_tensor_info* info) {
  return number_of(info->info.dtype);
}

int treadle_tensor_info_rank(const treadle_tensor_info* info) {
  return info->info.shape.sizes ? static_cast<int>(info->info.shape.sizes->size()) : -1;
}

const int64_t* treadle_tensor_info_sizes(const treadle_tensor_info* info) {
  return info->info.shape.sizes ? info->info.shape.sizes->data() : nullptr;
}

int treadle_tensor_info_has_default(const treadle_tensor_info* info) {
  return info->info.has_default ? 1 : 0;
}
