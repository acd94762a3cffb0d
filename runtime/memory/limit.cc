#include "runtime/memory/limit.h"

#include <cstdint>
#include <new>
#include <utility>

#include "runtime/system/limits.h"

namespace treadle {

MemoryLimit::MemoryLimit(size_t bytes, std::string root)
    : most_(std::min(bytes > 0 ? bytes : memory_allowed_by_system(), SIZE_MAX / 8)),
      least_(bytes > 0 ? most_ : std::min(most_, kLeastOfCgroup)),
      found_(least_ == most_ ? most_ : 0),
      root_(std::move(root)) {}

size_t MemoryLimit::find() const noexcept {
  try {
    size_t unknown = 0;  // of racing threads, the first decides
    found_.compare_exchange_strong(unknown,
                                   std::clamp(memory_allowed_by_cgroups(root_), least_, most_));
    return found_;
  } catch (const std::bad_alloc&) {
    return most_;  // until the next question
  }
}

}  // namespace treadle
