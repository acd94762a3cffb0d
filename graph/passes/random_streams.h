// How far each seeded random node of a session has come in its stream.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "graph/ir/function.h"
#include "graph/ir/op_declaration.h"

namespace treadle {

// A Literal of one int64, which the node's kernels advance atomically.
inline constexpr std::string_view kStreamPositionAttribute = "_stream_position";

// A string that, with its name, tells an inlined random node from every other.
inline constexpr std::string_view kCallSiteAttribute = "_call_site";

// Thread-safe. A forked child goes on from where its parent was, on a copy.
class RandomStreams {
 public:
  // Gives each random node of an inlined function its position. A node has the same one whatever
  // it was pruned for, and a function's node has one for each place that calls the function.
  void bind(Function& function, OpLookup ops);

 private:
  using Key = std::pair<std::string, std::string>;  // the call site and the name

  Tensor position_of(Key key);

  std::map<Key, Tensor> positions_;
};

}  // namespace treadle
