#include "graph/ir/signature.h"

#include <algorithm>
#include <utility>

#include "graph/base/fail.h"

namespace treadle {
namespace {

// The text before and after the first `separator`; all of it before, if there is none.
std::pair<std::string_view, std::string_view> cut(std::string_view text,
                                                  std::string_view separator) {
  const size_t at = text.find(separator);
  if (at == std::string_view::npos) return {text, {}};
  return {text.substr(0, at), text.substr(at + separator.size())};
}

std::vector<std::string_view> words(std::string_view text) {
  constexpr std::string_view kSeparators = ", |)";
  std::vector<std::string_view> found;
  for (size_t end = 0;;) {
    const size_t begin = text.find_first_not_of(kSeparators, end);
    if (begin == std::string_view::npos) return found;
    end = text.find_first_of(kSeparators, begin);
    found.push_back(text.substr(begin, end - begin));
  }
}

std::optional<DType> dtype_named(std::string_view name) {
  for (int i = 0; i <= static_cast<int>(DType::kResource); ++i) {
    if (name_of(static_cast<DType>(i)) == name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

}  // namespace

Signature::Signature(std::string_view text) : text_(cut(cut(text, ";").first, " (").first) {
  inputs_ = parse(cut(text_, "->").first);
  outputs_ = parse(cut(text_, "->").second);
  num_variables_ = static_cast<int>(std::ranges::count(words(cut(text_, "->").first), "variable"));
  ignored_ = words(cut(text, ";").second);
  const std::string_view names = cut(cut(text, ";").first, " (").second;
  names_ = words(names);
  num_auxiliary_ = std::ssize(words(cut(names, "|").second));
  if ((outputs_.size() > 1 || outputs_repeat()) && names_.size() != outputs_.size()) {
    fail("signature '{}' must name each output, as functions refer to them by name", text);
  }
}

std::vector<Signature::Term> Signature::parse(std::string_view text) {
  std::vector<Term> terms;
  for (std::string_view word : words(text)) {
    Term& term = terms.emplace_back();
    if (word.find('*') != std::string_view::npos) std::tie(term.count, word) = cut(word, "*");
    term.list = word.ends_with("...");
    if (term.list) word.remove_suffix(3);
    term.checked = !word.starts_with("any") && word != "variable";
    if (!term.checked) word = cut(word, ":").second;
    term.dtype = dtype_named(word);
    if (!term.dtype) {
      term.type = cut(word, "=").first;
      term.dtype = dtype_named(cut(word, "=").second);
    }
  }
  return terms;
}

std::optional<DType> Signature::Term::declared(const AttributeMap& attributes, int index) const {
  if (!list) {
    const auto* stated = attributes.find_as<DType>(type);
    return stated != nullptr ? *stated : dtype;
  }
  const auto* stated = attributes.find_as<std::vector<DType>>(type);
  if (stated == nullptr || index >= std::ssize(*stated)) return std::nullopt;
  return (*stated)[index];
}

bool Signature::mentions(std::string_view attribute) const {
  const auto names = [&](const Term& term) {
    return term.type == attribute || term.count == attribute;
  };
  return std::ranges::any_of(inputs_, names) || std::ranges::any_of(outputs_, names) ||
         std::ranges::find(ignored_, attribute) != ignored_.end();
}

int Signature::repeats(int num_inputs) const {
  const auto repeating = std::ranges::count_if(inputs_, &Term::repeats);
  if (repeating == 0) return 0;
  return static_cast<int>(std::max<int64_t>(0, (num_inputs - std::ssize(inputs_) + repeating)) /
                          repeating);
}

std::pair<const Signature::Term*, int> Signature::term_of(int input, int num_inputs) const {
  for (const Term& term : inputs_) {
    const int size = term.repeats() ? repeats(num_inputs) : 1;
    if (input < size) return {&term, input};
    input -= size;
  }
  return {nullptr, 0};
}

void Signature::check_count(const AttributeMap& attributes, int num_inputs) const {
  const int size = repeats(num_inputs);
  int64_t expected = 0;
  for (const Term& term : inputs_) {
    const auto* stated = attributes.find_as<int64_t>(term.count);
    if (stated != nullptr && *stated != size) {
      fail("attribute '{}' is {}, but it has {} inputs", term.count, *stated, num_inputs);
    }
    expected += term.list ? size : term.repeats() ? std::max(size, 1) : 1;
  }
  if (expected != num_inputs) fail("it has {} inputs, but takes {}", num_inputs, expected);
  for (const auto& [name, attribute] : attributes.entries()) {
    const auto* unusable = std::get_if<Unusable>(&attribute);
    const auto checks = [&name = name](const Term& term) { return term.type == name; };
    if (unusable != nullptr &&
        (std::ranges::any_of(inputs_, checks) || std::ranges::any_of(outputs_, checks))) {
      fail("attribute '{}': {}", name, unusable->reason);
    }
  }
}

void Signature::check_types(const AttributeMap& attributes, std::span<const DType> inputs) const {
  const int num_inputs = static_cast<int>(inputs.size());
  for (int input = 0; input < num_inputs; ++input) {
    const auto [term, index] = term_of(input, num_inputs);
    if (!term->checked) continue;
    std::optional<DType> expected = term->declared(attributes, index);
    // A default is for outputs and feeds: where the attribute is missing, the inputs decide.
    if (!term->list && !term->type.empty() && attributes.find(term->type) == nullptr) {
      int first = 0;
      while (term_of(first, num_inputs).first->type != term->type) ++first;
      expected = inputs[first];
    }
    if (expected && *expected != inputs[input]) {
      fail("input {} is {}, but must be {}", input, inputs[input], *expected);
    }
    if (is_object(inputs[input]) && term->dtype != inputs[input]) {
      fail("input {} is a {}, but must be a tensor", input, inputs[input]);
    }
  }
}

std::optional<DType> Signature::input_type(const AttributeMap& attributes, int input,
                                           int num_inputs) const {
  const auto [term, index] = term_of(input, num_inputs);
  return term == nullptr ? std::nullopt : term->declared(attributes, index);
}

std::optional<DType> Signature::output_type(const AttributeMap& attributes, int port) const {
  for (const Term& term : outputs_) {
    if (term.repeats() || port == 0) return term.declared(attributes, port);
    --port;
  }
  return std::nullopt;
}

std::optional<int64_t> Signature::num_outputs(const AttributeMap& attributes) const {
  if (!outputs_repeat()) return std::ssize(outputs_);
  const Term& run = outputs_.back();
  if (const auto* count = attributes.find_as<int64_t>(run.count)) return *count;
  if (const auto* types = attributes.find_as<std::vector<DType>>(run.type)) return types->size();
  if (attributes.find_as<EmptyList>(run.type) != nullptr) return 0;
  return std::nullopt;
}

std::optional<int64_t> Signature::num_results(const AttributeMap& attributes) const {
  return outputs_repeat() ? num_outputs(attributes) : std::ssize(outputs_) - num_auxiliary_;
}

bool Signature::types_output(int input, int num_inputs, size_t port) const {
  const Term& output = outputs_[std::min(port, outputs_.size() - 1)];
  return term_of(input, num_inputs).first->type == output.type;
}

}  // namespace treadle
