#include "tools/cli/base/spelling.h"

#include <algorithm>

namespace treadle::cli {
namespace {

// Whether `a` becomes `b` if that many letters are added, dropped, changed or swapped in pairs.
bool within_edits(std::string_view a, std::string_view b, size_t edits) {
  const size_t same = std::ranges::mismatch(a, b).in1 - a.begin();
  a.remove_prefix(same);
  b.remove_prefix(same);
  if (a.empty() || b.empty()) return a.size() + b.size() <= edits;
  if (edits-- == 0) return false;
  const bool swapped = a.size() > 1 && b.size() > 1 && a[0] == b[1] && a[1] == b[0];
  return within_edits(a.substr(1), b, edits) || within_edits(a, b.substr(1), edits) ||
         within_edits(a.substr(1), b.substr(1), edits) ||
         (swapped && within_edits(a.substr(2), b.substr(2), edits));
}

}  // namespace

std::string suggestion(std::string_view word, const std::vector<std::string>& names) {
  const size_t letters = word.size() - std::ranges::count(word, '-');
  const auto suggest = [](const std::string& name) { return "; did you mean '" + name + "'?"; };
  for (size_t edits = 1; edits <= std::min<size_t>(letters / 3, 2); ++edits) {
    for (const std::string& name : names) {
      if (within_edits(word, name, edits)) return name == word ? "" : suggest(name);
    }
  }
  for (const std::string& name : names) {
    if (letters > 1 && name != word && name.starts_with(word)) return suggest(name);
  }
  return "";
}

}  // namespace treadle::cli
