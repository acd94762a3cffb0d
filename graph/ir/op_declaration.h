// What the reader and the passes know of an op. It comes from the op's line in the table of ops,
// which lies above them, so they are handed a function that looks it up.
#pragma once

#include <cstdint>
#include <string_view>

#include "graph/ir/signature.h"

namespace treadle {

enum OpTrait : uint16_t {
  kCpuOnly = 1 << 0,          // for the list of ops; placement asks about each step, not its op
  kHasSideEffect = 1 << 1,    // a run could tell if it were left out, though its outputs are unused
  kHasState = 1 << 2,         // two copies of a node would not do what one does
  kDrawsFromStream = 1 << 3,  // it is given its place in a random stream; see random_streams.h
  kChangesList = 1 << 4,      // in place, if it is the list's last user
  kIsConstant = 1 << 5,
  kBranches = 1 << 6,         // its last input decides which of its outputs is dead
  kMerges = 1 << 7,           // it runs unless all its inputs are dead
  kMovesElements = 1 << 8,    // of the inputs that share its output's type attribute
  kWritesVariables = 1 << 9,  // those that its first inputs are handles of
  kAsksForValue = 1 << 10,    // whether its variable has one
  kWidensHalves = 1 << 11,    // it is given float32 for 16-bit floats, and its results are rounded
  kTakesPending = 1 << 12,    // it has a lower_pending()
};

struct OpDeclaration {
  bool has(OpTrait trait) const { return (traits & trait) != 0; }
  void with(int more_traits) { traits |= more_traits; }

  Signature signature;
  int traits = 0;
};

// Gives null for an op that is not supported.
using OpLookup = const OpDeclaration* (*)(std::string_view op);

inline bool has_trait(OpLookup ops, std::string_view op, OpTrait trait) {
  const OpDeclaration* declaration = ops(op);
  return declaration != nullptr && declaration->has(trait);
}

}  // namespace treadle
