"""The live page of ``bl serve``."""
