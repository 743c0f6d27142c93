"""Markets, views and posteriors."""
