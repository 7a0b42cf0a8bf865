"""Packages that coremltools' own converter makes, which owe nothing to Ferrule."""

import coremltools as ct
import torch


def saved(path, source, precision="fp32", **settings):
    ct.convert(
        source,
        minimum_deployment_target=ct.target.iOS18,
        compute_precision={"fp32": ct.precision.FLOAT32, "fp16": ct.precision.FLOAT16}[precision],
        skip_model_load=True,
        **settings,
    ).save(str(path))
    return path


def from_module(path, module, example, shape=None, **settings):
    """The module takes one tensor, which is called x."""
    port = ct.TensorType("x", shape or example.shape, example.numpy().dtype.type)
    return saved(path, torch.jit.trace(module.eval(), example, check_trace=False), inputs=[port], **settings)
