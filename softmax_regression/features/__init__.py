"""Terms: columns to features. All is fitted on training rows, and saved with the model."""
