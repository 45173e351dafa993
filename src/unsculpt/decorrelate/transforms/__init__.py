"""Fitted maps, as PyTorch modules that can be stored."""
