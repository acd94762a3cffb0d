// Time skewing, for a recurrent layer with a batch of one.
//
// Such a layer takes as long as reading its weights does, once for each pass. But apart from that
// product, a cell such as an LSTM's treats each of its units by itself. So a pass can finish one
// *strip* of units after another. When it comes to a strip, the next state of the earlier strips is
// known, and the weights that lead from those can serve this pass and the next in one reading. That
// leaves the next pass the other triangle of the matrix, and going backwards it does the same for
// the pass after. Little more than half of the weights are then read in a pass.
//
// That is work for one thread. Where threads share a pass, each strip instead adds the terms that
// the pass before would have left it, in the same order. So the bits are the same either way.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "kernels/cpu/base/kernel.h"
#include "kernels/work/backend.h"

namespace treadle {

struct Skewing {
  enum class Role : uint8_t {
    kWhole,      // it depends on no state, and runs before the strips
    kStrip,      // a formula, a plain copy, or a product whose row is known when the pass begins
    kRecurrent,  // a product of a state
    kAhead,      // a formula of states alone, which runs for the next pass as each strip ends
  };

  // Nothing if a step mixes units in another way, or if skewing would not pay.
  static std::optional<Skewing> of(const work::Scan& scan, const KernelOptions& options);

  int64_t units;            // a tensor that depends on a state is one or more *gates* of this many
  std::vector<Role> roles;  // of the steps
};

// The cost of a pass, or of a step of one, at which threads share it.
inline constexpr double kWorthSharingInScan = 8'000;

KernelPtr make_skewed_scan(const work::Scan& scan, const Skewing& skewing,
                           const KernelOptions& options);

}  // namespace treadle
