#include "tests/support/ops.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "kernels/ops/lowering/arguments.h"
#include "kernels/ops/lowering/map.h"
#include "tests/support/verifying.h"

namespace treadle {
namespace {

template <class Visit>
auto dispatch_any(DType dtype, const Visit& visit) {
  return dispatch<float, double, int32_t, int64_t, bool, uint8_t, int8_t, int16_t, uint16_t,
                  uint32_t, uint64_t>(dtype, visit);
}

std::vector<Tensor> run_node(const std::string& op, const std::vector<Tensor>& inputs,
                             const test::Attrs& attributes, int num_outputs, bool fed,
                             const SessionOptions& options) {
  GraphBuilder builder;
  Session::Feeds feeds;
  std::vector<std::string> names;
  for (const Tensor& input : inputs) {
    names.push_back(fed ? builder.placeholder("", input.dtype()) : builder.constant(input));
    if (fed) feeds.emplace_back(names.back(), input);
  }
  builder.add("node", op, names, attributes);
  std::vector<std::string> fetches(num_outputs);
  for (int port = 0; port < num_outputs; ++port) fetches[port] = "node:" + std::to_string(port);
  return test::verifying_session(builder.build(), options).run(fetches, feeds);
}

testing::AssertionResult same_type(const Tensor& got, const Tensor& want) {
  if (got.dtype() == want.dtype() && got.shape() == want.shape()) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << fmt::format("got {}{}, want {}{}", got.dtype(), got.shape(),
                                                    want.dtype(), want.shape());
}

}  // namespace

void PrintTo(const Shape& shape, std::ostream* out) { *out << to_string(shape); }

void PrintTo(const Tensor& tensor, std::ostream* out) {
  *out << name_of(tensor.dtype()) << to_string(tensor.shape());
  if (is_half(tensor.dtype()) || tensor.dtype() == DType::kString) return;
  *out << testing::PrintToString(test::to_doubles(tensor));
}

namespace test {

Tensor floats(const Shape& shape, std::initializer_list<float> values) {
  return Tensor::of(shape, values);
}

Tensor complexes(const Shape& shape, std::initializer_list<Complex64> values) {
  return Tensor::of(shape, values);
}

Tensor longs(const Shape& shape, const Ints& values) { return Tensor::of<int64_t>(shape, values); }

Tensor ints(const Shape& shape, std::initializer_list<int32_t> values) {
  return Tensor::of(shape, values);
}

Tensor ints(std::initializer_list<int32_t> values) { return ints({std::ssize(values)}, values); }

Tensor random_tensor(std::mt19937& random, DType dtype, const Shape& shape) {
  Tensor tensor = Tensor::uninitialized(dtype, shape);
  dispatch_any(dtype, [&]<class T>(T) {
    for (T& value : tensor.values<T>()) {
      if constexpr (std::is_floating_point_v<T>) {
        value = static_cast<T>(random() >> 8) / (1 << 23) - 1;
      } else {
        value = static_cast<T>(
            random_int(random, std::is_signed_v<T> ? -100 : 0, std::is_same_v<T, bool> ? 1 : 100));
      }
    }
  });
  return tensor;
}

int64_t random_int(std::mt19937& random, int64_t low, int64_t high) {
  return low + static_cast<int64_t>(random() % (high - low + 1));
}

std::vector<double> to_doubles(const Tensor& tensor) {
  if (tensor.dtype() == DType::kComplex64) {
    const auto* parts = static_cast<const float*>(tensor.data());
    return {parts, parts + 2 * tensor.elements()};
  }
  return dispatch_any(tensor.dtype(), [&]<class T>(T) {
    return std::vector<double>(tensor.values<T>().begin(), tensor.values<T>().end());
  });
}

double dot(const Tensor& a, const Tensor& b) {
  const std::vector<double> left = to_doubles(a);
  return std::inner_product(left.begin(), left.end(), to_doubles(b).begin(), 0.0);
}

std::vector<Tensor> run_op(const std::string& op, const std::vector<Tensor>& inputs,
                           const Attrs& attributes, int num_outputs,
                           const SessionOptions& options) {
  std::vector<Tensor> fed = run_node(op, inputs, attributes, num_outputs, true, options);
  const std::vector<Tensor> constant =
      run_node(op, inputs, attributes, num_outputs, false, options);
  for (int port = 0; port < num_outputs; ++port) {
    if (identical(constant[port], fed[port])) continue;
    // Packed weights may take a kernel that sums in another order.
    EXPECT_TRUE(near(constant[port], fed[port])) << op << ": constant against fed inputs";
  }
  return fed;
}

Tensor run_op(const std::string& op, const std::vector<Tensor>& inputs, const Attrs& attributes,
              const SessionOptions& options) {
  return run_op(op, inputs, attributes, 1, options)[0];
}

std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  ADD_FAILURE() << "no Error was thrown";
  return {};
}

std::string error_of(const std::string& op, const std::vector<Tensor>& inputs,
                     const Attrs& attributes) {
  return error_of([&] { run_node(op, inputs, attributes, 1, true, {}); });
}

testing::AssertionResult identical(const Tensor& got, const Tensor& want) {
  if (auto same = same_type(got, want); !same) return same;
  if (got.bytes() == 0 || std::memcmp(got.data(), want.data(), got.bytes()) == 0) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure()
         << "got " << testing::PrintToString(got) << ", want " << testing::PrintToString(want);
}

testing::AssertionResult near(const Tensor& got, const Tensor& want, double tolerance) {
  const bool rounds = is_floating(want.dtype()) || want.dtype() == DType::kComplex64;
  if (!rounds || is_half(want.dtype())) return identical(got, want);
  if (auto same = same_type(got, want); !same) return same;
  const std::vector<double> a = to_doubles(got);
  const std::vector<double> b = to_doubles(want);
  double largest = 0;
  for (const double value : b) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  for (size_t i = 0; i < a.size(); ++i) {
    const bool matches = std::isfinite(b[i])
                             ? std::abs(a[i] - b[i]) <= tolerance * (std::abs(b[i]) + largest)
                             : a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i]));
    if (!matches) {
      return testing::AssertionFailure()
             << fmt::format("element {} of {} is {}, want {}", i, got.shape(), a[i], b[i]);
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace test
}  // namespace treadle
