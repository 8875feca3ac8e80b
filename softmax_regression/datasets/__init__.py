"""A table, a frame or a matrix to labelled rows."""
