#include "treadle/session.h"

#include "runtime/api/call_cache.h"
#include "runtime/api/session_core.h"
#include "runtime/api/setup.h"

namespace treadle {

struct Session::State {
  State(Graph graph, SessionOptions options) : core(std::move(graph), std::move(options)) {
    set_up(core, calls.streams());
  }

  SessionCore core;
  CallCache calls;
};

struct PreparedCall::State {
  std::shared_ptr<SessionCore> core;
  std::shared_ptr<const Call> call;
};

void PreparedCall::operator()(std::span<const Tensor> inputs, std::span<Tensor> outputs,
                              const RunOptions& options) const {
  state_->core->run(*state_->call, inputs, outputs, options);
}

std::map<int, Tensor> PreparedCall::run_into(std::span<const Tensor> inputs,
                                             const OutputAllocator& allocate,
                                             const RunOptions& options) const {
  return state_->core->run(*state_->call, inputs, allocate, options);
}

Session::Session(Graph graph, SessionOptions options)
    : state_(std::make_shared<State>(graph, std::move(options))), graph_(std::move(graph)) {}

std::vector<Tensor> Session::run(const std::vector<std::string>& fetches, const Feeds& feeds,
                                 const RunOptions& options) const {
  std::vector<std::string> names;
  std::vector<Tensor> inputs;
  names.reserve(feeds.size());
  inputs.reserve(feeds.size());
  for (const auto& [name, input] : feeds) {
    names.push_back(name);
    // A view, as many callers may feed one tensor, and a copy would count its references.
    inputs.push_back(
        input.gpu() ? input
                    : Tensor::view(input.dtype(), input.shape(), const_cast<void*>(input.data())));
  }
  std::vector<Tensor> outputs(fetches.size());
  state_->calls.use({graph_, fetches, names, options.targets},
                    [&](const Call& call) { state_->core.run(call, inputs, outputs, options); });
  return outputs;
}

PreparedCall Session::prepare(const std::vector<std::string>& fetches,
                              const std::vector<std::string>& feeds,
                              const std::vector<std::string>& targets, bool plan_ahead) const {
  PreparedCall::State prepared{{state_, &state_->core},
                               state_->calls.find({graph_, fetches, feeds, targets})};
  if (plan_ahead) state_->core.plan_ahead(*prepared.call);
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

Session Session::with_signature(std::string_view key) const {
  Session other = *this;
  other.graph_ = graph_.with_signature(key);
  return other;
}

bool Session::has_values_to_save() const { return state_->core.variables().has_values_to_save(); }

bool Session::has_value(std::string_view variable) const {
  return state_->core.variables().has_value(variable);
}

Tensor Session::variable(std::string_view name) const {
  return state_->core.variables().variable(name);
}

void Session::set_variables(const Feeds& values) const {
  state_->core.variables().set_variables(values);
}

void Session::save(const std::filesystem::path& prefix) const {
  state_->core.variables().save(prefix);
}

void Session::restore(const std::filesystem::path& checkpoint) const {
  state_->core.variables().restore(checkpoint);
}

size_t Session::memory_limit() const { return state_->core.memory_limit(); }

const DeviceInfo& Session::device() const { return state_->core.device(); }

}  // namespace treadle
