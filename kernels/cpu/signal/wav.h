// The header of a WAV file of 16-bit samples.
#pragma once

#include <cstdint>
#include <string_view>

namespace treadle {

struct Wav {
  // In [-1, 1). Both indices must be in range.
  float at(int64_t sample, int64_t channel) const {
    const auto* bytes = reinterpret_cast<const uint8_t*>(data) + 2 * (sample * channels + channel);
    return static_cast<float>(static_cast<int16_t>(bytes[0] | bytes[1] << 8)) / 32768;
  }

  int32_t rate = 0;
  int64_t channels = 0;
  int64_t samples = 0;
  const char* data = nullptr;  // within the file
};

// Borrows `file`. Throws Error if it is damaged, or of another kind.
Wav read_wav(std::string_view file);

}  // namespace treadle
