"""A report as HTML. The templates hold its prose, and escape all of the user's text."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from lab.scores.report import Report
from lab.scores.report.figures import charts_of
from lab.scores.report.rows import TableRows

_TEMPLATES = Environment(
    loader=PackageLoader("lab.scores.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
)


def overview(report: Report) -> str:
    """The verdict and the table of scores: light enough to keep in a notebook."""
    return _TEMPLATES.get_template("overview.html").render(report=report)


def render(template: str, **parts: Any) -> str:
    """A whole page, with the library that draws its figures."""
    return _TEMPLATES.get_template(template).render(plotly=get_plotlyjs(), **parts)


def page(report: Report, real_rows: bool) -> str:
    """The whole report, with its figures."""
    samples = report.samples
    real, sample = (TableRows(s.table, samples.view) for s in (samples.real, samples.synthetic))
    # The notes on the real windows name real series.
    notes = [note for note in samples.notes if real_rows or note not in samples.real.every.notes]
    return render(
        "page.html",
        report=report,
        real_rows=real_rows,
        sizes=(real.describe(), sample.describe()),
        notes=notes,
        figures=charts_of(report, real_rows),
    )
