"""The result of `compare`, in each output format and as Python objects."""

import functools
import html
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from mnist_sweep.analysis.effects import compute_effects
from mnist_sweep.analysis.ranking import Ranking
from mnist_sweep.analysis.verdict import compare_with_best
from mnist_sweep.report import layouts, tables
from mnist_sweep.report.effects import build_effects_table, build_raw_effects, format_effects
from mnist_sweep.report.outcomes import encode_outcome
from mnist_sweep.report.tables import Table
from mnist_sweep.report.text import render_captioned, render_headed_list, render_paragraph
from mnist_sweep.report.verdict import format_verdict


@dataclass(frozen=True, repr=False)
class Comparison:
    """The settings of one sweep or several, ranked. Each part is computed on first use."""

    rankings: Sequence[Ranking]
    metric: str | None = None
    by: Sequence[str] = ()  # keep the best setting for each value of these keys
    pivot: Sequence[str] = ()  # the same for two keys, one down and one across
    baselines: Mapping[str, Any] = field(default_factory=dict)

    @functools.cached_property
    def table(self) -> pd.DataFrame:
        """A row for each setting, unrounded; with `pivot`, the means in a cross table."""
        if not self.pivot:
            rankings = list(map(self._select_rows, self.rankings))
            return tables.build_raw_table(rankings, self.metric)
        parts = []
        for ranking in self.rankings:
            metric = tables.get_display_metric(ranking, self.metric)
            part = layouts.build_raw_pivot(ranking, self.pivot, metric)
            parts.append(part.assign(dataset=ranking.dataset) if len(self.rankings) > 1 else part)
        return pd.concat(parts)

    @functools.cached_property
    def effects(self) -> pd.DataFrame:
        """A row for each value of each key other than its baseline."""
        return build_raw_effects(self.rankings, self.metric, self.baselines)

    @functools.cached_property
    def outcomes(self) -> list[dict[str, Any]]:
        """An entry for each data set, as in `verdict.json`."""
        rankings = map(self._select_rows, self.rankings)
        return [encode_outcome(ranking, compare_with_best(ranking)) for ranking in rankings]

    @property
    def verdict(self) -> str:
        return "\n".join(filter(None, (outcome["text"] for outcome in self.outcomes)))

    def collect_table_notes(self) -> list[str]:
        """Return what a reader of `table` must know of its values."""
        notes = []
        for ranking in self.rankings:
            if not self.pivot:
                notes += tables.format_merge_notes(self._select_rows(ranking), "row")
                continue
            cells = ranking.select_best_by(self.pivot)
            metric = tables.get_display_metric(ranking, self.metric)
            notes += [
                f"{ranking.dataset}: mean {metric}.",
                *tables.format_merge_notes(cells, "cell"),
            ]
            if excluded := tables.format_excluded_counts(cells.settings):
                notes.append(f"Left out of the means: {excluded}.")
        return list(dict.fromkeys(notes))

    def render_text(self, output_format: str = "table") -> str:
        """Render the tables, the effects and the verdicts as `table`, `markdown` or `latex`."""
        blocks = []
        for ranking in self.rankings:
            blocks += [render_captioned(x, output_format) for x in self._build_tables(ranking)]
            effects, verdict = self._format_conclusions(ranking)
            blocks.append(render_headed_list(effects, output_format))
            blocks.append(render_paragraph(verdict, output_format))
        return "\n".join(filter(None, blocks))

    def render_effects(self, output_format: str = "table") -> str:
        blocks = []
        for ranking in self.rankings:
            if table := build_effects_table(ranking, self.metric, self.baselines):
                blocks.append(render_captioned(table, output_format))
                blocks.append(render_headed_list(format_effects(ranking), output_format))
        return "\n".join(filter(None, blocks))

    def __repr__(self) -> str:
        return self.render_text()

    def _repr_html_(self) -> str:
        parts = []
        for ranking in self.rankings:
            for table in self._build_tables(ranking):
                parts.append(f"<p><b>{html.escape(table.title)}</b></p>")
                parts.append(table.rows.to_html(index=False, na_rep="", max_rows=60))
                parts.append(f"<p><small>{html.escape(' '.join(table.notes))}</small></p>")
            effects, verdict = self._format_conclusions(ranking)
            if effects:
                items = "".join(f"<li>{html.escape(sentence)}</li>" for sentence in effects[1:])
                parts.append(f"<p>{html.escape(effects[0])}</p><ul>{items}</ul>")
            parts.append(f"<p><b>{html.escape(verdict)}</b></p>")
        return "\n".join(parts)

    def _select_rows(self, ranking: Ranking) -> Ranking:
        return ranking.select_best_by(self.by) if self.by else ranking

    def _build_tables(self, ranking: Ranking) -> list[Table]:
        if self.pivot:
            metric = tables.get_display_metric(ranking, self.metric)
            return [layouts.build_pivot(ranking, self.pivot, metric)]
        return tables.build_tables(self._select_rows(ranking), self.metric)

    def _format_conclusions(self, ranking: Ranking) -> tuple[list[str], str]:
        """Return the sentences on effects, and the verdict."""
        effects = format_effects(ranking, self.by)
        # For one key, its effect is the answer: it rests on every setting, and not on the best
        # two. Where the average misleads, the comparison of each value at its best follows.
        if effects and len(self.by) == 1:
            own = [effect for effect in compute_effects(ranking) if effect.key in self.by]
            if not any(effect.depends_on for effect in own):
                return effects, ""
        rows = self._select_rows(ranking)
        return effects, format_verdict(rows, compare_with_best(rows))
