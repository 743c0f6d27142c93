"""Numbers, phrases and tables as text and HTML."""
