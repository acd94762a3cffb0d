#pragma once

#include <memory>

#include "kernels/cpu/base/text_store.h"
#include "runtime/device/transfers.h"
#include "runtime/execute/session_context.h"
#include "runtime/execute/trace_recorder.h"
#include "runtime/schedule/job.h"

namespace treadle {

// What all the stages and loops of one call share.
struct Run {
  SessionContext& session;
  std::shared_ptr<Job> job;
  std::shared_ptr<BlockPool> memory = session.make_pool();
  TraceRecorder* trace = nullptr;
  const StopSignal* stop = nullptr;   // null if nothing can stop it
  std::atomic<size_t> footprint = 0;  // the tensor bytes of its largest plan
  TextStore text{memory.get()};
  Transfers transfers{session.target.device};  // for the caller's thread
};

}  // namespace treadle
