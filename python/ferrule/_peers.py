"""Which engine stands beside a program."""

from __future__ import annotations

from ferrule._arguments import as_name, quoted
from ferrule._executorch_peer import ExecuTorch
from ferrule._native import Error
from ferrule._onnx_peers import OnnxRuntime, OpenVino
from ferrule._peer import Peer
from ferrule._source_method import Format
from ferrule._torch_peer import TorchEager, TorchOnCuda, TorchOnMps
from ferrule._trial import Trial

_PEERS: dict[str, type[Peer]] = {
    peer.name: peer for peer in (OnnxRuntime, OpenVino, TorchEager, TorchOnCuda, TorchOnMps, ExecuTorch)
}
_REFERENCES: dict[Format, type[Peer]] = {Format.ONNX: OnnxRuntime, Format.PTE: ExecuTorch}


def peer_named(name: str) -> type[Peer]:
    if name not in _PEERS:
        raise Error(f"there is no peer {quoted(name)}; there are: {', '.join(_PEERS)}")
    return _PEERS[name]


def open_reference(trial: Trial, against: object = None) -> Peer:
    """By default the engine that the source was made for."""
    own = _REFERENCES.get(trial.source.format, TorchEager)
    peer = own if against is None else peer_named(as_name(against, "against"))
    return peer(trial, threads=1, optimize=False)
