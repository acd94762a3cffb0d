#include <fmt/format.h>

#include "tools/cli/base/json.h"
#include "tools/cli/base/output_file.h"
#include "tools/cli/base/text.h"
#include "tools/cli/commands/commands.h"
#include "tools/cli/scale/plot.h"
#include "treadle/threads.h"
#include "treadle/version.h"

namespace treadle::cli {
namespace {

using Row = Scaling::Row;

Json to_json(const Row& row) {
  return {{"mode", words_for(row.mode).name},
          {"threads", row.threads},
          {"copies", row.copies},
          {"seconds", row.seconds},
          {"spread", row.spread},
          {"cpu_seconds", row.cpu_seconds},
          {"throughput_per_thread", row.throughput()},
          {"efficiency", row.efficiency},
          {"ceiling", row.ceiling},
          {"past_cores", row.past_cores},
          {"past_quota", row.past_quota}};
}

Json to_json(const Scaling& scaling) {
  Json json = {{"work", scaling.work},   {"strong", scaling.strong}, {"cpu", scaling.cpu},
               {"cores", scaling.cores}, {"isa", instruction_set()}, {"rounds", scaling.rounds}};
  for (const Row& row : scaling.rows) json["rows"].push_back(to_json(row));
  return json;
}

// The columns are the keys of the JSON.
std::string to_csv(const Scaling& scaling) {
  std::string header;
  std::string lines;
  for (const Row& row : scaling.rows) {
    header.clear();
    const Json cells = to_json(row);
    for (const auto& cell : cells.items()) {
      header += cell.key() + ',';
      lines +=
          (cell.value().is_string() ? cell.value().get<std::string>() : cell.value().dump()) + ',';
    }
    header.back() = lines.back() = '\n';
  }
  return header + lines;
}

std::string percent(double share) { return fmt::format("{:.0f}%", 100 * share); }

std::string to_text(const Scaling& scaling) {
  std::string text = fmt::format("{} scaling of {}\n{}, {}, {}; medians of {} rounds\n",
                                 scaling.strong ? "Strong" : "Weak", printable(scaling.work),
                                 printable(scaling.cpu), count_of(scaling.cores, "core"),
                                 instruction_set(), scaling.rounds);
  for (const std::span<const Row> rows : scaling.by_mode()) {
    Table table = {
        {"threads", "copies", "time", "spread", "CPU time", "per core", "efficiency", "ceiling"}};
    for (const Row& row : rows) {
      table.push_back({std::to_string(row.threads), std::to_string(row.copies),
                       format_seconds(row.seconds), percent(row.spread),
                       format_seconds(row.cpu_seconds),
                       fmt::format("{:.{}f}/s", row.throughput(), row.throughput() < 100 ? 2 : 0),
                       percent(row.efficiency), percent(row.ceiling)});
      if (row.past_cores) table.back().emplace_back("past the physical cores");
      if (row.past_quota) table.back().emplace_back("past the CPU quota");
    }
    const ModeWords& words = words_for(rows.front().mode);
    text += fmt::format("\n{}: {}\n{}", words.name, words.meaning, format_table(table));
  }
  return text +
         "\nThe ceiling is the efficiency of as many independent single-threaded processes.\n";
}

}  // namespace

void scale_command(const CallOptions& call, const ScaleOptions& options, double seconds,
                   Format format) {
  OutputFile::check_writable({options.plot}, input_files(call));
  const Scaling scaling = measure_scaling(call, options, seconds);
  if (const ThreadReport report = thread_report(); report.refused_starts > 0) {
    complain("warning", fmt::format("the system refused a thread ({}), so some rows had fewer than "
                                    "they say; lower --max-threads",
                                    report.refusal));
  }
  if (format == Format::kJson) {
    print_json(to_json(scaling));
  } else {
    print(format == Format::kCsv ? to_csv(scaling) : to_text(scaling));
  }
  if (options.plot.empty()) return;
  OutputFile file(options.plot);
  file.write(plot(scaling));
  file.commit();
}

}  // namespace treadle::cli
