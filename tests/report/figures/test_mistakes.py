import dataclasses
import shutil
import subprocess

import numpy as np
import pytest

from mnist_sweep.report.figures.mistakes import Mistakes, draw_confusion, draw_mistakes
from tests.report.simulation import DIGITS, SimulatedTrial

ARRAYS = {
    "confusion": np.array([[6, 2, 0], [0, 5, 0], [0, 0, 0]]),
    "images": np.zeros((1, 3, 8, 12), np.uint8),
    "labels": np.array([0]),
    "answers": np.array([1]),
    "confidence": np.array([0.9]),
}


def create_mistakes(*class_names):
    data = dataclasses.replace(DIGITS, classes=class_names)
    return Mistakes(SimulatedTrial(0.9, {}, data).create_record(0), ARRAYS, "digits")


def test_the_confusion_matrix_has_true_classes_in_rows_beside_their_recall():
    (axes,) = draw_confusion(create_mistakes("a", "b", "c")).axes
    texts = {text.get_position(): text.get_text() for text in axes.texts}
    assert texts[1, 0] == "2"
    assert {y: text for (_, y), text in texts.items() if "%" in text} == {0: "75.0%", 1: "100.0%"}


def test_dollar_signs_in_class_names_are_not_parsed_as_mathematics():
    confusion, examples = draw_mistakes(create_mistakes(r"$\nope$", "a$b$", "c"))
    assert confusion.render_image() and examples.render_image()
    assert examples.axes[0].texts[0].get_text() == "$\\nope$\nread as a$b$"


@pytest.mark.parametrize(
    ("language", "first", "second"), [("zh-cn", "猫", "狗"), ("ja", "ね", "い"), ("ko", "개", "소")]
)
def test_cjk_class_names_are_drawn_with_a_system_font(language, first, second):
    if not shutil.which("fc-list") or not subprocess.check_output(["fc-list", f":lang={language}"]):
        pytest.skip(f"fontconfig lists no font for {language}")
    # Without the font, all characters of a script are drawn as the same box.
    images = [
        draw_confusion(create_mistakes(name, "b", "c")).render_image() for name in (first, second)
    ]
    assert images[0].tobytes() != images[1].tobytes()
