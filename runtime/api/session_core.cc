#include "runtime/api/session_core.h"

#include <algorithm>
#include <climits>
#include <new>
#include <ranges>

#include "graph/base/fail.h"
#include "graph/base/scope_exit.h"
#include "kernels/cpu/base/stop_signal.h"
#include "runtime/api/output_tensors.h"
#include "runtime/compile/lower.h"
#include "runtime/execute/step_pool.h"
#include "runtime/schedule/budget.h"
#include "runtime/schedule/float_mode.h"
#include "runtime/schedule/helper_pool.h"
#include "runtime/schedule/team.h"
#include "runtime/system/limits.h"

namespace treadle {
namespace {

int cap(int option, const char* variable) {
  if (option < 0) fail("a cap on threads must not be negative, but is {}", option);
  const int threads = option > 0 ? option : count_in_environment(variable);
  return threads > 0 ? threads : INT_MAX;
}

void check_fetch(const std::string& name, DType dtype) {
  if (is_object(dtype)) {
    fail("fetch '{}': a {} cannot be fetched", name, dtype);
  }
}

}  // namespace

SessionCore::SessionCore(Graph graph, SessionOptions options)
    : graph_(std::move(graph)),
      host_(std::move(options.arena)),
      session_{*Module::of(graph_).weights, cap(options.inter_op, "TF_NUM_INTEROP_THREADS"),
               cap(options.intra_op, "TF_NUM_INTRAOP_THREADS"),
               MemoryAccount(options.memory_limit,
                             [this] { return session_.give_way() || states_.take() != nullptr; })},
      variables_(Module::of(graph_)) {
  session_.target = open_target(options, session_.inter_op);
  if (options.tuning != nullptr) session_.target.tuning = *options.tuning;
  if (const Target& target = session_.target; target.device != nullptr) {
    device_tensors_ = std::make_shared<DeviceTensors>(*target.device, target.index);
    device_variables_ = std::make_shared<DeviceTensors>(*target.device, target.index);
    variables_.keep_on(*device_variables_);
  }
}

std::shared_ptr<Team> SessionCore::team() const {
  if (host_) return team_of(host_);
  return {std::shared_ptr<Team>(), &HelperPool::instance()};  // which needs no owner
}

std::unique_ptr<RunState> SessionCore::take_state() {
  std::unique_ptr<RunState> state = states_.take();
  if (!state) state = std::make_unique<RunState>(session_, team());
  state->run.job->begin();
  return state;
}

void SessionCore::give_back(std::unique_ptr<RunState> state) noexcept {
  state->run.job->end();
  states_.give_back(std::move(state));
}

bool SessionCore::allows_parallel(int concurrency) const {
  // A device's streams work side by side whatever the budget.
  return (concurrency > 1 || session_.target.device != nullptr) && session_.inter_op > 1;
}

// Returns whether it is on the GPU.
bool SessionCore::check_location(std::string_view role, const std::string& name,
                                 const Tensor& tensor) const {
  const std::optional<int> gpu = tensor.gpu();
  if (gpu && (!device_tensors_ || *gpu != session_.target.index)) {
    fail("{0} '{1}': it is on GPU {2}, but the session runs on {3}; use device 'cuda:{2}'", role,
         name, *gpu, device().name);
  }
  return gpu.has_value();
}

void SessionCore::run(const Call& call, std::span<const Tensor> inputs, std::span<Tensor> outputs,
                      const RunOptions& options) {
  if (inputs.size() != call.feeds.size() || outputs.size() != call.fetches.size()) {
    fail("the call takes {} inputs and {} outputs, but was given {} and {}", call.feeds.size(),
         call.fetches.size(), inputs.size(), outputs.size());
  }
  if (options.results_on_gpu && session_.target.device == nullptr) {
    fail("results on a GPU need a session on one");
  }
  bool writes_gpu = false;
  for (size_t i = 0; i < outputs.size(); ++i) {
    writes_gpu |= check_location("output", call.fetches[i], outputs[i]);
  }
  OutputTensors results(inputs, outputs, options.results_on_gpu ? device_tensors_.get() : nullptr);
  const auto place = [&](int index, const TensorType& type, bool made_on_device) {
    check_fetch(call.fetches[index], type.dtype);
    return results.place(index, type, made_on_device);
  };
  const auto finish = [&](Transfers& transfers) { results.finish(transfers); };
  execute_call(call, inputs, place, writes_gpu, finish, options);
}

std::map<int, Tensor> SessionCore::run(const Call& call, std::span<const Tensor> inputs,
                                       const PreparedCall::OutputAllocator& allocate,
                                       const RunOptions& options) {
  if (inputs.size() != call.feeds.size()) {
    fail("the call takes {} inputs, but was given {}", call.feeds.size(), inputs.size());
  }
  if (options.results_on_gpu) fail("run_into() writes to the host; call the prepared call itself");
  size_t bytes = 0;
  std::map<int, Tensor> strings;
  const auto place = [&](int index, const TensorType& type, bool /*made_on_device*/) {
    check_fetch(call.fetches[index], type.dtype);
    if (type.dtype == DType::kString) {
      return ResultRoom{(strings[index] = Tensor::uninitialized(type.dtype, type.shape)).data()};
    }
    bytes += type.bytes();
    void* memory = allocate(index, type.dtype, type.shape);
    if (memory == nullptr && type.bytes() > 0) throw std::bad_alloc();
    return ResultRoom{memory};
  };
  const auto copy_characters = [&](Transfers& /*transfers*/) {
    for (auto& [index, tensor] : strings) tensor = tensor.clone();
  };
  execute_call(call, inputs, place, /*writes_gpu=*/false, copy_characters, options);
  if (call.written.empty()) session_.spare_results.expect(bytes);
  return strings;
}

// A step of training replaces every variable, so the old values' memory is kept for the next.
ResultRoom SessionCore::place_variable(VariableId id, const TensorType& type, bool made_on_device,
                                       VariableStore::Value& value) {
  constexpr size_t kWorthKeeping = size_t{64} << 10;
  if (type.dtype == DType::kResource) return {};  // it still has no value
  const Variable& variable = Module::of(graph_).model.variables[id];
  if (variable.dtype.value_or(type.dtype) != type.dtype || is_object(type.dtype)) {
    fail("variable '{}' cannot be given a value of type {}", variable.name, type.dtype);
  }
  // Counters and tables are of more use to the host.
  if (made_on_device && is_floating(type.dtype)) {
    return {(value = {device_variables_->allocate(type)}).tensor.value().data(), true};
  }
  if (type.bytes() < kWorthKeeping) {
    return {(value = {Tensor::uninitialized(type.dtype, type.shape)}).tensor.value().data()};
  }
  const auto give_back = [&spares = session_.spare_results](Buffer* memory) {
    spares.give_back(std::move(*std::unique_ptr<Buffer>(memory)));
  };
  const std::shared_ptr<Buffer> buffer(new Buffer(session_.spare_results.take(type.bytes())),
                                       give_back);
  value = {Tensor::view(type.dtype, type.shape, buffer->data(), buffer)};
  return {buffer->data()};
}

void SessionCore::execute_call(const Call& call, std::span<const Tensor> inputs, Results results,
                               bool writes_gpu, FunctionRef<void(Transfers&)> finish,
                               const RunOptions& options) {
  if (!options.targets.empty() && options.targets != call.targets) {
    fail("a prepared call runs the targets that it was prepared with; give them to prepare()");
  }
  const StopQuestion question(options.should_stop);
  const StopSignal stop(options.stop, options.deadline, question);
  std::optional<VariableStore::Transaction> transaction;
  if (!call.written.empty()) transaction.emplace(variables_, &stop);
  VariableStore::Snapshot values = call.variables.empty() ? nullptr : variables_.snapshot();

  std::unique_ptr<RunState> state = take_state();
  std::vector<Argument>& slots = state->slots;
  const ScopeExit done([&] {
    for (Argument& argument : slots | std::views::take(call.num_arguments())) argument.clear();
    state->run.text.clear();
    give_back(std::move(state));
  });
  if (slots.size() < call.num_arguments()) slots.resize(call.num_arguments());
  bool uses_gpu = writes_gpu;
  for (size_t i = 0; i < inputs.size(); ++i) {
    slots[i] = call.argument_for(i, inputs[i]);
    uses_gpu |= check_location("feed", call.feeds[i].name, inputs[i]);
  }
  if (uses_gpu) state->run.transfers.wait_for_program(options.cuda_stream);
  if (values) call.pass_variables(Module::of(graph_), *values, slots);

  size_t written_bytes = 0;
  std::vector<RowUpdate> updates = transaction ? call.row_updates() : std::vector<RowUpdate>();
  const auto place_in = [](Tensor& tensor, const TensorType& type) {
    return ResultRoom{(tensor = Tensor::uninitialized(type.dtype, type.shape)).data()};
  };
  const auto place_any = [&](int index, const TensorType& type, bool made_on_device) {
    if (!transaction || index < std::ssize(call.fetches)) {
      const ResultRoom room = results(index, type, made_on_device);
      // Until now another thread could drop a result whose memory this run has taken.
      if (options.results_on_gpu && index + 1 == std::ssize(call.fetches)) {
        state->run.transfers.wait_for_program(options.cuda_stream);
      }
      return room;
    }
    const size_t write = index - call.fetches.size();
    if (write >= call.written.size()) {
      return place_in(updates[write - call.written.size()].indices, type);
    }
    const VariableId id = call.written[write];
    for (RowUpdate& update : updates) {
      if (update.use->variable == id) return place_in(update.rows, type);
    }
    written_bytes += type.bytes();
    return place_variable(id, type, made_on_device, transaction->values()[id]);
  };
  const Results all_results = transaction || options.results_on_gpu ? Results(place_any) : results;

  std::optional<TraceRecorder> trace;
  Run& run = state->run;
  run.trace = options.trace != nullptr ? &trace.emplace(*options.trace) : nullptr;
  run.footprint.store(0, std::memory_order_relaxed);  // no other thread is in the run yet
  run.stop = stop.possible() ? &stop : nullptr;
  stop.poll_without_asking();
  {
    const WorkingCaller working;
    const KernelFloatMode float_mode;
    try {
      state->runner.run(call.stage, &all_results, allows_parallel(run.job->concurrency()),
                        {.worker = &run.job->caller(),
                         .stop = run.stop,
                         .memory = run.memory.get(),
                         .text = &run.text});
    } catch (...) {
      state->runner.abandon();
      if (trace) trace->finish();
      throw;
    }
  }
  if (trace) trace->finish();
  if (!transaction) return finish(run.transfers);
  for (const VariableId id : call.written) {
    std::optional<Tensor>& tensor = transaction->values()[id].tensor;
    if (tensor && tensor->dtype() == DType::kString) tensor = tensor->clone();
  }
  finish(run.transfers);
  session_.spare_results.expect(written_bytes);
  if (updates.empty()) return transaction->commit();
  values.reset();  // or this run would itself be a reader of the tables
  const KernelFloatMode float_mode;
  transaction->commit(updates);
}

void SessionCore::plan_ahead(const Call& call) {
  try {
    auto arguments = call.declared_arguments();
    if (!arguments) return;
    // A graph may declare a feed that no machine holds, and kernels' tables grow with their inputs.
    for (const Argument& argument : *arguments) {
      if (!session_.memory.limit().allows(TensorType{argument.dtype, argument.shape}.bytes())) {
        return;
      }
    }
    const VariableStore::Snapshot values = variables_.snapshot();
    arguments->resize(call.num_arguments());
    call.pass_variables(Module::of(graph_), *values, *arguments);
    std::unique_ptr<RunState> state = take_state();
    const ScopeExit done([&] { give_back(std::move(state)); });
    const WorkingCaller working;
    const KernelFloatMode float_mode;
    const bool parallel = allows_parallel(state->run.job->concurrency());
    with_threads(state->run, [&](const KernelContext& threads) {
      session_.plan_for(call.stage, *arguments, parallel, nullptr, threads);
    });
  } catch (const NeedsContents&) {
    return;
  } catch (const Error&) {
    return;  // if it holds for the real inputs too, their call reports it
  }
}

}  // namespace treadle
