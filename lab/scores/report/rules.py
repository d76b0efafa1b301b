"""Hard rules that the real data keeps, and that a sample must keep too."""

from collections.abc import Iterator

import numpy as np

from lab.scores.report.measures import Measure, Status
from lab.scores.samples import REAL, SYNTHETIC, Samples
from lab.scores.strict import Score
from lab.tables.space.bars import Bars, valid_bars
from lab.tables.space.parts import Fixed, Multiple, Track, Volume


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


def _breaches(samples: Samples, raw: np.ndarray) -> Iterator[tuple[str, np.ndarray, float]]:
    """Each rule's fault in words, the (B, T) rows of `raw` that have it, and the share of such
    rows that chance could explain."""
    real, names = samples.real_raw, samples.view.channels
    for part in samples.view.parts:
        name, own = f"“{names[part.channel]}”", raw[..., part.channel]
        least, most = real[..., part.channel].min(), real[..., part.channel].max()
        if isinstance(part, Bars):
            prices = raw[..., part.channels]
            impossible = ~valid_bars(prices) | (part.log & (prices.min(axis=-1) <= 0))
            yield "are impossible price bars", impossible, 0.0
        elif isinstance(part, Multiple):
            base = raw[..., part.base]
            factor = np.divide(own, base, out=np.full_like(own, part.limits[0]), where=base != 0)
            jumps = np.abs(np.diff(factor, prepend=factor[:, :1])) > 1e-3 * np.abs(factor)
            strays = (factor / part.limits[0] < 0.5) | (factor / part.limits[1] > 2)
            yield f"break the tie of {name} to “{names[part.base]}”", jumps | strays, 0.1
        elif isinstance(part, Fixed):
            usual = least if least == most else own[:, :1]
            yield f"change the constant {name}", ~np.isclose(own, usual, rtol=1e-6, atol=0), 0.0
        elif least >= 0 and not (isinstance(part, Track) and part.moves and not part.log):
            # A level that has stayed positive so far may yet dip below zero now and then.
            is_strict = isinstance(part, Volume) or part.log or least == 0
            yield f"have a negative {name}", own < 0, 0.0 if is_strict else 0.01 + 3 / len(real)


def _in_other_units(samples: Samples) -> Iterator[str]:
    """Prices and volumes, whose level the other scores ignore, that are far from the real ones."""
    for part in samples.view.parts:
        if isinstance(part, Volume) or getattr(part, "log", False):
            real = samples.real_raw[..., part.channel]
            usual = np.abs(samples.synthetic_raw[..., part.channel]).mean()
            if not real.mean(axis=1).min() / 30 <= usual <= real.max() * 30:
                yield f"“{samples.view.channels[part.channel]}”"
