// TBB crashes or hangs if certain of its allocations fail. These go before it, and throw
// std::bad_alloc in its place.
#pragma once

namespace treadle {

// Before a call that may be the process's first to TBB. Includes enter_tbb().
void start_tbb();

// Has TBB make the arena that it keeps for each thread, if this one has none yet.
void enter_tbb();

// Just before this thread makes an arena. If TBB 2021.8 cannot finish the arena's queues, it
// destroys the ones that it has not yet constructed. That is harmless where their memory is zero,
// so this leaves zeroed blocks of their size at the front of its allocator.
void clear_memory_for_arena(int slots);

}  // namespace treadle
