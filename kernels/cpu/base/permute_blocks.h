#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace treadle {

// Gives block i of `data` what block sources[i] held, in place. If it throws, nothing has changed.
void permute_blocks(void* data, size_t block_bytes, std::span<const int32_t> sources);

}  // namespace treadle
