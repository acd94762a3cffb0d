// Work on strings, and on the hash tables that look them up. See graph/base/lookup_table.h.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "graph/base/tensor_type.h"

namespace treadle {

// How a text file gives a table's entries, one to a line.
struct VocabularyFormat {
  // Any other is the number of a column.
  static constexpr int64_t kLineNumber = -1;
  static constexpr int64_t kWholeLine = -2;

  int64_t key = kWholeLine;
  int64_t value = kLineNumber;
  int64_t lines = -1;  // to read, or -1 for all
  int64_t first_number = 0;
  char delimiter = '\t';
  std::vector<std::string> assets;  // the only paths that may be read
};

namespace work {

// A table that is written has a dynamic shape, and so have the keys and values of kExport.
struct Lookup {
  enum class Operation : uint8_t {
    kFind,      // table, keys, defaults -> values
    kSize,      // table -> int64
    kExport,    // table -> keys, values
    kImport,    // keys, values -> table
    kInsert,    // table, keys, values -> table
    kRemove,    // table, keys -> table
    kReadFile,  // path -> table
  };

  Operation operation;
  DType keys;
  DType values;
  bool is_mutable;  // else a key that is given two values is an error
  int64_t words = 0;
  int64_t count = 0;        // of the keys
  bool one_default = true;  // else there is one for each key
  VocabularyFormat format;
};

// From strings to their int64 hashes, modulo `buckets`.
struct HashStrings {
  enum class Function : uint8_t { kMurmur, kFarm, kSip };

  Function function;
  int64_t count;
  int64_t buckets;
  std::array<uint64_t, 2> key{};  // of kSip
};

// From tensors to text.
struct Print {
  // Each bool, int64 or float64 becomes a string, by a format of printf for one such number.
  struct Elements {
    DType dtype;
    int64_t count;
    std::string format;
  };

  // All inputs become one string, as in TensorFlow's StringFormat. None is a 16-bit float.
  struct Message {
    std::vector<TensorType> inputs;
    std::vector<std::string> texts;  // one before each input, and one at the end
    int64_t shown;                   // at each end of an axis, or all if negative
  };

  std::variant<Elements, Message> what;
};

}  // namespace work

}  // namespace treadle
