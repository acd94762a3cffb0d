#include "treadle/session.h"

#include <algorithm>
#include <optional>

#include "graph/base/fork_safety.h"
#include "graph/base/recent_cache.h"
#include "runtime/api/session_core.h"

namespace treadle {

struct Session::State {
  State(Graph graph, SessionOptions options) : core(std::move(graph), std::move(options)) {}

  // As with plans, no lock is held while one is compiled.
  std::shared_ptr<const Call> find_call(const std::vector<std::string>& fetches,
                                        const std::vector<std::string>& feeds) {
    const auto matches = [&](const std::shared_ptr<const Call>& call) {
      return call->fetches == fetches &&
             std::ranges::equal(call->feeds, feeds, {}, &TensorInfo::name);
    };
    {
      const auto lock = lock_briefly(this);
      if (const auto* found = calls.find(matches)) return *found;
    }
    auto call = std::make_shared<const Call>(core.graph(), fetches, feeds, &streams);
    std::optional<std::shared_ptr<const Call>> oldest;  // destroyed after the lock is released
    const auto lock = lock_briefly(this);
    oldest = calls.insert(call);
    return call;
  }

  SessionCore core;
  RandomStreams streams;
  RecentCache<std::shared_ptr<const Call>> calls{32};
};

struct PreparedCall::State {
  std::shared_ptr<SessionCore> core;
  std::shared_ptr<const Call> call;
};

void PreparedCall::operator()(std::span<const Tensor> inputs, std::span<Tensor> outputs,
                              const RunOptions& options) const {
  state_->core->run(*state_->call, inputs, outputs, options);
}

void PreparedCall::run_into(std::span<const Tensor> inputs, const OutputAllocator& allocate,
                            const RunOptions& options) const {
  state_->core->run(*state_->call, inputs, allocate, options);
}

Session::Session(Graph graph, SessionOptions options)
    : state_(std::make_shared<State>(std::move(graph), std::move(options))) {}

std::vector<Tensor> Session::run(const std::vector<std::string>& fetches, const Feeds& feeds,
                                 const RunOptions& options) const {
  std::vector<std::string> names;
  std::vector<Tensor> inputs;
  names.reserve(feeds.size());
  inputs.reserve(feeds.size());
  for (const auto& [name, input] : feeds) {
    names.push_back(name);
    inputs.push_back(input);
  }
  std::vector<Tensor> outputs(fetches.size());
  state_->core.run(*state_->find_call(fetches, names), inputs, outputs, options);
  return outputs;
}

PreparedCall Session::prepare(const std::vector<std::string>& fetches,
                              const std::vector<std::string>& feeds) const {
  PreparedCall::State prepared{{state_, &state_->core}, state_->find_call(fetches, feeds)};
  state_->core.plan_ahead(*prepared.call);
  return PreparedCall(std::make_shared<const PreparedCall::State>(std::move(prepared)));
}

Tensor Session::allocate(DType dtype, const Shape& shape) const {
  // A tensor must not keep the session alive.
  const auto give_back = [session = std::weak_ptr(state_)](Buffer* memory) {
    const std::unique_ptr<Buffer> buffer(memory);
    if (const auto state = session.lock()) {
      state->core.spare_results().give_back(std::move(*buffer));
    }
  };
  const size_t bytes = TensorType{dtype, shape}.bytes();
  const std::shared_ptr<Buffer> buffer(new Buffer(state_->core.spare_results().take(bytes)),
                                       give_back);
  return Tensor::view(dtype, shape, buffer->data(), buffer);
}

const Graph& Session::graph() const { return state_->core.graph(); }

const DeviceInfo& Session::device() const { return state_->core.device(); }

}  // namespace treadle
