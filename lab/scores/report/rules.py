"""Hard rules that the real data keeps, and that a sample must keep too."""

from collections.abc import Iterator

import numpy as np

from lab.scores.report.measures import Measure, Status
from lab.scores.samples import REAL, SYNTHETIC, Samples
from lab.scores.strict import Score
from lab.tables.space.parts import Breach


def rules_measure(samples: Samples) -> Measure:
    """The share of rows that are impossible. A channel in other units is mentioned as well."""
    real, synthetic = samples.real_raw, samples.synthetic_raw
    findings, broken = [], {SYNTHETIC: np.zeros(synthetic.shape[:2], bool)}
    broken[REAL] = np.zeros(real.shape[:2], bool)
    with np.errstate(all="ignore"):
        checks = zip(_breaches(samples, real), _breaches(samples, synthetic), strict=True)
        for (fault, in_real, slack), (_, in_sample, _) in checks:
            is_broken = in_sample.mean() > 2 * in_real.mean() + slack
            if is_broken or not slack:
                broken[REAL] |= in_real
                broken[SYNTHETIC] |= in_sample
            if is_broken:
                findings.append(f"{in_sample.sum():,} of {in_sample.size:,} rows {fault}.")
    # Windows leave out incomplete rows, so no other score would notice them.
    in_real, in_sample = (
        np.isnan(table.stack_of(samples.view.channels).values).any(axis=1)
        for table in (samples.real_table, samples.synthetic_table)
    )
    if in_sample.mean() > 2 * in_real.mean():
        findings.append(f"{in_sample.sum():,} of {len(in_sample):,} rows have missing values.")
    status: Status = "fails" if findings else "ok"
    if rescaled := list(_in_other_units(samples)):
        findings.append(f"The units of {', '.join(rescaled)} are not those of the real data.")
        status = "fails" if status == "fails" else "differs"
    shares = {name: rows.mean(axis=1) for name, rows in broken.items()}
    return Measure(
        "Impossible rows",
        "Share of rows with an invalid bar, a wrong sign or a broken constant.",
        {
            name: Score(float(s.mean()), float(s.std() / np.sqrt(len(s))))
            for name, s in shares.items()
        },
        status,
        " ".join(findings),
    )


def _breaches(samples: Samples, raw: np.ndarray) -> Iterator[Breach]:
    for part in samples.view.parts:
        yield from part.breaches(raw, samples.real_raw, samples.view.channels)


def _in_other_units(samples: Samples) -> Iterator[str]:
    """Prices and volumes, whose level the other scores ignore, that are far from the real ones."""
    for part in samples.view.parts:
        if part.scales:
            real = samples.real_raw[..., part.channel]
            usual = np.abs(samples.synthetic_raw[..., part.channel]).mean()
            if not real.mean(axis=1).min() / 30 <= usual <= real.max() * 30:
                yield f"“{samples.view.channels[part.channel]}”"
