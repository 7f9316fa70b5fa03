"""Copies a trial's state between the operations' buffers and PyTorch's layout."""

import numpy as np

from mnist_sweep.data.dataset import Array
from mnist_sweep.spec.state import TrainingState
from mnist_sweep.spec.trial import TrialSpec

StateViews = dict[str, list[Array]]  # as `Operation.get_state_views` returns them


def load_state(views: StateViews, state: TrainingState) -> None:
    """Fill `views`. What `state` lacks keeps its initial value."""
    for key, array in (state.weights | state.optimizer_state).items():
        moment, _, name = key.rpartition("/")
        index = 1 + int(moment) if moment else 0
        source, start = array.reshape(-1, *views[name][0].shape[2:]), 0
        for view in views[name]:
            view[index] = source[start : start + view.shape[1]]
            start += view.shape[1]


def export_state(views: StateViews, spec: TrialSpec) -> TrainingState:
    shapes = {f"{layer.name}.weight": layer.weight_shape for layer in spec.layers}
    shapes |= {f"{layer.name}.num_batches_tracked": () for layer in spec.layers}

    def copy_array(name: str, index: int) -> Array:
        # The copy keeps the views' memory order, because transposing a large matrix is slow.
        array = np.concatenate([view[index] for view in views[name]])
        return array.reshape(shapes.get(name, -1))

    parameter_names = [name for name, blocks in views.items() if len(blocks[0]) > 1]
    moments = {
        f"{moment}/{name}": copy_array(name, 1 + moment)
        for moment in range(spec.optimizer.moment_count)
        for name in parameter_names
    }
    return TrainingState({name: copy_array(name, 0) for name in views}, moments)
