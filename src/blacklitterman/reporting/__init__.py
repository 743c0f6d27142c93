"""Charts, the report and the workbook."""

import lazy_loader

# Defer the import of `bl.charts` until its first use.
__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, ["charts"])
