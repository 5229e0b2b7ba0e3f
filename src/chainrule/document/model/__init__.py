"""The document of a model."""

from chainrule.document.model.page import model_page

__all__ = ["model_page"]
