// The device interface, on the simulated machine.
#include <algorithm>
#include <chrono>
#include <cstring>
#include <mutex>

#include "graph/base/fail.h"
#include "runtime/device/device.h"
#include "runtime/schedule/float_mode.h"
#include "tests/device/plugin/machine.h"
#include "tests/device/plugin/recipes.h"

namespace treadle::test {
namespace {

using Lock = std::unique_lock<std::mutex>;
constinit std::mutex mutex;

Machine& machine() {
  static auto* const instance = new Machine;  // sessions may outlive static objects
  return *instance;
}
Controls& controls() { return machine().controls; }

// Starts a call that may throw.
[[nodiscard]] Lock enter(const char* name) {
  Lock lock(mutex);
  ++controls().counts[name];
  if (controls().calls_until_failure-- == 0) fail("injected failure of {}", name);
  return lock;
}

void require(bool condition, const char* otherwise) {
  if (!condition) machine().violation(otherwise);
}

class Memory final : public DeviceMemory {
 public:
  explicit Memory(std::byte* address) : address_(address) {}
  ~Memory() override {
    const Lock lock(mutex);
    machine().free(address_);
  }
  std::byte* data() const override { return address_; }

 private:
  std::byte* address_;
};

class PinnedMemory final : public DeviceMemory {
 public:
  explicit PinnedMemory(size_t bytes) : bytes_(bytes) { controls().pinned += bytes; }
  ~PinnedMemory() override {
    const Lock lock(mutex);
    controls().pinned -= bytes_.size();
  }
  std::byte* data() const override { return bytes_.data(); }

 private:
  mutable std::vector<std::byte> bytes_;
};

// The calls that were made during a capture. They point to streams, events and kernels.
struct Replay final : DeviceReplay {
  std::vector<std::function<void()>> calls;
};

struct Event final : DeviceEvent {
  explicit Event(bool timed) : timed(timed) {}

  void wait() override {
    const Lock lock = enter("wait");
    require(capture.expired(), "the host waits for a captured event");
    const KernelFloatMode float_mode;
    const std::string error = machine().reach(point);
    if (!controls().violations.empty()) throw Error(controls().violations.front());
    if (!error.empty()) throw Error(error);
  }

  int64_t nanoseconds_since(const DeviceEvent& earlier) const override {
    const Lock lock = enter("nanoseconds_since");
    const auto& other = static_cast<const Event&>(earlier);
    require(timed && other.timed && *time != 0 && *other.time != 0, "an event has no time");
    return *time - *other.time;
  }

  bool timed;
  Clock point;
  std::shared_ptr<int64_t> time = std::make_shared<int64_t>();
  std::weak_ptr<Replay> capture;  // that it was last recorded in
};

class Stream final : public DeviceStream {
 public:
  ~Stream() override {
    const Lock lock(mutex);
    machine().remove_queue(queue_);
  }

  void upload(void* device, const void* host, size_t bytes) override {
    const Lock lock = enter("upload");
    require(capture_.expired() && bytes > 0, "a copy is captured or empty");
    controls().counts["bytes uploaded"] += static_cast<int64_t>(bytes);
    const auto* source = static_cast<const std::byte*>(host);
    machine().enqueue(queue_, {{device, bytes, true}},
                      [source, then = std::vector(source, source + bytes)](const auto& data) {
                        require(std::memcmp(then.data(), source, then.size()) == 0,
                                "the host has changed what is being uploaded");
                        std::memcpy(data[0], source, then.size());
                      });
  }

  void download(void* host, const void* device, size_t bytes) override {
    const Lock lock = enter("download");
    require(capture_.expired() && bytes > 0, "a copy is captured or empty");
    std::memset(host, 0xff, bytes);  // for whoever reads it too soon
    machine().enqueue(queue_, {{device, bytes, false}},
                      [=](const auto& data) { std::memcpy(host, data[0], bytes); });
  }

  void record(DeviceEvent& base) override {
    const Lock lock = enter("record");
    auto& event = static_cast<Event&>(base);
    event.capture = capture_;
    call([this, &event] {
      event.time = std::make_shared<int64_t>();
      machine().enqueue(queue_, {}, [time = event.time](const auto&) {
        *time =
            std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
      });
      event.point = machine().position(queue_);
    });
  }

  void wait_for(const DeviceEvent& base) override {
    const Lock lock = enter("wait_for");
    const auto& event = static_cast<const Event&>(base);
    require(capture_.expired() || !event.capture.expired(), "a capture waits for outside work");
    capture_ = event.capture;
    if (controls().waits_until_forgotten-- == 0) return;
    call([this, &event] { machine().order_after(queue_, event.point); });
  }

  // A test's stream is a function that does its work when somebody waits for it.
  void wait_for_program(void* stream) override {
    enter("wait_for_program").unlock();
    if (stream != nullptr) (*static_cast<std::function<void()>*>(stream))();
  }

  std::unique_ptr<DeviceReplay> capture(FunctionRef<void()> enqueue) override {
    Lock lock = enter("capture");
    const auto calls = std::make_shared<Replay>();
    capture_ = calls;
    lock.unlock();
    try {
      enqueue();
    } catch (const Error&) {
      return nullptr;
    }
    return controls().captures ? std::make_unique<Replay>(*calls) : nullptr;
  }

  void replay(const DeviceReplay& replay) override {
    const Lock lock = enter("replay");
    for (const auto& call : static_cast<const Replay&>(replay).calls) call();
  }

  void drain() noexcept override {
    const Lock lock(mutex);
    machine().reach(Clock(machine().position(queue_)));
  }

  void launch(const std::vector<Access>& accesses, const Task& task) {
    call([=, this] { machine().enqueue(queue_, accesses, task); });
  }

 private:
  void call(std::function<void()> action) {
    if (const auto capture = capture_.lock()) return capture->calls.push_back(std::move(action));
    action();
  }

  int queue_ = machine().add_queue();
  std::weak_ptr<Replay> capture_;
};

class SimulatedKernel final : public DeviceKernel {
 public:
  SimulatedKernel(const Work& work, size_t alignment)
      : recipe_(recipe_for(work)),
        alignment_(alignment),
        workspace_(std::holds_alternative<Formula>(work) ? 0 : 1000) {}

  DeviceKernelTraits traits() const override {
    return {workspace_, recipe_.in_place, recipe_.checks};
  }

  void launch(DeviceStream& stream, const DeviceOperands& operands) const override {
    const Lock lock = enter("launch");
    std::vector<Access> accesses;
    const auto add = [&](const void* address, size_t bytes, bool writes, size_t alignment) {
      require(reinterpret_cast<uintptr_t>(address) % alignment == 0, "an operand is not aligned");
      accesses.push_back({address, bytes, writes});
    };
    for (size_t i = 0; i < recipe_.inputs.size(); ++i) {
      add(operands.inputs[i], recipe_.inputs[i].bytes(), false, alignment_);
    }
    for (size_t i = 0; i < recipe_.outputs.size(); ++i) {
      add(operands.outputs[i], recipe_.outputs[i].bytes(), true, alignment_);
    }
    add(operands.workspace, workspace_, true, DeviceMemory::kAlignment);
    add(operands.fault, recipe_.checks ? sizeof(uint64_t) : 0, true, sizeof(uint64_t));
    require(!overlap_wrongly(accesses), "a kernel's operands overlap");
    static_cast<Stream&>(stream).launch(accesses, [this](const auto& data) { run(data); });
  }

  std::string explain(uint64_t /*fault*/) const override {
    const Lock lock(mutex);
    return cause_;
  }

 private:
  bool overlap_wrongly(const std::vector<Access>& accesses) const {
    const size_t inputs = recipe_.inputs.size();
    for (size_t written = inputs; written < accesses.size(); ++written) {
      for (size_t i = 0; i < written; ++i) {
        const auto a = reinterpret_cast<uintptr_t>(accesses[i].address);
        const auto b = reinterpret_cast<uintptr_t>(accesses[written].address);
        const bool in_place =
            written == inputs && a == b && i < 32 && (recipe_.in_place >> i & 1) != 0;
        if (!in_place &&
            std::max(a, b) < std::min(a + accesses[i].bytes, b + accesses[written].bytes)) {
          return true;
        }
      }
    }
    return false;
  }

  void run(const std::vector<void*>& data) const {
    if (controls().kernels_until_failure-- == 0) fail("injected failure of a kernel");
    if (workspace_ > 0) std::memset(data.end()[-2], 0xff, workspace_);
    Eager op;
    auto next = data.begin();
    for (const TensorType& type : recipe_.inputs) op.add_input(type, *next++);
    std::vector<Value> results;
    try {
      results = recipe_.compute(op);
    } catch (const Error& error) {
      if (!recipe_.checks) throw;
      cause_ = error.what();
      *static_cast<uint64_t*>(data.back()) = 1;
      return;
    }
    auto result = results.begin();
    for (const TensorType& type : recipe_.outputs) {
      auto* output = static_cast<std::byte*>(*next++);
      for (size_t filled = 0; filled < type.bytes(); filled += result++->type().bytes()) {
        std::memcpy(output + filled, op.tensor(*result).data(), result->type().bytes());
      }
    }
  }

  Recipe recipe_;
  size_t alignment_;
  size_t workspace_;
  mutable std::string cause_;
};

class SimulatedDevice final : public Device {
 public:
  std::string model() const override { return "simulated"; }
  bool multiplies_bfloat16() const override { return false; }

  std::unique_ptr<DeviceKernel> make_kernel(const Work& work,
                                            const KernelOptions& options) override {
    const Lock lock = enter("make_kernel");
    controls().saw_tf32 |= options.allow_tf32;
    return std::make_unique<SimulatedKernel>(work, options.alignment);
  }

  std::unique_ptr<DeviceMemory> allocate(size_t bytes) override {
    const Lock lock = enter("allocate");
    require(bytes > 0, "an allocation is empty");
    std::byte* address = machine().allocate(bytes);
    return address != nullptr ? std::make_unique<Memory>(address) : nullptr;
  }

  std::unique_ptr<DeviceMemory> allocate_pinned(size_t bytes) override {
    const Lock lock = enter("allocate_pinned");
    return controls().pins ? std::make_unique<PinnedMemory>(bytes) : nullptr;
  }

  std::unique_ptr<DeviceStream> make_stream() override {
    const Lock lock = enter("make_stream");
    return std::make_unique<Stream>();
  }

  std::unique_ptr<DeviceEvent> make_event(bool timed) override {
    const Lock lock = enter("make_event");
    return std::make_unique<Event>(timed);
  }
};

class SimulatedPlugin final : public DevicePlugin {
 public:
  bool supports(const Work& work) const override {
    return has_recipe(work) && (controls().refused >> work.index() & 1) == 0;
  }

  std::unique_ptr<Device> open(int index) const override {
    const Lock lock = enter("open");
    if (index > 1) fail("there is no GPU {}, but only 2", index);
    return std::make_unique<SimulatedDevice>();
  }
};

constinit const SimulatedPlugin kPlugin;

}  // namespace
}  // namespace treadle::test

extern "C" {
TREADLE_API const treadle::DevicePlugin* treadle_device_plugin_9() {
  return &treadle::test::kPlugin;
}
TREADLE_API treadle::test::Controls* treadle_simulated_device() {
  return &treadle::test::controls();
}
}
