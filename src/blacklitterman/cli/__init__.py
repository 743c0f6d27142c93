"""The command line. It contains no financial logic."""
