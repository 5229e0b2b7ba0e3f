"""An operator that the table lacks, in the simpler ones by which PyTorch itself defines it."""

from __future__ import annotations

from typing import Any

import torch
from torch._decomp import decomposition_table
from torch.fx import GraphModule, Node, map_arg
from torch.fx.experimental.proxy_tensor import make_fx


def decomposed(node: Node) -> GraphModule | None:
    """Its placeholders stand for the node's inputs."""
    operator: Any = node.target
    if not isinstance(operator, torch._ops.OpOverload) or torch.Tag.nondeterministic_seeded in operator.tags:
        return None
    definition = operator.decompose if operator._can_decompose() else decomposition_table.get(operator)
    if definition is None:
        return None

    def call(*values: Any) -> Any:
        arguments, options = map_arg(
            (node.args, node.kwargs), dict(zip(node.all_input_nodes, values, strict=True)).get
        )
        return definition(*arguments, **options)

    made = [each.meta["val"] for each in node.all_input_nodes]
    try:
        with torch.no_grad():
            inner: GraphModule = make_fx(call, tracing_mode="symbolic")(*made)
    except Exception:  # the refusal will name the operator itself
        return None
    if any(each.target is operator for each in inner.graph.nodes):
        return None
    for each in inner.graph.nodes:
        each.meta |= {key: node.meta[key] for key in ("nn_module_stack", "custom") if key in node.meta}
    return inner
