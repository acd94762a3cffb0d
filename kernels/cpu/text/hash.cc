// The three hash functions that TensorFlow buckets strings by. Trained weights depend on their very
// values: MurmurHash64A, FarmHash's Fingerprint64 and SipHash-2-4.
#include <array>
#include <bit>
#include <cstring>
#include <string_view>

#include "kernels/cpu/base/kernel_for.h"

namespace treadle {
namespace {

using std::rotl;
using std::rotr;
using Word = uint64_t;

// Little-endian, of `size` bytes from `at`.
Word word_at(std::string_view text, size_t at, size_t size = 8) {
  Word word = 0;
  if (size > 0) std::memcpy(&word, text.data() + at, size);
  return word;
}

Word folded(Word x) { return x ^ x >> 47; }

Word murmur(std::string_view text) {
  constexpr Word kSeed = 0xdecafcaffe;
  constexpr Word kFactor = 0xc6a4a7935bd1e995;
  Word hash = kSeed ^ text.size() * kFactor;
  for (; text.size() >= 8; text.remove_prefix(8)) {
    hash = (hash ^ folded(word_at(text, 0) * kFactor) * kFactor) * kFactor;
  }
  if (!text.empty()) hash = (hash ^ word_at(text, 0, text.size())) * kFactor;
  return folded(folded(hash) * kFactor);
}

constexpr std::array<Word, 3> kPrimes{0xc3a5c85c97cb3127, 0xb492b66fbe98f273, 0x9ae16a3b2f90404f};

Word mix_pair(Word first, Word second, Word factor) {
  return folded((second ^ folded((first ^ second) * factor)) * factor) * factor;
}

// Of up to 64 bytes, from words at both ends.
Word farm_short(std::string_view text) {
  const size_t size = text.size();
  const Word factor = kPrimes[2] + 2 * size;
  if (size == 0) return kPrimes[2];
  if (size < 4) {
    const Word front = word_at(text, 0, 1) + (word_at(text, size / 2, 1) << 8);
    const Word back = size + (word_at(text, size - 1, 1) << 2);
    return folded(front * kPrimes[2] ^ back * kPrimes[0]) * kPrimes[2];
  }
  if (size < 8) {
    return mix_pair(size + (word_at(text, 0, 4) << 3), word_at(text, size - 4, 4), factor);
  }
  if (size <= 16) {
    const Word front = word_at(text, 0) + kPrimes[2];
    const Word back = word_at(text, size - 8);
    return mix_pair(rotr(back, 37) * factor + front, (rotr(front, 25) + back) * factor, factor);
  }
  const Word first = word_at(text, 0) * kPrimes[size <= 32 ? 1 : 2];
  const Word second = word_at(text, 8);
  const Word last = word_at(text, size - 8) * factor;
  const Word outer =
      rotr(first + second, 43) + rotr(last, 30) + word_at(text, size - 16) * kPrimes[2];
  const Word ends = mix_pair(outer, first + rotr(second + kPrimes[2], 18) + last, factor);
  if (size <= 32) return ends;
  const Word third = word_at(text, 16) * factor;
  const Word fourth = word_at(text, 24);
  const Word inner = (outer + word_at(text, size - 32)) * factor;
  return mix_pair(
      rotr(third + fourth, 43) + rotr(inner, 30) + (ends + word_at(text, size - 24)) * factor,
      third + rotr(fourth + first, 18) + inner, factor);
}

// Takes blocks of 64 bytes, the last of which ends with the text and may overlap the one before.
class FarmState {
 public:
  explicit FarmState(std::string_view text) : x_(kSeed * kPrimes[2] + word_at(text, 0)) {}

  Word hash(std::string_view text) {
    for (size_t at = 0; at + 64 < text.size(); at += 64) absorb(text.substr(at), kPrimes[1], 1);
    const Word factor = kPrimes[1] + (z_ & 0xff) * 2;
    high_[0] += (text.size() - 1) % 64;
    low_[0] += high_[0];
    high_[0] += low_[0];
    absorb(text.substr(text.size() - 64), factor, 9);
    return mix_pair(mix_pair(low_[0], high_[0], factor) + folded(y_) * kPrimes[0] + z_,
                    mix_pair(low_[1], high_[1], factor) + x_, factor);
  }

 private:
  using Pair = std::array<Word, 2>;
  static constexpr Word kSeed = 81;

  static Pair of_half(std::string_view half, Word a, Word b) {
    const Word start = a + word_at(half, 0);
    const Word sum = start + word_at(half, 8) + word_at(half, 16);
    const Word last = word_at(half, 24);
    return {sum + last, rotr(b + start + last, 21) + rotr(sum, 44) + start};
  }

  void absorb(std::string_view block, Word factor, Word weight) {
    const Word x = rotr(x_ + y_ + low_[0] + word_at(block, 8), 37) * factor ^ high_[1] * weight;
    y_ = rotr(y_ + low_[1] + word_at(block, 48), 42) * factor + low_[0] * weight +
         word_at(block, 40);
    x_ = rotr(z_ + high_[0], 33) * factor;
    z_ = x;
    low_ = of_half(block, low_[1] * factor, x + high_[0]);
    high_ = of_half(block.substr(32), x_ + high_[1], y_ + word_at(block, 16));
  }

  Word x_;
  Word y_ = kSeed * kPrimes[1] + 113;
  Word z_ = folded(y_ * kPrimes[2] + 113) * kPrimes[2];
  Pair low_{};
  Pair high_{};
};

Word sip(std::string_view text, const std::array<Word, 2>& key) {
  std::array<Word, 4> v{key[0] ^ 0x736f6d6570736575, key[1] ^ 0x646f72616e646f6d,
                        key[0] ^ 0x6c7967656e657261, key[1] ^ 0x7465646279746573};
  const auto stir = [&](int rounds) {
    const auto step = [&](int to, int from, int bits) {
      v[to] += v[from];
      v[from] = rotl(v[from], bits) ^ v[to];
    };
    while (rounds-- > 0) {
      step(0, 1, 13);
      step(2, 3, 16);
      v[0] = rotl(v[0], 32);
      step(0, 3, 21);
      step(2, 1, 17);
      v[2] = rotl(v[2], 32);
    }
  };
  for (size_t at = 0; at <= text.size(); at += 8) {
    const size_t left = text.size() - at;
    const Word word = left >= 8 ? word_at(text, at) : word_at(text, at, left) | text.size() << 56;
    v[3] ^= word;
    stir(2);
    v[0] ^= word;
  }
  v[2] ^= 0xff;
  stir(4);
  return v[0] ^ v[1] ^ v[2] ^ v[3];
}

Word hash_of(const work::HashStrings& work, std::string_view text) {
  using enum work::HashStrings::Function;
  if (work.function == kMurmur) return murmur(text);
  if (work.function == kSip) return sip(text, work.key);
  return text.size() <= 64 ? farm_short(text) : FarmState(text).hash(text);
}

}  // namespace

KernelPtr kernel_for(const work::HashStrings& work) {
  const auto run = [work](const KernelContext& context, int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const Word hash = hash_of(work, context.input<std::string_view>(0)[i]);
      context.output<int64_t>()[i] = static_cast<int64_t>(hash % static_cast<Word>(work.buckets));
    }
  };
  return make_range_kernel(work.count, 20, run);
}

}  // namespace treadle
