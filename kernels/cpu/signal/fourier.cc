// Transforms are those of Eigen's KISS FFT, in float64, so that quiet bins keep their digits.
#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>
#include <numbers>
#include <optional>
#include <unsupported/Eigen/FFT>
#include <vector>

#include "kernels/cpu/base/kernel_for.h"

namespace treadle {
namespace {

using Wide = std::complex<double>;

Wide turn(int64_t numerator, int64_t denominator) {
  return std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(numerator) /
                             static_cast<double>(denominator));
}

// A forward transform of any size. The library is given only sizes with no factor above 5: for
// others its time is quadratic, and it writes to a buffer that threads would share. Those become a
// convolution with a chirp, by Bluestein's method.
class Transform {
 public:
  // The size that the library is given.
  static int64_t inner_size(int64_t size) {
    int64_t rest = size;
    for (const int factor : {2, 3, 5}) {
      while (rest % factor == 0) rest /= factor;
    }
    return rest == 1 ? size : static_cast<int64_t>(std::bit_ceil<uint64_t>(2 * size - 1));
  }

  explicit Transform(int64_t size) : size_(size), inner_(inner_size(size)) {
    std::vector<Wide> filter(inner_);
    chirp_.resize(inner_ == size ? 0 : size);
    for (int64_t i = 0; i < std::ssize(chirp_); ++i) {
      chirp_[i] = turn(i * i % (2 * size), 2 * size);
      filter[i] = filter[(inner_ - i) % inner_] =
          std::conj(chirp_[i]) / static_cast<double>(inner_);
    }
    // The first transform makes the library's plan, which later ones only read.
    std::vector<Wide> response(inner_);
    if (size > 1) fft_.fwd(response.data(), filter.data(), inner_);
    if (inner_ != size) response_ = std::move(response);
  }

  // Both have room for inner_size() elements, and `in` is overwritten.
  void operator()(Wide* in, Wide* out) const {
    if (size_ == 1) return static_cast<void>(*out = *in);
    if (inner_ == size_) return fft_.fwd(out, in, inner_);
    for (int64_t i = 0; i < inner_; ++i) in[i] = i < size_ ? in[i] * chirp_[i] : 0;
    fft_.fwd(out, in, inner_);
    // The inverse is the transform of the conjugate, conjugated.
    for (int64_t i = 0; i < inner_; ++i) in[i] = std::conj(out[i] * response_[i]);
    fft_.fwd(out, in, inner_);
    for (int64_t i = 0; i < size_; ++i) out[i] = std::conj(out[i]) * chirp_[i];
  }

 private:
  int64_t size_;
  int64_t inner_;
  mutable Eigen::FFT<double> fft_;
  std::vector<Wide> chirp_;
  std::vector<Wide> response_;
};

Complex64 narrow(Wide z) { return {static_cast<float>(z.real()), static_cast<float>(z.imag())}; }

class Fourier final : public Kernel {
 public:
  explicit Fourier(const work::Fourier& work)
      : work_(work),
        paired_(work.real && !work.inverse && work.length % 2 == 0),
        size_(paired_ ? work.length / 2 : work.length),
        room_(Transform::inner_size(size_)),
        present_(std::min(work.given, work.read())) {}

  KernelTraits traits() const override {
    return {.cost = row_cost() * static_cast<double>(work_.rows),
            .table_bytes = (room_ == size_ ? 2 : 4) * room_ * sizeof(Wide)};
  }

  void prepare(Preparation& preparation) override {
    transform_.emplace(size_);
    twiddles_.resize(paired_ ? size_ / 2 + 1 : 0);
    for (int64_t k = 0; Wide & twiddle : twiddles_) {
      twiddle = turn(k++, work_.length) * Wide(0, -0.5);
    }
    if (is_long()) preparation.reserve_scratch(2 * room_ * sizeof(Wide));
  }

  void run(const KernelContext& context) const override {
    // Long rows take turns in the step's scratch, which counts against the memory limit.
    const int64_t grain = is_long() ? work_.rows : grain_for(row_cost());
    context.parallel_for(ceil_div(work_.rows, grain), [&](int64_t piece, Worker& worker) {
      Wide* in = is_long() ? context.scratch<Wide>() : worker.scratch<Wide>(2 * room_);
      for (int64_t row = piece * grain; row < std::min(work_.rows, (piece + 1) * grain); ++row) {
        load(context, row, in);
        (*transform_)(in, in + room_);
        store(context, row, in + room_);
      }
    });
  }

 private:
  bool is_long() const { return room_ > 65536; }

  double row_cost() const {
    const auto room = static_cast<double>(room_);
    return 20 + (room_ == size_ ? 1 : 2) * room * (2 + std::log2(room));
  }

  // For an inverse it takes the conjugates, and store() takes those of the results.
  void load(const KernelContext& context, int64_t row, Wide* to) const {
    if (work_.real && !work_.inverse) {
      const float* from = context.input<float>(0) + row * work_.given;
      if (!paired_) {
        return static_cast<void>(std::fill(std::copy_n(from, present_, to), to + size_, 0));
      }
      auto* parts = reinterpret_cast<double*>(to);
      return std::fill(std::copy_n(from, present_, parts), parts + work_.length, 0);
    }
    const Complex64* from = context.input<Complex64>(0) + row * work_.given;
    const double sign = work_.inverse ? -1 : 1;
    for (int64_t i = 0; i < present_; ++i) to[i] = {from[i].real, sign * from[i].imag};
    std::fill(to + present_, to + work_.read(), 0);
    for (int64_t i = work_.read(); i < size_; ++i) to[i] = std::conj(to[size_ - i]);
  }

  void store(const KernelContext& context, int64_t row, const Wide* from) const {
    const int64_t count = work_.written();
    const double scale = 1 / static_cast<double>(work_.length);
    if (work_.real && work_.inverse) {
      float* to = context.output<float>() + row * count;
      for (int64_t i = 0; i < count; ++i) to[i] = static_cast<float>(from[i].real() * scale);
      return;
    }
    Complex64* to = context.output<Complex64>() + row * count;
    if (paired_) return separate(from, to);
    for (int64_t i = 0; i < count; ++i) {
      to[i] = narrow(work_.inverse ? std::conj(from[i]) * scale : from[i]);
    }
    if (work_.real) to[0].imag = 0;
  }

  // The even samples went in as real parts and the odd ones as imaginary parts. Their spectra are
  // the symmetric and the antisymmetric part of the result.
  void separate(const Wide* from, Complex64* to) const {
    to[0] = narrow(from[0].real() + from[0].imag());
    to[size_] = narrow(from[0].real() - from[0].imag());
    for (int64_t k = 1; 2 * k <= size_; ++k) {
      const Wide mirror = std::conj(from[size_ - k]);
      const Wide even = (from[k] + mirror) * 0.5;
      const Wide odd = (from[k] - mirror) * twiddles_[k];
      to[k] = narrow(even + odd);
      to[size_ - k] = narrow(std::conj(even - odd));
    }
  }

  work::Fourier work_;
  bool paired_;  // two real samples make one complex number, which halves the transform
  int64_t size_;
  int64_t room_;
  int64_t present_;
  std::optional<Transform> transform_;
  std::vector<Wide> twiddles_;
};

}  // namespace

KernelPtr kernel_for(const work::Fourier& work) { return std::make_unique<Fourier>(work); }

}  // namespace treadle
