"""`load_run`: a stored decision, reopened."""

import datetime
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from blacklitterman.errors import Error, InputError, Location
from blacklitterman.formatting.blocks import Block
from blacklitterman.formatting.numbers import format_percent
from blacklitterman.formatting.phrases import format_list, format_suggestion
from blacklitterman.formatting.renderers import Printable
from blacklitterman.io.paths import File
from blacklitterman.model.posterior import Posterior
from blacklitterman.optimization.optimizer import optimize
from blacklitterman.optimization.portfolio import Portfolio, build_portfolio
from blacklitterman.runs.arrays import insert_arrays
from blacklitterman.runs.deserialization import deserialize_optimize_options, load_stored_spec
from blacklitterman.runs.loading import get_decisions, read_manifest, read_state_archive
from blacklitterman.runs.serialization import Record
from blacklitterman.runs.state import deserialize_posterior, deserialize_trades
from blacklitterman.runs.summary import build_run_blocks, build_stored_account_blocks
from blacklitterman.runs.verification import UNCHANGED, Verification, check_files
from blacklitterman.trading.trades import Trades
from blacklitterman.validation.scalars import ParsedRate

# An interior-point solution differs by this much between machines.
_WEIGHT_TOLERANCE = 1e-6


def load_run(directory: File, *, mandate: str | None = None, inputs: File | None = None) -> Run:
    """Open a directory that ``bl run --out`` wrote. No code is run, and no other file is read.

    Parameters
    ----------
    directory : str or path-like
        The run's directory. It may have been moved.
    mandate : str, optional
        One of the run's named mandates. By default the run has all of them.
    inputs : str or path-like, optional
        The directory of the spec. A run of version 0.1.0 needs its files to be solved again.

    Returns
    -------
    Run

    Raises
    ------
    InputError
        If ``run.json`` or ``state.npz`` is missing or damaged, or has a later format.

    Examples
    --------
    >>> bl.explain(bl.load_run("results").portfolio)
    """
    path = Path(directory)
    manifest, state = read_manifest(path), None
    if "state" in manifest:
        state = insert_arrays(manifest["state"], read_state_archive(path, manifest))
    decisions = get_decisions(manifest)
    if mandate is not None:
        if not mandate or mandate not in decisions:
            remedy = "Omit it." if "" in decisions else format_suggestion(mandate, decisions)
            message = f"the run has no mandate named {mandate!r}. {remedy}"
            raise InputError(message, Location(file=str(path)))
        decisions = {mandate: decisions[mandate]}
    return Run(RunCore(path, manifest, decisions, state, None if inputs is None else Path(inputs)))


@dataclass(frozen=True, eq=False)
class RunCore:
    """The internals of a `Run`. `state` is None for a run of version 0.1.0."""

    directory: Path
    manifest: Record
    decisions: dict[str, Record]
    state: Record | None
    input_directory: Path | None

    @property
    def location(self) -> Location:
        return Location(file=str(self.directory))

    def get_only_name(self) -> str:
        """Return the name of the only decision."""
        if len(self.decisions) > 1:
            raise InputError(
                f"the run has the mandates {format_list(self.decisions)}. Select one with "
                "--mandate NAME, or in Python with mandate=.",
                self.location,
            )
        return next(iter(self.decisions))

    @cached_property
    def posterior(self) -> Posterior:
        if self.state is not None:
            return deserialize_posterior(self.state)
        statuses = check_files(self.input_directory, self.manifest["inputs"])
        problems = [f"{name} is {text}" for name, text in statuses.items() if text != UNCHANGED]
        if self.input_directory is None or problems:
            raise InputError(
                "this run stored its results but not its market, so solving it again needs its "
                f"input files, unchanged{f'; {format_list(problems)}' * bool(self.input_directory)}"
                ". Give the spec's directory with --inputs DIR, or in Python with inputs=.",
                self.location,
            )
        return load_stored_spec(self.manifest, self.input_directory).posterior()

    def reproduce_portfolio(self, name: str) -> Portfolio:
        """Solve a decision again, and return it with its stored weights if they are the optimum."""
        results, posterior = self.decisions[name]["results"], self.posterior
        holdings = results.get("holdings")
        portfolio = optimize(
            posterior,
            holdings=holdings and {asset: ParsedRate(value) for asset, value in holdings.items()},
            **deserialize_optimize_options(self.decisions[name]["resolved"]),
        )
        core, universe = portfolio._core, posterior.market._core.universe
        weights = universe.align_values(results["weights"], "results.weights")
        if (differences := np.abs(weights - core.weights)).max() > _WEIGHT_TOLERANCE:
            index = int(differences.argmax())
            raise InputError(
                f"solving again gives {universe.names[index]} "
                f"{format_percent(core.weights[index], 4)}, and the stored weight is "
                f"{format_percent(weights[index], 4)}. To explain it, install blacklitterman "
                f"{self.manifest['versions'].get('blacklitterman')}. bl show and Run.weights still "
                "give the stored figures.",
                self.location,
            )
        return build_portfolio(core.problem, core.solution._replace(weights=weights))


@dataclass(frozen=True, eq=False, repr=False)
class Run(Printable):
    """The result of `load_run`. It prints the stored figures, without solving."""

    _core: RunCore

    @property
    def created(self) -> datetime.datetime:
        """The time of the run, in UTC."""
        return datetime.datetime.fromisoformat(self._core.manifest["created"])

    @property
    def versions(self) -> dict[str, str]:
        """The versions of Python, this package and its numerical libraries at that time."""
        return dict(self._core.manifest["versions"])

    @property
    def mandate_names(self) -> tuple[str, ...]:
        """The names of the run's mandates. It is empty if the spec had only [mandate]."""
        return tuple(filter(None, self._core.decisions))

    @property
    def results(self) -> Record:
        """The key ``results`` of ``run.json``: every stored figure, orders included."""
        return dict(self._core.decisions[self._core.get_only_name()]["results"])

    @property
    def weights(self) -> pd.Series[float]:
        """The stored weights, by asset."""
        weights = self.results["weights"]
        return pd.Series(np.array(list(weights.values()), float), list(weights), name="weight")

    @cached_property
    def portfolio(self) -> Portfolio:
        """The portfolio with its stored weights. It is an error if they are not reproduced."""
        return self._core.reproduce_portfolio(self._core.get_only_name())

    @property
    def trades(self) -> Trades | None:
        """The orders as they were issued, or None if there was no account. See `accounts`."""
        core = self._core
        if self.accounts:
            message = "the run has the orders of many accounts. Read Run.accounts, or trades.csv."
            raise InputError(message, core.location)
        if core.state is not None:
            return core.state["trades"] and deserialize_trades(core.state["trades"])
        if "trades" not in self.results:
            return None
        portfolio = self.portfolio
        assert core.input_directory is not None
        return load_stored_spec(core.manifest, core.input_directory).trades(portfolio)

    @property
    def accounts(self) -> Record:
        """The ``mandate`` and the ``trades`` or ``error`` of each of many accounts, by name."""
        return dict(self._core.manifest.get("accounts", {}))

    def verify(self) -> Verification:
        """Compare the input and output files with their checksums, and solve again.

        The inputs are read from `inputs` of `load_run`, or else from where they were relative to
        the run's directory.

        Returns
        -------
        Verification
        """
        core, notes = self._core, []
        input_directory = core.input_directory
        if input_directory is None and "input_directory" in core.manifest:
            input_directory = core.directory / core.manifest["input_directory"]
        for name in core.decisions:
            try:
                core.reproduce_portfolio(name)
            except Error as error:
                notes.append(f"{name or 'Reason'}: {error.message}")
        return Verification(
            check_files(input_directory, core.manifest["inputs"]),
            check_files(core.directory, core.manifest["outputs"]),
            not notes,
            tuple(notes),
        )

    def _build_blocks(self) -> list[Block]:
        version = self.versions.get("blacklitterman", "")
        blocks = build_run_blocks(self.created, version, self._core.decisions)
        return [*blocks, *build_stored_account_blocks(self.accounts)]
