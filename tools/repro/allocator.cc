#include "tools/repro/allocator.h"

#include <dlfcn.h>
#include <malloc.h>
#include <oneapi/tbb/detail/_exception.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <cstdlib>
#include <new>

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

// The product takes megabytes and gives them back before TBB sets itself up. Failing the few small
// allocations that follow would be no shortage; tests put those under a real limit instead.
constexpr size_t kProofOfRoom = size_t{4} << 20;
constexpr int kAllocationsAfterProof = 28;

constinit thread_local bool is_spared_worker = false;
constinit thread_local int room_in_tbb = 0;  // for so many allocations

bool fails(bool in_tbb) {
  if (countdown < 0 || (counted == Among::kTbb && !in_tbb)) return false;
  if (counted == Among::kThisThread && counted_thread != pthread_self()) return false;
  if (countdown-- != 0) return false;
  ++failed;
  failed_in_tbb += in_tbb ? 1 : 0;
  return true;
}

bool cannot_fail_in_tbb(size_t bytes) {
  if (is_spared_worker && bytes == sizeof(std::fenv_t)) return true;
  return room_in_tbb > 0 && room_in_tbb-- > 0;
}

void* allocate(size_t bytes, size_t alignment) {
  ++made;
  void* block = nullptr;
  alignment = std::max(alignment, sizeof(void*));
  if (fails(false) || posix_memalign(&block, alignment, std::max<size_t>(bytes, 1)) != 0) {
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

// The function that one of this program's stands in front of. A wheel renames both.
template <auto kOwn>
auto hidden_by() {
  static std::atomic<void*> next = nullptr;
  if (Dl_info own; next == nullptr && dladdr(reinterpret_cast<void*>(kOwn), &own) != 0) {
    next = dlsym(RTLD_NEXT, own.dli_sname);
  }
  return reinterpret_cast<decltype(kOwn)>(next.load());
}

// A failure goes through TBB's own way of throwing, as a real one does, for that takes a lock.
template <auto kOwn, class... Args>
void* in_tbb(size_t bytes, Args&... arguments) {
  ++made;
  if (!cannot_fail_in_tbb(bytes) && fails(true)) {
    tbb::detail::throw_exception(tbb::detail::exception_id::bad_alloc);
  }
  void* block = hidden_by<kOwn>()(arguments...);
  if (bytes >= kProofOfRoom) room_in_tbb = kAllocationsAfterProof;
  return block;
}

}  // namespace

Allocations allocations() { return {made, live, live_bytes, failed, failed_in_tbb}; }
void fail_allocation_after(int64_t count, Among among) {
  counted = among;
  counted_thread = pthread_self();
  countdown = count;
}
void stop_failing_allocations() { countdown = -1; }
void spare_this_worker() { is_spared_worker = true; }

}  // namespace treadle::repro

#pragma GCC visibility push(default)

using treadle::repro::allocate;
using treadle::repro::deallocate;

// The other forms call these.
void* operator new(size_t bytes) { return allocate(bytes, alignof(std::max_align_t)); }
void* operator new(size_t bytes, std::align_val_t alignment) {
  return allocate(bytes, static_cast<size_t>(alignment));
}
// The standard algorithms get their scratch from this form, and free it with the plain delete. A
// sanitizer's version would not pass it on to the plain new, as the standard library's does.
void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  try {
    return operator new(bytes);
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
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

void* cache_aligned_allocate(size_t bytes) {
  return treadle::repro::in_tbb<cache_aligned_allocate>(bytes, bytes);
}

void* allocate_memory(size_t bytes) {
  return treadle::repro::in_tbb<allocate_memory>(bytes, bytes);
}

// Tasks.
void* allocate(d1::small_object_pool*& pool, size_t bytes) {
  using Plain = void* (*)(d1::small_object_pool*&, size_t);
  return treadle::repro::in_tbb<static_cast<Plain>(allocate)>(bytes, pool, bytes);
}

}  // namespace r1
}  // namespace tbb::detail

#pragma GCC visibility pop
