#pragma once

#include <map>
#include <set>
#include <string_view>

#include "graph/ir/module.h"
#include "graph/ir/op_declaration.h"

namespace treadle {

// Where TensorFlow does not inline a function, it runs the function's stateful nodes even if no
// result needs them and the function does not list them.
class SideEffects {
 public:
  SideEffects(const Library& library, OpLookup ops);

  // A function of the library, with those nodes among its targets whose effect could be seen.
  // Throws Error if nothing can wait for one.
  const Function& kept_in(const Function& function);

 private:
  const Library& library_;
  OpLookup ops_;
  std::set<std::string_view> effectful_;  // the functions with side effects, and their callers
  std::map<const Function*, Function> kept_;
};

}  // namespace treadle
