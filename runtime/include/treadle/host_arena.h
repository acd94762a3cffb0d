// For a host that owns its threads through oneTBB. Not part of treadle.h, so that only such a host
// needs TBB's headers.
#pragma once

#include <tbb/task_arena.h>

#include <memory>

#include "treadle/export.h"
#include "treadle/session.h"

namespace treadle {

// For SessionOptions::arena. For such a session the arena's concurrency replaces the budget: it
// starts no thread, and shares work only with the arena's own, through ordinary tasks that the
// host's cancellation does not reach. While it waits it never runs a task of the host's.
//
// `arena` must outlive every run of those sessions. Runs may be called from inside it or outside;
// one from outside works alone while the arena is full. Call this before the arena gets busy, as it
// does not see threads that are already in the middle of a task.
//
// Initializes `arena` if the host has not. If that throws std::bad_alloc, TBB cannot use the arena.
TREADLE_API std::shared_ptr<HostArena> share_arena(tbb::task_arena& arena);

}  // namespace treadle
