"""A dense layer, whose products run in NumPy's BLAS."""

from functools import partial

import numpy as np

from mnist_sweep.data.dataset import Array
from mnist_sweep.spec.network import Layer
from mnist_sweep.train.engines.compiled.jit.call import bind_kernel
from mnist_sweep.train.engines.compiled.jit.target import LANES
from mnist_sweep.train.engines.compiled.layers.base import Context, Operation
from mnist_sweep.train.engines.compiled.program import Program, Task, split_range
from mnist_sweep.train.engines.compiled.strategy import MAX_TASKS
from mnist_sweep.train.engines.compiled.tensor import Tensor, allocate_tensor
from mnist_sweep.train.engines.costs import UPDATE_OPERATIONS

TASK_OPERATIONS = 4e6  # the multiply-adds that are worth a thread's waking
MIN_BLOCK = 128  # BLAS packs the other operand again for each block of rows or columns


class Dense(Operation):
    """The parameter is (input + 1, output), with the bias in its last row."""

    def __init__(self, layer: Layer, inputs: Tensor, context: Context) -> None:
        self._name, self._inputs, self._optimizer = layer.name, inputs, context.optimizer
        self._output_count, self._input_count = layer.weight_shape
        self.output = allocate_tensor(context.capacity, layer.shape)
        self._parameter = self._optimizer.create_parameter(self._input_count + 1, self.output.width)

    def add_forward(self, program: Program) -> None:
        size, width, weights = program.batch_size, self.output.width, self._parameter.weights
        inputs, outputs = self._inputs.values[:size, : self._input_count], self.output.values[:size]
        blocks = self._split_axis(max(size, width), size)
        if width >= size:
            products = [(inputs, weights[:-1, block], outputs[:, block]) for block in blocks]
        else:
            products = [(inputs[block], weights[:-1], outputs[block]) for block in blocks]
        program.add_stage([partial(np.matmul, *arrays)] for arrays in products)
        program.add_calls(bind_kernel("bias.add_bias", outputs, weights[-1], size, width))

    def add_backward(self, program: Program) -> None:
        blocks = self._split_axis(self._input_count, program.batch_size)
        program.add_stage(self._bind_backward(block, program.batch_size) for block in blocks)

    def get_state_views(self) -> dict[str, list[Array]]:
        state = self._parameter.state[..., : self._output_count]
        weights = state[:, :-1].transpose(0, 2, 1)
        if self._inputs.flattened_shape:
            channel_count, height, width = self._inputs.flattened_shape
            weights = weights.reshape(3, -1, height, width, channel_count, copy=False)
            weights = weights.transpose(0, 1, 4, 2, 3)
        return {f"{self._name}.weight": [weights], f"{self._name}.bias": [state[:, -1]]}

    def _bind_backward(self, block: slice, size: int) -> Task:
        """Return the calls for a block of inputs. The last block includes the bias."""
        parameter, output_gradients = self._parameter, self.output.gradients[:size]
        inputs, gradients = self._inputs.values[:size, block], parameter.gradients[block]
        multiply = np.multiply if size == 1 else np.matmul  # `matmul`'s outer product is slow
        task: Task = [partial(multiply, inputs.T, output_gradients, gradients)]
        if not self._inputs.is_input:
            input_gradients = self._inputs.gradients[:size, block]
            weights = parameter.weights[block]
            task.append(partial(np.matmul, output_gradients, weights.T, input_gradients))
        if block.stop == self._input_count:
            gradients, shape = parameter.gradients[block.start :], output_gradients.shape
            task.append(bind_kernel("bias.sum_rows", output_gradients, gradients[-1], *shape))
        return task + self._optimizer.bind_early_update(parameter, gradients, block.start)

    def _split_axis(self, count: int, batch_size: int) -> list[slice]:
        """Divide one axis of a product, of length `count`, into tasks."""
        operations = (batch_size + UPDATE_OPERATIONS) * self._parameter.weights.size
        task_count = min(int(operations / TASK_OPERATIONS), count // MIN_BLOCK, MAX_TASKS)
        return split_range(count, task_count, LANES)
