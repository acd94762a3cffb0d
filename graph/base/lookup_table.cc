// The words are the number of entries, then the slots, the offsets and the bytes.
#include "graph/base/lookup_table.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "graph/base/fail.h"
#include "graph/base/interval.h"

namespace treadle {
namespace {

constexpr int64_t kFreeSlot = -1;

// Open addressing, at most half full.
size_t slots_for(size_t entries) { return std::bit_ceil(2 * entries + 1); }
size_t hash_of_key(std::string_view key) { return std::hash<std::string_view>()(key); }

[[noreturn]] void fail_as_no_table() { fail("its first input is no lookup table"); }

}  // namespace

std::string_view element_bytes(DType dtype, const void* elements, int64_t index) {
  if (dtype == DType::kString) return static_cast<const std::string_view*>(elements)[index];
  return {static_cast<const char*>(elements) + index * size_of(dtype), size_of(dtype)};
}

void set_element(DType dtype, void* elements, int64_t index, std::string_view bytes) {
  if (dtype == DType::kString) {
    static_cast<std::string_view*>(elements)[index] = bytes;
    return;
  }
  if (bytes.size() != size_of(dtype)) fail_as_no_table();
  std::memcpy(static_cast<char*>(elements) + index * bytes.size(), bytes.data(), bytes.size());
}

LookupTable::LookupTable(std::span<const int64_t> words) {
  if (words.empty() || words[0] < 0 || words[0] > std::ssize(words)) fail_as_no_table();
  size_ = words[0];
  const size_t slots = slots_for(size_);
  const size_t offsets = 2 * size_ + 1;
  if (1 + slots + offsets > words.size()) fail_as_no_table();
  slots_ = words.subspan(1, slots);
  offsets_ = words.subspan(1 + slots, offsets);
  const std::span<const int64_t> rest = words.subspan(1 + slots + offsets);
  bytes_ = {reinterpret_cast<const char*>(rest.data()), rest.size_bytes()};
}

std::string_view LookupTable::part(int64_t index) const {
  const int64_t begin = offsets_[index];
  const int64_t end = offsets_[index + 1];
  if (begin < 0 || begin > end || end > std::ssize(bytes_)) fail_as_no_table();
  return bytes_.substr(begin, end - begin);
}

std::optional<std::string_view> LookupTable::find(std::string_view wanted) const {
  const size_t hash = hash_of_key(wanted);
  for (size_t tries = 0; tries < slots_.size(); ++tries) {
    const int64_t entry = slots_[(hash + tries) & (slots_.size() - 1)];
    if (entry == kFreeSlot) return std::nullopt;
    if (entry < 0 || entry >= size_) break;
    if (key(entry) == wanted) return value(entry);
  }
  fail_as_no_table();
}

std::pair<Tensor, Tensor> LookupTable::entries(DType keys, DType values) const {
  const auto column = [&](DType dtype, int which) {
    Tensor tensor = Tensor::zeros(dtype, {size_});
    for (int64_t i = 0; i < size_; ++i) set_element(dtype, tensor.data(), i, part(2 * i + which));
    return tensor.clone();  // which owns its strings
  };
  return {column(keys, 0), column(values, 1)};
}

std::optional<std::string_view> LookupTableBuilder::set(std::string_view key,
                                                        std::string_view value) {
  const auto [place, is_new] = places_.try_emplace(key, entries_.size());
  if (!is_new) return std::exchange(entries_[place->second].second, value);
  entries_.emplace_back(key, value);
  return std::nullopt;
}

int64_t LookupTableBuilder::words() const {
  int64_t bytes = 0;
  for (const auto& [key, value] : entries_) bytes += std::ssize(key) + std::ssize(value);
  return static_cast<int64_t>(slots_for(entries_.size()) + 2 * entries_.size() + 2) +
         ceil_div(bytes, sizeof(int64_t));
}

void LookupTableBuilder::write(int64_t* words) const {
  words[this->words() - 1] = 0;  // the bytes may not fill it
  words[0] = std::ssize(entries_);
  const std::span slots(words + 1, slots_for(entries_.size()));
  std::ranges::fill(slots, kFreeSlot);
  int64_t* offset = slots.data() + slots.size();
  char* const bytes = reinterpret_cast<char*>(offset + 2 * entries_.size() + 1);
  *offset = 0;
  for (int64_t entry = 0; const auto& [key, value] : entries_) {
    size_t at = hash_of_key(key) & (slots.size() - 1);
    while (slots[at] != kFreeSlot) at = (at + 1) & (slots.size() - 1);
    slots[at] = entry++;
    for (const std::string_view part : {key, value}) {
      offset[1] = std::ranges::copy(part, bytes + offset[0]).out - bytes;
      ++offset;
    }
  }
}

Tensor make_lookup_table(const Tensor& keys, const Tensor& values) {
  if (keys.shape() != values.shape()) {
    fail("a table has keys of shape {}, but values of shape {}", keys.shape(), values.shape());
  }
  LookupTableBuilder builder(std::pmr::new_delete_resource());
  for (int64_t i = 0; i < keys.elements(); ++i) {
    builder.set(element_bytes(keys.dtype(), keys.data(), i),
                element_bytes(values.dtype(), values.data(), i));
  }
  Tensor table = Tensor::uninitialized(DType::kInt64, {builder.words()});
  builder.write(table.values<int64_t>().data());
  return table;
}

}  // namespace treadle
