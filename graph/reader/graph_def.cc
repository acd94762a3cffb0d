#include "graph/reader/graph_def.h"

#include <treadle_graphdef.pb.h>

#include "graph/base/fail.h"
#include "graph/base/pages.h"
#include "graph/base/wire.h"
#include "graph/reader/function_def.h"
#include "graph/reader/node_def.h"

namespace treadle {
namespace {

// The version of the format that Treadle reads, which is TensorFlow 2.19's.
constexpr int64_t kConsumer = 2129;

// What a typical node's name, attributes and small constants take.
constexpr size_t kBytesPerNode = 256;

// Updates `producer`, and refuses a graph that is not meant for this reader.
void read_versions(std::string_view version_def, int64_t& producer) {
  using graphdef::VersionDef;
  constexpr std::string_view kRemedy =
      "export it again with TensorFlow 2.19 or earlier, or use a later Treadle";
  for (const wire::Field& field : wire::Fields(version_def)) {
    switch (field.number()) {
      case VersionDef::kProducerFieldNumber:
        producer = field.integer();
        if (producer < 0) {
          fail("its producer version is {}, which no TensorFlow has; export it again", producer);
        }
        break;
      case VersionDef::kMinConsumerFieldNumber:
        if (field.integer() > kConsumer) {
          fail("it needs a reader of GraphDef version {} (min_consumer), and this one's is {}; {}",
               field.integer(), kConsumer, kRemedy);
        }
        break;
      case VersionDef::kBadConsumersFieldNumber:
        field.for_each_number(wire::Encoding::kVarint, [&](uint64_t version) {
          if (version != kConsumer) return;
          fail("it forbids readers of GraphDef version {} (bad_consumers), as this one is; {}",
               kConsumer, kRemedy);
        });
        break;
      default: break;
    }
  }
}

}  // namespace

GraphDefContent read_graph_def(std::string_view graph_def, OpLookup ops, ConstantStore* store,
                               std::span<const std::string> later_types) {
  using graphdef::GraphDef;

  // The version is stored last, but is needed first.
  size_t num_nodes = 0;
  int64_t producer = 0;
  std::vector<std::string_view> libraries;
  for (const wire::Field& field : wire::Fields(graph_def)) {
    if (field.number() == GraphDef::kNodeFieldNumber) {
      if (field.bytes().empty()) throw wire::Malformed(field.start());
      ++num_nodes;
    } else if (field.number() == GraphDef::kLibraryFieldNumber) {
      libraries.push_back(field.bytes());
    } else if (field.number() == GraphDef::kVersionsFieldNumber) {
      read_versions(field.bytes(), producer);
    }
  }
  if (num_nodes == 0) throw wire::Malformed(std::to_address(graph_def.begin()));

  GraphDefContent content;
  std::vector<Node>& nodes = content.main.nodes;
  reserve_populated(nodes, num_nodes);
  populate_heap(num_nodes * kBytesPerNode);
  NodeReader reader(producer, later_types);
  std::vector<std::string_view> inputs;  // of all the nodes
  std::vector<uint32_t> input_ends;
  inputs.reserve(2 * num_nodes);
  input_ends.reserve(num_nodes);
  wire::for_each_bytes(graph_def, GraphDef::kNodeFieldNumber, [&](std::string_view node_def) {
    nodes.push_back(reader.read(node_def, inputs, store));
    input_ends.push_back(static_cast<uint32_t>(inputs.size()));
  });
  content.library = read_functions(libraries, reader, ops);

  content.ids = NameIndex(nodes);
  for (size_t id = 0, input = 0; id < num_nodes; ++id) {
    for (; input < input_ends[id]; ++input) add_input(nodes[id], inputs[input], content.ids);
  }
  return content;
}

}  // namespace treadle
