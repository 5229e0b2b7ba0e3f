"""A training run as blocks of a document."""

from chainrule.document.training.section import model_blocks, run_blocks, training_section

__all__ = ["model_blocks", "run_blocks", "training_section"]
