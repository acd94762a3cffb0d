// TensorFlow's hash tables. A table is one vector of int64 that holds its keys, values and index,
// so a session keeps it, and a run changes it, as it would any variable.
#pragma once

#include <cstdint>
#include <memory_resource>
#include <optional>
#include <span>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "treadle/tensor.h"

namespace treadle {

// A key or a value is the characters of a string, or the bytes of a number.
std::string_view element_bytes(DType dtype, const void* elements, int64_t index);

// Borrows the words. A graph can pass any tensor for them, so each offset is checked, and one that
// is wrong throws Error.
class LookupTable {
 public:
  explicit LookupTable(std::span<const int64_t> words);

  int64_t size() const { return size_; }
  std::string_view key(int64_t entry) const { return part(2 * entry); }
  std::string_view value(int64_t entry) const { return part(2 * entry + 1); }
  std::optional<std::string_view> find(std::string_view key) const;

  // The keys and the values, as vectors of these types.
  std::pair<Tensor, Tensor> entries(DType keys, DType values) const;

 private:
  std::string_view part(int64_t index) const;

  int64_t size_ = 0;
  std::span<const int64_t> slots_;    // each an entry, or -1
  std::span<const int64_t> offsets_;  // of each key and value in `bytes_`, and of their end
  std::string_view bytes_;
};

// Sets an element to what a table holds. A string borrows `bytes`. Throws Error for a number of
// another size.
void set_element(DType dtype, void* elements, int64_t index, std::string_view bytes);

// Borrows the keys and values that it is given, until write() has copied them.
class LookupTableBuilder {
 public:
  explicit LookupTableBuilder(std::pmr::memory_resource* memory)
      : entries_(memory), places_(memory) {}

  // Returns the value that the key had, if any.
  std::optional<std::string_view> set(std::string_view key, std::string_view value);

  int64_t words() const;
  void write(int64_t* words) const;

 private:
  std::pmr::vector<std::pair<std::string_view, std::string_view>> entries_;
  std::pmr::unordered_map<std::string_view, size_t> places_;
};

// From as many values as keys. Of keys that come twice, the last wins.
Tensor make_lookup_table(const Tensor& keys, const Tensor& values);

}  // namespace treadle
