// How an op tells the sizes of an output when some of its inputs' are open, as a batch size is.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "treadle/shape.h"

namespace treadle {

inline constexpr int64_t kOpenSize = -1;
using OpenSizes = std::vector<int64_t>;  // a shape of known rank, in which any size may be open

// Thrown through an op's rule, or by it, if not even the output's rank can be told.
struct UnknownRank {};

// A rule's view of its node. The rule's sizes must hold in every run that succeeds. It need not
// check the inputs, and throws Error only if no run could succeed.
class Inference {
 public:
  virtual int num_inputs() const = 0;
  virtual int port() const = 0;  // of the output in question
  virtual bool is_dead(int input) const = 0;
  virtual const PartialShape& shape(int input) const = 0;

  // Those of a small integer tensor. Throws UnknownRank if their number is not known.
  virtual std::vector<std::optional<int64_t>> elements(int input) = 0;

  // For an op whose output is made of sizes.
  virtual void set_elements(const OpenSizes& elements) = 0;

  // These throw UnknownRank unless they can answer in full.
  OpenSizes sizes(int input) const;
  OpenSizes sizes(int input, int rank) const;  // all open if the rank is not known
  std::vector<int64_t> ints(int input);
  int64_t one_int(int input);

  OpenSizes elements_as_sizes(int input);

 protected:
  ~Inference() = default;
};

// These are open if either operand is.
int64_t size_sum(int64_t a, int64_t b);
int64_t size_product(int64_t a, int64_t b);
inline int64_t size_quotient(int64_t a, int64_t b) { return a >= 0 && b > 0 ? a / b : kOpenSize; }

// Where an axis is, counted from the end if negative. Throws Error if there is none.
OpenSizes::iterator axis_of(OpenSizes& sizes, int64_t axis);
OpenSizes with_new_axis(OpenSizes sizes, int64_t axis, int64_t size);

OpenSizes broadcast_sizes(OpenSizes a, OpenSizes b);

// Rules that many ops share, as in `static constexpr auto infer = like_first_input;`.
OpenSizes like_first_input(Inference& op);  // for the first output alone
OpenSizes like_broadcast_inputs(Inference& op);
template <int kInput>
OpenSizes as_given_by(Inference& op) {
  return op.elements_as_sizes(kInput);
}

}  // namespace treadle
