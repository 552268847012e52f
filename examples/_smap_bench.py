"""Scoring many back ends on one set of statistics, and comparing them with paired intervals."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.base import clone

import spkverif as sv


def read(table: Path) -> pd.DataFrame:
    corpus = sv.read_corpus(table)
    columns = ["speaker", "session", "gender"]
    if corpus.reindex(columns=columns).isna().any(axis=None):
        raise ValueError(f"{table} needs a speaker, session and gender for every recording.")
    corpus = corpus.filter(["path", "side", "start", "end", *columns])
    return corpus.assign(id=[f"{table.stem}{row}" for row in range(len(corpus))])


def paper_front_end(cepstra: type = sv.PLP, **settings: Any) -> sv.FrontEnd:
    return sv.FrontEnd(cepstra(15, frame_length=0.03), speech_only=False, **settings)


@dataclass
class Bench:
    """Background and evaluation statistics, one pair for each gender."""

    parts: list[tuple[sv.Statistics, sv.Statistics]]

    @classmethod
    def train(cls, features: list[sv.Features], n_components: int, pooled: bool = False) -> Bench:
        """With `pooled`, one UBM serves both genders. Impostors are always of one gender."""
        background, held_out = features
        shared = sv.GMMUBM(n_components).fit(background) if pooled else None
        parts = []
        for gender in sorted(set(held_out.table.gender)):
            own, test = (X[(X.table.gender == gender).to_numpy()] for X in features)
            ubm = shared or sv.GMMUBM(n_components).fit(own)
            parts.append((ubm.transform(own), ubm.transform(test)))
        return cls(parts)

    def fit(self, back_end: Any) -> list[Any]:
        return [clone(back_end).fit(own, own.table.speaker) for own, _ in self.parts]

    def evaluate(self, models: list[Any]) -> sv.Result:
        """Score each gender with its model, and pool the trials."""
        tests = [test for _, test in self.parts]
        return self.result(
            pd.concat(sv.evaluate(m, X).trials for m, X in zip(models, tests, strict=True))
        )

    def run(self, back_end: Any) -> sv.Result:
        return self.evaluate(self.fit(back_end))

    @property
    def corpus(self) -> pd.DataFrame:
        """The evaluation recordings, indexed by id."""
        return pd.concat(test.table for _, test in self.parts).set_index("id", drop=False)

    def result(self, trials: pd.DataFrame) -> sv.Result:
        corpus = self.corpus
        rows = corpus.index.get_indexer(trials.model), corpus.index.get_indexer(trials.test)
        trials = trials.reset_index(drop=True)
        return sv.Result(trials, sv.SRE2006, corpus, corpus.speaker.to_numpy(str), rows)

    def among(self, result: sv.Result, chosen: pd.Series) -> sv.Result:
        """Keep the trials of which both recordings are `chosen`, a mask over `corpus`."""
        ids, trials = chosen.index[chosen], result.trials
        return self.result(trials[trials.model.isin(ids) & trials.test.isin(ids)])

    def changed(self, background: Callable | None = None, test: Callable | None = None) -> Bench:
        """Return a bench whose statistics went through these functions."""
        return Bench(
            [(background(B) if background else B, test(X) if test else X) for B, X in self.parts]
        )


class Report:
    """The table of figures. EERs are in percent, and their differences in points."""

    def __init__(self) -> None:
        self.rows: list[dict[str, Any]] = []

    def add(
        self, experiment: str, system: Any, result: sv.Result, baseline: sv.Result | None = None
    ) -> sv.Result:
        """Record and print `result`, and how it differs from `baseline` on the same trials."""
        row, line = {"experiment": experiment, "system": str(system)}, f"{system!s:36}"
        tables = {"": result.summary()[["value", "low", "high"]]}
        if baseline is not None:
            tables["_change"] = result.compare(baseline)[["change", "low", "high"]]
        for name, scale, digits in (("eer", 100, 2), ("min_dcf", 1, 3)):
            line += f"  {'EER' if name == 'eer' else 'minDCF'}"
            for kind, table in tables.items():
                figures, sign = scale * table.loc[name], "+" if kind else ""
                row |= zip(
                    (name + kind + end for end in ("", "_low", "_high")), figures, strict=True
                )
                line += " {} [{}, {}]".format(*(f"{x:{sign}.{digits}f}" for x in figures))
        if not self.rows or self.rows[-1]["experiment"] != experiment:
            print(f"\n{experiment}")
        print(line, flush=True)
        self.rows.append(row)
        return result

    def draw(self, ax: Any, experiment: str, offset: float, **style: Any) -> None:
        """Draw an experiment's changes in EER with their intervals, `offset` to the right."""
        rows = pd.DataFrame(row for row in self.rows if row["experiment"] == experiment)
        places = rows.index + offset
        (dots,) = ax.plot(places, rows.eer_change, marker="o", markersize=4, **style)
        ax.vlines(places, rows.eer_change_low, rows.eer_change_high, dots.get_color(), alpha=0.5)
        ax.axhline(0, color="0.3", linewidth=0.8)
        ax.set_xticks(rows.index, rows.system)
