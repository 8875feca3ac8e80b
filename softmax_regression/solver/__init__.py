"""The exact solver: row blocks in, a result record out. The method is in docs/solver.md."""
