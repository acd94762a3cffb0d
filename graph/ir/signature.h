#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "graph/ir/attribute.h"

namespace treadle {

// An op's inputs and outputs, under TensorFlow's own names for its type attributes:
//
//   "T, T -> bool"                  two inputs of one type, which attribute T may state
//   "N*T, Tidx -> T"                N inputs of one type, at least one, then another
//   "T -> out_type=int32"           with the default for when an exporter has stripped out_type
//   "bool, T... ->"                 any number of any types, which the list attribute T may state
//   "any, int32 -> any"             `any` is not checked, and alone may be a list
//   "any:T -> T"                    the same, with an attribute that states it for feeds
//   "variable, T ->"                a variable's handle or reference; these come first
//   "T, T -> T; grad_a, grad_b"     after the semicolon, attributes that change nothing here
//   "T, Tk -> T, int32 (values, indices)"   TensorFlow's names, if there can be several outputs
//   "T, T -> T, T (loss | backprop)"        after the bar, those that are no results of a graph
//
// So an op need not count its inputs, compare their types, or read these attributes.
class Signature {
 public:
  // Throws Error if there can be several outputs, and not all have names.
  explicit Signature(std::string_view text);

  // Without the names and the ignored attributes.
  std::string_view text() const { return text_; }

  int num_variables() const { return num_variables_; }

  bool mentions(std::string_view attribute) const;

  // These throw Error if the node does not fit.
  void check_count(const AttributeMap& attributes, int num_inputs) const;
  void check_types(const AttributeMap& attributes, std::span<const DType> inputs) const;

  // What the attributes say, where they do.
  std::optional<DType> input_type(const AttributeMap& attributes, int input, int num_inputs) const;
  std::optional<DType> output_type(const AttributeMap& attributes, int port) const;
  std::optional<int64_t> num_outputs(const AttributeMap& attributes) const;

  // Empty for an op with one output.
  std::span<const std::string_view> output_names() const { return names_; }
  bool outputs_repeat() const { return !outputs_.empty() && outputs_.back().repeats(); }

  // Without the auxiliary outputs, which serve a gradient or the executor.
  std::optional<int64_t> num_results(const AttributeMap& attributes) const;

  // Whether the input's type attribute is also that output's.
  bool types_output(int input, int num_inputs, size_t port = 0) const;

 private:
  struct Term {
    std::string_view type;       // an attribute's name, or empty
    std::optional<DType> dtype;  // the fixed type, or the attribute's default
    std::string_view count;      // the attribute that counts a run of one type
    bool list = false;
    bool checked = true;

    bool repeats() const { return list || !count.empty(); }
    std::optional<DType> declared(const AttributeMap& attributes, int index) const;
  };

  static std::vector<Term> parse(std::string_view text);
  // How many inputs each term that repeats has.
  int repeats(int num_inputs) const;
  // The term of an input, and the input's place within it.
  std::pair<const Term*, int> term_of(int input, int num_inputs) const;

  std::string_view text_;
  std::vector<Term> inputs_;
  std::vector<Term> outputs_;
  std::vector<std::string_view> names_;
  int64_t num_auxiliary_ = 0;
  int num_variables_ = 0;
  std::vector<std::string_view> ignored_;
};

}  // namespace treadle
