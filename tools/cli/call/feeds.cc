#include "tools/cli/call/feeds.h"

#include <algorithm>
#include <fstream>
#include <random>
#include <sstream>

#include "tools/cli/arrays/literal.h"
#include "tools/cli/arrays/npy.h"
#include "tools/cli/arrays/npz.h"
#include "tools/cli/arrays/tables.h"
#include "tools/cli/base/fail.h"

namespace treadle::cli {
namespace {

std::string_view without_port_zero(std::string_view name) {
  return name.ends_with(":0") ? name.substr(0, name.size() - 2) : name;
}

bool is_fed(const Feeds& feeds, std::string_view name) {
  return std::ranges::count(feeds.names, without_port_zero(name), without_port_zero) > 0;
}

Shape shape_for_batch(const TensorInfo& input, int64_t batch) {
  // A boolean of undeclared shape is a switch, such as Keras's learning phase.
  if (!input.shape.sizes && input.dtype == DType::kBool) return {};
  PartialShape shape = input.shape;
  if (shape.sizes && !shape.sizes->empty() && shape.sizes->front() < 0) {
    shape.sizes->front() = batch;
  }
  if (const std::optional<Shape> exact = shape.exact()) return *exact;
  fail("the graph declares its shape only as {}; give the sizes with --shape {}=A,B,...",
       to_string(input.shape), input.name);
}

// Floats are in [0, 1). Other types are 0 or 1, which nearly any index may be, but a lone boolean
// is false, which selects inference.
Tensor random_tensor(DType dtype, const Shape& shape, std::mt19937& random) {
  if (dtype == DType::kString) return Tensor::zeros(dtype, shape);
  Array array(element_type(dtype), shape);
  const bool is_switch = dtype == DType::kBool && shape.elements() == 1;
  for (int64_t i = 0; i < shape.elements(); ++i) {
    const Number fraction = static_cast<Number>(random() >> 8) * 0x1p-24;
    array.set(i, is_floating(dtype) ? fraction : !is_switch && fraction >= 0.5);
  }
  return array.to_tensor(dtype);
}

// Text in double quotes, or else the bytes of a file. It has as many axes as the graph declares.
Tensor one_string(const std::string& value, const PartialShape& declared) {
  std::ostringstream text;
  if (value.size() >= 2 && value.starts_with('"') && value.ends_with('"')) {
    text << value.substr(1, value.size() - 2);
  } else if (const std::ifstream file(value, std::ios::binary);
             file && !std::filesystem::is_directory(value)) {
    text << file.rdbuf();
  } else {
    fail("cannot read '{0}'; name a file, or put text in double quotes, as in '\"{0}\"'", value);
  }
  const std::vector<int64_t> ones(declared.sizes ? declared.sizes->size() : 0, 1);
  return Tensor::of<std::string_view>(Shape(ones), {text.view()});
}

void refuse_table(const std::string& path) {
  if (is_table(path)) fail("cannot read '{}': CSV and Parquet are read by {}", path, kTableCommand);
}

}  // namespace

std::vector<FeedSource> open_feeds(const FeedOptions& options, const Graph& graph,
                                   const Goals& goals) {
  std::vector<FeedSource> sources;
  Feeds feeds;  // only their names
  const auto add = [&](const std::string& name, const auto& make) {
    if (is_fed(feeds, name)) fail("input '{}' is given twice; leave one out", name);
    const TensorInfo input = describe_tensor(graph, name);
    sources.emplace_back(input, concerning("input", name, [&] { return make(input.dtype); }));
    feeds.names.push_back(name);
  };

  for (const auto& input : options.inputs) {
    add(input.first,
        [&, &value = input.second](std::optional<DType> dtype) -> std::variant<Tensor, NpyReader> {
          if (dtype == DType::kString && !value.ends_with(".npy")) {
            return one_string(value, describe_tensor(graph, input.first).shape);
          }
          if (is_literal(value)) return parse_literal(value, dtype);
          refuse_table(value);
          return NpyReader::open(value);
        });
  }
  const Feeds overriding = feeds;
  for (const std::string& archive : options.archives) {
    refuse_table(archive);
    for (NpzMember& member : open_npz(archive)) {
      if (is_fed(overriding, member.name)) continue;
      add(member.name, [&](std::optional<DType>) { return std::move(member.reader); });
    }
  }
  if (!options.random) return sources;

  std::mt19937 random;  // the same values every time, so that results can be compared
  for (const auto& sized : options.shapes) {
    add(sized.first, [&](std::optional<DType> dtype) {
      return random_tensor(dtype.value_or(DType::kFloat32), sized.second, random);
    });
  }
  for (const TensorInfo& input : missing_inputs(graph, goals, feeds)) {
    add(input.name, [&](std::optional<DType> dtype) {
      const Shape shape = shape_for_batch(input, options.batch);
      return random_tensor(dtype.value_or(DType::kFloat32), shape, random);
    });
  }
  return sources;
}

Feeds gather_feeds(const FeedOptions& options, const Graph& graph, const Goals& goals,
                   size_t memory_limit) {
  std::vector<FeedSource> sources = open_feeds(options, graph, goals);
  double bytes = 0;
  for (const FeedSource& source : sources) bytes += source.bytes_to_read();
  if (bytes > static_cast<double>(memory_limit)) {
    const FeedSource& largest = *std::ranges::max_element(
        sources, {}, [](const FeedSource& source) { return source.bytes_to_read(); });
    fail(
        "input '{}' is {}, and reading the inputs would take {}, over the memory limit of {}; "
        "score them in parts with 'treadle run --batch-size N --output OUT.npz'",
        largest.input().name, to_string(largest.shape()), format_bytes(bytes),
        format_bytes(static_cast<double>(memory_limit)));
  }
  Feeds feeds;
  for (FeedSource& source : sources) {
    feeds.names.push_back(source.input().name);
    feeds.tensors.push_back(source.read_whole());
  }
  return feeds;
}

std::vector<TensorInfo> missing_inputs(const Graph& graph, const Goals& goals, const Feeds& feeds) {
  std::vector<TensorInfo> inputs = inspect(graph, goals.fetches, feeds.names, goals.targets).inputs;
  std::erase_if(inputs, [&](const TensorInfo& input) {
    return input.has_default || is_fed(feeds, input.name);
  });
  return inputs;
}

}  // namespace treadle::cli
