#pragma once

#include "runtime/device/plugin.h"

namespace treadle {

// Copies outside a plan. Each is complete on return, so any stream of any caller may go on from it.
// They throw Error if the device fails. For one thread at a time.
class Transfers {
 public:
  explicit Transfers(Device* device) : device_(device) {}

  void upload(void* to, const void* from, size_t bytes);
  void download(void* to, const void* from, size_t bytes);
  void wait_for_program(void* stream);

 private:
  void complete(FunctionRef<void(DeviceStream&)> enqueue);

  Device* device_;
  DeviceOwned<DeviceStream> stream_;  // made when it is first needed
  DeviceOwned<DeviceEvent> done_;
};

}  // namespace treadle
