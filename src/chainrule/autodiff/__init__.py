"""Derivatives with their steps, and backpropagation over a model's equations."""
