"""`sample`: validate the arguments, draw the returns, and optimize each draw."""

# Keeps inspect.signature working, since some types here are imported only for mypy.
from __future__ import annotations

import secrets
from collections.abc import Iterable
from concurrent.futures import Executor
from typing import TYPE_CHECKING, Literal

import numpy as np

from blacklitterman.errors import InputError
from blacklitterman.formatting.phrases import format_list
from blacklitterman.model.posterior import Posterior
from blacklitterman.numerics.covariance import DenseCovariance
from blacklitterman.numerics.inverse_wishart import InverseWishart
from blacklitterman.numerics.linalg import make_read_only
from blacklitterman.numerics.typing import BoolArray, FloatArray
from blacklitterman.optimization.portfolio import Portfolio
from blacklitterman.parallel.executors import map_shared
from blacklitterman.parallel.progress import track_progress
from blacklitterman.sampling.batch_optimizer import BatchOptimizer, Chunk
from blacklitterman.sampling.draws import Draws, DrawsCore
from blacklitterman.sampling.exact import draw_exact_returns
from blacklitterman.validation.scalars import parse_bool, parse_choice, parse_integer
from blacklitterman.validation.size_limits import validate_draw_count

if TYPE_CHECKING:
    import pymc

_VARIABLE_NAMES = ("returns", "views", "covariance")


def sample(
    portfolio: Portfolio,
    draws: int = 8000,
    *,
    vary: Iterable[str] | str = ("returns",),
    engine: Literal["exact", "pymc"] | None = None,
    model: pymc.Model | None = None,
    seed: int | None = None,
    executor: Executor | None = None,
    progress: bool = True,
) -> Draws:
    """Sample the distribution of a portfolio's optimal weights.

    Each draw is optimized under the portfolio's own mandate and objective.

    Parameters
    ----------
    portfolio : Portfolio
        The result of `optimize`.
    draws : int, default 8000
        The number of draws, at least 2.
    vary : str or iterable of str, default ("returns",)
        The inputs to vary: "returns" (the full posterior) or "views" (only their target values),
        and "covariance", which requires a dense covariance with known ``observations``.
    engine : {"exact", "pymc"}, optional
        "exact" gives independent draws, and "pymc" runs NUTS. The default is "pymc" if `model` is
        set, and "exact" otherwise.
    model : pymc.Model, optional
        A model with the annual excess returns in a variable ``mu``. See `pymc_model`.
    seed : int, optional
        A non-negative seed. The default is random, and is stored in `Draws.seed`.
    executor : concurrent.futures.Executor, optional
        Optimizes the draws in parallel. A seed gives the same draws on any executor.
    progress : bool, default True
        Whether a long run reports its progress.

    Returns
    -------
    Draws
        The returns, weights and tilts of each draw.

    Raises
    ------
    InputError
        If an argument is invalid.
    SolverError
        If NUTS does not converge.

    Examples
    --------
    >>> bl.sample(portfolio, seed=7).summary()
    """
    if not isinstance(portfolio, Portfolio):
        type_name = type(portfolio).__name__
        raise InputError(
            f"expected a Portfolio, not a {type_name}. Call optimize first.", "portfolio"
        )
    posterior, draw_count, varied = (
        portfolio.posterior,
        parse_integer(draws, "draws", 2),
        _parse_vary(vary),
    )
    validate_draw_count(draw_count, len(posterior.market._core.weights))
    use_nuts, progress = _should_use_nuts(engine, model, varied), parse_bool(progress, "progress")
    seed = secrets.randbelow(2**32) if seed is None else _parse_seed(seed)
    inverse_wishart = _build_inverse_wishart(posterior) if "covariance" in varied else None
    if not portfolio._core.problem.objective._uses_sampled_covariance:
        inverse_wishart = None
    return_seed, covariance_seed = np.random.SeedSequence(seed).spawn(2)
    nuts_run = None
    if use_nuts:
        from blacklitterman.sampling.nuts import run_nuts

        nuts_run = run_nuts(posterior, model, draw_count, return_seed, progress)
        returns = nuts_run.returns
    else:
        returns = draw_exact_returns(posterior, varied, draw_count, return_seed, progress)
    optimizer = BatchOptimizer(
        portfolio._core.problem, portfolio._core.weights, inverse_wishart, "returns" not in varied
    )
    weights, used_fallback = _optimize_draws(
        optimizer, returns, covariance_seed, executor, progress
    )
    core = DrawsCore(
        portfolio,
        varied,
        seed,
        make_read_only(returns),
        make_read_only(weights),
        make_read_only(used_fallback),
        nuts_run,
    )
    return Draws(core)


def _optimize_draws(
    optimizer: BatchOptimizer,
    returns: FloatArray,
    seed: np.random.SeedSequence,
    executor: Executor | None,
    progress: bool,
) -> tuple[FloatArray, BoolArray]:
    draw_count, chunk_size = len(returns), optimizer.chunk_size
    row_slices = [
        slice(start, min(start + chunk_size, draw_count))
        for start in range(0, draw_count, chunk_size)
    ]
    chunks = map(
        Chunk, (returns[rows] for rows in row_slices), seed.spawn(len(row_slices)), strict=True
    )
    results = map_shared(BatchOptimizer.optimize_chunk, optimizer, chunks, executor)
    weights, used_fallback = np.empty_like(returns), np.empty(draw_count, bool)
    with track_progress("Allocating draws", draw_count, progress) as report_progress:
        for rows, result in zip(row_slices, results, strict=True):
            weights[rows], used_fallback[rows] = result
            report_progress(rows.stop)
    return weights, used_fallback


def _parse_vary(vary: Iterable[str] | str) -> tuple[str, ...]:
    names = [vary] if isinstance(vary, str) or not isinstance(vary, Iterable) else vary
    selected_names = {parse_choice(name, _VARIABLE_NAMES, "vary") for name in names}
    if not selected_names:
        raise InputError(
            'must name at least one input, and is empty. Use "returns", "views" or "covariance".',
            "vary",
        )
    if {"returns", "views"} <= selected_names:
        raise InputError(
            '"returns" and "views" are mutually exclusive: the posterior of the returns includes '
            "the views' errors, which would be counted twice. Remove one of them.",
            "vary",
        )
    return tuple(name for name in _VARIABLE_NAMES if name in selected_names)


def _should_use_nuts(engine: str | None, model: object, varied: tuple[str, ...]) -> bool:
    if engine is None:
        engine = "exact" if model is None else "pymc"
    if parse_choice(engine, ("exact", "pymc"), "engine") == "exact":
        if model is not None:
            raise InputError('engine="exact" cannot draw from a model. Set engine="pymc".', "model")
        return False
    if "returns" not in varied:
        raise InputError(
            f'vary must include "returns" with engine="pymc", and has only {format_list(varied)}. '
            'Add "returns", or set engine="exact".',
            "vary",
        )
    return True


def _parse_seed(seed: int) -> int:
    """Return `seed`. An int bypasses `parse_integer`, whose float conversion rounds large ones."""
    return seed if type(seed) is int and seed >= 0 else parse_integer(seed, "seed", 0)


def _build_inverse_wishart(posterior: Posterior) -> InverseWishart:
    market = posterior.market
    covariance, observation_count, asset_count = (
        posterior._core.distribution.covariance,
        market.observations,
        len(market._core.weights),
    )
    if not isinstance(covariance, DenseCovariance):
        requirement = "a dense covariance, and this market has a factor model"
        remedy = "Remove it from vary."
    elif observation_count is None:
        requirement = "the number of observations, and the market has observations=None"
        remedy = "Set the market's observations."
    elif observation_count <= asset_count + 1:
        requirement = (
            f"more than {asset_count + 1:,} observations of {asset_count:,} assets, "
            f"and there are {observation_count:,}"
        )
        remedy = "Use a longer history or fewer assets, or remove it from vary."
    elif covariance.factor is None:
        requirement = "a positive definite covariance, and the market's is singular"
        remedy = "Remove the riskless or duplicate asset, or remove it from vary."
    else:
        return InverseWishart(covariance.factor, observation_count)
    raise InputError(f'"covariance" requires {requirement}. {remedy}', "vary")
