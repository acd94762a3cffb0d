#include "graph/model/meta_graph.h"

#include <fmt/format.h>
#include <treadle_graphdef.pb.h>

#include <algorithm>

#include "graph/base/wire.h"
#include "graph/reader/tensor_proto.h"

namespace treadle {
namespace {

using graphdef::CollectionDef;
using graphdef::MetaGraphDef;
using graphdef::SignatureDef;
using wire::bytes_of;
using wire::for_each_bytes;

constexpr std::string_view kInitSignature = "__saved_model_init_op";

// A map is stored as messages of a key and a value.
std::map<std::string_view, std::string_view> map_of(std::string_view message, int number) {
  std::map<std::string_view, std::string_view> entries;
  for_each_bytes(message, number,
                 [&](std::string_view entry) { entries[bytes_of(entry, 1)] = bytes_of(entry, 2); });
  return entries;
}

// A sparse or ragged tensor is several, each of which gets a key of its own.
void add_ends(std::vector<SignatureInfo::End>& ends, const std::string& key,
              std::string_view info) {
  using graphdef::TensorInfo;
  if (const std::string_view name = bytes_of(info, TensorInfo::kNameFieldNumber); !name.empty()) {
    SignatureInfo::End& end = ends.emplace_back(SignatureInfo::End{key, std::string(name)});
    try {
      end.dtype = read_dtype(wire::integer_of(info, TensorInfo::kDtypeFieldNumber));
      end.shape = read_shape(bytes_of(info, TensorInfo::kTensorShapeFieldNumber));
    } catch (const Error&) {
      return;  // the node says what is wrong, if it is ever needed
    }
  }
  const std::string_view sparse = bytes_of(info, TensorInfo::kCooSparseFieldNumber);
  for (int number = 1; const char* part : {"/values", "/indices", "/dense_shape"}) {
    const std::string_view name = bytes_of(sparse, number++);
    if (!name.empty()) ends.push_back({key + part, std::string(name)});
  }
  int index = 0;
  for_each_bytes(bytes_of(info, TensorInfo::kCompositeTensorFieldNumber),
                 TensorInfo::CompositeTensor::kComponentsFieldNumber, [&](std::string_view part) {
                   ends.push_back({key + "/" + std::to_string(index++),
                                   std::string(bytes_of(part, TensorInfo::kNameFieldNumber))});
                 });
}

SignatureInfo read_signature(std::string_view key, std::string_view signature_def) {
  SignatureInfo signature{std::string(key)};
  for (const auto& [name, info] : map_of(signature_def, SignatureDef::kInputsFieldNumber)) {
    add_ends(signature.inputs, std::string(name), info);
  }
  for (const auto& [name, info] : map_of(signature_def, SignatureDef::kOutputsFieldNumber)) {
    add_ends(signature.outputs, std::string(name), info);
  }
  return signature;
}

MetaGraph::Asset read_asset(std::string_view asset) {
  using graphdef::AssetFileDef;
  const std::string_view info = bytes_of(asset, AssetFileDef::kTensorInfoFieldNumber);
  return {std::string(bytes_of(info, graphdef::TensorInfo::kNameFieldNumber)),
          std::string(bytes_of(asset, AssetFileDef::kFilenameFieldNumber))};
}

std::vector<int64_t> integers_of(std::string_view message, int number) {
  std::vector<int64_t> integers;
  for (const wire::Field& field : wire::Fields(message)) {
    if (field.number() != number) continue;
    field.for_each_number(wire::Encoding::kVarint,
                          [&](uint64_t bits) { integers.push_back(static_cast<int64_t>(bits)); });
  }
  return integers;
}

void read_variables(std::string_view collection, bool are_local, MetaGraph& meta) {
  using graphdef::VariableDef;
  using Slice = VariableDef::Slice;
  for_each_bytes(
      bytes_of(collection, CollectionDef::kBytesListFieldNumber), 1, [&](std::string_view stored) {
        const std::string_view tensor = bytes_of(stored, VariableDef::kVariableNameFieldNumber);
        MetaGraph::Listed& listed =
            meta.variables[std::string(tensor.substr(0, tensor.rfind(':')))] = {are_local};
        const std::string_view slice = bytes_of(stored, VariableDef::kSaveSliceInfoDefFieldNumber);
        listed.whole = bytes_of(slice, Slice::kFullNameFieldNumber);
        for (const int64_t size : integers_of(slice, Slice::kFullShapeFieldNumber)) {
          listed.slice += fmt::format("{} ", size);
        }
        const std::vector<int64_t> starts = integers_of(slice, Slice::kVarOffsetFieldNumber);
        const std::vector<int64_t> lengths = integers_of(slice, Slice::kVarShapeFieldNumber);
        for (size_t axis = 0; axis < std::min(starts.size(), lengths.size()); ++axis) {
          listed.slice += fmt::format("{},{}:", starts[axis], lengths[axis]);
        }
      });
}

void read_captures(std::string_view object_graph, MetaGraph& meta) {
  using graphdef::SavedObjectGraph;
  for (const auto& [name, function] :
       map_of(object_graph, SavedObjectGraph::kConcreteFunctionsFieldNumber)) {
    meta.captures[std::string(name)] =
        integers_of(function, SavedObjectGraph::Function::kBoundInputsFieldNumber);
  }
}

}  // namespace

MetaGraph read_meta_graph(std::string_view meta_graph_def) {
  MetaGraph meta{wire::message_of(meta_graph_def, MetaGraphDef::kGraphDefFieldNumber)};
  if (meta.graph_def.empty()) throw wire::Malformed(meta_graph_def);
  meta.restore_op = bytes_of(bytes_of(meta_graph_def, MetaGraphDef::kSaverDefFieldNumber),
                             graphdef::SaverDef::kRestoreOpNameFieldNumber);
  read_captures(bytes_of(meta_graph_def, MetaGraphDef::kObjectGraphDefFieldNumber), meta);
  for (const auto& [key, stored] : map_of(meta_graph_def, MetaGraphDef::kSignatureDefFieldNumber)) {
    SignatureInfo signature = read_signature(key, stored);
    if (key == kInitSignature) {
      for (const SignatureInfo::End& end : signature.outputs) {
        meta.setup_targets.push_back(end.tensor);
      }
    } else {
      meta.signatures.push_back(std::move(signature));
    }
  }

  auto collections = map_of(meta_graph_def, MetaGraphDef::kCollectionDefFieldNumber);
  read_variables(collections["variables"], /*are_local=*/false, meta);
  read_variables(collections["local_variables"], /*are_local=*/true, meta);
  // Each of these replaced the next, and a checkpoint's graph has only the last.
  for (const char* name : {"saved_model_main_op", "legacy_init_op", "table_initializer"}) {
    if (!meta.setup_targets.empty()) break;
    for_each_bytes(bytes_of(collections[name], CollectionDef::kNodeListFieldNumber), 1,
                   [&](std::string_view node) { meta.setup_targets.emplace_back(node); });
  }
  for_each_bytes(meta_graph_def, MetaGraphDef::kAssetFileDefFieldNumber,
                 [&](std::string_view asset) { meta.assets.push_back(read_asset(asset)); });
  if (!meta.assets.empty()) return meta;
  for_each_bytes(
      bytes_of(collections["saved_model_assets"], CollectionDef::kAnyListFieldNumber), 1,
      [&](std::string_view any) { meta.assets.push_back(read_asset(bytes_of(any, 2))); });
  return meta;
}

std::string_view choose_meta_graph(std::string_view saved_model) {
  std::string_view chosen;
  int best = -1;
  for_each_bytes(
      saved_model, graphdef::SavedModel::kMetaGraphsFieldNumber, [&](std::string_view meta) {
        bool serves = false;
        bool trains = false;
        bool accelerated = false;
        for_each_bytes(bytes_of(meta, MetaGraphDef::kMetaInfoDefFieldNumber),
                       MetaGraphDef::MetaInfo::kTagsFieldNumber, [&](std::string_view tag) {
                         serves |= tag == "serve";
                         trains |= tag == "train";
                         accelerated |= tag == "tpu" || tag == "gpu";
                       });
        const int fitness = (serves ? 4 : 0) + (trains ? 0 : 2) + (accelerated ? 0 : 1);
        if (fitness > best) std::tie(best, chosen) = std::pair(fitness, meta);
      });
  if (best < 0) throw wire::Malformed(saved_model);
  return chosen;
}

}  // namespace treadle
