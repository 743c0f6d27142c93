"""The view language, and its compilation to the matrices P and Q."""
