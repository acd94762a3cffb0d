"""Complex numbers, Fourier transforms and audio."""

import io
import wave

import tensorflow as tf

from .draw import Draw, Shape, Tensor, generates, op
from .elementwise import operand_shapes


def numbers(d: Draw, shape: Shape) -> Tensor:
    return d.operand(d.values(shape, "float32") + 1j * d.values(shape, "float32"), "complex64")


@generates("Real Imag ComplexAbs Angle Conj Complex")
def parts(d: Draw, name: str) -> Tensor:
    d.rounds()
    if name == "Complex":
        return op(name, *(d.tensor(shape) for shape in operand_shapes(d, 2)))
    return op(name, numbers(d, d.shape()))


@generates("complex", weight=3)
def arithmetic(d: Draw, _: str) -> Tensor:
    d.rounds(floor=1)
    a, b = (numbers(d, shape) for shape in operand_shapes(d, 2))
    name = d.pick(["AddV2", "Sub", "Mul", "RealDiv", "Equal", "Exp", "Log", "Sqrt", "Neg", "Cast"])
    if name == "Cast":
        return [
            op(name, a, d.pick([tf.float32, tf.float64])),
            op(name, d.tensor([3]), tf.complex64),
        ]
    return op(name, a) if name in ("Exp", "Log", "Sqrt", "Neg") else op(name, a, b)


@generates("FFT FFT2D FFT3D IFFT IFFT2D IFFT3D RFFT2D RFFT3D IRFFT2D IRFFT3D")
@generates("RFFT IRFFT", weight=2)
def transform(d: Draw, name: str) -> Tensor:
    d.sums()
    axes = int(name[-2]) if name.endswith("D") else 1
    lengths = [
        *d.several(axes - 1, 1, 7),
        d.pick([1, 2, 3, 4, 7, 14, 15, 16, 22, 60, 97, 256, 400]),
    ]
    batch = d.shape(0, 2, empty=False)
    if "RFFT" not in name:
        return op(name, numbers(d, [*batch, *lengths]))
    sizes = [*lengths[:-1], lengths[-1] // 2 + 1] if name.startswith("I") else lengths
    shape = [*batch, *(size + d.pick([0, 0, 3]) for size in sizes)]
    x = numbers(d, shape) if name.startswith("I") else d.tensor(shape)
    return op(name, x, d.index(lengths, "int32"))


@generates("signal", weight=2)
def signal_library(d: Draw, _: str) -> Tensor:
    """What tf.signal makes of its functions."""
    d.sums()
    x = d.operand(d.values([d.between(1, 2), d.between(64, 200)], "float32"), shaped=True)
    frame, step = d.pick([16, 25, 64]), d.pick([4, 10, 16])
    spectra = tf.signal.stft(x, frame, step, pad_end=d.flip())
    match d.between(0, 3):
        case 0:
            return tf.signal.inverse_stft(spectra, frame, step)
        case 1:
            return tf.signal.dct(x, d.pick([2, 3]), norm=d.pick([None, "ortho"]))
        case 2:
            bands = tf.signal.linear_to_mel_weight_matrix(4, spectra.shape[-1])
            logs = tf.math.log(tf.tensordot(tf.abs(spectra), bands, 1) + 1)
            return tf.signal.mfccs_from_log_mel_spectrograms(logs)
        case _:
            return spectra


@generates("DecodeWav")
def decode(d: Draw, name: str) -> Tensor:
    channels = d.between(1, 3)
    with wave.open(file := io.BytesIO(), "wb") as writer:
        writer.setparams((channels, 2, d.pick([8000, 44100]), 0, "NONE", ""))
        writer.writeframes(d.values([d.pick([0, 1, 50]), channels], "int16", edges=True).tobytes())
    return op(name, file.getvalue(), d.pick([-1, 1, 2, 4]), d.pick([-1, 0, 20, 80]))


@generates("AudioSpectrogram Mfcc", weight=2)
def features(d: Draw, name: str) -> Tensor:
    d.sums()
    audio = d.tensor([d.pick([10, 700, 1500]), d.between(1, 2)])
    window = d.pick([2, 3, 64, 100, 480])
    squared = name == "Mfcc" or d.flip()
    power = op("AudioSpectrogram", audio, window, d.pick([16, 160, 600]), squared)
    if name != "Mfcc":
        return power
    rate = d.index(d.pick([8000, 16000, 44100]), "int32")
    limits = [d.pick([4000.0, 7600.0]), d.pick([20.0, 0.0, 300.0])]
    return op(name, power, rate, *limits, d.pick([13, 40]), d.pick([1, 10, 13]))


@generates("ConjugateTranspose")
def adjoint(d: Draw, name: str) -> Tensor:
    shape = d.shape(2, 3)
    z = op("Complex", d.tensor(shape), d.tensor(shape))
    turned = op(name, z, d.index(d.shuffled(len(shape))))
    return [op("Real", turned), op("Imag", turned)]
