"""A trained model: its file, and predicting with it. Nothing here imports torch."""
