"""How time and memory grow with ten times the batch, the image's area or the length."""

import functools

import ferrule
from large_models import inputs_of, onnx_file
from turns import Turns

# A model, and the batch and extent of its smaller and its larger call.
CASES = {
    "resnet18, batch": ("resnet18", (1, 224), (10, 224)),
    "resnet18, area": ("resnet18", (1, 224), (1, 708)),
    "mobilenet_v2, batch": ("mobilenet_v2", (1, 224), (10, 224)),
    "mobilenet_v2, area": ("mobilenet_v2", (1, 224), (1, 708)),
    "minilm, batch": ("minilm", (1, 128), (10, 128)),
    "minilm, length": ("minilm", (1, 51), (1, 510)),
}


def main() -> None:
    print(f"{'grows by':<22}{'arithmetic':>11}{'time':>8}{'arena':>8}{'time / arithmetic':>19}")
    for title, (name, *sizes) in CASES.items():
        path = onnx_file(name, has_open_sizes=True)
        program = ferrule.compile(path)
        calls, flops, arenas = {}, [], []
        for label, size in zip(("small", "large"), sizes, strict=True):
            inputs = inputs_of(name, *size)
            calls[label] = functools.partial(program.instance().run, inputs)
            fixed = ferrule.compile(path, shapes={key: x.shape for key, x in inputs.items()})
            flops.append(fixed.summary()["methods"][0]["flops"])
            arenas.append(ferrule.bench(program, inputs=inputs, calls=1)["arena_bytes"])
        work, time = flops[1] / flops[0], Turns(calls).ratio("large", "small")
        print(
            f"{title:<22}{work:>11.2f}{time:>8.2f}{arenas[1] / arenas[0]:>8.2f}{time / work:>19.2f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
