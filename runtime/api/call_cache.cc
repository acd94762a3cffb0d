#include "runtime/api/call_cache.h"

#include <algorithm>
#include <optional>

#include "graph/base/fork_safety.h"
#include "graph/base/scope_exit.h"
#include "runtime/system/thread.h"

namespace treadle {
namespace {

auto has_names(const CallCache::Key& key) {
  return [&](const std::shared_ptr<const Call>& call) {
    return call->fetches == key.fetches && call->targets == key.targets &&
           call->signature == key.graph.signature() &&
           std::ranges::equal(call->feeds, key.feeds, {}, &TensorInfo::name);
  };
}

}  // namespace

CallCache::~CallCache() {
  for (const Slot& slot : slots_) delete slot.calls;
}

std::shared_ptr<const Call> CallCache::find(const Key& key) {
  {
    const auto lock = lock_briefly(this);
    if (const auto* found = calls_.find(has_names(key))) return *found;
  }
  auto call =
      std::make_shared<const Call>(key.graph, key.fetches, key.feeds, key.targets, &streams_);
  std::optional<std::shared_ptr<const Call>> oldest;  // destroyed after the lock is released
  const auto lock = lock_briefly(this);
  oldest = calls_.insert(call);
  return call;
}

void CallCache::use(const Key& key, FunctionRef<void(const Call&)> work) {
  constexpr size_t kOwnCalls = 4;
  std::atomic<Calls*>& slot = slots_[thread_number() % slots_.size()].calls;
  std::unique_ptr<Calls> own(slot.exchange(nullptr));
  if (!own) own = std::make_unique<Calls>(kOwnCalls);
  const ScopeExit put_back([&] { delete slot.exchange(own.release()); });
  if (own->find(has_names(key)) == nullptr) own->insert(find(key));
  work(*own->latest());
}

}  // namespace treadle
