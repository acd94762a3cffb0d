#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <tuple>

#include "graph/base/buffer.h"
#include "graph/base/function_ref.h"
#include "treadle/tensor.h"

namespace treadle {

// A graph's constants in the formats that kernels want, made once for all its plans and sessions.
// Thread-safe.
class WeightCache {
 public:
  // `weights` in `format`, which must name everything that the bytes depend on besides them. The
  // first caller's `fill` writes them; no lock is held meanwhile, so racing callers each fill a
  // buffer and all get the first to finish.
  std::shared_ptr<const Buffer> get(const Tensor& weights, std::string_view format, size_t bytes,
                                    FunctionRef<void(void*)> fill);

  // The same for a form that is no buffer, such as a copy on a device.
  std::shared_ptr<const void> keep(const Tensor& weights, std::string_view format,
                                   FunctionRef<std::shared_ptr<const void>()> make);

 private:
  struct Entry {
    Tensor weights;  // keeps the address in the key from being used again
    std::shared_ptr<const void> packed;
  };
  std::map<std::tuple<const void*, size_t, std::string>, Entry> entries_;
};

}  // namespace treadle
