"""The stored formats of models and mass fits, independent of PyTorch and of Python names."""
