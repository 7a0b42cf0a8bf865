"""Finds where a program first departs from the reference, and which backend or pass is to blame."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ferrule import _native
from ferrule._arguments import Options, quoted
from ferrule._comparison import Comparison, compare_calls
from ferrule._native import Error, printable
from ferrule._peers import open_reference
from ferrule._program import CompileWarning, compile_models
from ferrule._source_nodes import SourceNode, source_nodes
from ferrule._trial import Trial

_MOST_REFUSED_PROBES = 8


@dataclass(frozen=True)
class Diagnosis:
    """Why a check failed. Each part is None if there is none, or it could not be found."""

    node: str | None = None
    """The first source node whose value differs: its name, or else that of its first output."""
    op: str | None = None
    value: Comparison | None = None
    rewrite: str | None = None
    """The pass without which, and without those after it, the check passes."""
    remark: str = ""
    backend: str | None = None
    """Where that node runs. Of one that is split between a backend and the CPU, the backend."""

    def __str__(self) -> str:
        lines = []
        if self.node is not None and self.op is not None and self.value is not None:
            place = "" if self.backend in (None, "cpu") else f" on {printable(str(self.backend))}"
            lines += [
                f"first difference: node {quoted(self.node)} ({printable(self.op)}){place}, "
                f"whose value {quoted(self.value.name)} has an error of {self.value.error:.1e}",
                f"  call {self.value.call}, {self.value.worst}",
            ]
        if self.rewrite is not None:
            lines.append(f"cause: the pass {self.rewrite}; with only those before it, the check passes")
        return "\n".join([*lines, self.remark] if self.remark else lines)


def _backends_by_node(trial: Trial) -> dict[str, str]:
    """A backend comes after the worker that holds it, and takes its place for a node that they share."""
    if trial.backends == ["cpu"]:
        return {}
    backends = sorted(trial.backends, key=lambda name: (name != "cpu", name.count(":")))
    return {node["node"]: backend for backend in backends for node in trial.placement[backend]}


def _on_the_cpu(options: Options) -> Options:
    return replace(options, backends=[], place={}, fallback=False, precision="fp32")


def _placed_like(trial: Trial, options: Options) -> Options:
    """Pins each node where it is, since a part of the graph may be too small for its backend to want it.

    The pins are wishes, because a probe lacks some of the nodes, and has others in another form.
    """
    backends = _backends_by_node(trial)
    if not backends:
        return replace(_on_the_cpu(options), precision=trial.precision)
    operators = {node["op"] for nodes in trial.placement.values() for node in nodes}
    # As a pattern, such a name matches other nodes too, whose own pins must come later.
    names = sorted(backends, key=lambda name: not (name in operators or "*" in name or "?" in name))
    return replace(
        options,
        backends=options.backends or [name for name in trial.backends if name != "cpu"],
        place={name.replace("*", "?"): f"{backends[name]}?" for name in names},
        fallback=False,
        precision=trial.precision,
    )


def _options_like(trial: Trial) -> Options:
    """Gives this model alone the program's signature, even if that came compiled or with other methods."""
    given, signature = trial.options, trial.signature
    constants = {name: value for name, value in given.constants.items() if name in trial.source.settable}
    shapes = {name: shape for name, shape in given.shapes.items() if name in constants}
    shapes |= {port["name"]: port["shape"] for port in signature["inputs"] + trial.source_states}
    labels = {size for shape in shapes.values() for size in shape}
    dims = {
        each["name"]: (each["min"], each["max"])
        for each in signature["dimensions"]
        if each["name"] in labels and each["max"] is not None
    }
    options = replace(given, shapes=shapes, dims=dims, constants=constants, state=trial.state_inputs)
    # The search is for a node of the source model, which pooling comes after.
    return _placed_like(trial, replace(options, pool="", normalize=False, mask="", pack=False))


class _Search:
    def __init__(self, trial: Trial, calls: int, threads: int, tolerance: float, against: object) -> None:
        assert trial.model is not None
        self._trial, self._model, self._against = trial, trial.model, against
        self._calls, self._threads, self._tolerance = calls, threads, tolerance
        self._options = _options_like(trial)

    def failures(self, comparisons: Sequence[Comparison]) -> dict[str, Comparison]:
        """By the source model's name for each value."""
        feeders = {port["name"]: port["source_output"] for port in self._trial.source_states}
        named = (replace(each, name=feeders[each.name]) if each.is_state else each for each in comparisons)
        return {each.name: each for each in named if each.error > self._tolerance}

    def probe(
        self, values: Sequence[str], rewrite_limit: int | None = None, on_the_cpu: bool = False
    ) -> dict[str, Comparison]:
        """Compiles the model with these values as its outputs, and returns those that differ."""
        options = replace(self._options, outputs=list(values), rewrite_limit=rewrite_limit)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", CompileWarning)
            program = compile_models(
                [self._model], _on_the_cpu(options) if on_the_cpu else options, stacklevel=1
            )
        trial = replace(self._trial, program=program, method=0, signature=program.summary()["methods"][0])
        reference = open_reference(trial, self._against)
        failures = self.failures(compare_calls(trial, reference, self._calls, self._threads))
        return {name: failures[name] for name in values if name in failures}

    def cause(self, values: Sequence[str]) -> Diagnosis:
        trial = self._trial
        is_narrow = trial.precision != "fp32"
        if trial.backends != ["cpu"] and not self.probe(values, on_the_cpu=True):
            suspect = f"a backend, or its precision of {trial.precision}" if is_narrow else "a backend"
            return Diagnosis(remark=f"cause: {suspect}; on the CPU alone, the check passes")
        if is_narrow and not self.probe(values, on_the_cpu=True):
            return Diagnosis(remark=f"cause: the precision of {trial.precision}; in fp32, the check passes")
        if rewrite := self._guilty_rewrite(values):
            return Diagnosis(rewrite=rewrite)
        if trial.draws_at_random:
            return Diagnosis(
                remark="likely cause: the model draws random numbers, and no two engines draw the same ones"
            )
        return Diagnosis(remark="cause: no pass, since the check fails without them too")

    def _guilty_rewrite(self, values: Sequence[str]) -> str | None:
        """It exposes no inner value, since that could stop the very fusion that is wrong."""
        if not self._options.optimize or self.probe(values, rewrite_limit=0):
            return None
        names = _native.rewrite_names()
        passing, failing = 0, len(names)
        while failing - passing > 1:
            middle = (passing + failing) // 2
            passing, failing = (passing, middle) if self.probe(values, middle) else (middle, failing)
        return names[passing]

    def earliest(self, nodes: Sequence[SourceNode], failures: dict[str, Comparison]) -> dict[str, Comparison]:
        """What differs at the first cut through the graph where anything does.

        A probe exposes only the values that cross its cut. One through the middle of a faulty fusion undoes
        it and finds nothing, so the search moves on, and stops at the fusion's last node.
        """
        last_read = {name: position for position, node in enumerate(nodes) for name in node.reads}
        last_read |= dict.fromkeys(failures, len(nodes))
        last_read |= {name: len(nodes) for node in nodes if node.is_final for name in node.outputs}
        # A node's own value and the output that it becomes may have different names.
        cuts = list(range(len(nodes) - bool(nodes and failures.keys() & nodes[-1].outputs)))
        refusals = 0
        while cuts:
            middle = len(cuts) // 2
            crossing = [
                name
                for node in nodes[: cuts[middle] + 1]
                if node.can_be_seen
                for name in node.outputs
                if name and last_read.get(name, -1) > cuts[middle]
            ]
            try:
                found = self.probe(crossing) if crossing else {}
            except Error:
                # Not every value can be an output.
                refusals += 1
                if refusals > _MOST_REFUSED_PROBES:
                    raise
                del cuts[middle]
                continue
            cuts, failures = (cuts[:middle], found) if found else (cuts[middle + 1 :], failures)
        return failures


def _at_first_node(
    diagnosis: Diagnosis, trial: Trial, nodes: Sequence[SourceNode], failures: dict[str, Comparison]
) -> Diagnosis:
    for position, node in enumerate(nodes):
        for name in filter(failures.__contains__, node.outputs):
            backend = _backend_of(trial, nodes, position)
            return replace(diagnosis, node=node.name, op=node.op, value=failures[name], backend=backend)
    return diagnosis


def _backend_of(trial: Trial, nodes: Sequence[SourceNode], position: int) -> str | None:
    """A node that a pass merged into a neighbour has left no trace, so its neighbours must agree."""
    backends = _backends_by_node(trial)
    if not backends:
        return "cpu"
    if nodes[position].name in backends:
        return backends[nodes[position].name]
    around = set()
    sources, results = set(nodes[position].reads) - {""}, set(nodes[position].outputs) - {""}
    for node in reversed(nodes[:position]):
        if not sources.isdisjoint(node.outputs):
            around.add(backends.get(node.name))
            sources.update(() if node.name in backends else filter(None, node.reads))
    for node in nodes[position + 1 :]:
        if not results.isdisjoint(node.reads):
            around.add(backends.get(node.name))
            results.update(() if node.name in backends else filter(None, node.outputs))
    around.discard(None)
    return around.pop() if len(around) == 1 else None


def diagnose(trial: Trial, calls: int, threads: int, tolerance: float, against: object = None) -> Diagnosis:
    diagnosis = Diagnosis()
    try:
        # After the first call that fails, wrong state would make every node that reads it differ.
        reference = open_reference(trial, against)
        comparisons = compare_calls(trial, reference, calls, threads, stop_past=tolerance)
        search = _Search(trial, max(each.call for each in comparisons), threads, tolerance, against)
        failures = search.failures(comparisons)
        if not failures:
            return Diagnosis(remark="the same calls passed when they were repeated: the results vary")
        outputs = [*trial.source_outputs, *trial.state_inputs]
        reproduced = search.probe(outputs)
        if not reproduced and trial.signature["pooling"] is not None:
            return Diagnosis(
                remark="cause: the pooling, or a program that is not what this model compiles to now; "
                f"{quoted(outputs[0])} passes without it"
            )
        nodes = source_nodes(trial, list(reproduced or failures))
        if not reproduced:
            remark = (
                "cause: the program is not what this model compiles to now, which passes: compile it again\n"
                "  only its outputs can be seen, so the difference may begin at an earlier node"
            )
            return _at_first_node(Diagnosis(remark=remark), trial, nodes, failures)
        diagnosis = search.cause(outputs)
        return _at_first_node(diagnosis, trial, nodes, search.earliest(nodes, reproduced))
    except Error as error:
        remark = f"the first node that differs could not be found: {error}"
        return replace(diagnosis, remark=f"{diagnosis.remark}\n{remark}".lstrip())
