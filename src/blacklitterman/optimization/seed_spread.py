"""How far a portfolio and its CVaR depend on the seed of the generated scenarios."""

import copy
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from blacklitterman.errors import Error
from blacklitterman.model.inference import condition_on_views
from blacklitterman.model.posterior import Posterior
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.optimization.portfolio import Portfolio
from blacklitterman.optimization.tail_risk import build_tail_risk

# Each seed costs one set of scenarios and one solve.
SEED_COUNT = 8


class SeedSpread(NamedTuple):
    """Results for the portfolio's own seed, followed by those for the next seeds."""

    cvars: FloatArray
    """The CVaR of the portfolio's weights under each seed's scenarios."""
    weights: FloatArray
    """Seed × asset: the optimum for each seed that has one."""


def compute_seed_spread(portfolio: Portfolio, seed_count: int = SEED_COUNT) -> SeedSpread:
    """Blend and optimize again under other seeds. The scenarios must be generated ones."""
    problem, weights = portfolio._core.problem, portfolio._core.weights
    first_seed = problem.distribution.scenarios.seed
    assert first_seed is not None
    cvars, optima = [portfolio.cvar], [weights]
    for seed in range(first_seed + 1, first_seed + seed_count):
        # A limit or a tail view that is near its boundary can be out of reach under another seed.
        with suppress(Error):
            variant = problem.replace_posterior(_replace_seed(problem.posterior, seed))
            risk = build_tail_risk(variant.distribution.scenarios, portfolio.cvar_level)
            cvars.append(risk.compute_cvar(weights))
            optima.append(variant.solve(variant.create_solver(weights)).weights)
    return SeedSpread(np.array(cvars), np.array(optima))


def _replace_seed(posterior: Posterior, seed: int) -> Posterior:
    market, core = copy.copy(posterior.market), posterior.market._core
    source = replace(core.scenario_source, seed=seed)
    object.__setattr__(market, "_core", replace(core, scenario_source=source))
    return condition_on_views(market, posterior._core.matrix, posterior._core.inactive_views)
