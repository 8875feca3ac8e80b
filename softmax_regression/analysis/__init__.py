"""What a trained model is worth, and what it says: arrays in, records out."""
