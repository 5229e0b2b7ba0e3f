"""A PyTorch module as the text of a model file.

`tracing` has `torch.export` make a graph. `translating` runs that through the table in `operators`, which
builds `arrays`. `blocks` folds what repeats, `layout` chooses the equations, and `writing` prints them.
"""
