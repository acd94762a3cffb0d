#include "runtime/device/plugin.h"

#include <dlfcn.h>

#include <atomic>
#include <filesystem>
#include <map>

#include "graph/base/fail.h"
#include "graph/base/fork_safety.h"

namespace treadle {
namespace {

constinit std::atomic<const DevicePlugin*> loaded{nullptr};
constinit std::atomic<int> openings{0};        // begun, and not failed
constinit std::atomic<uint32_t> opened_at{0};  // their fork depth

std::filesystem::path plugin_path() {
  Dl_info library{};
  if (dladdr(&loaded, &library) == 0) {
    fail("the CUDA plug-in cannot be located; link Treadle as a shared library");
  }
  return std::filesystem::path(library.dli_fname).replace_filename("./treadle_cuda.so");
}

const DevicePlugin* load(const std::filesystem::path& path) {
  const std::string name = path.lexically_normal().string();
  if (std::error_code error; !std::filesystem::exists(path, error)) {
    fail(
        "the CUDA plug-in is missing ({}); install the CUDA Toolkit and cuDNN, and build Treadle "
        "again",
        name);
  }
  const NoFork no_fork;
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (handle == nullptr) {
    const std::string_view cause = dlerror();  // NOLINT(concurrency-mt-unsafe): it is per thread
    // The loader starts its message with the file that it stumbled over.
    if (cause.starts_with(path.native())) {
      fail("the CUDA plug-in does not load ({}); install Treadle again", cause);
    }
    fail("CUDA's libraries are missing ({}); install them, or add their folder to LD_LIBRARY_PATH",
         cause);
  }
  auto* entry = reinterpret_cast<DevicePluginEntry*>(dlsym(handle, kDevicePluginEntry));
  if (entry == nullptr) {
    fail("the CUDA plug-in ({}) is from another version of Treadle; install Treadle again", name);
  }
  return entry();
}

// A child that is forked meanwhile may find the driver's locks held, so it counts as lost too.
// Holding fork() off is no remedy: the driver itself may fork, to load its kernel module.
std::unique_ptr<Device> open(const DevicePlugin& plugin, int index) {
  opened_at = fork_depth();
  ++openings;
  try {
    return plugin.open(index);
  } catch (...) {
    --openings;
    throw;
  }
}

}  // namespace

const DevicePlugin& load_plugin() {
  if (loaded == nullptr) loaded = load(plugin_path());  // racing callers get the same one
  return *loaded;
}

Device& open_device(int index) {
  using Devices = std::map<int, std::unique_ptr<Device>>;
  // Never destroyed: at exit, the driver may be gone before the last session is.
  static constinit Devices* devices = nullptr;
  check_not_forked();
  {
    const auto lock = lock_briefly(&opened_at);
    if (devices == nullptr) devices = new Devices;
    if (const auto found = devices->find(index); found != devices->end()) return *found->second;
  }
  // As with plans, no lock is held meanwhile. Of racing callers, the first to finish wins.
  std::unique_ptr<Device> device = open(load_plugin(), index);
  const auto lock = lock_briefly(&opened_at);
  return *devices->try_emplace(index, std::move(device)).first->second;
}

bool lost_to_fork() noexcept { return openings > 0 && opened_at != fork_depth(); }

void check_not_forked() {
  if (!lost_to_fork()) return;
  fail(
      "the GPU cannot be used after a fork, as the parent process had opened it; open it only in "
      "the children, or spawn them");
}

}  // namespace treadle
