"""The two files that the live page writes: the spec and its draft."""

import codecs
import threading
import tomllib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pydantic import ValidationError

from blacklitterman.config.market_loader import MarketLoader
from blacklitterman.config.risk_loader import run_risk_analysis
from blacklitterman.config.schema_errors import combine_errors, validate_tables
from blacklitterman.config.spec import Spec
from blacklitterman.config.toml import read_toml
from blacklitterman.errors import Error, InputError, Location
from blacklitterman.io.atomic import write_files
from blacklitterman.io.formats.files import read_text
from blacklitterman.web.editor import Editor, compute_revision
from blacklitterman.web.field_errors import run_form, validate_no_pending_entry
from blacklitterman.web.forms import Form, StrictModel
from blacklitterman.web.spec_text import apply_form_to_text

# A draft contains the spec's text, so only its owner may read it.
_DRAFT_FILE_MODE = 0o600


class Draft(StrictModel):
    """A form, and the text of the spec that it edits, which the file may no longer have."""

    spec_text: str
    form: Form


class Workspace:
    """The revisions of one spec file that a page may be editing, and its draft."""

    def __init__(self, spec: Spec, mandate_name: str | None = None) -> None:
        self._spec, self._mandate_name = spec, mandate_name
        self.path = spec._core.path
        self.draft_path = self.path.with_name(f".{self.path.name}.draft.json")
        self._editors: dict[tuple[str, str | None], Editor] = {}
        self._write_lock = threading.Lock()

    def _parse_spec(self, text: str) -> Spec:
        settings, errors = validate_tables(tomllib.loads(text), self.path.name)
        if errors:
            raise combine_errors(errors)
        loader = self._spec._core.loader
        # The loader caches files, and a file of views may have changed.
        if settings.market != self._spec.settings.market or any(v.file for v in settings.views):
            loader = MarketLoader(settings.market, self.path.parent)
        return Spec(replace(self._spec._core, settings=settings, loader=loader))

    def open_text(self, text: str, mandate_name: str | None) -> Editor:
        """Return the editor of `text`. The first named mandate replaces an unknown name."""
        spec = self._parse_spec(text)
        if mandate_name not in spec.mandate_names:
            mandate_name = next(iter(spec.mandate_names), None)
        editor = Editor(text, spec, mandate_name)
        return self._editors.setdefault((editor.revision, mandate_name), editor)

    def open_file(self, mandate_name: str | None = None) -> Editor:
        """Return the editor of the file as it is on disk."""
        read_toml(self.path)  # Locates a syntax error.
        return self.open_text(read_text(self.path), mandate_name or self._mandate_name)

    def get_editor(self, form: Form) -> Editor:
        """Return the editor of the revision that `form` edits."""
        if editor := self._editors.get((form.revision, form.mandate_name)):
            return editor
        raise InputError("the page was loaded from a different spec. Reload the page.")

    def read_file_revision(self) -> str:
        """Return the revision on disk, which is empty if the file is unreadable."""
        with suppress(Error, tomllib.TOMLDecodeError):
            text = read_text(self.path)
            return compute_revision(text, self._parse_spec(text))
        return ""

    def read_draft(self) -> Form | None:
        """Return the form of the draft and open its revision, or None if there is no draft."""
        try:
            if not (content := self.draft_path.read_bytes()):
                return None
            draft = Draft.model_validate_json(content)
            editor = self.open_text(draft.spec_text, draft.form.mandate_name)
            if editor.revision != draft.form.revision:
                raise InputError("A file of views has changed since it was written.")
            editor.build_layout()
            self.get_editor(draft.form)
        except FileNotFoundError:
            return None
        except (OSError, ValidationError, tomllib.TOMLDecodeError, Error) as error:
            reason = error if isinstance(error, Error) else "It is unreadable."
            raise InputError(
                f"cannot restore the draft. {reason} To start from the spec, delete the draft.",
                Location(file=self.draft_path.name),
            ) from None
        return draft.form

    def write_draft(self, form: Form) -> None:
        """Store `form` as the draft, or delete the draft if `form` has no edit."""
        editor = self.get_editor(form)
        with self._write_lock:
            try:
                if form == editor.initial_form:
                    self.draft_path.unlink(missing_ok=True)
                    return
                self.draft_path.touch(_DRAFT_FILE_MODE)
            except OSError as error:
                message = f"cannot write the draft ({error.strerror}). Download the spec instead."
                raise InputError(message, Location(file=self.draft_path.name)) from None
            content = Draft(spec_text=editor.text, form=form).model_dump_json().encode()
            write_files(self.draft_path.parent, {self.draft_path.name: content})

    def export_form(self, form: Form) -> tuple[str, Spec]:
        """Return the edited text and its spec, after verifying that ``bl run`` accepts it."""
        validate_no_pending_entry(form)
        editor = self.get_editor(form)
        expected, portfolio = run_form(editor, form)
        text = apply_form_to_text(editor, form)
        try:
            actual = Editor(text, self._parse_spec(text), form.mandate_name)
            is_equivalent = _extract_inputs(actual.spec) == _extract_inputs(expected)
        except tomllib.TOMLDecodeError:
            is_equivalent = False
        if not is_equivalent:
            raise InputError(
                "the saved spec would differ from the page. If a file of views changed, load the "
                "file. Otherwise write each view as a [[views]] table, and each mandate under its "
                "own header."
            )
        expected.trades(portfolio)
        run_risk_analysis(expected, portfolio)
        actual.file_spec.rebalance_accounts(actual.file_spec.run_mandates())
        return text, actual.file_spec

    def save_form(self, form: Form) -> Editor:
        """Write the edits to the spec, delete the draft, and return the new revision's editor."""
        text, spec = self.export_form(form)
        with self._write_lock:
            if (file_revision := self.read_file_revision()) != form.file_revision:
                raise InputError(f"{self.path.name} changed on disk. Choose which version to keep.")
            if compute_revision(text, spec) != file_revision:
                target = self.path.resolve()
                write_files(target.parent, {target.name: _encode_like_file(text, target)})
        editor = self.open_text(text, form.mandate_name)
        self.write_draft(editor.initial_form)
        return editor


def _extract_inputs(spec: Spec) -> tuple[object, ...]:
    """Return the spec's settings in a form that does not depend on how they are written."""
    views = [entry.settings.to_keywords() for entry in spec._core.view_entries]
    return views, spec.mandate(), spec.settings.to_keywords("views", "mandate")


def _encode_like_file(text: str, path: Path) -> bytes:
    """Return `text` as UTF-8, with the line endings and byte order mark of the file at `path`."""
    content = path.read_bytes() if path.is_file() else b""
    encoding = "utf-8-sig" if content.startswith(codecs.BOM_UTF8) else "utf-8"
    return (text.replace("\n", "\r\n") if b"\r\n" in content else text).encode(encoding)
