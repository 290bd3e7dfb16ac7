"""The recurrent layers that Arm NN lacks: the plain RNN, the GRU and SVDF."""

from __future__ import annotations

from typing import TypeVar

import numpy as np

from armpy.fixed_point import rescale
from armpy.layers.base import Layer, require
from armpy.layers.descriptor import Descriptor
from armpy.layers.operands import FLOAT, require_kind
from armpy.layers.recurrent import (
    ACTIVATIONS,
    CellActivation,
    Recurrent,
    integer_product,
    require_activation,
    require_integer,
    require_real,
    require_shape,
)
from armpy.quantization import saturate
from armpy.value import Array, Shape, Value

D = TypeVar("D", bound="RnnDescriptor | GruDescriptor")


class _WithOneState(Recurrent[D]):
    """After the sequence and the state come two matrices and a bias. The outputs are the last state and every one."""

    @classmethod
    def slot_counts(cls, descriptor: D) -> tuple[int, int]:
        return cls.required_inputs, 2

    @property
    def backwards(self) -> bool:
        return self.descriptor.m_Backwards

    @property
    def units(self) -> int:
        return self.inputs[4].size


class RnnDescriptor(Descriptor):
    m_ActivationFunc: int = CellActivation.TanH
    m_TimeMajor: bool = False
    m_Backwards: bool = False


class Rnn(_WithOneState[RnnDescriptor]):
    """state = activation(input weights * input + recurrent weights * state + bias), for each step.

    The inputs are the sequence, the state, the two matrices and the bias. The outputs are the last state and every one.
    """

    required_inputs = 5

    @property
    def time_major(self) -> bool:
        return self.descriptor.m_TimeMajor

    def infer(self) -> list[Shape]:
        self.require_sequence()
        require_activation(self.descriptor.m_ActivationFunc)
        state, units = self.inputs[1], self.units
        require_kind((self.input, state), [FLOAT])
        shapes = {
            "the input matrix": (units, self.features),
            "the recurrent matrix": (units, units),
            "the bias": (units,),
        }
        for (name, shape), value in zip(shapes.items(), self.inputs[2:], strict=True):
            require_shape(name, value, shape)
            require_real(name, value)
        self.require_state("state", state, units)
        return [state.shape, self.sequence_shape(units)]

    def reference(self, *arrays: Array) -> list[Array]:
        x, state, input_weights, recurrent_weights, bias = map(Value.decode, self.inputs, arrays)
        state = state.reshape(self.batch, self.units)
        result = x @ input_weights.T + bias
        for step in self.each_step(result):
            step[...] = state = ACTIVATIONS[self.descriptor.m_ActivationFunc](step + state @ recurrent_weights.T)
        return [state.reshape(self.inputs[1].shape), result]


class GruDescriptor(Descriptor):
    m_ResetsProduct: bool = False
    """Whether the reset gate scales the candidate's recurrent product and bias, as in PyTorch, or else the state."""
    m_Backwards: bool = False


class Gru(_WithOneState[GruDescriptor]):
    """A gated recurrent unit, on a time-major sequence. Its outputs are the last state and every one.

    After the sequence and the state come the input matrix, the recurrent matrix and the bias of the update gate, of the
    reset gate and of the candidate, and last the bias of the candidate's recurrent product.
    """

    required_inputs = 12
    time_major = True

    def infer(self) -> list[Shape]:
        self.require_sequence()
        require_kind(self.inputs, [FLOAT])
        shapes = [(self.units, self.features), (self.units, self.units), (self.units,)]
        for position, shape in enumerate([*shapes * 3, (self.units,)], 2):
            require_shape(f"input {position}", self.inputs[position], shape)
        self.require_state("state", self.inputs[1], self.units)
        return [self.inputs[1].shape, self.sequence_shape(self.units)]

    def reference(self, *arrays: Array) -> list[Array]:
        x, state, *weights, inner_bias = map(Value.decode, self.inputs, arrays)
        state, sigmoid = state.reshape(self.batch, self.units), ACTIVATIONS[CellActivation.Sigmoid]
        sums = [x @ matrix.T + bias for matrix, bias in zip(weights[::3], weights[2::3], strict=True)]
        for update, reset, candidate in zip(*map(self.each_step, sums), strict=True):
            update, reset = sigmoid(update + state @ weights[1].T), sigmoid(reset + state @ weights[4].T)
            if self.descriptor.m_ResetsProduct:
                product = reset * (state @ weights[7].T + inner_bias)
            else:
                product = (reset * state) @ weights[7].T + inner_bias
            candidate[...] = state = update * state + (1 - update) * np.tanh(candidate + product)
        return [state.reshape(self.inputs[1].shape), sums[2]]


class SvdfDescriptor(Descriptor):
    m_Rank: int = 1
    """How many neighbouring filters add up to one output."""
    m_ActivationFunc: int = CellActivation.Identity


class Svdf(Layer[SvdfDescriptor]):
    """A filter over time that is factored in two: each filter weighs the features, then its own recent results.

    The inputs are one step [batch, features], the state [batch, filters * memory] with each filter's oldest result
    first, the feature weights [filters, features], the time weights [filters, memory] and an optional bias.
    The outputs are the new state and the result. With an int8 input, the state and the time weights are int16.
    """

    required_inputs = 4
    optional_inputs = 1

    @classmethod
    def slot_counts(cls, descriptor: SvdfDescriptor) -> tuple[int, int]:
        return 5, 2

    @property
    def state(self) -> Value:
        return self.inputs[1]

    @property
    def feature_weights(self) -> Value:
        return self.inputs[2]

    @property
    def time_weights(self) -> Value:
        return self.inputs[3]

    @property
    def bias(self) -> Value:
        return self.optional_input(4)

    @property
    def result(self) -> Value:
        return self.outputs[1]

    @property
    def is_integer(self) -> bool:
        return self.input.dtype == np.int8

    @property
    def feature_multiplier(self) -> float:
        """From the integer product with the feature weights to the state."""
        return self.input.scale * self.feature_weights.scale / self.state.scale

    @property
    def time_multiplier(self) -> float:
        """From the integer product with the time weights to the result."""
        return self.state.scale * self.time_weights.scale / self.result.scale

    def default_output(self, index: int) -> Value:
        return self.input if index else self.state

    def infer(self) -> list[Shape]:
        require(self.input.rank == 2, "the input must be [batch, features]")
        require(self.time_weights.rank == 2 and self.time_weights.size, "the time weights must be [filters, memory]")
        (batch, features), (filters, memory), rank = self.input.shape, self.time_weights.shape, self.descriptor.m_Rank
        require(rank > 0 and filters % rank == 0, f"rank {rank} does not divide {filters} filters")
        require_shape("the feature matrix", self.feature_weights, (filters, features))
        require_shape("the state", self.state, (batch, filters * memory))
        if self.bias:
            require_shape("the bias", self.bias, (filters // rank,))
        self._check_types()
        return [self.state.shape, (batch, filters // rank)]

    def _check_types(self) -> None:
        weights = [("the feature matrix", "int8"), ("the time matrix", "int16"), ("the bias", "int32")]
        for (name, integer_type), value in zip(weights, self.inputs[2:], strict=False):
            if value and self.is_integer:
                require_integer(name, value, integer_type, symmetric=True)
            elif value:
                require_real(name, value)
        if self.is_integer:
            require_integer("the input", self.input, "int8")
            require_integer("the state", self.state, "int16")
            require_integer("the result", self.result, "int8")
            require(not self.descriptor.m_ActivationFunc, "an int8 layer has no activation but its output's range")
        else:
            require_kind((self.input, self.state), [FLOAT])
            require_activation(self.descriptor.m_ActivationFunc)

    def reference(self, *arrays: Array) -> list[Array]:
        if not self.is_integer:
            arrays = tuple(value.decode(a) if value else a for value, a in zip(self.inputs, arrays, strict=True))
        x, state, feature_weights, time_weights = arrays[:4]
        if self.is_integer:
            products = integer_product(x, self.input.zero_point, feature_weights.astype(np.float64))
            newest = saturate(rescale(products, self.feature_multiplier), state.dtype)
            time_weights = time_weights.astype(np.int32)  # so that the sums below wrap where LiteRT's do
        else:
            newest = x @ feature_weights.T
        history = np.concatenate([state.reshape(len(x), *time_weights.shape)[..., 1:], newest[..., None]], axis=2)
        terms = (history * time_weights).reshape(*self.result.shape, self.descriptor.m_Rank * time_weights.shape[1])
        total = terms.sum(axis=2, dtype=terms.dtype) + (arrays[4] if self.bias else 0)
        if self.is_integer:
            result = saturate(rescale(total, self.time_multiplier) + self.result.zero_point, self.result.dtype)
        else:
            result = ACTIVATIONS[self.descriptor.m_ActivationFunc](total)
        return [history.reshape(state.shape), result]
