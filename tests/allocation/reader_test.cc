// Loading each form of file with the first allocation failing, then the second, and so on.
#include <gtest/gtest.h>

#include "graph/reader/text_format.h"
#include "tests/graph/reader/graph_files.h"
#include "tests/support/scratch_directory.h"
#include "tools/repro/allocator.h"

namespace treadle::test {
namespace {

using namespace repro;

TEST(AllocationFailure, InTheReaderIsBadAllocAndLeaksNothing) {
  const ScratchDirectory directory;
  const std::string text(kSampleGraph);
  std::string later = text;
  later.replace(later.find("DT_COMPLEX64"), 12, "DT_LATER");
  for (const std::string& content : {text_to_binary(text), text, gzip(text), "#\r" + text, later}) {
    const std::filesystem::path path = directory.write("graph", content);
    const Allocations before = allocations();
    int64_t refused = 0;
    for (size_t nodes = 0; nodes != 4;) {
      fail_allocation_after(refused);
      try {
        nodes = Graph::load(path).nodes().size();
      } catch (const std::bad_alloc&) {
        ++refused;
      }
      stop_failing_allocations();
    }
    EXPECT_GT(refused, 30);
    EXPECT_EQ(allocations().failed - before.failed, refused);
    EXPECT_LE(allocations().live, before.live);
  }
}

}  // namespace
}  // namespace treadle::test
