#include "kernels/cpu/base/kernel_for.h"

#include <sys/random.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <cstring>
#include <numbers>

#include "graph/base/dispatch.h"
#include "graph/base/interval.h"
#include "kernels/cpu/elementwise/loops.h"
#include "kernels/simd/philox.h"

namespace treadle {
namespace {

// The system is asked on every run, since a generator of ours would be copied by fork().
Seeds fresh_seeds() {
  Seeds seeds;
  if (getentropy(seeds.data(), sizeof(seeds)) != 0) {
    fail("the system gives no random bytes; set the node's seed");
  }
  return seeds;
}

// Random bits as the fraction of a number in [1, 2), less 1.
template <class T>
T uniform(const uint32_t* words) {
  if constexpr (sizeof(T) == 4) {
    return std::bit_cast<T>(0x3f800000 | (words[0] & 0x7fffff)) - 1;
  } else {
    return std::bit_cast<T>(uint64_t{0x3ff00000 | (words[0] & 0xfffff)} << 32 | words[1]) - 1;
  }
}

// A place in Philox's output.
struct Start {
  uint64_t key;
  uint64_t stream;
  uint64_t counter = 0;
};

Start start_of(const work::KeyAndCounter& work, uint64_t* input) {
  if (work.seeds == Seeds{}) {
    const Seeds fresh = fresh_seeds();
    return {fresh[0], fresh[1]};
  }
  if (work.seeds) {
    return {(*work.seeds)[0], (*work.seeds)[1], std::atomic_ref(*input).fetch_add(work.advance)};
  }
  std::array<uint32_t, simd::kPhiloxWords> words;
  simd::find_philox()(words.data(), words.size(), input[0], work::KeyAndCounter::kScramblingKey,
                      input[1]);
  return {uint64_t{words[1]} << 32 | words[0], uint64_t{words[3]} << 32 | words[2]};
}

// Bits are made by the kernel for the float of their size.
template <class T>
class RandomKernel final : public Kernel {
 public:
  explicit RandomKernel(const work::Random& work)
      : distribution_(work.distribution), count_(work.count) {}

  KernelTraits traits() const override {
    return {.cost = cost_per_value() * static_cast<double>(count_)};
  }

  void run(const KernelContext& context) const override {
    const auto* counter = context.input<uint64_t>(1);
    const Start start{*context.input<uint64_t>(0), counter[1], counter[0]};
    const int64_t grain = round_up(grain_for(cost_per_value()), kBatch);
    context.parallel_ranges(count_, grain, [&](int64_t begin, int64_t end) {
      for (int64_t first = begin; first < end; first += kBatch) {
        fill(start, first, std::min(kBatch, end - first), context.output<T>() + first);
      }
    });
  }

 private:
  static constexpr int64_t kBatch = 256;
  static constexpr int64_t kWords = sizeof(T) / sizeof(uint32_t);  // per value

  double cost_per_value() const {
    if (distribution_ == Distribution::kTruncatedNormal) return 30.0 * kWords;
    return (distribution_ == Distribution::kNormal ? 4.0 : 1.0) * kWords * kWords;
  }

  // Writes `size` words from `skipped` counts on, and up to kPhiloxWords more.
  void draw(const Start& start, uint64_t skipped, int64_t size, uint32_t* words) const {
    // The stream is the upper half of a counter of 128 bits, so it takes the carry.
    const uint64_t counter = start.counter + skipped;
    const uint64_t stream = start.stream + (counter < start.counter ? 1 : 0);
    philox_(words, round_up(size, simd::kPhiloxWords), counter, start.key, stream);
    if (counter + (size - 1) / 4 < counter) {
      const auto before = static_cast<int64_t>(4 * -counter);
      philox_(words + before, round_up(size - before, simd::kPhiloxWords), 0, start.key,
              stream + 1);
    }
  }

  void fill(const Start& start, int64_t first, int64_t count, T* out) const {
    if (distribution_ == Distribution::kTruncatedNormal) return reject(start, first, count, out);
    std::array<uint32_t, kBatch * kWords + simd::kPhiloxWords> words;
    draw(start, first * kWords / 4, count * kWords, words.data());
    if (distribution_ == Distribution::kNormal) return box_muller(words.data(), count, out);
    if (distribution_ == Distribution::kBits) {
      std::memcpy(out, words.data(), count * sizeof(T));
    } else {
      for (int64_t i = 0; i < count; ++i) out[i] = uniform<T>(&words[i * kWords]);
    }
  }

  // Each group of four words' worth of values has a stretch of the stream to itself, 64 counts for
  // each value, and takes from it until it has enough that are near the mean.
  void reject(const Start& start, int64_t first, int64_t count, T* out) const {
    constexpr int64_t kGroup = 4 / kWords;
    constexpr int64_t kTries = simd::kPhiloxWords / kWords;
    std::array<uint32_t, size_t{2} * simd::kPhiloxWords> words;
    std::array<T, kTries> tries;
    for (int64_t done = 0; done < count;) {
      const int64_t end = std::min(count, done + kGroup);
      for (uint64_t skipped = (first + done) * 64; done < end; skipped += simd::kPhiloxWords / 4) {
        draw(start, skipped, simd::kPhiloxWords, words.data());
        box_muller(words.data(), kTries, tries.data());
        for (const T value : tries) {
          if (done < end && std::abs(value) < 2) out[done++] = value;
        }
      }
    }
  }

  // Two uniform values give a radius and an angle, and that point's coordinates are normal.
  void box_muller(const uint32_t* words, int64_t count, T* out) const {
    const int64_t pairs = ceil_div(count, 2);
    std::array<T, kBatch / 2> radius, angle, sine;
    for (int64_t i = 0; i < pairs; ++i, words += 2 * kWords) {
      radius[i] = std::max(uniform<T>(words), static_cast<T>(1e-7));
      angle[i] = static_cast<T>(2 * std::numbers::pi * uniform<T>(words + kWords));
    }
    log_(radius.data(), radius.data(), nullptr, nullptr, pairs);
    for (int64_t i = 0; i < pairs; ++i) radius[i] *= -2;
    sqrt_(radius.data(), radius.data(), nullptr, nullptr, pairs);
    sin_(sine.data(), angle.data(), nullptr, nullptr, pairs);
    cos_(angle.data(), angle.data(), nullptr, nullptr, pairs);
    for (int64_t i = 0; i < count; ++i) out[i] = radius[i / 2] * (i % 2 == 0 ? sine : angle)[i / 2];
  }

  static simd::Loop loop(Elementwise function) {
    return find_loop(function, dtype_of<T>(), dtype_of<T>());
  }

  Distribution distribution_;
  int64_t count_;
  simd::Philox philox_ = simd::find_philox();
  simd::Loop log_ = loop(Elementwise::kLog);
  simd::Loop sqrt_ = loop(Elementwise::kSqrt);
  simd::Loop sin_ = loop(Elementwise::kSin);
  simd::Loop cos_ = loop(Elementwise::kCos);
};

}  // namespace

KernelPtr kernel_for(const work::Random& work) {
  const DType same_size = size_of(work.dtype) == sizeof(float) ? DType::kFloat32 : DType::kFloat64;
  return dispatch<float, double>(
      work.distribution == Distribution::kBits ? same_size : work.dtype,
      [&]<class T>(T) -> KernelPtr { return std::make_unique<RandomKernel<T>>(work); });
}

KernelPtr kernel_for(const work::KeyAndCounter& work) {
  return make_kernel({.cost = 50}, [work](const KernelContext& context) {
    const Start start = start_of(work, static_cast<uint64_t*>(context.inputs[0]));
    *context.output<uint64_t>(0) = start.key;
    context.output<uint64_t>(1)[0] = start.counter;
    context.output<uint64_t>(1)[1] = start.stream;
  });
}

}  // namespace treadle
