#pragma once

#include <string_view>

#include "runtime/device/device.h"
#include "treadle/session.h"

namespace treadle {

// For tests.
struct Tuning {
  // These overrule the cost models, so that small tests reach what only large work would.
  bool share_all_work = false;
  bool take_every_shortcut = false;
  bool make_every_pipeline = false;
  bool split_every_batch = false;
#ifdef NDEBUG
  bool verify = false;  // the program, after each pass
#else
  bool verify = true;
#endif
};

// What plans are made for. Immutable.
struct Target {
  DeviceInfo info;
  const DevicePlugin* plugin = nullptr;  // null for the CPU
  Device* device = nullptr;              // null too if steps are only to be placed, and never run
  int index = 0;                         // of the device
  bool allow_tf32 = false;
  bool limited = false;  // whether the device's memory counts against the memory limit
  int streams = 1;       // at most, for a parallel plan
  Tuning tuning;
};

// Opens the device that the options name. Throws Error that says what is missing, unless that is
// "auto".
Target open_target(const SessionOptions& options, int inter_op);

// For placing steps, which needs the plug-in but no GPU.
Target target_without_device(std::string_view name);

}  // namespace treadle
