"""What a summary counts of a model with a loop."""

import ferrule
from support import parse_model

PRODUCT_FLOPS = 2 * 32**3


def test_flops_count_one_pass_of_a_loop_and_what_follows_it() -> None:
    model = parse_model("""
        g (int64 n, float[32, 32] x) => (float[32, 32] y) {
            start = MatMul(x, x)
            end = Loop(n, "", start) <body = b (int64 i, bool go, float[32, 32] v)
                                            => (bool on, float[32, 32] w) {
                on = Identity(go)
                w = MatMul(v, x)
            }>
            y = MatMul(end, x)
        }""")
    flops = ferrule.compile(model).summary()["methods"][0]["flops"]
    # The loop's own counting adds a little.
    assert flops // PRODUCT_FLOPS == 3
