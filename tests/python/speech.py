"""Recorded speech, from Debian's pocketsphinx-testdata."""

import functools
import wave
from pathlib import Path

import numpy as np
import pytest

RATE = 16000
FOLDER = Path("/usr/share/pocketsphinx/test/data")


@functools.cache
def recordings():
    parts = []
    for path in sorted([*FOLDER.glob("librivox/*.wav"), *FOLDER.glob("cards/*.wav")]):
        with wave.open(str(path)) as file:
            assert (file.getframerate(), file.getnchannels(), file.getsampwidth()) == (RATE, 1, 2)
            parts.append(np.frombuffer(file.readframes(file.getnframes()), "<i2"))
    if not parts:
        pytest.skip("pocketsphinx-testdata is not installed")
    return np.concatenate(parts).astype(np.float32) / 32768


def speech(length):
    """The recordings last 34 seconds, and repeat after that."""
    return np.resize(recordings(), length)


def windows(signal, length, hop):
    """One for each hop, which ends it. Zeros come before the signal, and fill its last hop."""
    padded = np.pad(signal, (length - hop, -len(signal) % hop))
    return np.lib.stride_tricks.sliding_window_view(padded, length)[::hop]
