#include "graph/ir/name.h"

#include <algorithm>

namespace treadle {

Name::Name(std::string_view text) : Name(NamePool(0).add(text)) {}

Name NamePool::add(std::string_view text) {
  if (text.size() > room_.size()) {
    const size_t bytes = std::max(text.size(), block_bytes_);
    block_ = std::make_shared_for_overwrite<char[]>(bytes);  // NOLINT(modernize-avoid-c-arrays)
    room_ = {block_.get(), bytes};
  }
  text.copy(room_.data(), text.size());
  Name name;
  static_cast<std::string_view&>(name) = {room_.data(), text.size()};
  name.owner_ = block_;
  room_ = room_.subspan(text.size());
  return name;
}

}  // namespace treadle
