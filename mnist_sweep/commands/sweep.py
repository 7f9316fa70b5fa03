"""The default command: trains the trials that the overrides describe."""

from collections.abc import Sequence

from mnist_sweep.sweeper.hydra_adapter import application
from mnist_sweep.sweeper.hydra_adapter.arguments import parse_arguments


def run(words: Sequence[str]) -> int:
    arguments = parse_arguments(words)
    if arguments.cfg:
        application.print_config(arguments)
        return 0
    if arguments.info:
        application.print_hydra_info()
        return 0
    result = application.run_application(arguments)
    from mnist_sweep.commands.conclusion import print_conclusion  # imports pandas, so not earlier

    return print_conclusion(result)
