"""Samples until the draws meet a standard, choosing each run by how the last one fell short."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, replace

import xarray as xr

from bayescat.fits.posterior import from_posterior, to_posterior
from bayescat.fits.result import Fit
from bayescat.fits.settings import Settings
from bayescat.fits.statistics import Convergence, Standard
from bayescat.hierarchy import Draws
from bayescat.sampling.chains import sample_with_jumps
from bayescat.sampling.jumps import jumps_suffice, jumps_suit
from bayescat.sampling.proposals import SubjectLikelihoods, has_missed_a_mode
from bayescat.sampling.sampler import MOST_BYTES_OF_DRAWS, Sampler, bytes_of_draws

MOST_DRAWS = 5000
_MOST_RUNS_ALONE, _MOST_RUNS_WITH_JUMPS = 4, 3
_FEWEST_STEPS_FOR_JUMPS = 10_000  # with fewer, Python's share of a jump makes it the slow remedy


@dataclass(frozen=True)
class Converging:
    """Runs of NUTS alone, the first with the settings `usual`, and then runs with jumps.

    Attributes
    ----------
    expects_modes
        Real subjects often have several modes, so jumps then come first in a large study, and are
        the last resort in a small one. Simulated learners get them only if a mode shows.
    n_scores
        The log-likelihoods that each draw will keep, which count towards the limit on memory.
    """

    sampler: Sampler
    usual: Settings
    standard: Standard
    _: KW_ONLY
    expects_modes: bool
    tune_with_jumps: int
    n_scores: int = 0

    def fit(self) -> Fit:
        """The last run. After Ctrl-C it is the longer of the last two, marked as partial."""
        runs = self._runs()
        result = next(runs)
        try:
            while not result.is_partial and (later := next(runs, None)):
                if later.is_partial and len(later.draws) < len(result.draws):
                    raise KeyboardInterrupt
                result = later
        except KeyboardInterrupt:
            result.settings = replace(result.settings, draws=MOST_DRAWS)
        return result

    def _runs(self) -> Iterator[Fit]:
        if self._prefers_jumps and jumps_suit(self.sampler.hierarchy):
            self.sampler.say("A rough run comes first, to learn where each subject's modes are.")
            survey = replace(self.usual, tune=100, draws=200, chains=max(4, self.usual.chains))
            if self._nuts(survey, deepest_tree=5).is_partial:
                raise KeyboardInterrupt
            return self._runs_with_jumps(self.usual)
        return self._runs_alone()

    def _runs_alone(self) -> Iterator[Fit]:
        standard, has_effects = self.standard, bool(self.sampler.hierarchy.effects)
        yield (result := self._nuts(self.usual))
        for runs_left in reversed(range(_MOST_RUNS_ALONE)):
            settings, found = result.settings, result.convergence
            if self._prefers_jumps and has_effects and found.ess.min() < standard.lowest_ess / 2:
                break
            if found.divergent >= standard.most_divergent and runs_left:
                self._announce(found, "Sampling again, with smaller steps")
                yield (result := self._nuts(self._with_more_care(settings, found)))
            elif found.torn or self._has_missed_a_mode():
                break
            elif standard.is_met_by(found):
                return
            elif runs_left and 2 * settings.draws <= self._most_draws():
                self._announce(found, "Doubling the draws")
                yield (result := self._lengthened(result))
            elif self.expects_modes and has_effects:
                break
            else:
                return
        self._announce(found, "Sampling again, with jumps between each subject's modes")
        yield from self._runs_with_jumps(self._with_more_care(settings, found))

    def _runs_with_jumps(self, settings: Settings) -> Iterator[Fit]:
        """A run that gives up leaves better draws for the next one to learn its jumps from."""
        assert self.sampler.last
        # A transition's length is now capped, so small steps cost little.
        times = 10 if jumps_suffice(self.sampler.hierarchy, self.sampler.last[0]) else 4
        settings = _smaller_steps(settings, times)
        settings = replace(
            settings, draws=self._most_draws(), tune=self.tune_with_jumps, jumps=True, runs=1
        )
        for runs_left in reversed(range(_MOST_RUNS_WITH_JUMPS)):
            yield (result := self._jumping(settings, may_give_up=runs_left > 0))
            if self.standard.is_met_by(result.convergence) or result.settings == settings:
                return
            self._announce(result.convergence, "Sampling again, with better jumps")
            settings = self._with_more_care(settings, result.convergence)

    def _nuts(self, settings: Settings, deepest_tree: int = 10) -> Fit:
        draws, statistics = self.sampler.sample(settings, deepest_tree)
        return Fit(self.sampler.hierarchy, draws, statistics, replace(settings, runs=1))

    def _lengthened(self, last: Fit) -> Fit:
        """The draws so far are sound, only too few, so each chain is followed by another."""
        settings, hierarchy = last.settings, last.hierarchy
        more = self._nuts(replace(settings, seed=settings.seed + len(last.draws)))
        if more.n_chains < last.n_chains:
            raise KeyboardInterrupt
        parts = [to_posterior(hierarchy, x.draws, last.n_chains) for x in (last, more)]
        draws = from_posterior(hierarchy, xr.concat(parts, "draw"))
        statistics = xr.concat([last.sample_stats, more.sample_stats], "draw")
        settings = replace(settings, draws=2 * settings.draws, runs=settings.runs + 1)
        return Fit(hierarchy, draws, statistics, settings)

    def _jumping(self, settings: Settings, *, may_give_up: bool) -> Fit:
        hierarchy, standard = self.sampler.hierarchy, self.standard

        def is_enough(draws: Draws, statistics: xr.Dataset) -> bool:
            if (length := statistics.sizes["draw"]) < self.usual.draws / 2:
                return False
            found = Convergence.of(hierarchy, draws, statistics)
            is_slow = found.ess.min() < standard.lowest_ess * min(1, 2 * length / settings.draws)
            # Early on, a few divergences may be chance.
            leeway = 2 if length < 2 * self.usual.draws else 1
            is_hopeless = (
                is_slow or found.torn or found.divergent > leeway * standard.most_divergent
            )
            return standard.is_met_by(found) or (may_give_up and bool(is_hopeless))

        draws, statistics = sample_with_jumps(self.sampler, settings, is_enough)
        length = settings.draws if self.sampler.stop.is_set() else statistics.sizes["draw"]
        return Fit(hierarchy, draws, statistics, replace(settings, draws=length))

    @property
    def _prefers_jumps(self) -> bool:
        is_large = len(self.sampler.program.data.observed) >= _FEWEST_STEPS_FOR_JUMPS
        return self.expects_modes and is_large

    def _has_missed_a_mode(self) -> bool:
        sampler = self.sampler
        if not (sampler.hierarchy.effects and sampler.last):
            return False
        likelihoods = SubjectLikelihoods(sampler.hierarchy, sampler.program, None)
        return has_missed_a_mode(likelihoods, sampler.last[0])

    def _announce(self, found: Convergence, remedy: str) -> None:
        cause = self.standard.shortfall(found) or "a subject has a better mode than it reached"
        self.sampler.say(f"That run fell short: {cause}. {remedy}.")

    def _with_more_care(self, settings: Settings, found: Convergence) -> Settings:
        has_diverged = found.divergent >= self.standard.most_divergent
        return _smaller_steps(settings, 4) if has_diverged else settings

    def _most_draws(self) -> int:
        def fits_in_memory(draws: int) -> bool:
            settings = replace(self.usual, draws=draws)
            needed = bytes_of_draws(self.sampler.hierarchy, settings, self.n_scores)
            return needed <= MOST_BYTES_OF_DRAWS

        return next(filter(fits_in_memory, range(MOST_DRAWS, 0, -250)), self.usual.draws)


def _smaller_steps(settings: Settings, times: int) -> Settings:
    return replace(settings, target_accept=round(1 - (1 - settings.target_accept) / times, 12))
