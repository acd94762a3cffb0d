// Recurrent layers, in the forms that Keras and TensorFlow 1 give them.
#pragma once

#include <random>

#include "tests/support/loops.h"

namespace treadle::test {

// What the body of a layer's loop is given.
struct Pass {
  std::string time;
  std::string item;
  std::string state;
  std::string other;  // a second state
  std::string one;
  std::string kernel;     // [inputs, gates * units]
  std::string recurrent;  // [units, gates * units]
};

struct Layer {
  int64_t inputs = 4;
  int64_t units = 4;
  int64_t gates = 1;        // more need a body
  bool last_only = false;   // as Keras writes it, with a list of one item
  bool has_arrays = false;  // as TensorFlow 1 writes it
  int32_t list_length = -1;
  // Gives the next two states. The first is also the layer's result.
  std::function<Names(GraphBuilder&, const Pass&)> body;
};

// Recurrent layers over "x", whose batch comes first. Layer i has the nodes "i/result" and so on.
class Network {
 public:
  Network(const std::vector<Layer>& layers, int32_t batch, int32_t passes, bool feeds_count);

  GraphBuilder& builder() { return b_; }

 private:
  std::string weights(int64_t rows, int64_t columns);
  std::string add(const std::string& name, const Layer& layer, const std::string& x);
  std::string add_with_arrays(const std::string& name, const Layer& layer,
                              const std::string& sequence, int32_t length);

  GraphBuilder b_;
  std::mt19937 random_{2};
  int32_t batch_;
  int32_t passes_;
  std::string count_;
};

}  // namespace treadle::test
