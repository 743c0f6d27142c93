"""`Verification`: which files of a run have changed, and whether its weights are reproduced."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from blacklitterman.formatting.blocks import Block, NotesBlock, TableBlock
from blacklitterman.formatting.renderers import Printable
from blacklitterman.runs.loading import hash_file

UNCHANGED, NOT_CHECKED = "unchanged", "not checked"


@dataclass(frozen=True, eq=False, repr=False)
class Verification(Printable):
    """The result of `Run.verify`.

    Attributes
    ----------
    inputs, outputs : dict of str to str
        By file name: ``"unchanged"``, ``"changed"`` or ``"missing"``. An input whose directory is
        unknown is ``"not checked"``.
    is_reproduced : bool
        Whether solving again gives the stored weights, to 1e-6.
    notes : tuple of str
        Why it does not.
    """

    inputs: dict[str, str]
    outputs: dict[str, str]
    is_reproduced: bool
    notes: tuple[str, ...]

    @property
    def is_intact(self) -> bool:
        """Whether every file is unchanged, and the weights are reproduced."""
        return self.is_reproduced and {*self.inputs.values(), *self.outputs.values()} == {UNCHANGED}

    def _build_blocks(self) -> list[Block]:
        rows = [
            [name, role, status]
            for role, statuses in (("input", self.inputs), ("output", self.outputs))
            for name, status in statuses.items()
        ]
        verdict = "gives" if self.is_reproduced else "did not give"
        return [
            TableBlock(["File", "Role", "Status"], rows, (0, 1, 2)),
            f"Solving again {verdict} the stored weights.",
            NotesBlock(self.notes),
        ]


def check_files(directory: Path | None, checksums: Mapping[str, str]) -> dict[str, str]:
    """Return the status of each file, whose name is relative to `directory`."""
    if directory is None:
        return dict.fromkeys(checksums, NOT_CHECKED)
    return {name: _check_file(directory / name, value) for name, value in checksums.items()}


def _check_file(path: Path, checksum: str) -> str:
    if not path.is_file():
        return "missing"
    return UNCHANGED if hash_file(path) == checksum else "changed"
