// The fixture of tests on the simulated device, which is loaded from beside this program.
#pragma once

#include <dlfcn.h>

#include "runtime/device/plugin.h"
#include "tests/device/plugin/controls.h"
#include "tests/support/probe.h"

namespace treadle::test {

class OnDevice : public testing::Test {
 protected:
  OnDevice() {
    add_probe_op();
    open_device(0);
    device = {.allocated = device.allocated};
  }

  ~OnDevice() override {
    EXPECT_THAT(device.violations, testing::IsEmpty());
    EXPECT_EQ(device.pending, 0);
    EXPECT_EQ(device.allocated, 0);
    EXPECT_EQ(device.pinned, 0);
  }

  static Session on_device(Graph graph, SessionOptions options = {}) {
    options.device = "cuda";
    return verifying_session(std::move(graph), options);
  }

  // How many calls of this name there have been since the last time of asking.
  int64_t take_count(const std::string& name) { return std::exchange(device.counts[name], 0); }

  Controls& device = *reinterpret_cast<ControlsEntry*>(
      dlsym(dlopen(TREADLE_SIMULATED_DEVICE, RTLD_NOW), kControlsEntry))();
  std::mt19937 random{1};
};

// y = the sum of `branches` chains of `depth` times tanh(. * weights), each from feed "x", which is
// [any, 16]. The products are "product_BRANCH_LEVEL".
Graph branching_graph(int branches, int depth);

}  // namespace treadle::test
