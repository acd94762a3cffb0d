#include <algorithm>

#include "kernels/cpu/base/heap_value.h"
#include "kernels/cpu/base/kernel_for.h"
#include "kernels/cpu/signal/wav.h"

namespace treadle {

// Samples that the file lacks are zeros, and channels that it lacks repeat its last.
KernelPtr kernel_for(const work::DecodeWav& work) {
  const auto run = [work](const KernelContext& context) {
    const Wav wav = read_wav(*context.input<std::string_view>(0));
    const Shape shape{work.samples < 0 ? wav.samples : work.samples,
                      work.channels < 0 ? wav.channels : work.channels};
    const auto room = [&]<class T>(int output, T, const Shape& own) {
      if (!work.is_dynamic()) return context.output<T>(output);
      return static_cast<T*>(
          context.dynamic_output(output).resize(dtype_of<T>(), own, context.memory));
    };
    float* audio = room(0, 0.F, shape);
    *room(1, int32_t{0}, {}) = wav.rate;
    const int64_t channels = shape[1];
    const int64_t present = std::min(shape[0], wav.samples);
    for (int64_t channel = 0; channel < channels; ++channel) {
      const int64_t source = std::min(channel, wav.channels - 1);
      for (int64_t i = 0; i < present; ++i) audio[i * channels + channel] = wav.at(i, source);
    }
    std::fill(audio + present * channels, audio + shape.elements(), 0.F);
  };
  const int64_t samples = work.is_dynamic() ? 16000 : work.samples * work.channels;  // or a guess
  return make_kernel({.cost = 50 + static_cast<double>(samples)}, run);
}

}  // namespace treadle
