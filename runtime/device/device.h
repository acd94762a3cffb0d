// What a plug-in implements. It is all pure virtuals and plain structs, as a plug-in cannot link
// the library's hidden symbols. The two are built together; kDevicePluginEntry refuses a stale one.
//
// Errors cross as exceptions: Error with the cause alone (the runtime puts the node in front of
// it), or std::bad_alloc for the host's memory. Destructors never throw.
//
// Any call may come from any thread, one of the host program's among them, so it must select its
// own device and leave the thread's as it was. Nothing is called, or destroyed, in a forked child.
// A plug-in starts no thread and uses no callback. Everything that a Device makes is destroyed
// before it, and only once no queued work needs it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "graph/base/function_ref.h"
#include "kernels/work/backend.h"
#include "treadle/error.h"

namespace treadle {

// What kernels may count on for an operand that is all of its tensor.
inline constexpr size_t kOperandAlignment = 16;

// Bytes on the device, which the host never reads or writes; or else pinned bytes of the host.
class DeviceMemory {
 public:
  static constexpr size_t kAlignment = 256;

  virtual ~DeviceMemory() = default;
  virtual std::byte* data() const = 0;
};

// A point in a stream's work. It may be recorded again and again, and a wait is for the record that
// was last made when the wait was asked for.
class DeviceEvent {
 public:
  virtual ~DeviceEvent() = default;

  // Returns once all the work before it is done. It may poll for a moment, and then sleeps. Throws
  // if some of the work failed.
  virtual void wait() = 0;

  // Both are timed, and done.
  virtual int64_t nanoseconds_since(const DeviceEvent& earlier) const = 0;
};

// The work of DeviceStream::capture(), with the addresses that it had then.
class DeviceReplay {
 public:
  virtual ~DeviceReplay() = default;
};

// A queue of work that runs in order, and in no order with any other queue but that of events. It
// owns what its launches need, such as library handles. For one thread at a time. Every call but
// drain() may return before its work has started.
class DeviceStream {
 public:
  virtual ~DeviceStream() = default;

  // The host's memory is left alone until the copy is known to be done. Unless it is pinned, the
  // call may hold its thread. `bytes` is not 0. Copies are never captured.
  virtual void upload(void* device, const void* host, size_t bytes) = 0;
  virtual void download(void* host, const void* device, size_t bytes) = 0;

  virtual void record(DeviceEvent& event) = 0;
  // Later work of this stream starts only after the event.
  virtual void wait_for(const DeviceEvent& event) = 0;
  // The same for what is now queued on a stream of the host program; see RunOptions::cuda_stream.
  virtual void wait_for_program(void* stream) = 0;

  // Keeps, and does not run, all that `enqueue` gives to this stream and to those that come to wait
  // for its events, which it waits for in turn before `enqueue` returns. Each kernel has been
  // launched on its stream before. The capture ends on every path. Returns null if the work cannot
  // be captured, whatever `enqueue` throws; the runtime then launches it afresh in every run.
  virtual std::unique_ptr<DeviceReplay> capture(FunctionRef<void()> enqueue) = 0;
  virtual void replay(const DeviceReplay& replay) = 0;

  // For after a failure. Sleeps until nothing of this stream is running or can still start.
  virtual void drain() noexcept = 0;
};

// Addresses on the device, in the order of the CPU kernel's operands.
struct DeviceOperands {
  std::span<void* const> inputs;
  std::span<void* const> outputs;
  void* workspace = nullptr;  // the launch's own, uninitialised, at DeviceMemory::kAlignment
  uint64_t* fault = nullptr;  // see DeviceKernelTraits::checks
};

struct DeviceKernelTraits {
  size_t workspace_bytes = 0;
  // Bit i is set if output 0 may be given the bytes of input i, when both have as many.
  uint32_t in_place = 0;
  // It can meet a fault in its data, such as an index out of range. It is then given a word that
  // holds 0, sets it to anything else, and still touches no byte outside its operands.
  bool checks = false;
  // Only with KernelOptions::constant_weights. Unless this is 0, it takes input 1 as a matrix of
  // that many rows, and is to be given the transpose. That is made once for the graph.
  int64_t transposed_rows = 0;
};

// Immutable: any number of threads may launch it at once, each on a stream of its own.
class DeviceKernel {
 public:
  virtual ~DeviceKernel() = default;

  virtual DeviceKernelTraits traits() const = 0;

  // Queues the work, which writes every element of the outputs. It neither allocates nor waits, so
  // that it can be captured.
  virtual void launch(DeviceStream& stream, const DeviceOperands& operands) const = 0;

  // The cause, given what a kernel that checks has left in its word.
  virtual std::string explain(uint64_t /*fault*/) const { return "its input is not valid"; }
};

// One GPU. Thread-safe. The runtime opens each once, and keeps it for as long as the process lives.
class Device : public Backend<DeviceKernel> {
 public:
  virtual ~Device() = default;

  // Such as "NVIDIA H100".
  virtual std::string model() const = 0;
  virtual bool multiplies_bfloat16() const = 0;

  // Null, and nothing else changes, if the device has no room. `bytes` is not 0.
  virtual std::unique_ptr<DeviceMemory> allocate(size_t bytes) = 0;
  // The same for memory of the host that the device copies to and from on its own.
  virtual std::unique_ptr<DeviceMemory> allocate_pinned(size_t bytes) = 0;

  virtual std::unique_ptr<DeviceStream> make_stream() = 0;
  virtual std::unique_ptr<DeviceEvent> make_event(bool timed) = 0;
};

// Thread-safe, and never unloaded. Its supports() needs neither a driver nor a GPU, and starts
// neither.
class DevicePlugin : public WorkSupport {
 public:
  // Throws Error that says what is missing: the driver, GPU `index`, or code that fits it.
  virtual std::unique_ptr<Device> open(int index) const = 0;

 protected:
  ~DevicePlugin() = default;
};

// The one symbol that a plug-in exports, as an extern "C" function of this type. Raise its number
// with any change to this file or to Work.
inline constexpr const char* kDevicePluginEntry = "treadle_device_plugin_9";
using DevicePluginEntry = const DevicePlugin*();

}  // namespace treadle
