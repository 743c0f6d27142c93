"""The PyMC engine: run NUTS, and return its draws only if they pass the convergence checks."""

import importlib.util
import math
import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from blacklitterman.errors import InputError, SolverError
from blacklitterman.model.posterior import Posterior
from blacklitterman.numerics.typing import FloatArray, IntArray
from blacklitterman.sampling.pymc_builder import is_standard_model, pymc_model
from blacklitterman.validation.dependencies import require_extra

if TYPE_CHECKING:
    import pymc
    import xarray

# The minimum that Vehtari et al. (2021) recommend for R-hat.
_CHAIN_COUNT = 4
# Shorter chains would exceed the R-hat limit by chance, so a smaller request is truncated from
# chains of this length.
_MIN_CHAIN_LENGTH = 1000
# The convergence thresholds of Vehtari et al. (2021).
_MAX_R_HAT, _MIN_EFFECTIVE_SAMPLE_SIZE = 1.01, 100 * _CHAIN_COUNT
# (Tuning steps, target acceptance rate) for a Gaussian posterior, any other, and a retry.
_GAUSSIAN_TUNING, _DEFAULT_TUNING, _RETRY_TUNING = (300, 0.8), (1000, 0.9), (2000, 0.99)
# A variable with a smaller range is constant, due to 100% confidence or zero variance.
_CONSTANT_TOLERANCE = 1e-10


@dataclass(frozen=True)
class Diagnostics:
    """The convergence diagnostics of a NUTS run.

    Attributes
    ----------
    r_hat : float
        The maximum R-hat over the checked variables. At most 1.01 is accepted.
    ess : float
        The minimum bulk effective sample size. At least 400 is accepted.
    divergences : int
        The number of divergent transitions. Only 0 is accepted.
    chains : int
        The number of chains.
    draws : int
        The total number of draws in all chains, which may exceed the number requested.
    sampler : {"nutpie", "PyMC"}
        The implementation of NUTS.
    """

    r_hat: float
    ess: float
    divergences: int
    chains: int
    draws: int
    sampler: str

    @property
    def is_converged(self) -> bool:
        """Whether `r_hat`, `ess` and `divergences` are all acceptable."""
        return (
            self.r_hat <= _MAX_R_HAT
            and self.ess >= _MIN_EFFECTIVE_SAMPLE_SIZE
            and not self.divergences
        )

    def __str__(self) -> str:
        return (
            f"In {self.draws:,} draws from {self.chains} chains of {self.sampler}, R-hat is at "
            f"most {self.r_hat:.3f}, the effective sample size is at least {self.ess:,.0f}, and "
            f"{self.divergences or 'none'} diverged."
        )


@dataclass(frozen=True, eq=False)
class NutsRun:
    """A converged run. `returns` are interleaved by chain; `standard_errors` are of their mean."""

    returns: FloatArray
    standard_errors: FloatArray
    diagnostics: Diagnostics
    is_standard_model: bool
    trace: xarray.DataTree


def run_nuts(
    posterior: Posterior,
    model: pymc.Model | None,
    draw_count: int,
    seed: np.random.SeedSequence,
    progress: bool,
) -> NutsRun:
    """Draw `draw_count` returns from `model`, or from the standard model if it is None."""
    require_extra("engine", "pymc")
    import arviz_stats

    is_default_model, model = model is None, pymc_model(posterior) if model is None else model
    asset_indices, is_standard = (
        _get_asset_indices(model, posterior),
        is_standard_model(model, posterior),
    )
    chain_length = max(math.ceil(draw_count / _CHAIN_COUNT), _MIN_CHAIN_LENGTH)
    checked_names = (
        ["mu"] if is_standard else ["mu", *(variable.name for variable in model.free_RVs)]
    )
    sampler = _select_sampler(model)
    for tuning in (
        _GAUSSIAN_TUNING if is_standard else _DEFAULT_TUNING,
        _RETRY_TUNING,
    ):
        trace = _sample_trace(
            model,
            sampler,
            chain_length,
            tuning,
            seed,
            ["mu"] if is_default_model else None,
            progress,
        )
        if (diagnostics := _compute_diagnostics(trace, checked_names, sampler)).is_converged:
            break
    else:
        raise SolverError(
            f"NUTS failed to converge, even with longer tuning and smaller steps. {diagnostics} "
            f"Convergence requires R-hat of at most {_MAX_R_HAT}, an effective sample size of at "
            f"least {_MIN_EFFECTIVE_SAMPLE_SIZE} and no divergences. Increase draws, or change "
            "the model: a low view_dof can cause this.",
            "engine",
        )
    chain_returns = trace["posterior"]["mu"].to_numpy()[..., asset_indices]
    _validate_return_scale(chain_returns, posterior)
    is_varying, standard_errors = _find_varying(chain_returns), np.zeros(len(asset_indices))
    if is_varying.any():
        standard_errors[is_varying] = arviz_stats.mcse(
            chain_returns[..., is_varying], chain_axis=0, draw_axis=1
        )
    returns = chain_returns.swapaxes(0, 1).reshape(-1, len(asset_indices))[:draw_count].copy()
    return NutsRun(
        returns,
        standard_errors * (_CHAIN_COUNT * chain_length / draw_count) ** 0.5,
        diagnostics,
        is_standard,
        trace,
    )


def _validate_return_scale(chain_returns: FloatArray, posterior: Posterior) -> None:
    sampled_magnitude, expected_magnitude = (
        np.median(np.abs(means))
        for means in (chain_returns.mean(axis=(0, 1)), posterior._core.distribution.mean)
    )
    if sampled_magnitude > max(1.0, 10 * expected_magnitude):
        raise InputError(
            f'"mu" must hold annual excess returns in decimals, and its median magnitude is '
            f"{sampled_magnitude:.3g}, or {sampled_magnitude:,.0%} a year. Rescale it.",
            "model",
        )


def _get_asset_indices(model: pymc.Model, posterior: Posterior) -> IntArray:
    """Validate `model`, and return the index in its ``mu`` of each of the market's assets."""
    import pymc

    if not isinstance(model, pymc.Model):
        type_name = type(model).__name__
        raise InputError(
            f"expected a pymc.Model, not a {type_name}. Start from pymc_model.", "model"
        )
    dims = model.named_vars_to_dims.get("mu", ())
    if len(dims) != 1 or (asset_names := model.coords.get(dims[0])) is None:
        raise InputError(
            'must have a variable "mu" for the excess returns, with one dimension whose '
            'coordinates are the assets\' names: dims="asset". Start from pymc_model.',
            "model",
        )
    return posterior.market._core.universe.get_indexer(pd.Index(asset_names), "model")


def _select_sampler(model: pymc.Model) -> str:
    """Return "nutpie" if it is installed and NUTS can sample every variable, else "PyMC"."""
    import pymc
    from pymc.sampling.mcmc import assign_step_methods

    if not importlib.util.find_spec("nutpie"):
        return "PyMC"
    _, variables_by_method = assign_step_methods(model)
    return "nutpie" if set(variables_by_method) == {pymc.NUTS} else "PyMC"


def _sample_trace(
    model: pymc.Model,
    sampler: str,
    chain_length: int,
    tuning: tuple[int, float],
    seed: np.random.SeedSequence,
    variable_names: list[str] | None,
    progress: bool,
) -> xarray.DataTree:
    import pymc

    tuning_step_count, target_acceptance = tuning
    try:
        trace: xarray.DataTree = pymc.sample(
            chain_length,
            tune=tuning_step_count,
            target_accept=target_acceptance,
            chains=_CHAIN_COUNT,
            nuts_sampler="nutpie" if sampler == "nutpie" else "pymc",
            # PyMC's own sampler would spawn processes, which requires a __main__ guard.
            cores=None if sampler == "nutpie" else 1,
            random_seed=np.random.default_rng(seed),
            model=model,
            var_names=variable_names,
            quiet=not (progress and sys.stderr.isatty() and sys.stdout.isatty()),
            compute_convergence_checks=False,
        )
    except (RuntimeError, pymc.exceptions.SamplingError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise SolverError(f"NUTS could not run: {reason} Try model.debug().", "model") from error
    # Both samplers catch KeyboardInterrupt and return a partial trace.
    if trace["posterior"]["mu"].shape[:2] != (_CHAIN_COUNT, chain_length):
        raise KeyboardInterrupt
    return trace


def _compute_diagnostics(
    trace: xarray.DataTree, variable_names: list[str], sampler: str
) -> Diagnostics:
    import arviz_stats

    arrays: list[Any] = [
        trace["posterior"][name].to_numpy() for name in dict.fromkeys(variable_names)
    ]
    values = np.concatenate([array.reshape(*array.shape[:2], -1) for array in arrays], axis=2)
    draw_count, divergences = values[..., 0].size, int(trace["sample_stats"]["diverging"].sum())
    r_hat, ess = 1.0, float(draw_count)
    if (varying_values := values[..., _find_varying(values)]).size:
        r_hat = float(np.max(arviz_stats.rhat(varying_values, chain_axis=0, draw_axis=1)))
        ess = float(np.min(arviz_stats.ess(varying_values, chain_axis=0, draw_axis=1)))
    return Diagnostics(r_hat, ess, divergences, _CHAIN_COUNT, draw_count, sampler)


def _find_varying(values: FloatArray) -> Any:
    """Return a mask of the non-constant variables. It includes NaN, so that NaN fails a check."""
    return ~(np.ptp(values, axis=(0, 1)) <= _CONSTANT_TOLERANCE)
