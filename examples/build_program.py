"""Builds a layer with a running total by hand, prints it, and runs it twice."""

import numpy as np

import ferrule

builder = ferrule.ProgramBuilder()
x = builder.placeholder("x", ferrule.TensorSpec(("batch", 3)))
weight = builder.placeholder("weight", np.ones((3, 2), np.float32), "parameter")
total = builder.placeholder("total", np.zeros(2, np.float32), "buffer")

y = builder.call_operator("aten.mm.default", (x, weight))
sums = builder.call_operator("aten.sum.dim_IntList", (y, [0]))
new_total = builder.call_operator("aten.add.Tensor", (total, sums))
builder.output([new_total, new_total], ["buffer_mutation", "user_output"], ["total", "so_far"])

program = builder.get_program()
print(program)
instance = ferrule.compile(program).instance()
for rows in 1, 4:
    print(instance.run({"x": np.ones((rows, 3), np.float32)})["so_far"])
