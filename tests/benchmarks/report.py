"""The report's verdicts on honest samples and on planted faults.

python -m tests.benchmarks.report [honest | faults] [SEEDS]
"""

import sys
from collections import Counter

import lab
from tests.scores.report.processes import FAULTS, PROCESSES

FIRST_SEED = 1000  # the thresholds were set on lower seeds, and on the first eight processes
VERDICTS = ("good", "fair", "poor", "copied", "unsure")


def seeds(count):
    """One for the real data, and one for the sample."""
    return [(FIRST_SEED + 2 * index, FIRST_SEED + 2 * index + 1) for index in range(count)]


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def honest(count=10):
    row("process", "real rows", *VERDICTS)
    row(*["---"] * (2 + len(VERDICTS)))
    total = Counter()
    for name, process in PROCESSES.items():
        counts = Counter()
        for first, second in seeds(count):
            real = process.history(first)
            for sample in (process.history(second), process.paths(second)):
                report = lab.evaluate(real, sample, baselines=False)
                counts[report.verdict] += 1
                if report.verdict != "good":
                    print(f"{name}, seed {first}: {report}", file=sys.stderr)
        row(name, f"{len(real):,}", *(counts[verdict] for verdict in VERDICTS))
        total += counts
    row("all", "", *(f"{total[verdict] / total.total():.1%}" for verdict in VERDICTS))


def faults(count=5):
    row("fault", "process", "a finding says", "caught")
    row(*["---"] * 4)
    for name, fault in FAULTS.items():
        caught = sum(fault.is_caught(*pair) for pair in seeds(count))
        row(name, fault.process, fault.named, f"{caught} of {count}")


if __name__ == "__main__":
    for table in (honest, faults):
        if table.__name__ in (sys.argv[1:2] or [table.__name__]):
            table(*map(int, sys.argv[2:]))
