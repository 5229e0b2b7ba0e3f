"""One formula, with its parts named at random."""

import ast


def in_stages(formula, rng, share, taken=()):
    """Equations for some inner parts, and the formula in their names. Equal parts get one name."""
    names, decided = {}, {}

    class Namer(ast.NodeTransformer):
        def visit(self, part):
            part = self.generic_visit(part)
            if not isinstance(part, (ast.BinOp, ast.Call)) or not any(map(is_variable, ast.walk(part))):
                return part
            text = ast.unparse(part)
            if not decided.setdefault(text, rng.random() < share):
                return part
            return ast.Name(names.setdefault(text, f"q{len(names) + 1}"))

    def is_variable(part):
        return isinstance(part, ast.Name) and (part.id in taken or part.id in names.values())

    rest = ast.unparse(Namer().generic_visit(ast.parse(formula.replace("^", "**"), mode="eval").body))
    return [f"{name} = {text}" for text, name in names.items()], rest
