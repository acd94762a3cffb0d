#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <tuple>

#include "graph/base/free_list.h"
#include "graph/base/function_ref.h"
#include "graph/base/huge_arena.h"
#include "treadle/tensor.h"

namespace treadle {

// A graph's constants in the formats that kernels want, made once for all its plans and sessions.
// Thread-safe.
//
// A constant is held only once. While kernels read nothing but a packed form of it, it is
// *evicted*, and it is written again from that form if it is wanted after all. So a constant's own
// address only names it: whoever reads its elements must ask pin() or read() where they are.
//
// In a small file, the next packed forms take an evicted constant's memory, as fresh pages would
// cost more than packing. It then comes back at another address. Any other constant gives its pages
// to the system if it is large, and comes back where it was.
class WeightCache {
 public:
  using Unpack = std::function<void(const void* packed, void* weights)>;  // it must not throw

  static constexpr size_t kLeastEvictedBytes = 4096;

  // Hands over the memory that the graph's file was read into. Its first `used` bytes are constants
  // of kLeastEvictedBytes or more, each from the start of a cache line. Call it before all else.
  void adopt(Tensor file, size_t used);

  // `weights` in `format`, which must name everything that the bytes depend on besides them. They
  // live as long as the cache. The first caller's `fill` writes them. No lock is held meanwhile, so
  // racing callers each do that, and all get the first to finish. With an `unpack`, it may evict
  // the weights.
  const void* get(const Tensor& weights, std::string_view format, size_t bytes,
                  FunctionRef<void(const void* elements, void* packed)> fill, const Unpack& unpack);

  // As get(), for a form that is made from another, and so leaves the weights evicted.
  const void* derive(const Tensor& weights, std::string_view format, size_t bytes,
                     FunctionRef<void(void*)> fill);

  // Makes a form of the same size where the weights lie, which evicts them. Null, with nothing
  // done, unless they are in a small file and unused so far; get() then has the form, or makes it.
  const void* rearrange(const Tensor& weights, std::string_view format,
                        FunctionRef<void(void*)> in_place, const Unpack& unpack);

  // As get(), for a form that has memory of its own, such as a copy on a device.
  std::shared_ptr<const void> keep(
      const Tensor& weights, std::string_view format,
      FunctionRef<std::shared_ptr<const void>(const void* elements)> make);

  // Returns its elements, which from now on stay there. A constant must be pinned before a part of
  // it is used, and that must be a part of these.
  void* pin(const Tensor& weights);

  // The same only while `reader` runs.
  void read(const Tensor& weights, FunctionRef<void(const void* elements)> reader);

  // Does without its elements, if it is not pinned and has a form that can be unpacked.
  void evict(const Tensor& weights) noexcept;

  // Frees what evicted constants have left for packed forms, once none is about to be made.
  void trim() noexcept;

 private:
  using Key = std::tuple<const void*, size_t, std::string>;  // the weights' bytes, and a format

  struct Entry {
    Tensor weights;  // keeps the address in the key from being used again
    std::shared_ptr<const void> packed;
  };

  // Where a constant's elements are.
  struct Residence {
    Tensor home;
    Tensor copy;  // if it has come back since its home was given away
    int readers = 0;
    bool pinned = false;
    bool evicted = false;
    const void* packed = nullptr;
    Unpack unpack;
  };

  bool is_in_file(const Tensor& weights) const;
  bool may_evict(const Tensor& weights) const;

  // These need the lock, and a constant that may be evicted.
  Residence& residence_of(const Tensor& weights);
  void* restore(const Tensor& weights, Residence& residence);
  void evict(Residence& residence) noexcept;

  Tensor file_;  // if it is small
  FreeList free_;
  std::map<Key, Entry> entries_;
  std::map<const std::byte*, Residence> residences_;  // by their ends
  HugeArena arena_;
};

}  // namespace treadle
