"""An evaluation report as HTML. The templates escape all of the user's text."""

from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from lab.scores.report.figures import MAX_PANELS, figures
from lab.scores.report.report import RIVALS, Report

_TEMPLATES = Environment(
    loader=PackageLoader("lab.scores.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
)


def overview(report: Report) -> str:
    """The verdict and the table of scores: light enough to keep in a notebook."""
    return _TEMPLATES.get_template("overview.html").render(report=report, rivals=RIVALS)


def page(report: Report) -> str:
    """The whole report, with its figures and the library that draws them."""
    drawn = {
        title: figure.to_html(
            full_html=False,
            include_plotlyjs=False,
            div_id=f"figure-{number}",
            config={"displayModeBar": False, "responsive": True},
        )
        for number, (title, figure) in enumerate(figures(report).items())
    }
    return _TEMPLATES.get_template("page.html").render(
        report=report, rivals=RIVALS, figures=drawn, plotly=get_plotlyjs(), max_panels=MAX_PANELS
    )
