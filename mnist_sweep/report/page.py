"""`report.html`: one file that needs no server and no network."""

import base64
import functools
import re
from collections.abc import Sequence
from typing import Any

import jinja2
from PIL import Image

from mnist_sweep.analysis.results import Results
from mnist_sweep.messages import format_count, sanitize_text
from mnist_sweep.report.figures import mistakes
from mnist_sweep.report.figures.gallery import PLACEHOLDER_NAME, Gallery
from mnist_sweep.report.figures.panel import encode_png, get_display_width
from mnist_sweep.report.figures.samples import resize_to_tile
from mnist_sweep.report.page_tables import build_trial_list, convert_table
from mnist_sweep.report.summary import SummarySection

_OVERRIDES = re.compile(r"([\w.]+=\S*[\w\]](?: [\w.]+=\S*[\w\]])*)")  # key=value key=value


def render_page(
    results: Results, sections: Sequence[SummarySection], galleries: Sequence[Gallery]
) -> str:
    """Render the page of `results`, from a section and a gallery for each of its rankings."""
    return load_template().render(
        title=", ".join(store.root.resolve().name for store in results.stores),
        sections=list(zip(sections, galleries, strict=True)),
        trials=build_trial_list([section.ranking for section in sections]),
        runs=results.runs,
        sweep_commands=list(dict.fromkeys(run.command for run in results.runs)),
    )


@functools.cache
def load_template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_sanitize_output,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.globals |= {
        "MAX_LABELLED_CLASSES": mistakes.MAX_LABELLED_CLASSES,
        "PLACEHOLDER_NAME": PLACEHOLDER_NAME,
        "convert_table": convert_table,
        "draw_confusion": mistakes.draw_confusion,
        "encode_data_url": _encode_data_url,
        "format_count": format_count,
        "get_display_width": get_display_width,
        "resize_to_tile": resize_to_tile,
        "split_at_overrides": _OVERRIDES.split,
    }
    environment.get_template("macros.html")  # otherwise compiled only when the page is rendered
    return environment.get_template("report.html")


def _sanitize_output(value: Any) -> Any:
    return sanitize_text(value) if type(value) is str else value  # a subclass is markup


def _encode_data_url(image: Image.Image) -> str:
    return "data:image/png;base64," + base64.b64encode(encode_png(image)).decode()
