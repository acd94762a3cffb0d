#include "runtime/device/target.h"

#include <algorithm>
#include <climits>
#include <optional>

#include "graph/base/fail.h"
#include "kernels/simd/isa.h"
#include "runtime/device/plugin.h"
#include "runtime/system/system_files.h"

namespace treadle {
namespace {

// Few graphs are wider, and each stream has library handles of its own.
constexpr int kMaxStreams = 4;

// Nothing for the CPU.
std::optional<int> gpu_index(std::string_view name) {
  if (name == "cpu") return std::nullopt;
  if (name == "cuda" || name == "auto") return 0;
  if (constexpr std::string_view kPrefix = "cuda:"; name.starts_with(kPrefix)) {
    const int64_t index = parse_integer(name.substr(kPrefix.size())).value_or(-1);
    if (index >= 0 && index <= INT_MAX) return static_cast<int>(index);
  }
  fail("device '{}' is not cpu, cuda, cuda:K or auto", name);
}

Target choose(std::string_view name, bool open) {
  const std::optional<int> index = gpu_index(name);
  if (!index) return {};
  try {
    Device* device = open ? &open_device(*index) : nullptr;
    return {.info = {fmt::format("cuda:{}", *index), open ? device->model() : ""},
            .plugin = &load_plugin(),
            .device = device,
            .index = *index,
            .streams = kMaxStreams};
  } catch (const Error& error) {
    if (name == "auto") return {.info = {.reason = error.what()}};
    fail("device '{}' is not available: {}. To run without it, use device 'cpu' or 'auto'.", name,
         error.what());
  }
}

}  // namespace

Target open_target(const SessionOptions& options, int inter_op) {
  Target target = choose(options.device, true);
  target.allow_tf32 = options.allow_tf32;
  if (options.precision != "float32" && options.precision != "bfloat16") {
    fail("precision '{}' is not float32 or bfloat16", options.precision);
  }
  if (target.device != nullptr ? target.device->multiplies_bfloat16()
                               : simd::multiplies_bfloat16()) {
    target.info.precision = options.precision;
  }
  target.limited = options.memory_limit > 0;
  target.streams = std::min(target.streams, inter_op);
  return target;
}

// What "auto" comes to does depend on the GPU.
Target target_without_device(std::string_view name) {
  Target target = choose(name, name == "auto");
  target.device = nullptr;
  return target;
}

}  // namespace treadle
