#pragma once

#include <memory>
#include <span>

#include "runtime/api/call.h"
#include "runtime/device/device_tensors.h"
#include "runtime/execute/run_pool.h"
#include "treadle/session.h"

namespace treadle {

// What a session and its prepared calls run on. Thread-safe.
class SessionCore {
 public:
  SessionCore(Graph graph, SessionOptions options);

  const Graph& graph() const { return graph_; }
  const DeviceInfo& device() const { return session_.target.info; }
  size_t memory_limit() const { return session_.memory.limit().bytes(); }

  // As PreparedCall::operator() and run_into() say.
  void run(const Call& call, std::span<const Tensor> inputs, std::span<Tensor> outputs,
           const RunOptions& options);
  std::map<int, Tensor> run(const Call& call, std::span<const Tensor> inputs,
                            const PreparedCall::OutputAllocator& allocate,
                            const RunOptions& options);

  VariableStore& variables() { return variables_; }
  SpareResults& spare_results() { return session_.spare_results; }

  // Makes the plan for the shapes that the graph declares, with a batch of 1 if that is open. That
  // also packs the weights for any other batch.
  void plan_ahead(const Call& call);

 private:
  // `finish` is the last that may fail, and runs while all that the results refer to is alive.
  void execute_call(const Call& call, std::span<const Tensor> inputs, Results results,
                    bool writes_gpu, FunctionRef<void(Transfers&)> finish,
                    const RunOptions& options);
  bool check_location(std::string_view role, const std::string& name, const Tensor& tensor) const;
  ResultRoom place_variable(VariableId id, const TensorType& type, bool made_on_device,
                            VariableStore::Value& value);
  std::shared_ptr<Team> team() const;
  std::unique_ptr<RunState> take_state();
  void give_back(std::unique_ptr<RunState> state) noexcept;
  bool allows_parallel(int concurrency) const;

  Graph graph_;
  std::shared_ptr<HostArena> host_;
  SessionContext session_;
  std::shared_ptr<DeviceTensors> device_tensors_;  // null on the CPU
  // Apart from the results, whose memory the program's queued work may still be reading.
  std::shared_ptr<DeviceTensors> device_variables_;
  VariableStore variables_;  // whose values give their memory back to `session_`
  RunPool states_;
};

}  // namespace treadle
