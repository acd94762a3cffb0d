#include "runtime/api/call_cache.h"

#include <algorithm>
#include <optional>

#include "graph/base/fork_safety.h"
#include "graph/base/scope_exit.h"
#include "runtime/system/thread.h"

namespace treadle {
namespace {

auto has_names(const CallCache::Names& fetches, const CallCache::Names& feeds) {
  return [&](const std::shared_ptr<const Call>& call) {
    return call->fetches == fetches &&
           std::ranges::equal(call->feeds, feeds, {}, &TensorInfo::name);
  };
}

}  // namespace

CallCache::~CallCache() {
  for (const Slot& slot : slots_) delete slot.calls;
}

std::shared_ptr<const Call> CallCache::find(const Names& fetches, const Names& feeds) {
  {
    const auto lock = lock_briefly(this);
    if (const auto* found = calls_.find(has_names(fetches, feeds))) return *found;
  }
  auto call = std::make_shared<const Call>(graph_, fetches, feeds, &streams_);
  std::optional<std::shared_ptr<const Call>> oldest;  // destroyed after the lock is released
  const auto lock = lock_briefly(this);
  oldest = calls_.insert(call);
  return call;
}

void CallCache::use(const Names& fetches, const Names& feeds, FunctionRef<void(const Call&)> work) {
  constexpr size_t kOwnCalls = 4;
  std::atomic<Calls*>& slot = slots_[thread_number() % slots_.size()].calls;
  std::unique_ptr<Calls> own(slot.exchange(nullptr));
  if (!own) own = std::make_unique<Calls>(kOwnCalls);
  const ScopeExit put_back([&] { delete slot.exchange(own.release()); });
  if (own->find(has_names(fetches, feeds)) == nullptr) own->insert(find(fetches, feeds));
  work(*own->latest());
}

}  // namespace treadle
