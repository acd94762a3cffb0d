// CUDA's sine and cosine keep an array in local memory, to reduce large arguments.
// These do that in registers, by Payne and Hanek's method.
#pragma once

#include "cuda/tasks/arithmetic.h"

namespace treadle::cuda {

inline constexpr double kInversePi = 0x1.45f306dc9c883p-2;
inline constexpr double kInversePiRest = -0x1.6b01ec5417056p-56;

// The bits of 1 / pi, from the one that is worth 2^63.
TREADLE_TASK inline uint64_t inverse_pi_bits(int first) {
  static constexpr uint64_t kWords[] = {0,
                                        0x517cc1b727220a94,
                                        0xfe13abe8fa9a6ee0,
                                        0x6db14acc9e21c820,
                                        0xff28b1d5ef5de2b0,
                                        0xdb92371d2126e970,
                                        0x0324977504e8c90e,
                                        0x7f0ef58e5894d39f,
                                        0x74411afa975da242,
                                        0x74ce38135a2fbf20,
                                        0x9cc8eb1cc1a99cfa,
                                        0x4e422fc5defc941d,
                                        0x8ffc4bffef02cc07,
                                        0xf79788c5ad05368f,
                                        0xb69b3f6793e584db,
                                        0xa7a31fb34f2ff516,
                                        0xba93dd63f5f2f8bd,
                                        0x9e839cfbc5294975,
                                        0x35fdafd88fc6ae84,
                                        0x2b0198237e3db5d5};
  const int word = first / 64;
  const int shift = first % 64;
  return kWords[word] << shift | kWords[word + 1] >> 1 >> (63 - shift);
}

TREADLE_TASK inline uint64_t high_product(uint64_t a, uint64_t b) {
#ifdef __CUDACC__
  return __umul64hi(a, b);
#else
  return static_cast<uint64_t>(static_cast<__uint128_t>(a) * b >> 64);
#endif
}

template <class T>
TREADLE_TASK T sine_of_pi_times(T x) {
#ifdef __CUDACC__
  return sinpi(x);
#else
  return static_cast<T>(sin(M_PI * x));
#endif
}

// The sine of |x| and that many quarter turns.
TREADLE_TASK inline double turned_sine(double x, uint64_t quarters) {
  x = fabs(x);
  if (x - x != 0) return x - x;
  if (x < 1) return sine_of_pi_times(quarters == 0 ? x * kInversePi : 0.5 - x * kInversePi);
  // x is an integer of 53 bits times a power of two. The bits of 1 / pi above `first` only add
  // whole turns to their product, and those far below it add nothing that a double could hold.
  const auto bits = bits_as<uint64_t>(x);
  const uint64_t integer = bits << 12 >> 12 | uint64_t{1} << 52;
  const int first = static_cast<int>(bits >> 52) - 1075 + 63;
  const uint64_t middle = inverse_pi_bits(first + 64);
  const uint64_t carried = high_product(integer, inverse_pi_bits(first + 128));
  const uint64_t low = integer * middle + carried;
  const uint64_t high = integer * inverse_pi_bits(first) + high_product(integer, middle) +
                        (low < carried ? 1 : 0) + (quarters << 62);
  // The top bit is worth half a turn. What lies below it is taken as a signed number.
  const auto fraction = static_cast<int64_t>(high << 1 | low >> 63);
  const double rest = static_cast<double>(fraction) +
                      static_cast<double>(low << 1 >> 32) * 0x1p-32 +
                      static_cast<double>(low << 33 >> 32) * 0x1p-64;
  const bool is_odd = (high + (uint64_t{1} << 62)) >> 63 != 0;
  return sine_of_pi_times(rest * (is_odd ? -0x1p-64 : 0x1p-64));
}

// For all but the largest floats, 1 / pi in two doubles is enough.
TREADLE_TASK inline float turned_sine(float x, uint64_t quarters) {
  const double size = fabsf(x);
  if (!(size < 0x1p30)) return static_cast<float>(turned_sine(size, quarters));
  const double shift = quarters == 0 ? 0 : 0.5;
  const double halves = rint(fma(size, kInversePi, shift));
  const auto rest =
      static_cast<float>(fma(size, kInversePiRest, fma(size, kInversePi, shift - halves)));
  return sine_of_pi_times(static_cast<int>(halves) % 2 == 0 ? rest : -rest);
}

template <class T>
TREADLE_TASK T sine(T x) {
  return x == 0 ? x : x < 0 ? -turned_sine(x, 0) : turned_sine(x, 0);
}
template <class T>
TREADLE_TASK T cosine(T x) {
  return turned_sine(x, 1);
}

}  // namespace treadle::cuda
