"""Stationary points: the question, the subject and its page."""
