#include "graph/base/buffer.h"

#include <gtest/gtest.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <random>
#include <string>
#include <vector>

#include "graph/base/poison.h"
#include "tests/support/process.h"

namespace treadle::test {
namespace {

constexpr size_t kMegabyte = size_t{1} << 20;

Buffer filled(size_t bytes) {
  Buffer buffer(bytes);
  std::memset(buffer.data(), 1, bytes);
  return buffer;
}

uintptr_t address_of(const Buffer& buffer) { return reinterpret_cast<uintptr_t>(buffer.data()); }

TEST(Buffer, IsAlignedToALineOrToAHugePage) {
  for (const size_t bytes : {size_t{0}, size_t{1}, size_t{1000}, 5 * kMegabyte + 3}) {
    EXPECT_EQ(address_of(filled(bytes)) % Buffer::kAlignment, 0) << bytes;
    EXPECT_EQ(address_of(Buffer::in_huge_pages(bytes)) % Buffer::kAlignment, 0) << bytes;
  }
  for (const size_t bytes : {2 * kMegabyte, 5 * kMegabyte + 3}) {
    EXPECT_EQ(address_of(Buffer::in_huge_pages(bytes)) % (2 * kMegabyte), 0) << bytes;
  }
}

TEST(Buffer, RefusesASizeThatItsAlignmentWouldWrap) {
  EXPECT_THROW(Buffer(SIZE_MAX - 10), std::bad_alloc);
}

TEST(Buffer, ShowsAnOverrunToAddressSanitizer) {
  if (!kPoisons) GTEST_SKIP() << "this build has no AddressSanitizer";
  const Buffer buffer(100);
  EXPECT_DEATH(buffer.data<volatile char>()[100] = 1, "AddressSanitizer");
}

// A loop of runs drops each result before it makes the next.
TEST(Buffer, TakesThePagesOfTheOneBefore) {
  TREADLE_SKIP_UNLESS_NATIVE();
  const auto faults = [] {
    rusage usage{};
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_minflt;
  };
  constexpr int kRuns = 200;
  for (const size_t bytes : {kMegabyte, 3 * kMegabyte, 12 * kMegabyte}) {
    for (int warm = 0; warm < 3; ++warm) filled(bytes);
    const auto before = faults();
    for (int run = 0; run < kRuns; ++run) filled(bytes);
    EXPECT_LT(faults() - before, kRuns / 2) << bytes;
  }
}

// A program keeps a few whole results, and a little about each of the others.
TEST(Buffer, OfVaryingSizesLeavesTheHeapWhole) {
  TREADLE_SKIP_UNLESS_NATIVE();
  const auto end_of_heap = [] { return reinterpret_cast<uintptr_t>(sbrk(0)); };
  const uintptr_t before = end_of_heap();
  std::mt19937 random(1);
  std::array<Buffer, 4> kept;
  std::vector<std::string> notes;
  for (int run = 0; run < 3000; ++run) {
    kept[random() % kept.size()] = Buffer(kMegabyte / 8 + random() % kMegabyte);
    for (int i = 0; i < 4; ++i) notes.emplace_back(16 + random() % 100, ' ');
    ASSERT_LT(end_of_heap(), before + 24 * kMegabyte) << "run " << run;
  }
}

}  // namespace
}  // namespace treadle::test
