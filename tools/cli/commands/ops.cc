#include <fmt/format.h>

#include "tools/cli/base/json.h"
#include "tools/cli/base/text.h"
#include "tools/cli/commands/commands.h"
#include "treadle/inspect.h"

namespace treadle::cli {
namespace {

std::string list_devices(const OpInfo& op) {
  std::string text;
  for (const std::string& device : op.devices) text += (text.empty() ? "" : ", ") + device;
  return text;
}

std::string as_markdown(const std::vector<OpInfo>& ops) {
  std::string text = "| op | signature | devices |\n| --- | --- | --- |\n";
  for (const OpInfo& op : ops) {
    std::string signature;
    for (const char symbol : op.signature) {
      if (symbol == '|') signature += '\\';
      signature += symbol;
    }
    text += fmt::format("| {} | `{}` | {} |\n", op.name, signature, list_devices(op));
  }
  return text;
}

}  // namespace

void ops_command(Format format) {
  const std::vector<OpInfo> ops = supported_ops();
  if (format == Format::kJson) {
    Json devices = Json::object();
    for (const OpInfo& op : ops) devices[op.name] = op.devices;
    print_json(devices);
  } else if (format == Format::kMarkdown) {
    print(as_markdown(ops));
  } else {
    Table rows;
    for (const OpInfo& op : ops) rows.push_back({op.name, list_devices(op), op.signature});
    print(fmt::format("{}:\n{}", count_of(std::ssize(ops), "op"), format_table(std::move(rows))));
  }
}

}  // namespace treadle::cli
