"""The reader of the mandate that each account is assigned to."""

from blacklitterman.io.formats.files import read_grid
from blacklitterman.io.parsing import asset_table, column_aliases
from blacklitterman.io.parsing.column_selector import ColumnSelector
from blacklitterman.io.paths import File

_ALIASES = {"account": column_aliases.ACCOUNT, "mandate": ("mandate", "model", "riskprofile")}


def read_assignments(path: File, *, decimal: str | None = None) -> dict[str, str]:
    """Return the mandate's name by account. A row without a mandate is skipped."""
    selector = ColumnSelector.from_columns(None, _ALIASES)
    table = asset_table.find_table(read_grid(path), selector, "mandate", decimal)
    account_column, mandate_column = table.find_role("account"), table.find_role("mandate")
    if account_column is None or mandate_column is None:
        raise table.build_error("the headings 'account' and 'mandate' are required. Add both.")
    assignments: dict[str, str] = {}
    pairs = zip(table.read_labels(account_column), table.read_labels(mandate_column), strict=True)
    for row_index, (account, mandate) in enumerate(pairs):
        if account and mandate and assignments.setdefault(account, mandate) != mandate:
            raise table.build_error(
                f"{account!r} is assigned to both {assignments[account]!r} and {mandate!r}. Keep "
                "one mandate per account.",
                row_index,
            )
    return assignments
