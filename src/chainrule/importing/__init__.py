"""A PyTorch module as the text of a model file.

`tracing` has `torch.export` make a graph, `translating` runs it through the table in `operators`, which builds
`arrays`; `blocks` folds what repeats, and `writing` prints the equations.
"""
