"""The Black-Litterman model in PyMC, with the market's prior, and views as observations."""

# Keeps inspect.signature working, since some types here are imported only for mypy.
from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any

import numpy as np

from blacklitterman.model.posterior import Posterior
from blacklitterman.numerics.typing import IntArray
from blacklitterman.numerics.whitening import Whitening
from blacklitterman.validation.dependencies import require_extra
from blacklitterman.validation.scalars import parse_positive, validate_type

if TYPE_CHECKING:
    import pymc

# The posterior and original variable names of each model built here with normal errors.
_STANDARD_MODELS: weakref.WeakKeyDictionary[Any, tuple[Posterior, set[str]]] = (
    weakref.WeakKeyDictionary()
)


def pymc_model(posterior: Posterior, view_dof: float | None = None) -> pymc.Model:
    """Build a posterior's model in PyMC, to extend or to pass to `sample`.

    This requires the ``pymc`` extra.

    Parameters
    ----------
    posterior : Posterior
        The result of `blend`.
    view_dof : float, optional
        The degrees of freedom of Student-t view errors, on the same scale as the default normal
        errors. A low value reduces the influence of a view that is far from the prior.

    Returns
    -------
    pymc.Model
        Its variable ``mu``, with the dimension ``asset``, holds the annual excess returns.

    Raises
    ------
    InputError
        If an argument is invalid, or PyMC is not installed.

    Examples
    --------
    >>> bl.sample(portfolio, model=bl.pymc_model(portfolio.posterior, view_dof=4))
    """
    validate_type(posterior, Posterior, "pymc_model")
    degrees_of_freedom = None if view_dof is None else parse_positive(view_dof, "view_dof")
    posterior._core.validate_dense_rows("pymc_model")
    require_extra("pymc_model", "pymc")
    import pymc

    with pymc.Model(coords={"asset": posterior.market._core.universe.names}, model=None) as model:
        _add_variables(posterior, degrees_of_freedom)
    if degrees_of_freedom is None:
        _STANDARD_MODELS[model] = (posterior, set(model.named_vars))
    return model


def is_standard_model(model: pymc.Model, posterior: Posterior) -> bool:
    """Return whether `model` is the unmodified model that `posterior` solves in closed form."""
    source_posterior, original_names = _STANDARD_MODELS.get(model, (None, set()))
    added_names = (
        set(model.named_vars)
        - original_names
        - {variable.name for variable in model.deterministics}
    )
    return source_posterior is posterior and not added_names


def _add_variables(posterior: Posterior, degrees_of_freedom: float | None) -> None:
    """Add the posterior's variables to the current PyMC model context."""
    import pymc
    from pytensor import tensor

    update = posterior._core.update
    whitening, is_certain = Whitening.from_update(update), update.Omega == 0
    certain_basis, view_basis = whitening.certain_basis, whitening.observed_basis
    # A view with 100% confidence fixes its direction, which is therefore not sampled.
    certain_picks = whitening.W[is_certain] @ certain_basis
    fixed_coordinates = (
        certain_basis @ np.linalg.lstsq(certain_picks, update.innovation[is_certain])[0]
    )
    free_coordinates = pymc.Normal("unviewed", shape=whitening.W.shape[1])
    factor_count = whitening.common.shape[1]
    returns = update.Pi + whitening.map_to_returns(fixed_coordinates[:, None])[:, 0]
    returns = returns + tensor.dot(whitening.common, free_coordinates[:factor_count])
    if len(whitening.specific):
        returns = returns + whitening.specific * free_coordinates[factor_count:]
    if (constrained_basis := np.hstack([certain_basis, view_basis])).size:
        returns = returns - tensor.dot(
            whitening.map_to_returns(constrained_basis),
            tensor.dot(constrained_basis.T, free_coordinates),
        )
    if view_basis.size:
        view_coordinates = pymc.Normal("viewed", shape=view_basis.shape[1])
        returns = returns + tensor.dot(whitening.map_to_returns(view_basis), view_coordinates)
        # The likelihood depends only on these few coordinates, and not on all of μ.
        picks = whitening.W[~is_certain]
        shifts = picks @ fixed_coordinates + tensor.dot(picks @ view_basis, view_coordinates)
        _add_likelihood(posterior, np.flatnonzero(~is_certain), shifts, degrees_of_freedom)
    if (mean_shift := posterior._core.mean_shift) is not None:
        # Tail views apply after the views on returns, so they do not enter the likelihood.
        returns = returns + mean_shift
    pymc.Deterministic("mu", returns, dims="asset")


def _add_likelihood(
    posterior: Posterior, rows: IntArray, shifts: Any, degrees_of_freedom: float | None
) -> None:
    """Add the observed view `rows`, whose returns differ from the prior's by `shifts`."""
    import pymc

    update, targets = posterior._core.update, posterior.targets.iloc[rows]
    pymc.modelcontext(None).add_coord("view", list(targets.index))
    distribution: Any = pymc.Normal if degrees_of_freedom is None else pymc.StudentT
    distribution(
        "views",
        mu=targets.to_numpy() - update.innovation[rows] + shifts,
        sigma=np.sqrt(update.Omega[rows]),
        observed=targets.to_numpy(),
        dims="view",
        **({} if degrees_of_freedom is None else {"nu": degrees_of_freedom}),
    )
