#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <tuple>

#include "graph/base/function_ref.h"
#include "graph/base/huge_arena.h"
#include "treadle/tensor.h"

namespace treadle {

// A graph's constants in the formats that kernels want, made once for all its plans and sessions.
// Thread-safe.
//
// A large constant is held only once. While kernels read nothing but a packed form of it, its own
// pages go back to the system. It keeps its address, and is written again from that form if it is
// wanted after all. So whoever reads a constant's elements must pin() it first.
class WeightCache {
 public:
  using Unpack = std::function<void(const void* packed, void* weights)>;  // it must not throw

  // `weights` in `format`, which must name everything that the bytes depend on besides them. They
  // live as long as the cache. The first caller's `fill` writes them, and may read `weights`. No
  // lock is held meanwhile, so racing callers each do that, and all get the first to finish.
  const void* get(const Tensor& weights, std::string_view format, size_t bytes,
                  FunctionRef<void(void*)> fill, const Unpack& unpack = nullptr);

  // The same for a form that is no buffer, such as a copy on a device.
  std::shared_ptr<const void> keep(const Tensor& weights, std::string_view format,
                                   FunctionRef<std::shared_ptr<const void>()> make);

  // From now on its elements can be read. A constant must be pinned before a part of it is used.
  void pin(const Tensor& weights);

  // The same only while `reader` runs.
  void read(const Tensor& weights, FunctionRef<void()> reader);

  // Gives back its pages, if it is large, is not pinned, and has a form that can be unpacked.
  void evict(const Tensor& weights) noexcept;

 private:
  struct Entry {
    Tensor weights;  // keeps the address in the key from being used again
    std::shared_ptr<const void> packed;
  };

  // Whether a large constant's own elements are there.
  struct Residence {
    Tensor weights;
    int readers = 0;
    bool pinned = false;
    bool evicted = false;
    const void* packed = nullptr;
    Unpack unpack;
  };

  // These need the lock. They give null for a constant that is small.
  Residence* residence_of(const Tensor& weights);
  Residence* restore(const Tensor& weights);  // its elements, if it was evicted

  std::map<std::tuple<const void*, size_t, std::string>, Entry> entries_;
  std::map<const std::byte*, Residence> residences_;  // by their ends
  HugeArena arena_;
};

}  // namespace treadle
