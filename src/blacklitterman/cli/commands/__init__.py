"""One module for each command of ``bl``. Each defers its slow imports until it runs."""
