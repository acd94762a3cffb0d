// How the command and the reproducers end, apart from 0 for success.
#pragma once

namespace treadle::cli {

inline constexpr int kFault = 1;  // in the graph, an input or the run
inline constexpr int kWrongUsage = 2;

}  // namespace treadle::cli
