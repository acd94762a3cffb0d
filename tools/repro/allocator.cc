#include "tools/repro/allocator.h"

#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <memory>
#include <new>
#include <utility>

namespace treadle::repro {
namespace {

constinit std::atomic<int64_t> countdown{-1};
constinit std::atomic<Among> counted{Among::kAll};
constinit std::atomic<pthread_t> counted_thread{};
constinit std::atomic<int64_t> made{0};
constinit std::atomic<int64_t> live{0};
constinit std::atomic<int64_t> live_bytes{0};
constinit std::atomic<int64_t> failed{0};
constinit std::atomic<int64_t> failed_in_tbb{0};

void admit(bool in_tbb) {
  ++made;
  if (countdown < 0 || (counted == Among::kTbb && !in_tbb)) return;
  if (counted == Among::kThisThread && counted_thread != pthread_self()) return;
  if (countdown-- != 0) return;
  ++failed;
  failed_in_tbb += in_tbb ? 1 : 0;
  throw std::bad_alloc();
}

void* allocate(size_t bytes, size_t alignment) {
  admit(false);
  void* block = nullptr;
  if (posix_memalign(&block, std::max(alignment, sizeof(void*)), std::max<size_t>(bytes, 1)) != 0) {
    throw std::bad_alloc();
  }
  ++live;
  live_bytes += static_cast<int64_t>(malloc_usable_size(block));
  return block;
}

void deallocate(void* block) noexcept {
  if (block == nullptr) return;
  --live;
  live_bytes -= static_cast<int64_t>(malloc_usable_size(block));
  std::free(block);
}

template <class Result, class... Args>
Result in_tbb(const char* symbol, Args... arguments) {
  return reinterpret_cast<Result (*)(Args...)>(dlsym(RTLD_NEXT, symbol))(arguments...);
}

constinit thread_local void* just_freed_in_tbb = nullptr;

}  // namespace

Allocations allocations() { return {made, live, live_bytes, failed, failed_in_tbb}; }
void fail_allocation_after(int64_t count, Among among) {
  counted = among;
  counted_thread = pthread_self();
  countdown = count;
}
void stop_failing_allocations() { countdown = -1; }

}  // namespace treadle::repro

#pragma GCC visibility push(default)

using treadle::repro::allocate;
using treadle::repro::deallocate;

// The array and nothrow forms call these.
void* operator new(size_t bytes) { return allocate(bytes, alignof(std::max_align_t)); }
void* operator new(size_t bytes, std::align_val_t alignment) {
  return allocate(bytes, static_cast<size_t>(alignment));
}
void operator delete(void* block) noexcept { deallocate(block); }
void operator delete(void* block, size_t /*bytes*/) noexcept { deallocate(block); }
void operator delete(void* block, std::align_val_t /*alignment*/) noexcept { deallocate(block); }
void operator delete(void* block, size_t /*bytes*/, std::align_val_t /*alignment*/) noexcept {
  deallocate(block);
}

// libtbb calls its own allocators through the dynamic linker, so these stand in front of them.
namespace tbb::detail {
namespace d1 {
class small_object_pool;  // NOLINT(readability-identifier-naming): TBB's name
}
namespace r1 {

using treadle::repro::admit;
using treadle::repro::in_tbb;
using treadle::repro::just_freed_in_tbb;

void cache_aligned_deallocate(void* block) {
  in_tbb<void>("_ZN3tbb6detail2r124cache_aligned_deallocateEPv", block);
  just_freed_in_tbb = block;
}

// A thread that gets back the block that it has just freed took no memory, and so cannot run out.
void* cache_aligned_allocate(size_t bytes) {
  std::unique_ptr<void, decltype(&cache_aligned_deallocate)> block(
      in_tbb<void*>("_ZN3tbb6detail2r122cache_aligned_allocateEm", bytes),
      cache_aligned_deallocate);
  if (block.get() != std::exchange(just_freed_in_tbb, nullptr)) admit(true);
  return block.release();
}

void* allocate_memory(size_t bytes) {
  admit(true);
  return in_tbb<void*>("_ZN3tbb6detail2r115allocate_memoryEm", bytes);
}

// Tasks.
void* allocate(d1::small_object_pool*& pool, size_t bytes) {
  admit(true);
  return in_tbb<void*>("_ZN3tbb6detail2r18allocateERPNS0_2d117small_object_poolEm", &pool, bytes);
}

}  // namespace r1
}  // namespace tbb::detail

#pragma GCC visibility pop
