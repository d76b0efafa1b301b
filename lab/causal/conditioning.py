"""Drawing rows of which some cells are known, by moving the generator's noise.

A known cell is set, and the path goes on from it. Its *miss* is the normal score that it has under
its law, less the score that the noise gave it. A value that only several steps can reach, such as a
price ten days on, misses by its distance from the path. With H the derivative of the misses by the
scores, and C the scores' correlation, every path's noise takes steps of

    -C H' (H C H')^-1 miss

until nothing misses. This is Matheron's rule, or randomised maximum likelihood, and it is exact
for a linear Gaussian model. H comes from finite differences of the generator itself.

A label or a flag has no derivative. Its levels are tried in turn, and it is drawn by Bayes' rule,
given the known cells that follow it in its row.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.special import ndtr, ndtri

from lab.causal.autoregression import MEANS
from lab.causal.copula import Ties
from lab.causal.generator import Generator, Position
from lab.causal.mixture import Mixture
from lab.causal.scan import Scan
from lab.causal.scan.tracing import may_hold
from lab.tables.space.coordinates import Start

CELLS_AT_ONCE = 20_000  # paths times channels
TRIES, TRIAL_CELLS = 64, 600_000  # the most plain paths tried for each one, and their cells in all
PASSES, LARGEST_STEP = 8, 3.0
TOLERANCE = 0.05  # a path is done when no normal number would move further
LARGEST_SCORE = 5.0  # that is drawn; float32 tells no further quantile from 1
LEAST_CHANCE = 1e-20  # of a known value's tail
PROBE = 0.6  # half of a finite difference, in scores; wide enough to step over a grid
BASES = 8  # the most paths about which H is averaged
REACH = 96  # rows; scores so far apart are probed at once, and the nearer takes the credit
HOPELESS = 30.0  # standard deviations. A value so far off, as after a meter's reset, is not pursued


@dataclass(frozen=True)
class Stretches:
    """G stretches of T rows, each with the M series of a system. Arrays begin with (G, M).

    `values` is (..., 1 + T, channels) in the data's units, and begins with the last values before
    the stretch. `cells` is (..., T, D + labels): the same in model space, then the labels' codes.
    NaN is unknown. `past` is where each of the G * M beginnings stands.

    Paths that have no history each have their own `context`, `start` and `past`. The first
    `burn_in` rows are then drawn but never seen, and the `start` is that of the row after them.
    """

    values: np.ndarray
    cells: np.ndarray
    context: np.ndarray
    skipped: np.ndarray
    start: Start
    past: Position
    ties: Ties | None
    burn_in: int | None = None


class Drawn(NamedTuple):
    """Paths through stretches, as (paths, M, T, ...) arrays.

    `misses` has the model's cells and then the table's channels. `drifts` is what H differentiates:
    for a cell, minus the mean of its law. `spreads` are the standard deviations of those laws.
    """

    values: np.ndarray
    codes: np.ndarray
    misses: np.ndarray
    drifts: np.ndarray
    spreads: np.ndarray


class Conditioned(NamedTuple):
    """(n, *rows, ...) `values` and label `codes`, and how hard they were to draw.

    The rows are the (G, M, T) of stretches, or those of a table.
    `unmet` flags the (*rows, channels) values that most paths miss by a standard deviation.
    `surprises` are shaped as one path's misses: the squared normal score of each known cell, given
    those before it, and NaN elsewhere. For usual cells they are about independent and chi-squared.
    """

    values: np.ndarray
    codes: np.ndarray
    unmet: np.ndarray
    surprises: np.ndarray


class Conditioner:
    """Draws paths through `stretches`, given their known cells."""

    def __init__(self, generator: Generator, stretches: Stretches) -> None:
        self.generator, self.stretches, space = generator, stretches, generator.space
        self.count, self.members, self.length, self.width = stretches.cells.shape
        self.is_set = np.isfinite(stretches.cells)
        self.is_sought = space.sought(stretches.values[:, :, 1:], self.is_set)
        # A sum of steps is sought from its last known value, so that misses do not pile up.
        rows = np.arange(self.length + 1)[:, None] * np.isfinite(stretches.values)
        self.since = np.maximum.accumulate(rows, axis=2)[:, :, :-1]
        earlier = np.take_along_axis(stretches.values, self.since, axis=2)
        self.is_sought &= np.isfinite(earlier) | ~space.wandering | (stretches.burn_in is not None)
        # Values miss in millionths of their size, so that a floating-point error is no effect.
        sizes = np.nan_to_num(np.abs(stretches.values)).max((0, 1, 2))
        self._resolution = np.nan_to_num(space.apart(sizes * (1 + 1e-6), sizes)).clip(1e-20)
        self._weights, device = generator.network.weights(), stretches.past.labels.device
        self._has_turns = bool(generator.linear.turns(stretches.skipped).any())
        # The values that each label and flag can take, in the order in which they are drawn.
        choices = {space.width + at: np.arange(k) for at, k in enumerate(generator.levels)}
        for cell, warp in enumerate(space.warps[flag] for flag in space.flags):
            choices[cell] = warp.encode(np.array(warp.levels))
        self._choices = {
            cell: torch.from_numpy(own).float().to(device)
            for cell, own in choices.items()
            if own.size
        }

    @torch.inference_mode()
    def draw(self, n: int, rng: np.random.Generator) -> Conditioned:
        ties, labels = self.stretches.ties, len(self.generator.levels) * self.members
        width = labels + (ties.width if ties else self.generator.space.width)
        noise = rng.standard_normal((n * self.count, self.length, width), np.float32)
        slopes, norms = self._slopes(noise, n)

        # Moving the noise keeps a path's volatility, which a far value tells much about. So each
        # path begins as the nearest of several to the values sought, as in rejection sampling.
        tries = int(np.clip(TRIAL_CELLS // (n * self.is_set.size), 1, TRIES))
        tries = tries if self.is_sought.any() else 1
        noise = rng.standard_normal((tries * len(noise), *noise.shape[1:]), np.float32)
        drawn = self.run(noise, np.arange(len(noise)))
        usual = np.median(np.abs(drawn.misses.reshape(tries * n, -1)), axis=0)
        in_time = np.arange(len(norms)).reshape(-1, *drawn.misses.shape[1:]).swapaxes(1, 2).ravel()
        used = in_time[((norms > 0) & (usual <= HOPELESS * norms))[in_time]]
        slopes = sparse.diags(1 / norms[used]) @ slopes[used] @ self._mixing()
        # Without pivots this is Cholesky's factor, up to its diagonal, so it also whitens.
        covariance = (slopes @ slopes.T + 1e-4 * sparse.eye(len(used))).tocsc()
        solver = sparse.linalg.splu(covariance, "NATURAL", 0, options={"SymmetricMode": True})

        def steps_for(misses: np.ndarray) -> np.ndarray:
            scaled = misses.reshape(-1, len(norms))[:, used] / norms[used]
            return -(slopes.T @ solver.solve(scaled.T)).T.reshape(len(misses), self.length, -1)

        # Plain paths differ by more than H says if their beginnings do, or if H is too small.
        plain = drawn.misses[: n * self.count].reshape(n, -1)
        scatter = np.square(steps_for(plain - plain.mean(0))).sum() / max(n * len(used), 1)

        is_value = np.arange(drawn.misses.shape[3]) >= self.width
        sizes = np.square(steps_for(drawn.misses * is_value)).sum((1, 2)).reshape(tries, -1)
        nearest = sizes.argmin(0) * sizes.shape[1] + np.arange(sizes.shape[1])
        noise, drawn = noise[nearest], Drawn(*(array[nearest] for array in drawn))
        noise, drawn = self._solved(noise, drawn, steps_for)

        left = np.median(np.abs(drawn.misses.reshape(n, -1)), axis=0)
        unmet = (left > norms.clip(1e3)).reshape(-1, *drawn.misses.shape[1:])[..., self.width :]
        shift = slopes @ noise[..., : self.width * self.members].reshape(n, -1).mean(0)
        shift -= drawn.misses.reshape(n, -1).mean(0)[used] / norms[used]  # beyond all noise
        values, codes = (array.reshape(n, self.count, *array.shape[1:]) for array in drawn[:2])
        surprises, factor = np.full((self.count, *drawn.misses.shape[1:]), np.nan), solver.U
        surprises.flat[used] = np.square(factor @ solver.solve(shift)) / factor.diagonal()
        return Conditioned(values, codes, unmet, surprises / max(scatter, 1))

    def _solved(
        self, noise: np.ndarray, drawn: Drawn, steps_for: Callable[[np.ndarray], np.ndarray]
    ) -> tuple[np.ndarray, Drawn]:
        """Step from `noise`, which gave `drawn`. Each path ends with the best that it has found."""
        best, chosen, steps = drawn, noise.copy(), steps_for(drawn.misses)
        least, rates = np.square(steps).sum((1, 2)), np.ones(len(noise))
        for _ in range(PASSES):
            largest = np.abs(steps).max((1, 2))
            if not (active := np.flatnonzero(largest > TOLERANCE)).size:
                break
            rates = np.minimum(rates, LARGEST_STEP / largest.clip(TOLERANCE))
            noise[..., : steps.shape[2]] += rates[:, None, None] * steps
            drawn, misses = self.run(noise[active], active), np.zeros_like(best.misses)
            misses[active] = drawn.misses
            before, steps = steps, steps_for(misses)
            sizes = np.square(steps).sum((1, 2))
            is_better = sizes[active] < least[active]
            better = active[is_better]
            least[better], chosen[better] = sizes[better], noise[better]
            for kept, new in zip(best, drawn, strict=True):
                kept[better] = new[is_better]
            # The secant rule gives each path its own step length.
            gained = (before * (before - steps)).sum((1, 2)).clip(1e-9)
            rates = (rates * np.square(before).sum((1, 2)) / gained).clip(0.1, 1.5)
        return chosen, best

    def _mixing(self) -> sparse.csr_matrix:
        """The factor of C. It turns a row's (labels + D, M) normal numbers into scores."""
        ties, labels = self.stretches.ties, len(self.generator.levels)
        blocks = list(ties.factors.cpu().numpy()) if ties else [np.eye(self.width - labels)]
        row = sparse.block_diag([sparse.coo_matrix(np.eye(labels * self.members)), *blocks])
        return sparse.kron(sparse.eye(self.count * self.length), row, "csr")

    def _slopes(self, noise: np.ndarray, n: int) -> tuple[sparse.csr_matrix, np.ndarray]:
        """H, with columns in the order of `_mixing`, and the norms of its rows."""
        is_known = np.concatenate([self.is_set, self.is_sought], axis=3)
        is_ahead = is_known.sum(3)[:, :, ::-1].cumsum(2)[:, :, ::-1] > 0
        is_free = ~self.is_set & is_ahead[..., None]
        stretch, row, cell = np.nonzero(is_free.any(1))
        stretch, phase, cell = np.unique([stretch, row % REACH, cell], axis=1)
        effects = self._effects(noise, n, is_free, stretch, phase, cell)

        probe, member, row, target = np.nonzero(effects)
        slope, stretch, cell = effects[probe, member, row, target], stretch[probe], cell[probe]
        source = row - (row - phase[probe]) % REACH
        # The steps of a long sum, which were probed at once, share their effect.
        channel = (target - self.width).clip(0)
        is_sum = (target >= self.width) & self.generator.space.wandering[channel]
        span = source - self.since[stretch, member, row, channel]
        shares = 1 + is_sum * (span // REACH).clip(0)
        entry = np.repeat(np.arange(len(shares)), shares)
        source = source[entry] - REACH * (np.arange(len(entry)) - entry.searchsorted(entry))
        entries = stretch[entry], member[entry], row[entry], target[entry], source, cell[entry]
        is_real = (source >= 0) & is_free[entries[0], entries[1], source, entries[5]]

        own = np.nonzero(self.is_set)  # a set cell's miss falls as its own score rises
        stretch, member, row, target, source, cell = np.hstack(
            [np.array(entries)[:, is_real], [*own, *own[2:]]]
        )
        slope = np.append((slope / shares)[entry][is_real], -np.ones(len(own[0])))
        cell = (cell + len(self.generator.levels)) % self.width
        sizes = self.count, self.length, self.width, self.members
        places = (
            np.ravel_multi_index((stretch, member, row, target), is_known.shape),
            np.ravel_multi_index((stretch, source, cell, member), sizes),
        )
        slopes = sparse.csr_matrix((slope, places), (is_known.size, self.is_set.size))
        return slopes, sparse.linalg.norm(slopes, axis=1)

    def _effects(
        self,
        noise: np.ndarray,
        n: int,
        is_free: np.ndarray,
        stretch: np.ndarray,
        phase: np.ndarray,
        cell: np.ndarray,
    ) -> np.ndarray:
        """(probes, M, T, misses): the derivative of each miss along each probe.

        A probe moves the free scores of one `cell` in one `stretch`, in the rows of one `phase`.
        Given their scores, series are independent, so one probe serves all of a system.
        """
        bases = int(np.clip(len(noise) // max(len(stretch), 1), 1, min(n, BASES)))
        shape = len(stretch), self.members, self.length, self.width + self.is_sought.shape[3]
        if not len(stretch):
            return np.zeros(shape)
        is_row = np.arange(self.length) % REACH == phase[:, None]
        is_cell = np.arange(self.width) == cell[:, None]
        probes = is_free[stretch] & is_row[:, None, :, None] & is_cell[:, None, None]
        paths = (self.count * np.arange(bases)[:, None] + stretch).ravel()
        shifts = np.tile(np.float32(PROBE) * probes, (bases, 1, 1, 1))
        up, down = (self.run(noise[paths], paths, own) for own in (shifts, -shifts))
        effects = (up.drifts - down.drifts).reshape(-1, *shape).sum(0) / PROBE
        spreads = (up.spreads + down.spreads).reshape(-1, *shape).sum(0)
        return np.where(np.abs(effects) > 1e-3 * spreads, effects / spreads, 0)

    def run(self, noise: np.ndarray, paths: np.ndarray, shifts: np.ndarray | None = None) -> Drawn:
        """The `paths` of these numbers, from (paths, T, normal numbers) `noise`.

        They take the stretches in turn. `shifts` are added to the scores of its cells.
        """
        space, stretches, which = self.generator.space, self.stretches, paths % self.count
        if shifts is None:
            shifts = np.zeros_like(stretches.cells[which], np.float32)
        most = max(1, CELLS_AT_ONCE // (self.members * self.width))
        parts = [slice(first, first + most) for first in range(0, len(which), most)]
        cells, misses, drifts, spreads = np.concatenate(
            [self._rows(noise[part], paths[part], shifts[part]) for part in parts], axis=1
        )
        start, series = stretches.start, self._series(paths)
        times = None if start.times is None else start.times[series]
        start = replace(start, origins=start.origins[:, series], step=start.step[series])
        unseen = stretches.burn_in or 0
        coordinates = space.from_model_space(cells.reshape(-1, *cells.shape[2:])[:, unseen:])
        same_jumps = np.random.default_rng(0)
        values = space.to_values(coordinates, replace(start, times=times), same_jumps)
        values = np.pad(values, [(0, 0), (unseen, 0), (0, 0)], "edge").reshape(*cells.shape[:3], -1)

        known = stretches.values[which]
        apart = space.apart(known, np.concatenate([known[:, :, :1], values], axis=2))
        earlier = np.take_along_axis(np.nan_to_num(apart), self.since[which], axis=2)
        apart = (apart[:, :, 1:] - earlier * space.wandering) / self._resolution
        apart = np.nan_to_num(apart) * self.is_sought[which]
        return Drawn(
            values,
            cells[..., space.width :],
            np.concatenate([misses, apart], axis=3),
            np.concatenate([drifts, apart], axis=3),
            np.concatenate([spreads, np.ones_like(apart)], axis=3),
        )

    def _series(self, paths: np.ndarray) -> np.ndarray:
        firsts = self.members * (paths % len(self.stretches.context))
        return (firsts[:, None] + np.arange(self.members)).ravel()

    def _rows(self, noise: np.ndarray, paths: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """(4, paths, M, T, D + labels): the cells, and their misses, drifts and spreads."""
        generator, stretches, ties = self.generator, self.stretches, self.stretches.ties
        device, channels = stretches.past.labels.device, generator.space.width

        def by_row(array: np.ndarray) -> Tensor:
            """(T, columns, paths * M), from (paths, M, T, columns)."""
            return torch.from_numpy(array).flatten(0, 1).permute(1, 2, 0).float().to(device)

        scan, found = self._scan(stretches.past, self._series(paths)), []
        which, own = paths % self.count, paths % len(stretches.context)
        normals = torch.from_numpy(noise).permute(1, 2, 0).to(device)
        turns = generator.linear.turns(stretches.skipped[which].reshape(-1, self.length).T)
        given = map(by_row, (stretches.cells[which], stretches.context[own], shifts))
        for time, (known, context, shift) in enumerate(zip(*given, strict=True)):
            for_labels, scores = normals[time].tensor_split([len(generator.levels) * self.members])
            if ties:
                scores = _scores(ties.uniforms(scores, scan.state.state.memory[MEANS:]))
            for_labels = for_labels.view(-1, self.members, len(which)).mT.flatten(1)
            scores = torch.cat([scores, for_labels]) + shift
            inputs = context, turns[time], ndtr(scores.clamp(-LARGEST_SCORE, LARGEST_SCORE))
            inferred = self._inferred(scan.state, inputs, known)
            cells, mean, spread, *tails = scan.run(*(x[None] for x in (*inputs, inferred)))[0][0]
            # Each edge's score comes from its nearer tail, where float32 keeps its digits.
            below, above = torch.stack(tails).split(2)
            nearer = below.minimum(above).clamp(min=LEAST_CHANCE)
            lower, upper = ndtri(nearer).copysign(below - above)
            mean[channels:] = -_scores(below[:, channels:].mean(0))
            notes = torch.stack([scores.clamp(lower, upper) - scores, -mean])
            found.append(torch.stack([cells, *notes.where(known.isfinite(), 0), spread]))
        return torch.stack(found).permute(1, 3, 0, 2).unflatten(1, (len(which), -1)).cpu().numpy()

    def _inferred(self, past: Position, inputs: tuple[Tensor, ...], known: Tensor) -> Tensor:
        """A row's `known` cells, with each label or flag that comes before one of them drawn."""
        known, later = known.clone(), known.isfinite().sum(0)
        for cell, choices in self._choices.items():
            later -= known[cell].isfinite().long()
            if not len(paths := (known[cell].isnan() & (later > 0)).nonzero()[:, 0]):
                continue
            each = paths.repeat(len(choices))
            tried = known[:, each]
            tried[cell] = choices.repeat_interleave(len(paths))
            given = (x[None] for x in (*(x[..., each] for x in inputs), tried))
            below, above = self._scan(past, each.cpu().numpy()).run(*given)[0][0, 3:].split(2)
            masses = (below[1] - below[0]).where(below[0] < 0.5, above[0] - above[1])
            log_odds = masses.clamp(min=LEAST_CHANCE).log().where(tried.isfinite(), 0).sum(0)
            edges = log_odds.view(len(choices), -1).softmax(0).cumsum(0)[:-1]
            known[cell, paths] = choices[(edges < inputs[-1][cell, paths]).sum(0)]
        return known

    def _scan(self, past: Position, columns: np.ndarray) -> Scan[Position]:
        name = "known", self._has_turns
        return Scan(self._step, past, columns, PASSES * self.length, self.generator, name)

    def _step(
        self, past: Position, context: Tensor, turns: Tensor, levels: Tensor, known: Tensor
    ) -> tuple[Position, tuple[Tensor]]:
        """The next row, from (D + labels, n) uniform `levels` and `known` cells.

        Seven numbers stand for each cell: its value, its law's mean and spread, the chances below
        its two edges, and those above them.
        """
        generator, channels, found = self.generator, self.generator.space.width, {}
        state = generator.linear.turned(past.state, turns) if self._has_turns else past.state

        def pick_label(label: int, log_odds: Tensor) -> Tensor:
            cell, chances = channels + label, log_odds.exp()
            drawn = (chances[:-1].cumsum(0) < levels[cell]).sum(0)
            code = known[cell].where(known[cell].isfinite(), drawn)[None]
            places = torch.arange(len(chances), device=code.device)[:, None]
            sides = places < code, places <= code, places >= code, places > code
            tails = ((chances * side).sum(0, True) for side in sides)
            found[cell] = torch.cat([code, 0 * code, 0 * code + 1, *tails])
            return code[0].long()

        def pick_cell(cell: int, law: Mixture) -> Tensor:
            last, seen = state.last[cell, None], known[cell, None]
            value, is_set = generator.cells.snap(seen, last, cell), seen.isfinite()
            if may_hold(~is_set):
                drawn = generator.cells.settle(law.quantile(levels[cell, None]), last, cell)
                value = value.where(is_set, drawn)
            edges = torch.cat(generator.cells.edges(value, slice(cell, cell + 1)))
            tails = law.cdf(edges), replace(law, scales=-law.scales).cdf(edges)
            found[cell] = torch.cat([value, *law.moments(), *tails])
            return value

        inputs = generator.pick_labels(state, context, past.labels, pick_label)
        row, forecast = generator.pick_row(state, inputs, self._weights, pick_cell)
        after = Position(generator.linear.advance(state, row, forecast), forecast.labels)
        return after, (torch.stack([found[cell] for cell in range(self.width)], 1),)


def _scores(levels: Tensor) -> Tensor:
    return ndtri(levels.clamp(0, 1)).clamp(-LARGEST_SCORE, LARGEST_SCORE)
