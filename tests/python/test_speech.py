"""Over long speech, streaming models do not drift from ONNX Runtime. Each side has its own state."""

import itertools

import numpy as np
import pytest

import ferrule
from real_models import folder_case
from speech import RATE, speech, windows
from support import available, reference_session, run_reference

CALLS = 10_000
CALLS_IN_CHUNK = 100
TOLERANCE = 1e-3


def spectra(length, hop, window=1.0):
    return np.fft.rfft(windows(speech(CALLS * hop), length, hop) * window)


def silero_vad_feeds():
    for frame in windows(speech(CALLS * 512), 576, 512):
        yield {"input": frame[None], "sr": np.array(RATE)}


def nam_lstm_feeds():
    for frame in windows(speech(CALLS * 128), 128, 128):
        yield {"x": frame}


def dtln_feeds():
    for frame in np.abs(spectra(512, 128)).astype(np.float32):
        yield {"input_2": frame[None, None]}


def gtcrn_feeds():
    for frame in spectra(512, 256, np.sqrt(np.hanning(513)[:-1])).astype(np.complex64):
        yield {"mix": frame.view(np.float32).reshape(1, 257, 1, 2)}


def erb_band_edges(bins=481, bands=32, hertz_in_bin=50):
    """Evenly spaced on the scale of equivalent rectangular bandwidths, and at least two bins apart."""
    knee = 24.7 * 9.265
    edges = [0]
    for level in np.linspace(0, np.log1p((bins - 1) * hertz_in_bin / knee), bands + 1)[1:-1]:
        edges.append(max(round(knee * np.expm1(level) / hertz_in_bin), edges[-1] + 2))
    return np.array([*edges, bins])


def running_mean(frames, first):
    """With a time constant of 100 frames."""
    means = np.empty_like(frames)
    for i, frame in enumerate(frames):
        first = means[i] = 0.99 * first + 0.01 * frame
    return means


def deep_filter_feeds():
    """DeepFilterNet's features, through its encoder. It takes 20 ms windows at 48 kHz, whose spectrum is that
    of 20 ms at 16 kHz with nothing above 8 kHz."""
    # It only makes inputs, so it need not be an oracle.
    encoder = reference_session(available(folder_case, "dfn3_enc").path, optimise=True)
    vorbis_window = np.sin(np.pi / 2 * np.sin(np.pi * (np.arange(320) + 0.5) / 320) ** 2)
    spectrum = np.pad(spectra(320, 160, vorbis_window) / 320, [(0, 0), (0, 320)])
    edges = erb_band_edges()
    power = np.add.reduceat(np.abs(spectrum) ** 2, edges[:-1], axis=1) / np.diff(edges)
    decibels = 10 * np.log10(power + 1e-10)
    erb = (decibels - running_mean(decibels, np.linspace(-60, -90, 32))) / 40
    low = spectrum[:, :96] / np.sqrt(running_mean(np.abs(spectrum[:, :96]), np.linspace(1e-3, 1e-4, 96)))
    features = {"feat_erb": erb[None, None], "feat_spec": np.stack([low.real, low.imag])[None]}
    for start in range(0, CALLS, CALLS_IN_CHUNK):
        chunk = {
            name: x[:, :, start : start + CALLS_IN_CHUNK].astype(np.float32) for name, x in features.items()
        }
        encoded = run_reference(encoder, chunk)
        for i in range(CALLS_IN_CHUNK):
            skips = {name: encoded[name][:, :, i : i + 1] for name in ("e0", "e1", "e2", "e3")}
            yield skips | {"emb": encoded["emb"][:, i : i + 1]}


FEEDS = {
    "dfn3_erb_dec": deep_filter_feeds,
    "dtln_1": dtln_feeds,
    "gtcrn": gtcrn_feeds,
    "nam_lstm": nam_lstm_feeds,
    "silero_vad": silero_vad_feeds,
}


def errors_by_call(got, expected):
    """For lists of one value, a call each."""
    got, expected = np.array(got), np.array(expected)
    assert got.shape == expected.shape
    axes = tuple(range(1, got.ndim))
    return abs(got - expected).max(axes) / (1 + abs(expected).max(axes))


@pytest.mark.parametrize("name", FEEDS)
def test_outputs_and_state_stay_close(name):
    case = available(folder_case, name)
    instance = ferrule.compile(case.path, shapes=case.shapes, state=case.state).instance()
    session = reference_session(case.path)
    names = [output.name for output in session.get_outputs()]
    state = {into: np.zeros(case.shapes[into], np.float32) for into in case.state.values()}
    errors, levels, feeds = {key: [] for key in names}, [], FEEDS[name]()
    while chunk := list(itertools.islice(feeds, CALLS_IN_CHUNK)):
        expected, got = [], []
        for inputs in chunk:
            expected.append(dict(zip(names, session.run(names, inputs | state), strict=True)))
            state = {into: expected[-1][source] for source, into in case.state.items()}
        for inputs in chunk:
            outputs, own_state = instance.run(inputs), dict(instance.state)
            got.append(outputs | {source: own_state[into] for source, into in case.state.items()})
        for key in names:
            errors[key].extend(errors_by_call([each[key] for each in got], [each[key] for each in expected]))
        levels.extend(abs(np.array([each[names[0]] for each in expected])).reshape(len(chunk), -1).mean(1))
    print(name, ", ".join(f"{key} {np.max(errors[key]):.1e}" for key in names))
    assert len(levels) == CALLS
    assert np.ptp(levels) > 50 * TOLERANCE, "the model hardly responds, so agreeing would prove little"
    for key in names:
        assert np.max(errors[key]) <= TOLERANCE, f"{key}, in call {np.argmax(errors[key])}"
