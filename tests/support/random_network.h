#pragma once

#include <array>
#include <random>
#include <string>
#include <vector>

#include "tests/support/ops.h"
#include "treadle/graph_builder.h"

namespace treadle::test {

// Layers of images, each of which reads the last and perhaps an earlier one.
class RandomNetwork {
 public:
  RandomNetwork(std::mt19937& random, std::initializer_list<int64_t> batches) : random_(random) {
    input = draw({one_of(batches), one_of({4, 12, 13, 24, 40}), one_of({1, 5, 8}), 8});
    layers_.push_back({builder_.placeholder("x", DType::kFloat32), input.shape()});
    for (int64_t count = random_int(random, 2, 7); count > 0; --count) add_layer();
    fetches.push_back(layers_.back().name);
    if (one_of({0, 0, 1}) == 1) fetches.push_back(any_layer().name);
  }

  Graph graph() { return builder_.build(); }

  Tensor input;
  std::vector<std::string> fetches;

 private:
  struct Layer {
    std::string name;
    Shape shape;
  };

  int64_t one_of(std::initializer_list<int64_t> choices) {
    return choices.begin()[random_int(random_, 0, std::ssize(choices) - 1)];
  }
  const Layer& any_layer() { return layers_[random_int(random_, 0, std::ssize(layers_) - 1)]; }
  Tensor draw(const Shape& shape) { return random_tensor(random_, DType::kFloat32, shape); }
  std::string weights(const Shape& shape) { return builder_.constant(draw(shape)); }
  std::string list(std::initializer_list<int64_t> values) {
    const std::vector<int32_t> narrow(values.begin(), values.end());
    return builder_.constant(Tensor::of<int32_t>({std::ssize(narrow)}, narrow));
  }
  std::string add(const char* op, const std::vector<std::string>& inputs,
                  const Attrs& attributes = {}) {
    return builder_.add("", op, inputs, attributes);
  }

  std::string window(const std::string& x, Shape& shape) {
    const int64_t taps = one_of({1, 2, 3, 3, 5});
    const int64_t stride = one_of({1, 1, 2, 3});
    const bool same = taps > shape[1] || one_of({0, 1}) == 1;
    shape.set(1, (shape[1] - (same ? 1 : taps)) / stride + 1);
    Attrs attributes = {{"strides", Ints{1, stride, 1, 1}}, {"padding", same ? "SAME" : "VALID"}};
    const int64_t kind = one_of({0, 1, 2, 3});
    if (kind == 0) {
      return add("DepthwiseConv2dNative", {x, weights({taps, 1, shape[3], 1})}, attributes);
    }
    if (kind == 1) return add("Conv2D", {x, weights({taps, 1, shape[3], shape[3]})}, attributes);
    attributes.emplace_back("ksize", Ints{1, taps, 1, 1});
    return add(kind == 2 ? "MaxPool" : "AvgPool", {x}, attributes);
  }

  void add_layer() {
    auto [x, shape] = layers_.back();
    const Layer other = any_layer();
    switch (random_int(random_, 0, 15)) {
      case 0:
      case 1:
      case 2: x = window(x, shape); break;
      case 3: {
        const std::string w = weights({shape[3], 32});
        shape.set(3, 32);
        x = add("Relu", {add("BiasAdd", {add("BatchMatMulV2", {x, w}), weights({32})})});
        break;
      }
      case 4: x = add("Mul", {x, add("Sigmoid", {x})}); break;
      case 5:
        x = add("AddV2", {x, other.shape == shape ? other.name : weights({shape[1], 1, 1})});
        break;
      case 6:
        x = add("Sub", {x, add("Mean", {x, list({one_of({1, 2, 3})})}, {{"keep_dims", true}})});
        break;
      case 7:  // attention along the width
        x = add("BatchMatMulV2",
                {add("Softmax", {add("BatchMatMulV2", {x, x}, {{"adj_y", true}})}), x});
        break;
      case 8:
        x = add("Transpose", {x, list({0, 2, 1, 3})});
        shape = {shape[0], shape[2], shape[1], shape[3]};
        break;
      case 9: {
        const int axis = static_cast<int>(one_of({0, 1, 3, 3}));
        x = add("ConcatV2", {x, add("Neg", {x}), builder_.constant(number(axis))});
        shape.set(axis, 2 * shape[axis]);
        break;
      }
      case 10: {  // the images as one, or one as several
        const int64_t rows = shape[0] * shape[1];
        const int64_t images = shape[0] == 1 && rows % 2 == 0 ? 2 : 1;
        shape = {images, rows / images, shape[2], shape[3]};
        x = window(add("Reshape", {x, list({shape[0], shape[1], shape[2], shape[3]})}), shape);
        break;
      }
      case 12: {
        const int64_t images = one_of({0, 0, 1});
        const std::array<int32_t, 8> margins = {0, static_cast<int32_t>(images), 1, 1, 0, 0, 0, 0};
        const std::string paddings = builder_.constant(Tensor::of<int32_t>({4, 2}, margins));
        x = one_of({0, 1}) == 1 ? add("Pad", {x, paddings})
                                : add("MirrorPad", {x, paddings}, {{"mode", "SYMMETRIC"}});
        shape = {shape[0] + images, shape[1] + 2, shape[2], shape[3]};
        break;
      }
      case 13:
        shape.set(1, shape[1] + 3);
        x = add("ResizeBilinear", {x, list({shape[1], shape[2]})});
        break;
      case 14:  // where the axis is the first, each image needs others
        x = one_of({0, 1}) == 1
                ? add("ReverseV2", {x, list({one_of({0, 1})})})
                : add("Sub", {x, add("Mean", {x, list({0})}, {{"keep_dims", true}})});
        break;
      default: {
        const int axis = static_cast<int>(one_of({1, 2, 3}));
        const int64_t begin = shape[axis] > 1 ? one_of({0, 1}) : 0;
        shape.set(axis, std::max<int64_t>(shape[axis] / 2, 1));
        x = add("Slice",
                {x, list({0, axis == 1 ? begin : 0, axis == 2 ? begin : 0, axis == 3 ? begin : 0}),
                 list({shape[0], shape[1], shape[2], shape[3]})});
      }
    }
    layers_.push_back({x, shape});
  }

  std::mt19937& random_;
  GraphBuilder builder_;
  std::vector<Layer> layers_;
};

}  // namespace treadle::test
