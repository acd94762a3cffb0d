#include "graph/passes/random_streams.h"

#include <vector>

#include "graph/base/fork_safety.h"

namespace treadle {

void RandomStreams::bind(Function& function, OpLookup ops) {
  for (Node& node : function.nodes) {
    if (!has_trait(ops, node.op, kDrawsFromStream)) continue;
    const auto* site = node.attributes.find_as<std::string>(kCallSiteAttribute);
    const Tensor position = position_of({site != nullptr ? *site : "", node.name.string()});
    node.attributes = with_attribute(node.attributes, kStreamPositionAttribute, Literal(position));
  }
}

Tensor RandomStreams::position_of(Key key) {
  // Made first, so that nothing is allocated under the lock.
  std::map<Key, Tensor> fresh = {{std::move(key), Tensor::scalar(int64_t{0})}};
  auto entry = fresh.extract(fresh.begin());
  auto lock = lock_briefly(this);
  const auto inserted = positions_.insert(std::move(entry));
  lock.unlock();
  return inserted.position->second;
}

}  // namespace treadle
