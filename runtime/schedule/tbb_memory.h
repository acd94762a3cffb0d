// TBB crashes if certain of its allocations fail. Its allocator hands a thread the blocks that the
// thread freed last, so these free some that avert the crash. Both throw std::bad_alloc.
#pragma once

namespace treadle {

// Just before this thread makes an arena. If TBB 2021.8 cannot finish the arena's queues, it
// destroys the ones that it has not yet constructed, which is harmless where their memory is zero.
void clear_memory_for_arena(int slots);

// Has TBB set itself up, and make the arena that it keeps for each thread, if it has not yet.
void enter_tbb();

}  // namespace treadle
