#pragma once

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
//   "T, T -> T; grad_a, grad_b"     after the semicolon, attributes that change nothing here
//
// So an op need not count its inputs, compare their types, or read these attributes.
class Signature {
 public:
  explicit Signature(std::string_view text);

  // Without the ignored attributes.
  std::string_view text() const { return text_; }

  bool mentions(std::string_view attribute) const;

  // These throw Error if the node does not fit.
  void check_count(const AttributeMap& attributes, int num_inputs) const;
  void check_types(const AttributeMap& attributes, std::span<const DType> inputs) const;

  // What the attributes say, where they do.
  std::optional<DType> input_type(const AttributeMap& attributes, int input, int num_inputs) const;
  std::optional<DType> output_type(const AttributeMap& attributes, int port) const;
  std::optional<int64_t> num_outputs(const AttributeMap& attributes) const;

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
  std::vector<std::string_view> ignored_;
};

}  // namespace treadle
