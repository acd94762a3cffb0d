// The command knows these too, to complete and correct them.
#pragma once

namespace treadle::repro {

inline constexpr const char* kThreadLimitName = "thread-limit";
inline constexpr const char* kThreadStarvedName = "thread-starved";
inline constexpr const char* kThreadpoolctlName = "threadpoolctl";
inline constexpr const char* kOomDeadlockName = "oom-deadlock";
inline constexpr const char* kWeakScalingName = "weak-scaling";

}  // namespace treadle::repro
