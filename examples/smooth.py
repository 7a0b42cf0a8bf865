"""Builds a filter with state, compiles it, checks it against ONNX Runtime, and runs it on a stream."""

import numpy as np
import onnx.parser

import ferrule

model = onnx.parser.parse_model("""
    <ir_version: 8, opset_import: ["" : 17]>
    smooth (float[1] x, float[1] h_in) => (float[1] y, float[1] h_out) <float half = {0.5}> {
        sum = Add(x, h_in)
        y = Mul(sum, half)
        h_out = Identity(y)
    }
""")

program = ferrule.compile(model, state={"h_out": "h_in"})
print(ferrule.check(model, program))

instance = program.instance()
for sample in 8, 8, 8:
    print(instance.run({"x": np.array([sample], np.float32)})["y"])
print(instance.state)
