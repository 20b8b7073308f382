"""Puts the sections together as one self-contained page."""

from collections.abc import Mapping
from dataclasses import dataclass
from html import escape
from pathlib import Path

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from bayescat.comparison import CrossValidation
from bayescat.comparison.coverage import PartChoice
from bayescat.comparison.lineup import Models
from bayescat.data.labels import By
from bayescat.errors import InputError
from bayescat.files import refuse_to_replace, replacing
from bayescat.plotting import Figure
from bayescat.reporting import checks, sections
from bayescat.reporting.analysis import Analysis
from bayescat.reporting.blocks import Block, Plots, Table, named
from bayescat.reporting.methods import SIGNATURE, methods, paragraph
from bayescat.reporting.verdict import verdict
from bayescat.simulation.payoffs import RewardRule
from bayescat.tasks.reactions import Stop

_SECTIONS = {
    "Verdict": verdict,
    "Data": sections.data,
    "Ranking": sections.ranking,
    "Who is best fitted by what": sections.subjects,
    "Data against predictions": checks.predictions,
    "Parameters and contrasts": sections.parameters,
    "Diagnostics": sections.diagnostics,
    "Methods": methods,
}
_TEMPLATES = Environment(
    loader=PackageLoader("bayescat.reporting"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """What `report` wrote, in pieces to lift into a paper.

    Attributes
    ----------
    path
        The page.
    verdict, methods
        The verdict and the methods paragraph, as text.
    tables, figures
        By name, the page's tables as DataFrames, not rounded, and its Matplotlib figures.
    """

    path: Path
    verdict: str
    methods: str
    tables: dict[str, pd.DataFrame]
    figures: dict[str, Figure]

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"{self.verdict}\nThe report is in {self.path}."

    def _repr_html_(self) -> str:
        return "".join(f"<p>{escape(line)}</p>" for line in repr(self).split("\n"))


def report(
    fits: Models,
    path: str | Path,
    *,
    ic: str = "loo",
    part: PartChoice = None,
    by: By = None,
    held_out: Mapping[str, CrossValidation] | None = None,
    random_effects: bool = True,
    reward_rule: RewardRule = None,
    stop: Stop = None,
    n_draws: int = 100,
    seed: int = 0,
    title: str | None = None,
    overwrite: bool = False,
) -> Report:
    """Write one HTML page that compares the fits. It needs no other file and no network.

    Parameters
    ----------
    fits
        A dict of fits by name, a list of fits, or one fit.
    path
        The page. An earlier one stays whole until the new one is complete.
    ic, part
        As for `compare`.
    by
        The columns to split scores and learning curves by, each in turn. By default, up to four
        of: ``set_size``, the factors in the formulas, ``level``, ``condition``, ``group`` and
        ``session``. The page shows no other column, unless a formula or this names it.
    held_out
        For each model, a result of `cross_validate`, to rank beside `ic`.
    random_effects
        Whether to add `select_models`, given several models and subjects.
    reward_rule, stop, n_draws
        As for `Fit.predict`. If a rule that is needed is neither given nor clear from the trials,
        the models predict one step ahead, and the page says why.
    seed
        For the predictions and the selection.
    title
        The page's heading.
    overwrite
        Whether to replace a file at `path` that is not an earlier report.
    """
    path = Path(path).expanduser()
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path} is not an HTML file. Give a name such as report.html.")
    if not overwrite:
        refuse_to_replace(
            path, "a report", lambda earlier: SIGNATURE.encode() in earlier.read_bytes()
        )
    with replacing(path) as scratch:  # entered first, so that a bad folder costs no work
        analysis = Analysis.of(
            fits,
            ic=ic,
            part=part,
            by=by,
            held_out=held_out,
            random_effects=random_effects,
            seed=seed,
            reward_rule=reward_rule,
            stop=stop,
            n_draws=n_draws,
        )
        content: dict[str, list[Block]] = {
            heading: blocks for heading, make in _SECTIONS.items() if (blocks := [*make(analysis)])
        }
        title = title or ("Model comparison" if len(analysis.fits) > 1 else "Model fit")
        page = _TEMPLATES.get_template("page.html").render(
            title=title, models=named(list(analysis.fits)), sections=content
        )
        scratch.write_text(page, encoding="utf-8", errors="replace")
    every = [block for blocks in content.values() for block in blocks]
    return Report(
        path,
        "\n".join(block.text for block in verdict(analysis)),
        paragraph(analysis),
        {block.name: block.frame for block in every if isinstance(block, Table)},
        {k: v for block in every if isinstance(block, Plots) for k, v in block.figures.items()},
    )
