"""The textbook Black-Litterman formulas, on arrays in any one consistent unit.

Unlabeled input returns floats and NumPy arrays. Labeled (pandas) input is aligned by name, and
returns labeled results. N is the number of assets, and K the number of views.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from blacklitterman.errors import InputError
from blacklitterman.formatting.phrases import format_list, format_suggestion
from blacklitterman.numerics.gaussian_update import GaussianUpdate, compute_implied_returns
from blacklitterman.numerics.innovation import build_innovation_covariance
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.validation.axes import Axis, parse_array, parse_covariance
from blacklitterman.validation.labels import LabelIndex, normalize_label
from blacklitterman.validation.scalars import parse_positive

# Maximum relative residual at which mu counts as being in the range of a singular Σ.
_RANGE_TOLERANCE = 1e-7


def risk_aversion(mean: float, variance: float) -> float:
    """Return the risk aversion δ = mean / variance.

    Parameters
    ----------
    mean : float
        The market's mean excess return. Must be positive.
    variance : float
        The variance of the market's return, for the same period and unit. Must be positive.

    Returns
    -------
    float
        The risk aversion. It depends on the unit: returns in percent divide it by 100.

    Examples
    --------
    >>> bl.risk_aversion(0.05, 0.02)
    2.5
    """
    return parse_positive(mean, "risk_aversion mean") / parse_positive(variance, "variance")


def implied_returns(delta: float, Sigma: ArrayLike, w: ArrayLike) -> Any:
    """Return Π = δΣw, the excess returns at which the weights `w` are optimal.

    Parameters
    ----------
    delta : float
        The risk aversion. Must be positive.
    Sigma : array_like of shape (N, N)
        The covariance of returns, positive semidefinite.
    w : array_like of shape (N,)
        The benchmark weights, as fractions. They are not normalized.

    Returns
    -------
    ndarray or Series of shape (N,)
        The equilibrium excess returns.

    Examples
    --------
    >>> bl.implied_returns(2.5, [[0.04, 0], [0, 0.02]], [0.5, 0.5])
    array([0.05 , 0.025])
    """
    assets = Axis.from_arguments("assets", Sigma=(Sigma, 0, 1), w=(w, 0))
    Pi = compute_implied_returns(
        parse_positive(delta, "delta"),
        parse_covariance(Sigma, assets, "Sigma"),
        parse_array(w, "w", assets),
    )
    return assets.attach_labels(Pi)


def mv_weights(mu: ArrayLike, Sigma: ArrayLike, delta: float) -> Any:
    """Return the unconstrained mean-variance weights (δΣ)⁻¹μ.

    Parameters
    ----------
    mu : array_like of shape (N,)
        The expected excess returns.
    Sigma : array_like of shape (N, N)
        The covariance of returns, positive semidefinite.
    delta : float
        The risk aversion. Must be positive.

    Returns
    -------
    ndarray or Series of shape (N,)
        The weights, as fractions. They are not rescaled to sum to 1.

    Raises
    ------
    InputError
        If `Sigma` is singular and `mu` assigns a nonzero return to a riskless portfolio.
    """
    assets = Axis.from_arguments("assets", mu=(mu, 0), Sigma=(Sigma, 0, 1))
    covariance, returns = parse_covariance(Sigma, assets, "Sigma"), parse_array(mu, "mu", assets)
    solution = covariance.solve(returns)
    max_residual = np.abs(covariance.matvec(solution) - returns).max()
    if covariance.singular and max_residual > _RANGE_TOLERANCE * np.abs(returns).max():
        raise InputError(
            "Sigma is singular, and mu assigns a nonzero return to a portfolio with no risk, so "
            "the weights are unbounded. Remove the redundant asset, or use a shrunk covariance.",
            "mv_weights",
        )
    return assets.attach_labels(solution / parse_positive(delta, "delta"))


def view_matrix(
    assets: Iterable[object], views: Iterable[Mapping[str, Any]]
) -> tuple[FloatArray, FloatArray]:
    """Return the pick matrix P and the view returns Q.

    Parameters
    ----------
    assets : iterable of str
        The asset names, in the order of the columns of P.
    views : iterable of dict
        Each has the keys ``"assets"`` (names), ``"weights"`` (one per name) and ``"q"`` (the
        expected return of that portfolio).

    Returns
    -------
    P : ndarray of shape (K, N)
    Q : ndarray of shape (K,)

    Raises
    ------
    InputError
        If a view lacks a key, has an unknown asset or has the wrong number of weights.

    Examples
    --------
    >>> bl.view_matrix(["A", "B"], [{"assets": ["A", "B"], "weights": [1, -1], "q": 0.6}])
    (array([[ 1., -1.]]), array([0.6]))
    """
    universe, view_list = LabelIndex.from_labels(assets, "assets", "the assets"), list(views)
    P, Q = np.zeros((len(view_list), len(universe))), np.zeros(len(view_list))
    required_keys = ("assets", "weights", "q")
    for row_index, view in enumerate(view_list):
        location = f"views[{row_index}]"
        if not isinstance(view, Mapping) or any(key not in view for key in required_keys):
            raise InputError(
                f"a view must be a dict with the keys {format_list(required_keys)}; got {view!r}.",
                location,
            )
        view_assets = LabelIndex.from_labels(
            np.atleast_1d(view["assets"]).tolist(), location, "its assets"
        )
        weights = parse_array(
            view["weights"], f"{location} weights", Axis("assets", len(view_assets), view_assets)
        )
        P[
            row_index,
            universe.get_positions([normalize_label(name) for name in view_assets.names], location),
        ] = weights
        Q[row_index] = parse_array(view["q"], f"{location} q", Axis("returns", 1))[0]
    return P, Q


def omega_proportional(P: ArrayLike, tau: float, Sigma: ArrayLike) -> Any:
    """Return He and Litterman's view error covariance, Ω = diag(τPΣP').

    Parameters
    ----------
    P : array_like of shape (K, N)
        The pick matrix, with one row per view. A vector is a single view.
    tau : float
        The ratio of the prior covariance of the mean to `Sigma`. Must be positive.
    Sigma : array_like of shape (N, N)
        The covariance of returns, positive semidefinite.

    Returns
    -------
    ndarray or DataFrame of shape (K, K)
        A diagonal matrix, equivalent to a confidence of 50% in each view.
    """
    P = _convert_to_matrix(P)
    assets = Axis.from_arguments("assets", P=(P, 1), Sigma=(Sigma, 0, 1))
    views = Axis.from_arguments("views", P=(P, 0))
    variances = parse_covariance(Sigma, assets, "Sigma").compute_variances(
        parse_array(P, "P", views, assets)
    )
    return views.attach_labels(np.diag(parse_positive(tau, "tau") * np.maximum(variances, 0)))


@dataclass(frozen=True, eq=False, repr=False)
class TextbookPosterior(Mapping[str, Any]):
    """A mapping with the keys ``mu_bl``, ``M`` and ``Sigma_bl``, each computed on first access."""

    _update: GaussianUpdate
    _assets: Axis

    @cached_property
    def mu_bl(self) -> Any:
        """The posterior mean of the excess returns."""
        return self._assets.attach_labels(self._update.mean)

    @cached_property
    def M(self) -> Any:
        """The posterior covariance of the mean."""
        return self._assets.attach_labels(self._update.M.to_dense())

    @cached_property
    def Sigma_bl(self) -> Any:
        """The predictive covariance of returns, Σ + M."""
        return self._assets.attach_labels(self._update.predictive.to_dense())

    def __getitem__(self, name: str) -> Any:
        if name not in list(self):
            raise KeyError(
                f"{name!r} is not a key of the result. {format_suggestion(str(name), self)}"
            )
        return getattr(self, name)

    def __iter__(self) -> Iterator[str]:
        return iter(("mu_bl", "M", "Sigma_bl"))

    def __len__(self) -> int:
        return 3

    def __repr__(self) -> str:
        return f"{{'mu_bl': {self.mu_bl!r}, 'M': ..., 'Sigma_bl': ...}}"


def black_litterman(
    Pi: ArrayLike, Sigma: ArrayLike, tau: float, P: ArrayLike, Q: ArrayLike, Omega: ArrayLike
) -> TextbookPosterior:
    """Return the posterior from the Black-Litterman master formula.

    Parameters
    ----------
    Pi : array_like of shape (N,)
        The prior mean of the excess returns.
    Sigma : array_like of shape (N, N)
        The covariance of returns, positive semidefinite.
    tau : float
        The ratio of the prior covariance of the mean to `Sigma`. Must be positive.
    P : array_like of shape (K, N)
        The pick matrix, with one row per view. A vector is a single view.
    Q : array_like of shape (K,)
        The expected excess return of each view's portfolio.
    Omega : array_like of shape (K, K) or (K,)
        The positive semidefinite covariance of the view errors, or its diagonal.

    Returns
    -------
    Mapping
        ``"mu_bl"`` (the posterior mean), ``"M"`` (the covariance of the mean) and ``"Sigma_bl"``
        (Σ + M), each computed on first access.

    Raises
    ------
    InputError
        If shapes or labels do not match, or views with zero variance contradict each other.
    """
    P = _convert_to_matrix(P)
    assets = Axis.from_arguments("assets", Pi=(Pi, 0), Sigma=(Sigma, 0, 1), P=(P, 1))
    views = Axis.from_arguments("views", P=(P, 0), Q=(Q, 0), Omega=(Omega, 0, 1))
    if np.ndim(Omega) < 2:
        Omega = np.diag(parse_array(Omega, "Omega", views))
    covariance, view_covariance = (
        parse_covariance(Sigma, assets, "Sigma"),
        parse_covariance(Omega, views, "Omega"),
    )
    prior, picks = parse_array(Pi, "Pi", assets), parse_array(P, "P", views, assets)
    tau = parse_positive(tau, "tau")
    innovation_covariance, _, error_covariance = build_innovation_covariance(
        covariance, tau, picks, np.zeros(views.size), view_covariance.to_dense()
    )
    innovation = parse_array(Q, "Q", views) - picks @ prior
    update = GaussianUpdate(
        covariance, prior, tau, picks, error_covariance, innovation_covariance, innovation
    )
    if len(rows := update.find_contradictory_rows()):
        raise InputError(
            f"the views in rows {format_list(rows)} are certain, and cannot all hold. Change Q, or "
            "set their variances in Omega above zero.",
            "black_litterman",
        )
    return TextbookPosterior(update, assets)


def _convert_to_matrix(P: Any) -> Any:
    """Return `P` with two dimensions, treating a vector as a single view."""
    if isinstance(P, pd.Series):
        return P.to_frame().T.reset_index(drop=True)
    return P if isinstance(P, pd.DataFrame) else np.atleast_2d(P)
