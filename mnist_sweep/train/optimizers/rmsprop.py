"""RMSprop, with the update rule of `torch.optim.RMSprop`."""

from mnist_sweep.spec.optimizer import RmspropSpec
from mnist_sweep.train.optimizers.base import Closure, LearningRate, MomentOptimizer


class Rmsprop(MomentOptimizer[RmspropSpec]):
    def step(self, learning_rate: LearningRate, closure: Closure) -> None:
        spec = self.spec
        for name, parameter, gradient in self.iter_gradients():
            if spec.weight_decay:
                gradient.add_(parameter, alpha=spec.weight_decay)
            mean_square = self.moments[0][name]
            mean_square.mul_(spec.alpha).addcmul_(gradient, gradient, value=1 - spec.alpha)
            update = gradient / mean_square.sqrt().add_(spec.eps)
            if spec.momentum:
                update = self.moments[1][name].mul_(spec.momentum).add_(update)
            parameter.sub_(learning_rate * update)
