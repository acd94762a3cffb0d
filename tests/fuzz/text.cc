// An input is a word of a command line: a name, a literal, a shape or a size. One with form feeds
// is instead the files of /proc and of a cgroup, with a form feed after each.
#include "tools/cli/base/text.h"

#include <algorithm>
#include <array>

#include "runtime/system/cgroups.h"
#include "runtime/system/limits.h"
#include "tests/fuzz/target.h"
#include "tests/support/scratch_directory.h"
#include "tools/cli/arrays/literal.h"
#include "treadle/treadle.h"

namespace treadle::fuzz {
namespace {

void exercise_name(const std::string& name) {
  const std::string shown = cli::printable(name);
  expect(cli::is_utf8(shown) && cli::printable(shown) == shown, "a name is shown as plain text");
  cli::format_table({{name, shown}, {shown}});

  GraphBuilder builder;
  builder.placeholder("dense/x", DType::kFloat32);
  succeeds([&] { describe_tensor(builder.build(), name); });
  builder.add(name, "Identity", {"dense/x"});
  builder.add("y", "Identity", {name});
  succeeds([&] { describe_tensor(builder.build(), name); });
}

void exercise_values(std::string_view text) {
  cli::is_literal(text);
  if (succeeds([&] { cli::parse_literal(text, std::nullopt); }) || text.size() < 32) {
    for (int dtype = 0; dtype <= static_cast<int>(DType::kList); ++dtype) {
      succeeds([&] { cli::parse_literal(text, static_cast<DType>(dtype)); });
    }
  }
  succeeds([&] { expect(cli::parse_size(text) > 0, "a size is positive"); });
  succeeds([&] {
    const Shape shape = cli::parse_shape(text);
    expect(cli::parse_shape(to_string(shape)) == shape, "a shape that is printed reads the same");
  });
}

void exercise_system_files(std::string_view text) {
  // tests/fuzz/seeds.py has the same order.
  constexpr std::array kFiles = {"proc/self/cgroup",   "proc/self/mountinfo", "c/job/cpu.max",
                                 "c/job/pids.max",     "c/job/pids.current",  "c/job/memory.max",
                                 "c/cpu.cfs_quota_us", "c/cpu.cfs_period_us"};
  static const ScratchDirectory root;
  for (const char* file : kFiles) {
    const std::string_view content = text.substr(0, text.find('\f'));
    root.write(file, content);
    text.remove_prefix(std::min(content.size() + 1, text.size()));
  }
  // The input names the folders that are read next, and must not lead out of the root.
  const Cgroups cgroups(root.path());
  for (const char* controller : {"cpu", "pids", "memory"}) {
    for (const std::string& folder : cgroups.directories(controller)) {
      if (!folder.starts_with(root.path() + "/") || folder.find("..") != std::string::npos) return;
    }
  }
  const int threads = detect_budget(0, root.path()).threads;
  expect(threads >= 1 && threads <= kMaxDetectedThreads, "a budget is within its range");
  expect(memory_allowed_by_cgroups(root.path()) > 0, "some memory is allowed");
}

}  // namespace
}  // namespace treadle::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace treadle::fuzz;
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  if (text.find('\f') != std::string_view::npos) {
    exercise_system_files(text);
  } else {
    exercise_name(std::string(text));
    exercise_values(text);
  }
  return 0;
}
