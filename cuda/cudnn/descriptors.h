// cuDNN's two kinds of descriptor. None needs a GPU.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "cuda/status.h"

namespace treadle::cuda {

// What cuDNN is promised of every address, and its vector loads count on.
inline constexpr size_t kCudnnAlignment = 16;

inline constexpr float kOne = 1;
inline constexpr float kZero = 0;

// A dense float32 tensor, with its axes in cuDNN's order: batch, channels, then two or three more.
struct Layout {
  static Layout channels_first(std::vector<int64_t> sizes);
  static Layout channels_last(std::vector<int64_t> sizes);

  std::vector<int64_t> sizes;
  std::vector<int64_t> strides;
};

// For pooling and batch norm.
using TensorDescriptor = Owned<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor>;
TensorDescriptor describe(const Layout& layout);

// For convolution, which only the graph API does with channels last in three dimensions.
class Descriptor {
 public:
  explicit Descriptor(cudnnBackendDescriptorType_t type);

  void set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, const void* values,
           size_t count = 1);
  void set(cudnnBackendAttributeName_t name, std::span<const int64_t> values);
  void set(cudnnBackendAttributeName_t name, int64_t value) { set(name, std::span(&value, 1)); }
  void set(cudnnBackendAttributeName_t name, const Descriptor& value);

  // Returns how many values there are, of which it writes at most `room`.
  int64_t get(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, void* values,
              size_t room) const;
  int64_t integer(cudnnBackendAttributeName_t name) const;
  std::vector<Descriptor> descriptors(cudnnBackendAttributeName_t name,
                                      cudnnBackendDescriptorType_t type, size_t most) const;

  void finalize();
  // False if cuDNN turns down what has been asked of it. Other failures throw.
  [[nodiscard]] bool try_to_finalize();

  cudnnBackendDescriptor_t handle() const { return handle_.get(); }

 private:
  Owned<cudnnBackendDescriptor_t, cudnnBackendDestroyDescriptor> handle_;
};

}  // namespace treadle::cuda
