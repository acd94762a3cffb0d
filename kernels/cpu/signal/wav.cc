#include "kernels/cpu/signal/wav.h"

#include <algorithm>

#include "graph/base/fail.h"

namespace treadle {
namespace {

int64_t little_endian(std::string_view bytes, size_t first, size_t size) {
  int64_t number = 0;
  for (size_t i = size; i-- > 0;) number = number << 8 | static_cast<uint8_t>(bytes[first + i]);
  return number;
}

Wav read_format(std::string_view chunk) {
  if (chunk.size() < 16) fail("the WAV file's format has {} bytes, but needs 16", chunk.size());
  const int64_t encoding = little_endian(chunk, 0, 2);
  const int64_t channels = little_endian(chunk, 2, 2);
  const int64_t rate = little_endian(chunk, 4, 4);
  const int64_t per_second = little_endian(chunk, 8, 4);
  const int64_t per_sample = little_endian(chunk, 12, 2);
  const int64_t bits = little_endian(chunk, 14, 2);
  if (encoding != 1 || bits != 16) {
    fail("the WAV file has {}-bit samples in format {}; convert it to 16-bit PCM, format 1", bits,
         encoding);
  }
  if (channels == 0) fail("the WAV file has no channel");
  if (per_sample != 2 * channels || per_second != per_sample * rate) {
    fail(
        "the WAV file is damaged: {} channels at {} Hz do not take {} bytes a sample and {} a "
        "second",
        channels, rate, per_sample, per_second);
  }
  return {static_cast<int32_t>(rate), channels};
}

}  // namespace

Wav read_wav(std::string_view file) {
  if (file.size() < 12 || !file.starts_with("RIFF") || file.substr(8, 4) != "WAVE") {
    fail("the input, of {} bytes, is no WAV file: it does not start with RIFF and WAVE",
         file.size());
  }
  Wav wav;
  for (file.remove_prefix(12); file.size() >= 8;) {
    const std::string_view name = file.substr(0, 4);
    const auto size = static_cast<size_t>(little_endian(file, 4, 4));
    const std::string_view chunk = file.substr(8, size);
    if (chunk.size() < size) {
      fail("the WAV file is cut short: a chunk claims {} bytes, and {} are left", size,
           chunk.size());
    }
    if (name == "fmt ") wav = read_format(chunk);
    if (name == "data") {
      if (wav.channels == 0) fail("the WAV file is damaged: no format comes before its samples");
      wav.samples = std::ssize(chunk) / (2 * wav.channels);
      wav.data = chunk.data();
      return wav;
    }
    file.remove_prefix(8 + size);
    // A chunk of odd size is padded, though not by every writer.
    if (size % 2 != 0 && file.starts_with('\0')) file.remove_prefix(1);
  }
  fail("the WAV file is cut short: it has no data chunk");
}

}  // namespace treadle
