"""What every layer may use: errors, limits, whole-or-nothing files, wording and row blocks."""
