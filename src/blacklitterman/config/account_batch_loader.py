"""Loading of an [account] table that assigns many accounts to named mandates."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

from blacklitterman.config.account_loader import (
    HOLDINGS_KEYS,
    build_account,
    validate_holdings_settings,
)
from blacklitterman.config.market_loader import MarketLoader
from blacklitterman.config.schema import AccountSettings, MandateSettings, SpecSchema
from blacklitterman.errors import Error, InputError, Message, format_toml_setting
from blacklitterman.formatting.phrases import format_suggestion
from blacklitterman.io.assignments import read_assignments
from blacklitterman.io.holdings import read_holdings_by_account
from blacklitterman.optimization.mandate import MANDATE_OPTIONS
from blacklitterman.optimization.optimizer import optimize
from blacklitterman.optimization.portfolio import Portfolio
from blacklitterman.trading.account import Account
from blacklitterman.trading.alignment import AccountAligner
from blacklitterman.trading.batch import AccountTrades, plan_accounts
from blacklitterman.trading.options import TradeOptions
from blacklitterman.trading.target import Target
from blacklitterman.trading.trades import TradeUnit


@dataclass(frozen=True, eq=False)
class LoadedAccountBatch:
    """The accounts of one holdings file, and the mandate that each is assigned to."""

    accounts: Mapping[str, Account]
    errors: Mapping[str, Error]
    """The accounts that are invalid, or that are assigned but absent from the file."""
    mandate_names: Mapping[str, str]
    unit: TradeUnit
    options: TradeOptions
    notes: tuple[str, ...]

    @classmethod
    def from_settings(cls, settings: AccountSettings, loader: MarketLoader) -> Self:
        """Read the holdings and the assignments."""
        for key in ("name", "cash"):
            if getattr(settings, key) is not None:
                message = "applies to one account, so it cannot be combined with mandates."
                raise InputError(f"{message} Remove one of the two keys.", f"account.{key}")
        if settings.holdings is None:
            message = 'requires a file of accounts. Set holdings = "accounts.csv".'
            raise InputError(message, "account.mandates")
        options = TradeOptions.from_keywords(**settings.to_keywords(*HOLDINGS_KEYS))
        mandate_names = settings.mandates
        if isinstance(mandate_names, str):
            mandate_names = loader.read_files(read_assignments, mandate_names)
        holdings_by_name = loader.read_files(
            read_holdings_by_account,
            settings.holdings,
            assets=tuple(loader.assets),
            columns=settings.columns,
            market=None if loader.settings.base_currency is None else loader.market,
        )
        accounts: dict[str, Account] = {}
        errors: dict[str, Error] = {}
        notes: dict[str, None] = {}
        unit: TradeUnit = "shares"
        for name, holdings in holdings_by_name.items():
            validate_holdings_settings(settings, holdings)
            unit = holdings.unit
            try:
                accounts[name] = build_account(holdings, holdings.cash_balance, settings, loader)
                notes |= dict.fromkeys(accounts[name].notes)
            except InputError as error:
                errors[name] = error
        unassigned_names = [name for name in holdings_by_name if name not in mandate_names]
        for name in mandate_names:
            if name not in holdings_by_name:
                remedy = "Add them, or remove the account from account.mandates."
                if unassigned_names:
                    remedy += f" {format_suggestion(name, unassigned_names)}"
                errors[name] = InputError(f"the holdings have no position or cash for it. {remedy}")
        return cls(accounts, errors, mandate_names, unit, options, tuple(notes))

    def collect_notes(self, settings: SpecSchema, mandate_name: str | None) -> list[str]:
        """Return the reader's notes, and those on how the mandates apply to the accounts."""
        notes = list(self.notes)
        if any(map(requires_holdings, [settings.mandate, *(settings.mandates or {}).values()])):
            notes.append(
                "A mandate that depends on holdings is optimized for each account, from its own. "
                "The model portfolio shown starts from the mandate's benchmark."
            )
        if mandate_name:
            notes.append("This run has no orders. For those of all accounts, omit --mandate.")
        return notes

    def plan_trades(self, portfolios: Mapping[str, Portfolio]) -> AccountTrades:
        """Return the trades of each account to the portfolio of its mandate."""
        aligners = {
            name: AccountAligner(Target.from_portfolio(portfolio, self.options), self.options)
            for name, portfolio in portfolios.items()
        }
        targets, errors = {}, dict(self.errors)
        for name, account in self.accounts.items():
            try:
                targets[name] = _build_target(account, self._get_aligner(name, aligners))
            except Error as error:
                errors[name] = error
        accounts = {name: self.accounts[name] for name in targets}
        core = plan_accounts(accounts, targets, self.options, self.unit)
        formatted_errors = {
            name: InputError(error.message, error.location)
            for name, error in (errors | dict(core.errors)).items()
        }
        for item in formatted_errors.values():
            item.message = Message(item.message, formatter=format_toml_setting)
        return AccountTrades(
            replace(core, errors=formatted_errors, mandate_names=self.mandate_names)
        )

    def _get_aligner(self, name: str, aligners: Mapping[str, AccountAligner]) -> AccountAligner:
        if (mandate_name := self.mandate_names.get(name)) is None:
            raise InputError("it has no mandate. Assign one in account.mandates.")
        if mandate_name not in aligners:
            remedy = format_suggestion(mandate_name, aligners)
            raise InputError(f"there is no table [mandates.{mandate_name}]. {remedy}")
        return aligners[mandate_name]


def requires_holdings(settings: MandateSettings) -> bool:
    """Return whether a key of the mandate is measured from the current holdings."""
    keys = settings.to_keywords("unconstrained")
    return any(MANDATE_OPTIONS[key].requires_holdings for key in keys)


def _build_target(account: Account, aligner: AccountAligner) -> Target:
    """Return the model's target or, if its mandate depends on holdings, the account's optimum."""
    model = aligner.target.portfolio
    if model is None or model.holdings is None:
        return aligner.target
    aligned = aligner.align_account(account)
    values = aligned.share_counts * aligned.prices
    portfolio = optimize(
        model.posterior,
        model.mandate,
        objective=model.objective,
        holdings=aligner.target.universe.to_series(
            values / (values.sum() + aligned.cash), "weight"
        ),
        predictive=model._core.problem.predictive,
    )
    return Target.from_portfolio(portfolio, aligner.options)
