// An input is a WAV file, all of whose samples are read.
#include "kernels/cpu/signal/wav.h"

#include "tests/fuzz/target.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace treadle;
  fuzz::succeeds([&] {
    const Wav wav = read_wav({reinterpret_cast<const char*>(data), size});
    fuzz::expect(wav.channels > 0 && wav.rate >= 0, "a file has a channel, and no negative rate");
    for (int64_t i = 0; i < wav.samples * wav.channels; ++i) {
      const float sample = wav.at(i / wav.channels, i % wav.channels);
      fuzz::expect(sample >= -1 && sample < 1, "a sample is in [-1, 1)");
    }
  });
  return 0;
}
