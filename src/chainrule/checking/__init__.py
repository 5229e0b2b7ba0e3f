"""Judging a user's own working, or their backward function, against what is true."""
