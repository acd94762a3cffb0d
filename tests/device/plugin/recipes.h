#pragma once

#include <functional>
#include <vector>

#include "kernels/work/work.h"
#include "tests/device/plugin/eager.h"

namespace treadle::test {

// How the simulated device does some work, from its description alone.
struct Recipe {
  std::vector<TensorType> inputs;  // those that it reads; the step may have more
  std::vector<TensorType> outputs;
  // The results fill the outputs, one after another. Throws Error for a fault in the data.
  std::function<std::vector<Value>(Eager&)> compute;
  bool checks = false;
  uint32_t in_place = 0;
};

bool has_recipe(const Work& work);
Recipe recipe_for(const Work& work);

}  // namespace treadle::test
