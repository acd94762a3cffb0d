// cuDNN's pooling and batch norm, on descriptors that are read back from the real library.
#include <algorithm>
#include <cfloat>
#include <cmath>

#include "tests/cuda/simulator/strided.h"

namespace treadle::simulator {
namespace {

using Ints = std::array<int, CUDNN_DIM_MAX>;

Numbers first_of(const Ints& values, int count) { return {values.begin(), values.begin() + count}; }

Strided read(cudnnTensorDescriptor_t descriptor, const void* data) {
  cudnnDataType_t type{};
  int rank = 0;
  Ints sizes{}, strides{};
  require(cudnnGetTensorNdDescriptor(descriptor, CUDNN_DIM_MAX, &type, &rank, sizes.data(),
                                     strides.data()) == CUDNN_STATUS_SUCCESS &&
              type == CUDNN_DATA_FLOAT && (rank == 4 || rank == 5),
          "tensors are float32, of rank 4 or 5");
  return {first_of(sizes, rank), first_of(strides, rank), data};
}

// Returns alpha.
float factor_of(const void* alpha, const void* beta) {
  require(*static_cast<const float*>(beta) == 0, "results are not read");
  return *static_cast<const float*>(alpha);
}

cudnnStatus_t submit(cudnnHandle_t handle, std::function<void()> work) {
  require(handle->stream != nullptr, "cuDNN has a stream");
  if (is_simulating("failing libraries")) return CUDNN_STATUS_EXECUTION_FAILED;
  enqueue(std::move(work));
  return CUDNN_STATUS_SUCCESS;
}

// Neither the manual nor its users agree on a window of nothing but -inf.
void take_maxima(const Sliding& window, const Strided& x, const Strided& y) {
  y.for_each([&](int64_t n, int64_t c, const Place& p) {
    float& most = y.at(n, c, p) = c % 2 == 0 ? -FLT_MAX : -INFINITY;
    window.for_each_tap(p, x, [&](const Place& source, const Place&) {
      if (const float value = x.at(n, c, source); value > most || std::isnan(value)) most = value;
    });
  });
}

cudnnStatus_t pool(cudnnHandle_t handle, cudnnPoolingDescriptor_t descriptor,
                   cudnnTensorDescriptor_t input, const Strided& x, const Strided& y, float factor,
                   bool forward) {
  cudnnPoolingMode_t mode{};
  cudnnNanPropagation_t nan{};
  int rank = 0;
  Ints taps{}, pads{}, strides{}, output{};
  require(cudnnGetPoolingNdDescriptor(descriptor, 3, &mode, &nan, &rank, taps.data(), pads.data(),
                                      strides.data()) == CUDNN_STATUS_SUCCESS &&
              cudnnGetPoolingNdForwardOutputDim(descriptor, input, rank + 2, output.data()) ==
                  CUDNN_STATUS_SUCCESS &&
              output[0] == y.batch && output[1] == y.channels &&
              spatial(first_of(output, rank + 2), 2, 1) == y.sizes,
          "cuDNN computes the output's shape");
  note_call("cuDNN");
  if (is_simulating("refused launches")) return CUDNN_STATUS_NOT_SUPPORTED;
  const Sliding window{spatial(first_of(taps, rank), 0, 1), spatial(first_of(pads, rank), 0, 0),
                       spatial(first_of(strides, rank), 0, 1)};
  if (mode == CUDNN_POOLING_MAX || mode == CUDNN_POOLING_MAX_DETERMINISTIC) {
    require(forward && factor == 1 && nan == CUDNN_PROPAGATE_NAN,
            "cuDNN gives plain maxima that show NaN, and not their gradient");
    return submit(handle, [=] { take_maxima(window, x, y); });
  }
  const bool inner = mode == CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING;
  return submit(handle, [=] {
    (forward ? y : x).clear();
    y.for_each([&](int64_t n, int64_t c, const Place& p) {
      int64_t count = inner ? 0 : window.taps[0] * window.taps[1] * window.taps[2];
      if (inner) window.for_each_tap(p, x, [&](const Place&, const Place&) { ++count; });
      window.for_each_tap(p, x, [&](const Place& source, const Place&) {
        float& in = x.at(n, c, source);
        float& out = y.at(n, c, p);
        (forward ? out : in) += (forward ? in : out) * factor / static_cast<float>(count);
      });
    });
  });
}

// One channel of a batch norm.
struct Channel {
  template <class Visit>
  void for_each(const Visit& visit) const {
    for (int64_t n = 0; n < x.batch; ++n) {
      for_each_place(x.sizes, [&](const Place& p) {
        visit([&](const Strided& tensor) -> float& { return tensor.at(n, c, p); });
      });
    }
  }

  template <class Term>
  double mean_of(const Term& term) const {
    double sum = 0;
    for_each([&](const auto& here) { sum += term(here); });
    return sum / samples();
  }

  void normalize(const Strided& y, double mean, double variance, double scale,
                 double offset) const {
    for_each([&](const auto& here) {
      here(y) = static_cast<float>((here(x) - mean) / std::sqrt(variance) * scale + offset);
    });
  }

  double samples() const { return static_cast<double>(x.batch * x.pixels()); }

  const Strided& x;
  int64_t c;
};

// Returns what reads a vector over the channels.
auto norm_vectors(cudnnBatchNormMode_t mode, cudnnTensorDescriptor_t vector, const Strided& x,
                  double epsilon) {
  require(mode == CUDNN_BATCHNORM_SPATIAL && epsilon >= CUDNN_BN_MIN_EPSILON,
          "batch norm is spatial");
  return [=](const void* data) {
    const Strided values = read(vector, data);
    require(values.batch * values.pixels() == 1 && values.channels == x.channels,
            "its vectors are 1xCx1x1");
    return values.data;
  };
}

}  // namespace

SIMULATED cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  require_context();
  wait_for_whole_gpu();
  *handle = new cudnnContext;
  return CUDNN_STATUS_SUCCESS;
}

SIMULATED cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  require_context();
  wait_for_whole_gpu();
  delete handle;
  return CUDNN_STATUS_SUCCESS;
}

SIMULATED cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

SIMULATED cudnnStatus_t cudnnPoolingForward(cudnnHandle_t handle, cudnnPoolingDescriptor_t window,
                                            const void* alpha, cudnnTensorDescriptor_t x_form,
                                            const void* x, const void* beta,
                                            cudnnTensorDescriptor_t y_form, void* y) {
  return pool(handle, window, x_form, read(x_form, x), read(y_form, y), factor_of(alpha, beta),
              true);
}

SIMULATED cudnnStatus_t cudnnPoolingBackward(cudnnHandle_t handle, cudnnPoolingDescriptor_t window,
                                             const void* alpha, cudnnTensorDescriptor_t y_form,
                                             const void* y, cudnnTensorDescriptor_t dy_form,
                                             const void* dy, cudnnTensorDescriptor_t x_form,
                                             const void* x, const void* beta,
                                             cudnnTensorDescriptor_t dx_form, void* dx) {
  require(read(x_form, x).strides == read(dx_form, dx).strides &&
              read(y_form, y).strides == read(dy_form, dy).strides,
          "gradients are laid out as their tensors are");
  return pool(handle, window, dx_form, read(dx_form, dx), read(dy_form, dy), factor_of(alpha, beta),
              false);
}

SIMULATED cudnnStatus_t cudnnBatchNormalizationForwardInference(
    cudnnHandle_t handle, cudnnBatchNormMode_t mode, const void* alpha, const void* beta,
    cudnnTensorDescriptor_t x_form, const void* x_data, cudnnTensorDescriptor_t y_form,
    void* y_data, cudnnTensorDescriptor_t vector, const void* scales, const void* offsets,
    const void* means, const void* variances, double epsilon) {
  const Strided x = read(x_form, x_data), y = read(y_form, y_data);
  const auto of = norm_vectors(mode, vector, x, epsilon);
  require(factor_of(alpha, beta) == 1, "batch norm is not scaled");
  return submit(handle, [=, scale = of(scales), offset = of(offsets), mean = of(means),
                         variance = of(variances)] {
    for (int64_t c = 0; c < x.channels; ++c) {
      Channel{x, c}.normalize(y, mean[c], variance[c] + epsilon, scale[c], offset[c]);
    }
  });
}

SIMULATED cudnnStatus_t cudnnBatchNormalizationForwardTraining(
    cudnnHandle_t handle, cudnnBatchNormMode_t mode, const void* alpha, const void* beta,
    cudnnTensorDescriptor_t x_form, const void* x_data, cudnnTensorDescriptor_t y_form,
    void* y_data, cudnnTensorDescriptor_t vector, const void* scales, const void* offsets,
    double weight, void* means, void* variances, double epsilon, void* saved_means,
    void* saved_inverses) {
  const Strided x = read(x_form, x_data), y = read(y_form, y_data);
  const auto of = norm_vectors(mode, vector, x, epsilon);
  require(factor_of(alpha, beta) == 1 && saved_means == nullptr && saved_inverses == nullptr,
          "batch norm is not scaled, and saves nothing");
  return submit(handle, [=, scale = of(scales), offset = of(offsets), running_mean = of(means),
                         running_variance = of(variances)] {
    for (int64_t c = 0; c < x.channels; ++c) {
      const Channel channel{x, c};
      const double mean = channel.mean_of([&](const auto& here) { return here(x); });
      const double variance =
          channel.mean_of([&](const auto& here) { return std::pow(here(x) - mean, 2); });
      channel.normalize(y, mean, variance + epsilon, scale[c], offset[c]);
      const auto blend = [&](float& running, double now) {
        running = static_cast<float>(running * (1 - weight) + now * weight);
      };
      blend(running_mean[c], mean);
      blend(running_variance[c], variance * channel.samples() / (channel.samples() - 1));
    }
  });
}

SIMULATED cudnnStatus_t cudnnBatchNormalizationBackward(
    cudnnHandle_t handle, cudnnBatchNormMode_t mode, const void* alpha, const void* beta,
    const void* vector_alpha, const void* vector_beta, cudnnTensorDescriptor_t x_form,
    const void* x_data, cudnnTensorDescriptor_t dy_form, const void* dy_data,
    cudnnTensorDescriptor_t dx_form, void* dx_data, cudnnTensorDescriptor_t vector,
    const void* scales, void* d_scales, void* d_offsets, double epsilon, const void* means,
    const void* inverses) {
  const Strided x = read(x_form, x_data), dy = read(dy_form, dy_data), dx = read(dx_form, dx_data);
  const auto of = norm_vectors(mode, vector, x, epsilon);
  require(factor_of(alpha, beta) == 1 && factor_of(vector_alpha, vector_beta) == 1,
          "batch norm is not scaled");
  return submit(handle, [=, scale = of(scales), d_scale = of(d_scales), d_offset = of(d_offsets),
                         mean = of(means), inverse = of(inverses)] {
    for (int64_t c = 0; c < x.channels; ++c) {
      const Channel channel{x, c};
      const auto normal = [&](const auto& here) {
        return (double{here(x)} - mean[c]) * inverse[c];
      };
      const double level = channel.mean_of([&](const auto& here) { return here(dy); });
      const double slope =
          channel.mean_of([&](const auto& here) { return here(dy) * normal(here); });
      channel.for_each([&](const auto& here) {
        here(dx) =
            static_cast<float>((here(dy) - level - normal(here) * slope) * scale[c] * inverse[c]);
      });
      d_scale[c] = static_cast<float>(slope * channel.samples());
      d_offset[c] = static_cast<float>(level * channel.samples());
    }
  });
}

}  // namespace treadle::simulator
