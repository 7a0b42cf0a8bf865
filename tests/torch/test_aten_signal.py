"""Fourier transforms, window functions and complex tensors, against torch."""

import pytest
import torch
from torch import nn

import ferrule
from exported_support import Function, check_both_routes
from operator_harness import Case, assert_same, aten, each_case, integers, normal, size, varying


def as_real(z):
    return aten.view_as_real.default(z)


def as_complex(x):
    return aten.view_as_complex.default(x)


def through(op, *args, takes_complex=True, gives_complex=True):
    """Calls `op` on a first argument that is real, or whose last axis holds the parts."""

    def call(x, *rest):
        y = op(as_complex(x) if takes_complex else x, *rest)
        return as_real(y) if gives_complex else y

    call.__name__ = op.name() if hasattr(op, "name") else op.__name__
    first, *rest = args
    return Case(call, varying(first, *range(first.dim() - takes_complex)), *rest)


def from_real(op, *args):
    return through(op, *args, takes_complex=False)


def to_real(op, *args):
    return through(op, *args, gives_complex=False)


X, Z = normal(3, 5, 8), normal(3, 5, 7, 2)
AUDIO, HANN = normal(3, 100), torch.hann_window(16)
SPECTROGRAM = normal(3, 9, 11, 2)

TRANSFORMS = [
    *(
        case
        for options in [(), (6, 1, "ortho"), (11, -1, "forward")]
        for case in [
            from_real(aten.fft_rfft.default, X, *options),
            to_real(aten.fft_irfft.default, Z, *options),
            through(aten.fft_fft.default, Z, *options),
            through(aten.fft_ifft.default, Z, *options),
        ]
    ),
    from_real(aten.fft_fft.default, integers(3, 5)),
    from_real(aten.fft_rfft.default, X.double()),
    from_real(aten.fft_rfft2.default, X, None, [-2, -1], "ortho"),
    to_real(aten.fft_irfft2.default, Z, [4, 13]),
    through(aten.fft_fft2.default, Z),
    through(aten.fft_ifft2.default, Z, [-1, 4], [2, 0]),
    through(aten.fft_fftn.default, Z),
    through(aten.fft_ifftn.default, Z, [4, 9]),
    from_real(aten.fft_rfftn.default, X, None, [2, 0]),
    to_real(aten.fft_irfftn.default, Z),
    from_real(aten._fft_r2c.default, X, [1, 2], 1, True),
    from_real(aten._fft_r2c.default, X, [2], 0, False),
    to_real(aten._fft_c2r.default, Z, [2], 2, 13),
    through(aten._fft_c2c.default, Z, [0, 1], 0, False),
    through(aten.fft_fftshift.default, Z, [1]),
    Case(aten.fft_ifftshift.default, X),
    Case(aten.fft_fftfreq.default, size(7), 0.5),
    Case(aten.fft_rfftfreq.default, 8),
    from_real(aten.stft.default, AUDIO, 16, 4, 16, HANN, False, None, True),
    Case(aten.stft.default, AUDIO[0], 15, None, 9, None, True, False, False),
    through(aten.stft.default, normal(40, 2), 16, 5, None, HANN),
    *(
        from_real(aten.stft.center, AUDIO, 21, 7, 16, HANN, True, mode, False, True, True)
        for mode in ("reflect", "constant", "replicate", "circular")
    ),
    to_real(aten.istft.default, SPECTROGRAM, 16, 4, 16, HANN),
    to_real(aten.istft.default, SPECTROGRAM[0], 17, 5, 16, HANN, True, True, None, 47),
    to_real(aten.istft.default, SPECTROGRAM, 16, None, None, None, False, False, True, 70),
    to_real(aten.istft.default, SPECTROGRAM, 9, 3),
    through(aten.istft.default, SPECTROGRAM, 9, 3, None, None, True, False, False, None, True),
]

WINDOWS = [
    *(
        case
        for op in (
            aten.hann_window,
            aten.hamming_window,
            aten.blackman_window,
            aten.bartlett_window,
            aten.kaiser_window,
        )
        for case in [
            Case(op.default, size(8)),
            Case(op.periodic, 9, False, dtype=torch.float64),
            Case(op.periodic, 1, False).only("fixed"),
            Case(op.default, 0).only("fixed"),
        ]
    ),
    Case(aten.hamming_window.periodic_alpha, 8, True, 0.6),
    Case(aten.hamming_window.periodic_alpha_beta, 8, False, 0.6, 0.3),
    Case(aten.kaiser_window.beta, 12, False, 40.0),
]


def arithmetic(z, x):
    w = aten.polar.default(aten.abs.default(x), x)
    y = aten.div.Tensor(aten.mul.Tensor(z, w), aten.add.Tensor(aten.exp.default(w), 4))
    return aten.sub.Tensor(x, aten.mul.Tensor(x, aten.pow.Tensor_Scalar(aten.div.Tensor(y, 3), 2)))


def movement(z, x):
    parts = aten.split.Tensor(aten.transpose.int(z, 0, 2), 1, 1)
    joined = aten.cat.default([parts[1], aten.complex.default(x, x), x], 1)
    return aten.constant_pad_nd.default(aten.sum.dim_IntList(joined, [0]), [1, 2], 3)


def product(z):
    return aten.matmul.default(z, aten.resolve_conj.default(aten.conj.default(aten.transpose.int(z, 1, 2))))


def changes_in_place(z):
    y = aten.clone.default(z)
    aten.fill_.Scalar(aten.slice.Tensor(y, 1, 0, 2), 1)
    aten.mul_.Tensor(aten.select.int(y, 0, 1), aten.select.int(z, 0, 0))
    aten.neg_.default(aten.imag.default(y))
    return y


COMPLEX = [
    through(arithmetic, Z, normal(5, 7)),
    through(movement, Z, normal(7, 4, 3)).only("fixed", "constant"),
    through(product, Z),
    to_real(lambda z: aten.angle.default(aten._conj.default(z)), Z),
    through(changes_in_place, Z),
    *(to_real(op.default, Z) for op in (aten.abs, aten.angle, aten.real, aten.imag)),
    *(through(op.default, Z) for op in (aten.conj_physical, aten._conj_physical)),
    *(Case(op.default, X) for op in (aten.angle, aten.real, aten.conj, aten._conj_physical)),
]


@each_case(TRANSFORMS + WINDOWS + COMPLEX)
def test_agrees_with_torch(case):
    case.check()


def test_other_uses_of_a_complex_tensor_are_refused():
    through(aten.sin.default, Z).check_refused("view_as_real")


def test_a_write_through_the_real_view_of_a_complex_tensor_is_refused():
    def write(x):
        z = aten.fft_fft.default(x)
        aten.mul_.Tensor(as_real(z), 2)
        return aten.abs.default(z)

    Case(write, X).check_refused("changed in place")


def test_the_real_view_of_a_complex_tensor_has_no_known_strides():
    def strided(x):
        return aten.as_strided.default(aten.select.int(as_real(aten.fft_fft.default(x)), -1, 1), [2], [1])

    Case(strided, X).check_refused("strides|place in memory")


def test_windows_that_leave_gaps_cannot_be_inverted():
    to_real(aten.istft.default, SPECTROGRAM, 16, 16, 16, HANN).check_refused("uncovered")


class Denoiser(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Conv1d(9, 9, 1)

    def forward(self, audio):
        window = torch.hann_window(16)
        spectrum = torch.stft(audio, 16, 4, window=window, return_complex=True)
        cleaned = spectrum.abs() * self.gain(spectrum.abs()).sigmoid() * torch.exp(1j * spectrum.angle())
        return torch.istft(cleaned, 16, 4, window=window)


def test_a_module_goes_to_a_spectrogram_and_back(folder):
    module = Denoiser()
    exported = torch.export.export(module, (AUDIO,))
    torch.export.save(exported, folder / "m.pt2")
    for source in (exported, folder / "m.pt2"):
        assert_same(ferrule.compile(source).instance().run([AUDIO.numpy()])["output"], module(AUDIO))


def rotated(m, x):
    pairs = torch.view_as_complex(x.unflatten(-1, (-1, 2)))
    return torch.view_as_real(pairs * m.turns.T[1 : 1 + x.shape[0]])


def mixed_modes(m, x):
    modes = torch.zeros(x.shape[0], 5, dtype=torch.complex64)
    modes[:, :4] = torch.einsum("bi,ij->bj", torch.fft.rfft(x)[:, :4], m.turns[:, 2:6])
    return torch.fft.irfft(modes)


def converted(m, x):
    wide = x.to(torch.complex128) * m.turns[0].to(torch.complex128)
    narrow = wide.to(torch.complex64) + m.turns.new_ones(8) + x.type_as(m.turns) + torch.ones_like(m.turns[0])
    return torch.view_as_real(narrow), wide.abs(), torch.zeros_like(narrow, dtype=torch.int32)


@pytest.mark.parametrize("function", [rotated, mixed_modes, converted])
def test_complex_weights_and_types(function):
    module = Function(function, turns=torch.complex(normal(4, 8), normal(4, 8, seed=1)))
    check_both_routes(module, (normal(3, 8),))
