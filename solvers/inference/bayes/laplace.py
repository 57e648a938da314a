"""The Laplace prior `u ~ exp(-rate |u| / sigma)`, whose posterior is sampled."""

from dataclasses import dataclass

import numpy as np

from solvers.inference.bayes.gaussian import likeliest_precision, precision_range
from solvers.inference.bayes.marginals import Marginals
from solvers.inference.bayes.regression import Regression
from solvers.kernels.gibbs import sweep
from solvers.kernels.parallel import chunks, parallel_map
from solvers.types.arrays import Floats
from solvers.types.errors import Refusal, TooLarge

CHAINS = 4
USUAL_DRAWS, FEWEST_DRAWS = 10_000, 100
ROUNDS = 20  # of the search for the rate; the later half is averaged
MOST_WORK = 2e12  # draws, times columns, times the square of the design's shorter side
MOST_VALUES = 25_000_000  # draws times columns


@dataclass(frozen=True, eq=False)
class Sampler:
    """Chains that start far apart, each with a random stream of its own."""

    regression: Regression
    gram: Floats
    length: int
    streams: list[np.random.Generator]
    states: list[Floats]

    @classmethod
    def of(cls, regression: Regression, draws: int | None, seed: int) -> Sampler:
        x, (rows, p) = regression.x, regression.x.shape
        most = int(min(MOST_WORK / (p * rows**2), MOST_VALUES / (p + len(regression.base))))
        draws = draws or max(min(USUAL_DRAWS, most - most % CHAINS), FEWEST_DRAWS)
        if draws > most:
            raise TooLarge(
                f"A design of this size allows up to {most} draws. Ask for fewer, use fewer features, or use "
                "ridge, whose posterior needs no draws.",
                "draws",
            )
        gram = x.T @ x if p < 1.5 * rows else np.zeros((0, 0))
        return cls(regression, gram, -(-draws // CHAINS), np.random.default_rng(seed).spawn(CHAINS), [])

    def likeliest_rate(self) -> float:
        """Park and Casella's marginal-likelihood rate, by MacKay's fixed point, which is quicker than EM."""
        low, high = np.sqrt(2 * np.array(precision_range(self.regression)))
        rates = [float(np.sqrt(2 * likeliest_precision(self.regression)))]  # a prior of the same variance
        self._scatter(rates[0])
        rows, p = self.regression.x.shape
        length = 5 + self.length // (4 if p * rows**2 < 30_000 else 40)  # Cheap draws buy a steadier answer.
        for _ in range(ROUNDS):
            flexibility, energy = np.sum([sums for _, sums in self._run(rates[-1], length)], 0)
            step = np.clip(np.sqrt(flexibility / energy), 0.5, 2) if energy else 2
            rates.append(float(np.clip(rates[-1] * step, low, high)))
            for state in self.states:
                state *= rates[-2] / rates[-1]
        return float(np.exp(np.log(rates[-ROUNDS // 2 :]).mean()))

    def marginals(self, rate: float, level: float) -> Marginals:
        regression, p = self.regression, len(self.regression.units)
        self._scatter(rate)
        self._run(rate, max(self.length // 10, 50))
        draws = np.empty((p + len(regression.base) + 1, CHAINS, self.length))
        for chain, (found, _) in enumerate(self._run(rate, self.length)):
            u, sigma = found[:, :p].T, found[:, p]
            noise = regression.spread @ self.streams[chain].normal(size=(len(regression.base), self.length))
            draws[:p, chain], draws[-1, chain] = u * regression.units[:, None], sigma
            draws[p:-1, chain] = regression.base[:, None] - regression.coupling @ u + sigma * noise
        return Marginals.of_draws(draws, level)

    def _scatter(self, rate: float) -> None:
        p = len(self.regression.units)
        self.states[:] = [random.lognormal(size=p) / rate for random in self.streams]

    def _run(self, rate: float, length: int) -> list[tuple[Floats, Floats]]:
        """Each chain's next draws, and its sums."""
        model, (rows, p) = self.regression, self.regression.x.shape

        def advance(chain: int) -> tuple[Floats, Floats]:
            random, state = self.streams[chain], self.states[chain]
            out, sums = np.empty((length, p + 1)), np.zeros(2)
            for part in chunks(slice(0, length), 1 + min(100_000, 10**9 // rows**2) // p):
                count = part.stop - part.start
                normals = random.standard_normal((count, 2 * p + rows * (not len(self.gram))))
                noise = normals, random.random((count, p)), random.chisquare(model.df, count)
                sums += sweep(model.x, model.y, self.gram, model.floor, rate, *noise, state, out[part])
            return out, sums

        try:
            return parallel_map(advance, range(CHAINS), length * p * (rows**2 + 500.0))
        except np.linalg.LinAlgError:
            raise Refusal(
                "The prior is too weak to settle collinear columns. Raise lambda.", "lambda"
            ) from None
