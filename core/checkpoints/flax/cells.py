"""A GRU cell that has a place for each of PyTorch's biases."""

from typing import Any

from .library import jax, nnx


class GRUCell(nnx.GRUCell):
    """`nnx.GRUCell` with the hidden bias of gate n, which the reset gate multiplies."""

    def __init__(self, in_features: int, hidden_features: int, **options: Any) -> None:
        super().__init__(in_features, hidden_features, **options)
        self.hidden_bias = nnx.Param(jax.numpy.zeros(hidden_features, self.param_dtype))

    def __call__(self, carry: jax.Array, inputs: jax.Array) -> tuple[jax.Array, jax.Array]:
        given, held = (
            jax.numpy.split(part, 3, axis=-1)
            for part in (self.dense_i(inputs), self.dense_h(carry))
        )
        reset, keep = (self.gate_fn(given[gate] + held[gate]) for gate in (0, 1))
        new = self.activation_fn(given[2] + reset * (held[2] + self.hidden_bias[...]))
        state = new + keep * (carry - new)
        return state, state
