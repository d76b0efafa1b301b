"""The rules that the real data always keeps, and the rows of a sample that break them."""

from collections.abc import Iterator

import numpy as np

from lab.scores.report.measures import Measure, Status, quoted
from lab.scores.samples import REAL, SYNTHETIC, Samples
from lab.scores.strict import Score


def rules_measure(samples: Samples) -> Measure:
    """The share of rows that are impossible. A channel in other units is mentioned as well."""
    sides = {SYNTHETIC: samples.synthetic, REAL: samples.real}
    broken = [np.zeros(side.table.rows, bool) for side in sides.values()]
    findings = []
    for fault, slack, *rows in _breaches(samples):
        in_sample, in_real = rows
        is_broken = in_sample.mean() > 2 * in_real.mean() + slack
        if is_broken or not slack:
            broken = [before | now for before, now in zip(broken, rows, strict=True)]
        if is_broken:
            findings.append(f"{in_sample.sum():,} of {in_sample.size:,} rows {fault}.")
    # Windows leave out incomplete rows, so no other score would notice them.
    in_sample, in_real = (np.isnan(side.every.rows).any(axis=1) for side in sides.values())
    if in_sample.mean() > 2 * in_real.mean():
        findings.append(f"{in_sample.sum():,} of {len(in_sample):,} rows have missing values.")
    status: Status = "fails" if findings else "ok"
    if rescaled := list(_in_other_units(samples)):
        findings.append(f"The units of {quoted(rescaled)} are not those of the real data.")
        status = "fails" if status == "fails" else "differs"
    scores = {
        name: Score.of_share(rows.mean(), len(rows))
        for name, rows in zip(sides, broken, strict=True)
    }
    meaning = "The share of rows that break a rule which the real data always keeps."
    return Measure("Impossible rows", meaning, scores, status, " ".join(findings))


def _breaches(samples: Samples) -> Iterator[tuple[str, float, np.ndarray, np.ndarray]]:
    """Each fault in words, the share of rows that chance could explain, and which synthetic and
    which real rows have it."""
    sides, names = (samples.synthetic, samples.real), samples.view.channels
    stacks = [side.table.stack_of(names) for side in sides]
    for rule in samples.analysis.rules:
        fault = f"break the rule that {rule.describe([f'“{name}”' for name in names])}"
        yield fault, rule.slack, rule.broken(stacks[0]), rule.broken(stacks[1])
    clocks = [side.table.local_times for side in sides]
    for part in samples.view.parts:
        is_alike = sides[0].table.time_column and len({c.dtype.kind == "M" for c in clocks}) == 1
        if part.kind == "dated" and is_alike:
            drawn, seen = (
                np.abs(stack.values[:, part.channel] - part.function(clock)) > 1e-3
                for stack, clock in zip(stacks, clocks, strict=True)
            )
            yield f"have a “{names[part.channel]}” that does not match their time", 0.0, drawn, seen
        for found in zip(
            *(part.breaches(side.raw, samples.real.raw, names) for side in sides), strict=True
        ):
            rows = [np.zeros(side.table.rows, bool) for side in sides]
            for marked, side, breach in zip(rows, sides, found, strict=True):
                marked[side.starts[:, None] + np.arange(samples.window)] = breach.rows
            yield found[0].fault, found[0].slack, rows[0], rows[1]


def _in_other_units(samples: Samples) -> Iterator[str]:
    """Prices and volumes, whose level the other scores ignore, that are far from the real ones."""
    for part in samples.view.parts:
        if part.scales:
            real = samples.real.raw[..., part.channel]
            usual = np.median(np.abs(samples.synthetic.raw[..., part.channel]).mean(axis=1))
            if not real.mean(axis=1).min() / 30 <= usual <= real.max() * 30:
                yield samples.view.channels[part.channel]
