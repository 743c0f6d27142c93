"""The check for optional dependencies."""

import importlib.util

from blacklitterman.errors import InputError

# For each optional module: the extra that installs it, and the libraries that the error names.
_EXTRA_BY_MODULE = {
    "pymc": ("pymc", "PyMC and ArviZ"),
    "xarray": ("pymc", "PyMC and ArviZ"),
    "distributed": ("dask", "Dask"),
}


def require_extra(location: str, module: str = "xarray") -> None:
    """Raise InputError with the install command if `module` is not installed."""
    extra, libraries = _EXTRA_BY_MODULE[module]
    if importlib.util.find_spec(module) is None:
        command = f'pip install "blacklitterman[{extra}]"'
        raise InputError(f"requires {libraries}. Install the extra with: {command}", location)
