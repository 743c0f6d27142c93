"""The data of ``bl demo``."""
