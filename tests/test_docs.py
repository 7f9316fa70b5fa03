import argparse
import importlib
import re
import shlex
from pathlib import Path

import pytest

from mnist_sweep.commands import COMMANDS
from mnist_sweep.config_directory import CONFIG_DIRECTORY
from mnist_sweep.messages import UserError
from mnist_sweep.sweeper.hydra_adapter import application
from mnist_sweep.sweeper.hydra_adapter.arguments import parse_arguments
from mnist_sweep.sweeper.plan.keys import GROUPS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
TEXT = "\n".join(page.read_text() for page in PAGES)
LINES = re.findall(
    r"^(?:\$ )?(?:python -m mnist_sweep|mnist-sweep) (.*)", TEXT.replace("\\\n", ""), re.M
)


def is_accepted(line):
    arguments = shlex.split(re.split(r" [>|] ", line)[0], comments=True)
    try:
        if arguments[0] in COMMANDS:
            parser = argparse.ArgumentParser(exit_on_error=False)
            importlib.import_module(f"mnist_sweep.commands.{arguments[0]}").add_arguments(parser)
            parser.parse_intermixed_args(arguments[1:])
        else:
            application.build_run_config(parse_arguments(arguments))
    except (argparse.ArgumentError, UserError) as error:
        print(error)
        return False
    return True


@pytest.mark.parametrize("line", sorted(set(LINES)))
def test_each_command_is_accepted(line, monkeypatch):
    monkeypatch.chdir(ROOT)
    assert is_accepted(line)


@pytest.mark.parametrize("line", ["compare --no-such-flag", "-m optimizer=adma", "lr=0.1,0.2"])
def test_an_invalid_command_would_be_noticed(line):
    assert not is_accepted(line)


def test_the_manual_names_every_key_and_option_and_no_others():
    keys = set()
    for group in GROUPS:
        keys |= application.build_run_config(
            parse_arguments(["-m", f"{group}=glob(*)"])
        ).sweep_config.space.get_known_keys()
    named = set(re.findall(r"`([\w.]+)[`=]", TEXT))
    assert keys | {file.stem for file in CONFIG_DIRECTORY.glob("*/**/*.yaml")} <= named
    dotted = {word for word in named if "." in word and word.partition(".")[0] in GROUPS}
    assert dotted - keys <= {"model.onnx"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_anchors_exist(page):
    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", file.read_text(), re.M)
            assert heading in [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in titles]
