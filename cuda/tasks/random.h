// TensorFlow's random numbers, as kernels/cpu/random draws them.
#pragma once

#include <array>
#include <cmath>
#include <numbers>

#include "cuda/tasks/arithmetic.h"
#include "kernels/work/random.h"

namespace treadle::cuda {

using Words = std::array<uint32_t, 4>;

// Philox 4x32-10 (Salmon and others, 2011). `stream` is the upper half of the counter.
TREADLE_TASK inline Words philox(uint64_t counter, uint64_t stream, uint64_t key) {
  const auto low = [](uint64_t x) { return static_cast<uint32_t>(x); };
  Words words{low(counter), low(counter >> 32), low(stream), low(stream >> 32)};
  for (uint32_t round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t{words[0]} * 0xd2511f53;
    const uint64_t second = uint64_t{words[2]} * 0xcd9e8d57;
    words = {low(second >> 32) ^ words[1] ^ (low(key) + round * 0x9e3779b9), low(second),
             low(first >> 32) ^ words[3] ^ (low(key >> 32) + round * 0xbb67ae85), low(first)};
  }
  return words;
}

// One thread. See work::KeyAndCounter.
struct KeyTask {
  TREADLE_TASK void operator()(Index /*thread*/) const {
    const Words words = philox(seeds[0], seeds[1], work::KeyAndCounter::kScramblingKey);
    *key = uint64_t{words[1]} << 32 | words[0];
    counter[0] = 0;
    counter[1] = uint64_t{words[3]} << 32 | words[2];
  }

  const uint64_t* seeds;
  uint64_t* key;
  uint64_t* counter;
};

// A thread for each four words' worth of values. Bits are made as the float of their size.
template <class T>
struct RandomTask {
  static constexpr Index kGroup = sizeof(Words) / sizeof(T);
  using Values = std::array<T, kGroup>;

  TREADLE_TASK void operator()(Index group) const {
    const Index end = at_most((group + 1) * kGroup, count);
    Index next = group * kGroup;
    if (distribution == Distribution::kBits) {
      const Words words = draw(group);
      constexpr Index kWords = 4 / kGroup;
      for (Index k = 0; k < (end - next) * kWords; ++k) {
        static_cast<uint32_t*>(output)[size_t{next} * kWords + k] = words[k];
      }
      return;
    }
    // Where some are rejected, a group has 64 counts for each value to itself.
    const bool rejects = distribution == Distribution::kTruncatedNormal;
    for (uint64_t skipped = rejects ? uint64_t{next} * 64 : group; next < end; ++skipped) {
      const Values drawn = uniform(draw(skipped));
      for (const T value : distribution == Distribution::kUniform ? drawn : normal(drawn)) {
        if (next < end && (!rejects || std::fabs(value) < 2)) {
          static_cast<T*>(output)[next++] = value;
        }
      }
    }
  }

  Distribution distribution;
  Index count;
  const uint64_t* key;
  const uint64_t* counter;
  void* output;

 private:
  TREADLE_TASK Words draw(uint64_t skipped) const {
    const uint64_t low = counter[0] + skipped;
    return philox(low, counter[1] + (low < skipped ? 1 : 0), *key);
  }

  static TREADLE_TASK Values uniform(const Words& words) {
    Values values{};
    for (size_t i = 0; i < kGroup; ++i) {
      if constexpr (kGroup == 4) {
        values[i] = bits_as<T>(0x3f800000 | (words[i] & 0x7fffff)) - 1;
      } else {
        values[i] =
            bits_as<T>(uint64_t{0x3ff00000 | (words[2 * i] & 0xfffff)} << 32 | words[2 * i + 1]) -
            1;
      }
    }
    return values;
  }

  // By Box and Muller.
  static TREADLE_TASK Values normal(Values values) {
    for (Index i = 0; i < kGroup; i += 2) {
      const T radius = std::sqrt(-2 * std::log(at_least(values[i], static_cast<T>(1e-7))));
      const auto angle = static_cast<T>(2 * std::numbers::pi * values[i + 1]);
      values[i] = radius * std::sin(angle);
      values[i + 1] = radius * std::cos(angle);
    }
    return values;
  }
};

}  // namespace treadle::cuda
