#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "graph/base/function_ref.h"
#include "graph/base/recent_cache.h"
#include "runtime/api/call.h"

namespace treadle {

// A session's recent calls, by their names. Thread-safe.
class CallCache {
 public:
  using Names = std::vector<std::string>;

  struct Key {
    const Graph& graph;  // with its signature
    const Names& fetches;
    const Names& feeds;
    const Names& targets;
  };

  CallCache() = default;
  ~CallCache();

  // Compiles it if need be, and then holds no lock. Throws Error as Call's constructor does.
  std::shared_ptr<const Call> find(const Key& key);

  // The same, but a thread that repeats its last few calls writes nothing that another reads: no
  // lock, and no count of references.
  void use(const Key& key, FunctionRef<void(const Call&)> work);

  RandomStreams& streams() { return streams_; }

 private:
  using Calls = RecentCache<std::shared_ptr<const Call>>;

  // A thread takes its list out for as long as it uses a call of it.
  struct alignas(64) Slot {
    std::atomic<Calls*> calls = nullptr;
  };

  RandomStreams streams_;
  Calls calls_{32};
  std::array<Slot, 128> slots_;
};

}  // namespace treadle
