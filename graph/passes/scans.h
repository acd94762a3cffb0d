#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "graph/ir/function.h"

namespace treadle {

// A loop that counts its passes, and uses the count only to read an item of a sequence (see
// sequences.h) or to write one of a list. Keras's recurrent layers, scan and map_fn are such loops.
struct ScanForm {
  enum class Role : uint8_t {
    kInvariant,
    kSequence,
    kCounter,  // it grows by 1
    kState,
    kList,      // each pass writes the item of its number
    kLastItem,  // a list of which each pass writes item 0
    kFlow,      // of a TensorArray, of which each pass writes the item of its number
  };

  // The loop goes on while its counters are below all of these.
  struct Limit {
    int argument = -1;  // an invariant, or else
    int32_t constant = 0;
  };

  std::vector<Role> roles;  // of the loop's inputs
  std::vector<Limit> limits;
  std::map<int, int> arrays;  // the invariant that has the handle, for each flow

  // One pass, given counters of 0 and of each sequence only that pass's item. Its results are the
  // next value of each state and the item of each list or array, in the order of the variables.
  Function cell;
};

// Nothing if the loop has another form.
std::optional<ScanForm> scan_form_of(const Loop& loop);

}  // namespace treadle
