"""The globals of a problem's file, which are what `--set` can change."""

import ast


def assigned(statement: ast.stmt) -> dict[str, bool]:
    """The names that a statement assigns, and whether it gives each a list or a tuple."""
    if not (isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value):
        return {}
    targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
    is_list = any(isinstance(node, ast.List | ast.Tuple) for node in ast.walk(statement.value))
    return {
        node.id: is_list and node is target
        for target in targets
        for node in ast.walk(target)
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    }
