"""A Griffe extension that corrects the Default column of the API reference."""

import re

import griffe

CHOICES_PATTERN = re.compile(r"^(\w[\w, ]* : )\{(.+)\}", re.M)
OPTIONAL_PATTERN = re.compile(r"^(\w[\w, ]* : .+), optional$", re.M)


class CorrectDefaults(griffe.Extension):
    """Rewrite the two NumPy-style parameter types for which Griffe infers an incorrect default."""

    def on_instance(self, *, obj: griffe.Object, **kwargs: object) -> None:
        if obj.docstring:
            # Griffe reports the first choice in braces as the default, even if another is stated.
            text = CHOICES_PATTERN.sub(r"\1one of \2", obj.docstring.value)
            # An optional keyword that is passed through `**options` would be shown as required.
            obj.docstring.value = OPTIONAL_PATTERN.sub(r"\1, default optional", text)
