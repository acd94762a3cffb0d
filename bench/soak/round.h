#pragma once

#include <chrono>
#include <random>
#include <span>

#include "bench/soak/caller.h"

namespace treadle::soak {

// Starts callers of `models`. Meanwhile it changes the budget, cancels calls, makes allocations
// fail and counts the threads. It begins and ends at budget 1, with no other thread.
void run_round(std::span<const Model> models, Training& training,
               std::chrono::duration<double> length, Tally& tally, std::mt19937& random);

}  // namespace treadle::soak
