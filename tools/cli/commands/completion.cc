#include "tools/cli/commands/completion.h"

#include <algorithm>
#include <filesystem>
#include <span>
#include <utility>

#include "tools/cli/base/console.h"
#include "treadle/error.h"
#include "treadle/inspect.h"

namespace treadle::cli {
namespace {

// Bash cuts words at '=' and ':', so the line is split again at its spaces, and each answer loses
// what bash takes for earlier words.
constexpr std::string_view kBashScript = R"(_treadle() {
  local words line=${COMP_LINE:0:COMP_POINT}
  read -ra words <<<"$line"
  [[ $line != *[[:space:]] ]] || words+=("")
  words=("${words[@]/#\~\//$HOME/}")
  mapfile -t COMPREPLY < <("${words[0]}" --complete "${words[@]:1}" 2>/dev/null)
  COMPREPLY=("${COMPREPLY[@]#"${words[-1]%"$2"}"}")
  [[ ${COMPREPLY[0]-} != *= ]] || compopt -o nospace
}
complete -o default -F _treadle treadle
)";

constexpr std::string_view kZshScript = R"zsh(#compdef treadle
_treadle() {
  local -a found line=("${(@Q)words[1,CURRENT]/#\~\//$HOME/}")
  found=(${(f)"$("$line[1]" --complete "${(@)line[2,-1]}" 2>/dev/null)"})
  if (($#found)); then
    compadd -Q -S '' -- ${(M)found:#*=}
    compadd -Q -- ${found:#*=}
  else
    compset -P '*='
    _files
  fi
}
if [[ $funcstack[1] == _treadle ]]; then _treadle; else compdef _treadle treadle; fi
)zsh";

using Words = std::vector<std::string>;

// The names in a model that an option takes. Empty for another option, or a model that is at fault.
Words names_in_model(const std::string& option, const std::string& model,
                     const std::string& signature) try {
  const bool is_input = option == "--input" || option == "--shape";
  if (!is_input && option != "--fetch" && option != "--signature") return {};
  std::error_code ignored;
  if (std::filesystem::is_other(model, ignored)) return {};  // a pipe would be used up
  Graph graph = Graph::load(model);
  Words names;
  if (option == "--signature") {
    for (const SignatureInfo& info : graph.signatures()) names.push_back(info.key);
    return names;
  }
  if (!signature.empty()) graph = graph.with_signature(signature);
  if (!is_input) return outputs_of(graph);
  for (const TensorInfo& input : inspect(graph).inputs) names.push_back(input.name + '=');
  return names;
} catch (const Error&) {
  return {};
}

// `before` are the words between the subcommand and `word`.
Words candidates(const Syntax& syntax, std::span<const std::string> before,
                 const std::string& word) {
  std::string option;                        // that still lacks its value
  std::map<std::string, std::string> given;  // the positional argument has the empty name
  for (const std::string& earlier : before) {
    const size_t equals = earlier.find('=');
    if (!option.empty() || !earlier.starts_with('-')) {
      given[std::exchange(option, "")] = earlier;
    } else if (equals != std::string::npos) {
      given[earlier.substr(0, equals)] = earlier.substr(equals + 1);
    } else if (syntax.contains(earlier) && syntax.at(earlier).takes_value) {
      option = earlier;
    }
  }

  std::string prefix;
  if (option.empty() && word.starts_with("--") && word.find('=') != std::string::npos) {
    option = word.substr(0, word.find('='));
    prefix = option + '=';
  }
  Words found;
  for (const auto& [name, known] : syntax) {
    const bool is_positional = !name.starts_with('-');
    if (option.empty() && word.starts_with('-')) {
      if (!is_positional) found.push_back(name);
    } else if (option.empty() ? is_positional && !given.contains("") : name == option) {
      found = known.choices.empty() ? names_in_model(option, given[""], given["--signature"])
                                    : known.choices;
    }
  }
  for (std::string& value : found) value.insert(0, prefix);
  return found;
}

// A name comes from a file, and goes unquoted into a command line.
bool is_plain_word(std::string_view word) {
  return std::ranges::all_of(word, [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("_-./:=").find(letter) != std::string::npos;
  });
}

}  // namespace

std::string_view completion_script(std::string_view shell) {
  return shell == "zsh" ? kZshScript : kBashScript;
}

void complete_command(const std::map<std::string, Syntax>& subcommands,
                      std::vector<std::string> words) {
  if (words.empty()) words.emplace_back();
  const std::string& word = words.back();
  Words found;
  if (words.size() == 1) {
    found = candidates(subcommands.at(""), {}, word);
    for (const auto& [name, syntax] : subcommands) found.push_back(name);
  } else if (subcommands.contains(words[0])) {
    found =
        candidates(subcommands.at(words[0]), std::span(words).subspan(1, words.size() - 2), word);
  }
  for (const std::string& candidate : found) {
    if (!candidate.empty() && candidate.starts_with(word) && is_plain_word(candidate)) {
      print(candidate + '\n');
    }
  }
}

}  // namespace treadle::cli
