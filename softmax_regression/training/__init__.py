"""Labelled rows to a trained model: the split, the terms, the fit and the epoch log."""
