#include <complex>
#include <numbers>

#include "tests/support/ops.h"
#include "tests/support/verifying.h"

namespace treadle::test {
namespace {

using testing::HasSubstr;

Tensor naive_transform(const Tensor& signal) {
  const int64_t size = signal.elements();
  Tensor spectrum = Tensor::uninitialized(DType::kComplex64, {size});
  for (int64_t k = 0; Complex64 & bin : spectrum.values<Complex64>()) {
    std::complex<double> sum;
    for (int64_t i = 0; const float sample : signal.values<float>()) {
      const double turns = static_cast<double>(i++ * k) / static_cast<double>(size);
      sum += double{sample} * std::polar(1.0, -2 * std::numbers::pi * turns);
    }
    bin = {static_cast<float>(sum.real()), static_cast<float>(sum.imag())};
    ++k;
  }
  return spectrum;
}

TEST(Fourier, FollowsTheDefinitionAtAnyLength) {
  std::mt19937 random(1);
  for (const int32_t size : {1, 2, 3, 4, 7, 14, 30, 64, 97, 202}) {
    const Tensor signal = random_tensor(random, DType::kFloat32, {size});
    const Tensor wide = run_op("Cast", {signal}, {{"DstT", DType::kComplex64}});
    const Tensor spectrum = naive_transform(signal);
    const Tensor half = spectrum.part({size / 2 + 1});
    EXPECT_TRUE(near(run_op("FFT", {wide}), spectrum)) << size;
    EXPECT_TRUE(near(run_op("IFFT", {spectrum}), wide)) << size;
    EXPECT_TRUE(near(run_op("RFFT", {signal, ints({size})}), half)) << size;
    EXPECT_TRUE(near(run_op("IRFFT", {half, ints({size})}), signal)) << size;
  }
}

TEST(Fourier, ALongPrimeLengthGoesThereAndBack) {
  std::mt19937 random(2);
  const Tensor signal = random_tensor(random, DType::kFloat32, {2, 40009});
  EXPECT_TRUE(
      near(run_op("IRFFT", {run_op("RFFT", {signal, ints({40009})}), ints({40009})}), signal));
}

TEST(Fourier, TakesSeveralAxes) {
  const Tensor image = floats({1, 2, 2}, {1, 2, 3, 5});
  const Tensor wide = run_op("Cast", {image}, {{"DstT", DType::kComplex64}});
  const Tensor spectrum = complexes({1, 2, 2}, {{11, 0}, {-3, 0}, {-5, 0}, {1, 0}});
  for (const auto& [axes, lengths] :
       {std::pair<std::string, Tensor>{"2D", ints({2, 2})}, {"3D", ints({1, 2, 2})}}) {
    EXPECT_TRUE(near(run_op("FFT" + axes, {wide}), spectrum));
    EXPECT_TRUE(near(run_op("IFFT" + axes, {spectrum}), wide));
    EXPECT_TRUE(near(run_op("RFFT" + axes, {image, lengths}), spectrum));
    EXPECT_TRUE(near(run_op("IRFFT" + axes, {spectrum, lengths}), image));
  }
}

TEST(Fourier, CutsALongInputAndRefusesAShortOne) {
  const Tensor signal = floats({3}, {1, 2, 100});
  EXPECT_TRUE(near(run_op("RFFT", {signal, ints({2})}), complexes({2}, {{3, 0}, {-1, 0}})));
  EXPECT_THAT(error_of("RFFT", {signal, ints({4})}), HasSubstr("needs 4 elements"));
}

TEST(Complex, NumbersAreSummedAndMultipliedAsMatrices) {
  const Tensor z = complexes({1, 2}, {{1, 2}, {3, -4}});
  EXPECT_TRUE(identical(run_op("Sum", {z, number(1)}), complexes({1}, {{4, -2}})));
  EXPECT_TRUE(identical(run_op("Mean", {z, number(1)}), complexes({1}, {{2, -1}})));
  EXPECT_TRUE(identical(run_op("MatMul", {z, z}, {{"transpose_b", true}}),
                        complexes({1, 1}, {{-10, -20}})));
  EXPECT_TRUE(
      identical(run_op("BatchMatMulV2", {z, z}, {{"adj_y", true}}), complexes({1, 1}, {{30, 0}})));
  EXPECT_TRUE(near(run_op("DivNoNan", {z, complexes({2}, {{0, 1}, {0, 0}})}),
                   complexes({1, 2}, {{2, -1}, {0, 0}})));
}

TEST(Complex, NumbersAreMadeTakenApartAndMultiplied) {
  const Tensor z = run_op("Complex", {floats({2}, {3, 0}), floats({2}, {4, -2})});
  EXPECT_TRUE(identical(run_op("Real", {z}), floats({2}, {3, 0})));
  EXPECT_TRUE(identical(run_op("Imag", {z}), floats({2}, {4, -2})));
  EXPECT_TRUE(identical(run_op("ComplexAbs", {z}), floats({2}, {5, 2})));
  EXPECT_TRUE(near(run_op("Angle", {z}), floats({2}, {0.9272952F, -1.5707963F})));
  EXPECT_TRUE(near(run_op("Mul", {z, run_op("Conj", {z})}), complexes({2}, {{25, 0}, {4, 0}})));
  EXPECT_THAT(error_of("Maximum", {z, z}), HasSubstr("complex64"));
}

// Two channels at 8000 Hz, with the samples (0.5, -1) and (0.25, 0), after a chunk of odd size.
std::string stereo_file() {
  using std::string_literals::operator""s;
  return "RIFF\0\0\0\0WAVEJUNK\1\0\0\0x\0fmt \x10\0\0\0\1\0\2\0\x40\x1f\0\0\0\x7d\0\0\4\0\x10\0"
         "data\x08\0\0\0\0\x40\0\x80\0\x20\0\0"s;
}

std::vector<Tensor> decode(std::string_view file, const Attrs& attributes = {}) {
  GraphBuilder b;
  b.add("y", "DecodeWav", {b.constant(Tensor::scalar(file))}, attributes);
  return verifying_session(b.build(), {}).run({"y:0", "y:1"}, {});
}

TEST(DecodeWav, PadsWithSilenceAndRepeatsTheLastChannel) {
  const auto whole = decode(stereo_file());
  EXPECT_TRUE(identical(whole[0], floats({2, 2}, {0.5F, -1, 0.25F, 0})));
  EXPECT_TRUE(identical(whole[1], number(8000)));
  EXPECT_TRUE(identical(
      decode(stereo_file(), {{"desired_samples", int64_t{3}}, {"desired_channels", int64_t{3}}})[0],
      floats({3, 3}, {0.5F, -1, -1, 0.25F, 0, 0, 0, 0, 0})));
}

TEST(DecodeWav, SaysWhatIsWrongWithAFile) {
  const std::string file = stereo_file();
  for (size_t size = 0; size < file.size(); ++size) {
    EXPECT_THAT(error_of([&] { decode(file.substr(0, size)); }),
                HasSubstr(size < 12 ? "no WAV file" : "cut short"));
  }
  const auto with = [&](size_t at, char byte) {
    return error_of([&] { decode(std::string(file).replace(at, 1, 1, byte)); });
  };
  EXPECT_THAT(with(44, 8), HasSubstr("8-bit samples"));
  EXPECT_THAT(with(32, 0), HasSubstr("no channel"));
  EXPECT_THAT(with(42, 3), HasSubstr("damaged"));
  EXPECT_THAT(with(22, 'x'), HasSubstr("no format"));
}

TEST(AudioSpectrogram, TransformsEachWholeWindowOfEachChannel) {
  const Attrs frames{{"window_size", int64_t{4}}, {"stride", int64_t{2}}};
  EXPECT_TRUE(
      near(run_op("AudioSpectrogram", {floats({5, 2}, {1, 0, 1, 0, 1, 3, 1, 0, 9, 9})}, frames),
           floats({2, 1, 3}, {2, 1, 0, 3, 3, 3})));
  EXPECT_EQ(run_op("AudioSpectrogram", {floats({1, 1}, {1})}, frames).shape(), (Shape{1, 0, 3}));
}

TEST(Mfcc, GivesTensorFlowsValues) {
  Tensor power = Tensor::uninitialized(DType::kFloat32, {1, 1, 33});
  for (float next = 1; float& bin : power.values<float>()) bin = next++;
  const Attrs sizes{{"filterbank_channel_count", int64_t{5}},
                    {"dct_coefficient_count", int64_t{3}}};
  EXPECT_TRUE(near(run_op("Mfcc", {power, number(8000)}, sizes),
                   floats({1, 1, 3}, {8.431617F, -1.741168F, -0.07841329F})));
  EXPECT_THAT(error_of("Mfcc", {power, number(0)}, sizes), HasSubstr("sample rate"));
}

}  // namespace
}  // namespace treadle::test
