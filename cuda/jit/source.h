#pragma once

#include <string>

#include "cuda/jit/fusion.h"
#include "cuda/jit/products.h"
#include "cuda/tasks/generated.h"

namespace treadle::cuda {

inline constexpr const char* kKernelName = "fused";

struct Generated {
  std::string source;
  Parameters parameters;  // without the addresses
  int64_t threads = 0;
};

// `alignment` divides the address of every operand. With `own`, the kernel computes a first stage
// that is a product, and the fusion has no rows. Without, it reads Parameters::product.
Generated generate(const Fusion& fusion, size_t alignment, const OwnProduct* own = nullptr);

// The source up to the kernel's first statement. It includes a header of cuda/tasks.
std::string kernel_head(std::string_view header);

// Shares rows out among threads, each of which takes `lanes` elements at a time.
Rows rows_for(int64_t count, int64_t length, int lanes);
int64_t threads_of(const Rows& rows);

}  // namespace treadle::cuda
