"""The allocation problem as arrays. The only package that imports an optimizer."""
