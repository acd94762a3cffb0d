// Completion in bash and zsh. A shell's script asks the command itself, so it never goes stale.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace treadle::cli {

struct OptionSyntax {
  bool takes_value = false;
  std::vector<std::string> choices;
};

// Options by name, such as "--fetch". A name without dashes is that of the positional argument.
using Syntax = std::map<std::string, OptionSyntax>;

// What a script gives as the first argument.
inline constexpr std::string_view kCompleteWord = "--complete";

std::string_view completion_script(std::string_view shell);

// Prints what the last of `words` may become, a line each. With none, the shell offers files.
// `subcommands` has the command's own options under the empty name.
void complete_command(const std::map<std::string, Syntax>& subcommands,
                      std::vector<std::string> words);

}  // namespace treadle::cli
