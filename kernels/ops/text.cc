// Ops that turn numbers into strings, and strings into the numbers of buckets.
#include <algorithm>
#include <array>
#include <string>
#include <utility>
#include <vector>

#include "kernels/ops/families.h"
#include "kernels/ops/lowering/arguments.h"
#include "kernels/ops/lowering/map.h"

namespace treadle {
namespace {

struct AsString {
  static constexpr int64_t kMostDigits = 256;

  explicit AsString(Attributes& attributes) {
    const auto fill = attributes.get<std::string>("fill", "");
    const auto width = attributes.get<int64_t>("width", -1);
    const auto precision = attributes.get<int64_t>("precision", -1);
    const bool scientific = attributes.get<bool>("scientific", false);
    const bool shortest = attributes.get<bool>("shortest", false);
    if (fill.size() > 1 || fill.find_first_not_of(" +-0#") != std::string::npos) {
      fail("fill is '{}', but must be one of the characters ' +-0#'", fill);
    }
    if (std::max(width, precision) > kMostDigits) {
      fail("the width and the precision may be at most {}", kMostDigits);
    }
    if (scientific && shortest) fail("scientific and shortest cannot both be set");
    format = "%" + fill + (width > 0 ? std::to_string(width) : "");
    if (precision >= 0) format += "." + std::to_string(precision);
    conversion = scientific ? "e" : shortest ? "g" : "f";
    only_floats = scientific || shortest || precision >= 0;
    pads = width > 0;
  }

  void lower(Lowering& op) const {
    const Value x = op.input(0);
    const DType dtype = x.dtype();
    if (only_floats) require_floating(x);
    if (dtype == DType::kString && !pads) return op.output(x);
    if (!is_integer(dtype) && dtype != DType::kBool) require_floating(x);
    const DType wide = is_floating(dtype)  ? DType::kFloat64
                       : is_integer(dtype) ? DType::kInt64
                                           : dtype;
    const char* const last = is_floating(dtype)        ? conversion
                             : dtype == DType::kUInt64 ? "lu"
                                                       : "ld";
    op.output(op.emit(work::Print{work::Print::Elements{wide, x.elements(), format + last}},
                      {cast(op, x, wide)}, {DType::kString, x.shape()}));
  }
  static constexpr auto infer = like_first_input;

  std::string format;
  const char* conversion;
  bool only_floats;
  bool pads;
};

struct StringFormat {
  explicit StringFormat(Attributes& attributes)
      : message{.shown = attributes.get<int64_t>("summarize", 3)} {
    const auto text = attributes.get<std::string>("template", "%s");
    const auto placeholder = attributes.get<std::string>("placeholder", "%s");
    if (placeholder.empty()) fail("the placeholder must not be empty");
    for (size_t start = 0, end = 0; end != std::string::npos; start = end + placeholder.size()) {
      end = text.find(placeholder, start);
      message.texts.push_back(text.substr(start, end - start));
    }
  }

  void lower(Lowering& op) const {
    if (op.inputs().size() + 1 != message.texts.size()) {
      fail("the template has {} placeholders, but there are {} inputs", message.texts.size() - 1,
           op.inputs().size());
    }
    work::Print::Message typed = message;
    std::vector<Value> inputs;
    for (const Value input : op.inputs()) {
      inputs.push_back(widened(op, input));
      typed.inputs.push_back(inputs.back().type());
    }
    op.emit_outputs(work::Print{std::move(typed)}, inputs,
                    std::array{TensorType{DType::kString, {}}});
  }

  static OpenSizes infer(Inference& /*op*/) { return {}; }

  work::Print::Message message;
};

struct HashBucket {
  HashBucket(Attributes& attributes, work::HashStrings::Function function)
      : work{function, 0, attributes.get<int64_t>("num_buckets")} {
    if (work.buckets < 1) fail("num_buckets is {}, but must be positive", work.buckets);
    if (function != work::HashStrings::Function::kSip) return;
    const auto key = attributes.get<std::vector<int64_t>>("key");
    if (key.size() != 2) fail("the key has {} numbers, but must have 2", key.size());
    std::ranges::copy(key, work.key.begin());
  }

  void lower(Lowering& op) const {
    work::HashStrings sized = work;
    sized.count = op.input(0).elements();
    op.output(op.emit(sized, {op.input(0)}, {DType::kInt64, op.input(0).shape()}));
  }
  static constexpr auto infer = like_first_input;

  work::HashStrings work;
};

}  // namespace

template <>
void add_ops<OpFamily::kText>(OpTable& table) {
  using enum work::HashStrings::Function;
  table.add<AsString>("AsString", "T -> string").with(kCpuOnly);
  table.add<StringFormat>("StringFormat", "T... -> string").with(kCpuOnly);
  table.add<HashBucket>("StringToHashBucket", "string -> int64", kMurmur).with(kCpuOnly);
  table.add<HashBucket>("StringToHashBucketFast", "string -> int64", kFarm).with(kCpuOnly);
  table.add<HashBucket>("StringToHashBucketStrong", "string -> int64", kSip).with(kCpuOnly);
}

}  // namespace treadle
