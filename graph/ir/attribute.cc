#include "graph/ir/attribute.h"

#include <algorithm>
#include <cstring>

namespace treadle {
namespace {

constinit const std::vector<AttributeMap::Entry> kNoEntries;

}  // namespace

Literal::Literal(Tensor values, const Shape& shape)
    : content_(std::make_shared<const Content>(Content{std::move(values), shape})) {}

void Literal::spread_into(void* destination) const {
  auto* out = static_cast<std::byte*>(destination);
  const size_t stored = std::min(values().bytes(), bytes());
  if (stored == 0) return;
  std::memcpy(out, values().data(), stored);
  // The run of repeats doubles with each copy.
  const size_t first = stored - size_of(values().dtype());
  for (size_t done = stored; done < bytes();) {
    const size_t count = std::min(done - first, bytes() - done);
    std::memcpy(out + done, out + first, count);
    done += count;
  }
}

AttributeMap::AttributeMap(std::vector<Entry> entries) {
  if (!entries.empty()) entries_ = std::make_shared<const std::vector<Entry>>(std::move(entries));
}

const std::vector<AttributeMap::Entry>& AttributeMap::entries() const {
  return entries_ ? *entries_ : kNoEntries;
}

const Attribute* AttributeMap::find(std::string_view name) const {
  for (const auto& [key, value] : entries()) {
    if (key == name) return &value;
  }
  return nullptr;
}

AttributeMap with_attribute(const AttributeMap& attributes, std::string_view name,
                            Attribute value) {
  std::vector<AttributeMap::Entry> entries = attributes.entries();
  std::erase_if(entries, [&](const AttributeMap::Entry& entry) { return entry.first == name; });
  entries.emplace_back(name, std::move(value));
  return AttributeMap(std::move(entries));
}

}  // namespace treadle
