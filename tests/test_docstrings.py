"""Every public function, class, method and property has a docstring that lists its parameters."""

import annotationlib
import functools
import inspect
import re
from pathlib import Path

import pytest

import blacklitterman as bl

# The body of a NumPy-style section that documents parameters, up to the next section title.
SECTION_PATTERN = r"^(?:{titles})\n-+\n(.*?)(?=^[^\n]+\n-{{3,}}$|\Z)"
REFERENCE = (Path(__file__).parent.parent / "docs" / "reference.md").read_text(encoding="utf-8")
# Results and errors are constructed only by the package, so the reference omits their signatures.
INTERNAL_CONSTRUCTORS = re.findall(r"(\w+)\n +options:.*merge_init_into_class: false", REFERENCE)
VARIADIC_KINDS = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def is_defined_in_package(member):
    return getattr(member, "__module__", "").startswith("blacklitterman")


def collect_members(path, member):
    """Yield the dotted path and object of `member` and of each public callable that it defines."""
    if inspect.ismodule(member):
        for name, child in vars(member).items():
            if not name.startswith("_") and getattr(child, "__module__", None) == member.__name__:
                yield from collect_members(f"{path}.{name}", child)
        return
    yield path, member
    if inspect.isclass(member):
        for name, child in inspect.getmembers(member):
            if isinstance(child, property):
                child = child.fget
            elif isinstance(child, functools.cached_property):
                child = child.func
            if not name.startswith("_") and callable(child) and is_defined_in_package(child):
                yield f"{path}.{name}", child


def parse_documented_parameters(member):
    """Return the names in the Parameters sections; for a class, also those under Attributes."""
    docstring = inspect.getdoc(member)
    titles = "Parameters|Other Parameters"
    if inspect.isclass(member):
        docstring += f"\n\n{inspect.getdoc(member.__init__)}"
        titles += "|Attributes"
    body = "\n".join(re.findall(SECTION_PATTERN.format(titles=titles), docstring, re.M | re.S))
    entries = re.findall(r"^\w[\w, ]*", body, re.M)
    return {name.strip() for entry in entries for name in entry.split(",")}


def list_named_parameters(member):
    function = member.__init__ if inspect.isclass(member) else member
    signature = inspect.signature(function, annotation_format=annotationlib.Format.STRING)
    return [
        name
        for name, parameter in signature.parameters.items()
        if name != "self" and not name.startswith("_") and parameter.kind not in VARIADIC_KINDS
    ]


def find_docstring_errors(name, public_object):
    for path, member in collect_members(name, public_object):
        # A dataclass without a docstring receives its signature as one.
        if not member.__doc__ or member.__doc__.startswith(f"{member.__name__}("):
            yield f"{path} has no docstring"
            continue
        if path in INTERNAL_CONSTRUCTORS:
            continue
        documented = parse_documented_parameters(member)
        if missing := [name for name in list_named_parameters(member) if name not in documented]:
            yield f"{path} does not document {', '.join(missing)}"


@pytest.mark.parametrize("name", bl.__all__)
def test_public_name_is_documented(name):
    errors = list(find_docstring_errors(name, getattr(bl, name)))
    assert not errors, "\n".join(errors)


@pytest.mark.peer
def test_skfolio_adapter_is_documented():
    pytest.importorskip("skfolio")
    from blacklitterman.interop.skfolio import BlackLittermanPrior

    errors = list(find_docstring_errors("BlackLittermanPrior", BlackLittermanPrior))
    assert not errors, "\n".join(errors)
