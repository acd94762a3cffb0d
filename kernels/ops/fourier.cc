// Fourier transforms over the last one, two or three axes, one axis after another.
#include "kernels/ops/lowering/fourier.h"

#include <algorithm>

#include "graph/base/axes.h"
#include "kernels/ops/families.h"
#include "kernels/ops/lowering/arguments.h"
#include "kernels/ops/lowering/rearrange.h"

namespace treadle {
namespace {

using enum FourierKind;

struct Fft {
  bool is_real() const { return kind == kRealForward || kind == kRealInverse; }

  // As TensorFlow does, it cuts an axis that is too long, and leaves padding to the graph.
  Shape lengths_of(Lowering& op) const {
    const Shape sizes = axes_from(op.input(0).shape(), op.input(0).rank() - axes);
    if (!is_real()) return sizes;
    if (op.input(1).shape() != Shape{axes}) {
      fail("fft_length must have shape [{}], not {}", axes, op.input(1).shape());
    }
    const Shape lengths = resolve_shape(op, op.input(1));
    for (int i = 0; i < axes; ++i) {
      const int64_t least = kind == kRealInverse && i == axes - 1 ? lengths[i] / 2 + 1 : lengths[i];
      if (sizes[i] > 0 && sizes[i] < least) {
        fail("fft_length {} needs {} elements where the input {} has {}", lengths, least,
             op.input(0).shape(), sizes[i]);
      }
    }
    return lengths;
  }

  void lower(Lowering& op) const {
    Value x = op.input(0);
    require_min_rank(x, axes, "the input");
    const DType wanted = kind == kRealForward ? DType::kFloat32 : DType::kComplex64;
    if (x.dtype() != wanted) fail("the input is {}, but must be {}", x.dtype(), wanted);
    const Shape lengths = lengths_of(op);
    const int last = x.rank() - 1;
    if (kind != kRealInverse) x = fourier(op, kind, x, lengths.back());
    const FourierKind outer = kind == kInverse || kind == kRealInverse ? kInverse : kForward;
    for (int i = 0; i < axes - 1; ++i) {
      const int axis = x.rank() - axes + i;
      x = move_axis(op, fourier(op, outer, move_axis(op, x, axis, last), lengths[i]), last, axis);
    }
    op.output(kind == kRealInverse ? fourier(op, kind, x, lengths.back()) : x);
  }

  OpenSizes infer(Inference& op) const {
    OpenSizes sizes = op.sizes(0);
    if (!is_real()) return sizes;
    OpenSizes lengths = op.elements_as_sizes(1);
    if (std::ssize(lengths) != axes || std::ssize(sizes) < axes) throw UnknownRank();
    if (kind == kRealForward && lengths.back() > 0) lengths.back() = lengths.back() / 2 + 1;
    std::ranges::copy(lengths, sizes.end() - axes);
    return sizes;
  }

  FourierKind kind;
  int axes;
};

}  // namespace

template <>
void add_ops<OpFamily::kFourier>(OpTable& table) {
  constexpr std::string_view kComplex = "Tcomplex=complex64 -> Tcomplex=complex64";
  constexpr std::string_view kFromReal = "Treal=float32, int32 -> Tcomplex=complex64";
  constexpr std::string_view kToReal = "Tcomplex=complex64, int32 -> Treal=float32";
  table.add<Fft>("FFT", kComplex, kForward, 1).with(kCpuOnly);
  table.add<Fft>("FFT2D", kComplex, kForward, 2).with(kCpuOnly);
  table.add<Fft>("FFT3D", kComplex, kForward, 3).with(kCpuOnly);
  table.add<Fft>("IFFT", kComplex, kInverse, 1).with(kCpuOnly);
  table.add<Fft>("IFFT2D", kComplex, kInverse, 2).with(kCpuOnly);
  table.add<Fft>("IFFT3D", kComplex, kInverse, 3).with(kCpuOnly);
  table.add<Fft>("RFFT", kFromReal, kRealForward, 1).with(kCpuOnly);
  table.add<Fft>("RFFT2D", kFromReal, kRealForward, 2).with(kCpuOnly);
  table.add<Fft>("RFFT3D", kFromReal, kRealForward, 3).with(kCpuOnly);
  table.add<Fft>("IRFFT", kToReal, kRealInverse, 1).with(kCpuOnly);
  table.add<Fft>("IRFFT2D", kToReal, kRealInverse, 2).with(kCpuOnly);
  table.add<Fft>("IRFFT3D", kToReal, kRealInverse, 3).with(kCpuOnly);
}

}  // namespace treadle
