#include "tests/kernels/cpu/conv_reference.h"

#include <algorithm>

namespace treadle::test {
namespace {

struct Extent {
  int64_t output;
  int64_t before;
};

Extent extent_of(const ConvAxis& axis, const std::string& padding) {
  const int64_t span = (axis.taps - 1) * axis.dilation + 1;
  if (padding == "SAME") {
    const int64_t output = (axis.input + axis.stride - 1) / axis.stride;
    return {output, std::max<int64_t>((output - 1) * axis.stride + span - axis.input, 0) / 2};
  }
  if (padding == "VALID") return {(axis.input - span + axis.stride) / axis.stride, 0};
  return {(axis.before + axis.input + axis.after - span + axis.stride) / axis.stride, axis.before};
}

// For each role, a position counted over all axes but the channels.
using Link = std::array<int64_t, 3>;

// Every output, input and tap that meet.
std::vector<Link> links_of(const ConvProblem& problem) {
  std::vector<Link> links;
  links.reserve(problem.batch);
  for (int64_t image = 0; image < problem.batch; ++image) links.push_back({image, image, 0});
  for (const ConvAxis& axis : problem.axes) {
    const auto [outputs, before] = extent_of(axis, problem.padding);
    std::vector<Link> longer;
    for (const auto& [y, x, w] : links) {
      for (int64_t output = 0; output < outputs; ++output) {
        for (int64_t tap = 0; tap < axis.taps; ++tap) {
          const int64_t input = output * axis.stride + tap * axis.dilation - before;
          if (input < 0 || input >= axis.input) continue;
          longer.push_back({y * outputs + output, x * axis.input + input, w * axis.taps + tap});
        }
      }
    }
    links = std::move(longer);
  }
  return links;
}

Tensor sizes_of(const Shape& shape) {
  const std::vector<int32_t> sizes(shape.begin(), shape.end());
  return Tensor::of<int32_t>({shape.rank()}, sizes);
}

}  // namespace

Shape ConvProblem::shape(Role role) const {
  Shape shape;
  if (role != kFilter) shape.push_back(batch);
  for (const ConvAxis& axis : axes) {
    shape.push_back(std::array{extent_of(axis, padding).output, axis.input, axis.taps}[role]);
  }
  if (role != kFilter) {
    shape.push_back(groups * (role == kInput ? group_inputs : group_outputs));
  } else if (depthwise) {
    shape.append({groups, group_outputs});
  } else {
    shape.append({group_inputs, groups * group_outputs});
  }
  return shape;
}

ConvGeometry ConvProblem::geometry() const {
  ConvGeometry conv{batch, {}, groups * group_inputs, groups * group_outputs, groups};
  for (int i = 0; const ConvAxis& axis : axes) {
    conv.window[kWindowAxes - axes.size() + i] = {
        axis.input, axis.taps, axis.stride, axis.dilation, axis.before, shape(kOutput)[i + 1]};
    ++i;
  }
  return conv;
}

ConvProblem::Tensors ConvProblem::random_tensors(std::mt19937& random) const {
  Tensors tensors;
  for (const Role role : kConvRoles) {
    tensors[role] = random_tensor(random, DType::kFloat32, shape(role));
  }
  return tensors;
}

std::string ConvProblem::op(Role role) const {
  const bool volume = axes.size() == 3;
  std::string forward = depthwise ? "DepthwiseConv2dNative" : volume ? "Conv3D" : "Conv2D";
  if (role == kOutput) return forward;
  return forward + (role == kInput ? "BackpropInput" : "BackpropFilter") + (volume ? "V2" : "");
}

std::vector<Tensor> ConvProblem::inputs(Role role, const Tensors& tensors) const {
  if (role == kOutput) return {tensors[kInput], tensors[kFilter]};
  std::vector<Tensor> inputs = {tensors[kInput], tensors[kFilter], tensors[kOutput]};
  inputs[role == kInput ? 0 : 1] = sizes_of(tensors[role].shape());
  return inputs;
}

Attrs ConvProblem::attributes() const {
  Ints strides(axes.size() + 2, 1);
  Ints dilations = strides;
  Ints paddings(2 * strides.size(), 0);
  for (size_t i = 1; i <= axes.size(); ++i) {
    strides[i] = axes[i - 1].stride;
    dilations[i] = axes[i - 1].dilation;
    paddings[2 * i] = axes[i - 1].before;
    paddings[2 * i + 1] = axes[i - 1].after;
  }
  Attrs attributes = {{"strides", strides}, {"dilations", dilations}, {"padding", padding}};
  if (padding == "EXPLICIT") attributes.emplace_back("explicit_paddings", paddings);
  return attributes;
}

Tensor ConvProblem::reference(Role role, const Tensors& tensors) const {
  std::vector<double> sums(shape(role).elements());
  double* const sum = sums.data();
  const int first = (role + 1) % 3;
  const int second = (role + 2) % 3;
  const float* const a = tensors[first].values<float>().data();
  const float* const b = tensors[second].values<float>().data();
  const int64_t outputs = groups * group_outputs;
  for (const auto& [y, x, w] : links_of(*this)) {
    for (int64_t out = 0; out < outputs; ++out) {
      for (int64_t in = 0; in < group_inputs; ++in) {
        const int64_t at[] = {y * outputs + out,
                              (x * groups + out / group_outputs) * group_inputs + in,
                              (w * group_inputs + in) * outputs + out};
        sum[at[role]] += double{a[at[first]]} * b[at[second]];
      }
    }
  }
  const std::vector<float> rounded(sums.begin(), sums.end());
  return Tensor::of<float>(shape(role), rounded);
}

std::ostream& operator<<(std::ostream& out, const ConvProblem& problem) {
  out << to_string(problem.shape(ConvProblem::kInput)) << " by "
      << to_string(problem.shape(ConvProblem::kFilter)) << ", " << problem.padding;
  for (const ConvAxis& axis : problem.axes) {
    out << "; stride " << axis.stride << ", dilation " << axis.dilation << ", padding "
        << axis.before << "+" << axis.after;
  }
  return out;
}

}  // namespace treadle::test
