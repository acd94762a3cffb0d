// One function per subcommand. Each throws Error for a fault, which the command exits 1 with.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tools/cli/call/bound_call.h"
#include "tools/cli/scale/scaling.h"

namespace treadle::cli {

enum class Format : uint8_t { kText, kJson, kCsv, kDot, kMarkdown };

// An empty path is a file that is not wanted. A `batch_size` of 0 runs all the rows at once.
void run_command(const CallOptions& options, int64_t batch_size, const std::string& output_path,
                 const std::string& trace_path);

void bench_command(const CallOptions& options, double seconds, bool profile, Format format);

// With no graph in `call`, it scales the built-in work.
void scale_command(const CallOptions& call, const ScaleOptions& options, double seconds,
                   Format format);

void inspect_command(const CallOptions& options, const std::vector<std::string>& feeds,
                     Format format);

// `inspect --device`: the same, and where each step would run for these inputs.
void inspect_placement_command(CallOptions options, Format format);

// `inspect --plan`: the plan alone, as text or for Graphviz.
void inspect_plan_command(CallOptions options, Format format);

// Becomes the program of tools/repro, and gives it `words`: what to do, and then the flags.
[[noreturn]] void repro_command(std::vector<std::string> words);

void threads_command(Format format);

void ops_command(Format format);

}  // namespace treadle::cli
