// Making the entries of the thread report, from the environment above all.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "treadle/threads.h"

namespace treadle {

// Larger counts, from any source, are cut to this.
inline constexpr int kMaxDetectedThreads = 4096;

using ThreadLimits = std::vector<ThreadLimit>;
using MaybeLimit = std::optional<ThreadLimit>;  // nothing if its source is absent

// From 1 to kMaxDetectedThreads.
int capped_threads(int64_t threads);

// A limit without threads if the variable does not hold a positive count.
MaybeLimit limit_in_variable(const char* name, bool first_of_list = false);

inline bool is_usable(const MaybeLimit& limit) { return limit && limit->threads; }

void add_limit(ThreadLimits& limits, MaybeLimit limit);

// Leaves the limit in the report, with the reason why it does not count.
void skip_limit(MaybeLimit& limit, std::string_view reason);

}  // namespace treadle
