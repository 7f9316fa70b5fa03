"""A sweep's closing summary: for each data set its tables, effects, verdict and findings."""

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from mnist_sweep.analysis.conditions import Condition
from mnist_sweep.analysis.ranking import Ranking, rank_settings
from mnist_sweep.analysis.results import Results
from mnist_sweep.analysis.settings import ALIASES
from mnist_sweep.analysis.verdict import compare_with_best
from mnist_sweep.messages import UserError, sanitize_text
from mnist_sweep.report import layouts
from mnist_sweep.report.advice import format_next_command
from mnist_sweep.report.effects import format_effects
from mnist_sweep.report.findings import collect_findings
from mnist_sweep.report.outcomes import encode_outcome
from mnist_sweep.report.tables import Table, build_recall_table, build_tables, get_display_metric
from mnist_sweep.report.text import (
    render_captioned,
    render_headed_list,
    render_list,
    render_paragraph,
    write_stdout,
)


@dataclass(frozen=True)
class Layout:
    """`hydra.sweeper.table`."""

    metric: str | None = None
    pivot: list[str] | None = None
    side_by_side: list[list[str]] | None = None


@dataclass(frozen=True)
class SummarySection:
    """The summary of one data set."""

    ranking: Ranking
    tables: list[Table]
    effects: list[str]  # a heading, then a sentence for each key and each interaction
    outcome: dict[str, Any]  # its entry in `verdict.json`
    findings: list[str]
    commands: list[str]  # retrain the winners of searches
    next_command: str  # would decide an undecided verdict; may be empty

    @property
    def verdict(self) -> str:
        return str(self.outcome["text"])

    @functools.cached_property
    def recall_table(self) -> Table | None:
        return build_recall_table(self.ranking)


def get_layout(results: Results) -> Layout:
    table: dict[str, Any] = results.runs[-1].table if results.runs else {}
    pivot = [ALIASES.get(key, key) for key in table.get("pivot") or ()]
    return Layout(table.get("metric"), pivot, table.get("side_by_side"))


def build_sections(
    results: Results, metric: str | None = None, conditions: Sequence[Condition] = ()
) -> list[SummarySection]:
    """Return a section for each split. The arguments are those of `rank_settings`."""
    sections = []
    for ranking in rank_settings(results, metric, conditions):
        verdict = compare_with_best(ranking)
        section = SummarySection(
            ranking,
            tables=_build_layout_tables(ranking, get_layout(results), metric),
            effects=format_effects(ranking),
            outcome=encode_outcome(ranking, verdict),
            findings=collect_findings(ranking),
            commands=[winner.command for log in ranking.searches for winner in log.winners],
            next_command=format_next_command(verdict, ranking, results),
        )
        sections.append(section)
    return sections


def print_summary(results: Results) -> None:
    for section in build_sections(results):
        blocks = list(map(render_captioned, section.tables))
        blocks.append(render_headed_list(section.effects))
        next_commands = [section.next_command] if section.next_command else []
        blocks.append(render_paragraph(section.verdict) + _render_commands(next_commands))
        blocks.append(render_list(section.findings))
        if section.commands:
            noun = "winners" if len(section.commands) > 1 else "winner"
            blocks.append(f"To train the {noun} again:\n{_render_commands(section.commands)}")
        write_stdout("".join(f"\n{block}" for block in blocks if block))


def render_markdown(sections: Sequence[SummarySection]) -> str:
    blocks = []
    for section in sections:
        blocks += [render_captioned(table, "markdown") for table in section.tables]
        blocks.append(render_headed_list(section.effects, "markdown"))
        blocks.append(render_paragraph(section.verdict, "markdown"))
    return "\n".join(filter(None, blocks))


def _render_commands(commands: Sequence[str]) -> str:
    return "".join(f"  {sanitize_text(command)}\n" for command in commands)


def _build_layout_tables(ranking: Ranking, layout: Layout, metric: str | None) -> list[Table]:
    """Use the configured layout, unless the command's overrides have changed what it needs."""
    metric = metric or layout.metric
    shown = get_display_metric(ranking, metric)
    with contextlib.suppress(UserError):  # other keys vary, and no validation data chooses
        if layout.side_by_side and not ranking.searches:
            if table := layouts.build_side_by_side(ranking, layout.side_by_side, shown):
                return [table]
        elif layout.pivot and not ranking.searches and len({*layout.pivot} & {*ranking.keys}) == 2:
            return [layouts.build_pivot(ranking, layout.pivot, shown)]
    return build_tables(ranking, metric, brief=True)
