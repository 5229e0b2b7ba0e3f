"""Tokens to a tree in written form. One parser serves every notation."""

from chainrule.read.parser.notations import Parser

__all__ = ["Parser"]
