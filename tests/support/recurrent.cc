#include "tests/support/recurrent.h"

namespace treadle::test {

Network::Network(const std::vector<Layer>& layers, int32_t batch, int32_t passes, bool feeds_count)
    : batch_(batch), passes_(passes) {
  count_ = feeds_count ? b_.placeholder("count", DType::kInt32) : b_.constant(number(passes));
  std::string x = b_.placeholder("x", DType::kFloat32);
  for (size_t i = 0; i < layers.size(); ++i) x = add(std::to_string(i) + "/", layers[i], x);
  b_.add("y", "Identity", {x});
}

std::string Network::weights(int64_t rows, int64_t columns) {
  Tensor drawn = random_tensor(random_, DType::kFloat32, {rows, columns});
  for (float& weight : drawn.values<float>()) weight /= static_cast<float>(rows);
  return b_.constant(drawn);
}

std::string Network::add(const std::string& name, const Layer& layer, const std::string& x) {
  const Attrs of_floats = {{"element_dtype", DType::kFloat32}};
  const std::string swap = b_.constant(ints({1, 0, 2}));
  const std::string any_shape = b_.constant(number(-1));
  const std::string zero = b_.constant(number(0));
  const std::string zeros = b_.constant(Tensor::zeros(DType::kFloat32, {batch_, layer.units}));
  const int32_t length = layer.list_length >= 0 ? layer.list_length : layer.last_only ? 1 : passes_;
  const std::string sequence = b_.add("", "Transpose", {x, swap});
  if (layer.has_arrays) return add_with_arrays(name, layer, sequence, length);
  const std::string items = b_.add("", "TensorListFromTensor", {sequence, any_shape}, of_floats);
  // TensorFlow has each loop wait for all its inputs.
  const std::string list = b_.add("", "TensorListReserve",
                                  {any_shape, b_.constant(number(length)), "^" + items}, of_floats);
  const Names exits = add_loop(
      b_, name + "loop", {zero, zeros, zeros, list},
      {count_, any_shape, items, weights(layer.inputs, layer.gates * layer.units),
       weights(layer.units, layer.gates * layer.units)},
      [&](const Names& v) { return b_.add("", "Less", {v[0], v[4]}); },
      [&](const Names& v) -> Names {
        const auto constant = [&](int32_t value) {
          return b_.add("", "Const", {"^" + v[0]}, {{"value", number(value)}});
        };
        const Pass pass{v[0],        b_.add("", "TensorListGetItem", {v[6], v[0], v[5]}, of_floats),
                        v[1],        v[2],
                        constant(1), v[7],
                        v[8]};
        const auto usual = [&]() -> Names {
          const std::string sum = b_.add("", "AddV2",
                                         {b_.add(name + "product", "MatMul", {pass.item, v[7]}),
                                          b_.add("", "MatMul", {pass.state, v[8]})});
          return {b_.add(name + "state", "Tanh", {b_.add("", "Sub", {sum, pass.other})}),
                  pass.state};
        };
        const Names next = layer.body ? layer.body(b_, pass) : usual();
        return {b_.add("", "AddV2", {v[0], pass.one}), next[0], next[1],
                b_.add("", "TensorListSetItem",
                       {v[3], layer.last_only ? constant(0) : v[0], next[0]}, of_floats)};
      });
  b_.add(name + "count", "Identity", {exits[0]});
  b_.add(name + "other", "Identity", {exits[2]});
  b_.add(name + "list", "Identity", {exits[3]});
  const std::string stack = b_.add("", "TensorListStack", {exits[3], any_shape}, of_floats);
  return b_.add(name + "result", "Transpose", {stack, swap});
}

std::string Network::add_with_arrays(const std::string& name, const Layer& layer,
                                     const std::string& sequence, int32_t length) {
  const Attrs of_floats = {{"dtype", DType::kFloat32}};
  const std::string zero = b_.constant(number(0));
  const std::string one = b_.constant(number(1));
  const std::string items = b_.add("", "StridedSlice",
                                   {b_.add("", "Shape", {sequence}), b_.constant(ints({0})),
                                    b_.constant(ints({1})), b_.constant(ints({1}))},
                                   {{"shrink_axis_mask", int64_t{1}}});
  const std::string input = b_.add("", "TensorArrayV3", {items}, of_floats);
  const std::string output = b_.add("", "TensorArrayV3", {b_.constant(number(length))}, of_floats);
  const std::string filled =
      b_.add("", "TensorArrayScatterV3",
             {input, b_.add("", "Range", {zero, items, one}), sequence, input + ":1"});
  const Names exits = add_loop(
      b_, name + "loop",
      {zero, b_.constant(Tensor::zeros(DType::kFloat32, {batch_, layer.units})), output + ":1"},
      {count_, input, filled, output, weights(layer.inputs, layer.units)},
      [&](const Names& v) { return b_.add("", "Less", {v[0], v[3]}); },
      [&](const Names& v) -> Names {
        const std::string item = b_.add("", "TensorArrayReadV3", {v[4], v[0], v[5]}, of_floats);
        const std::string state =
            b_.add("", "Tanh", {b_.add("", "Sub", {b_.add("", "MatMul", {item, v[7]}), v[1]})});
        const std::string step = b_.add("", "Const", {"^" + v[0]}, {{"value", number(1)}});
        return {b_.add("", "AddV2", {v[0], step}), state,
                b_.add("", "TensorArrayWriteV3", {v[6], v[0], state, v[2]})};
      });
  b_.add(name + "count", "Identity", {exits[0]});
  b_.add(name + "other", "Identity", {exits[1]});
  const std::string all = b_.add("", "Range", {zero, exits[0], one});
  const std::string stack = b_.add("", "TensorArrayGatherV3", {output, all, exits[2]}, of_floats);
  return b_.add(name + "result", "Transpose", {stack, b_.constant(ints({1, 0, 2}))});
}

}  // namespace treadle::test
