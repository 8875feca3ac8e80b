"""A model as SQL, ONNX or a PyTorch module, each of which starts from the raw columns."""
