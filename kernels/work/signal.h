// Spectra, and the samples of a sound file.
#pragma once

#include <cstdint>

namespace treadle::work {

// The discrete Fourier transform of each row. A real one has only the bins up to length / 2, and an
// inverse divides by the length.
struct Fourier {
  static constexpr int64_t kMaxLength = int64_t{1} << 26;

  int64_t bins() const { return real ? length / 2 + 1 : length; }
  int64_t read() const { return inverse ? bins() : length; }
  int64_t written() const { return inverse ? length : bins(); }

  int64_t rows;
  int64_t given;  // elements in a row of the input, which is cut or padded with zeros to read()
  int64_t length;
  bool real;
  bool inverse;
};

// From the bytes of a WAV file to float32 [samples, channels] and the int32 rate. A size of -1 is
// the file's own, and makes the shapes of both outputs dynamic.
struct DecodeWav {
  bool is_dynamic() const { return samples < 0 || channels < 0; }

  int64_t samples;
  int64_t channels;
};

}  // namespace treadle::work
