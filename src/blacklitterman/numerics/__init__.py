"""Pure array mathematics, in the symbols of the manual's glossary."""
