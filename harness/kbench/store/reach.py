"""The part of a Python file that one of its functions can reach."""

import ast
import re
import warnings

_INDIRECT = {"globals", "locals", "vars", "eval", "exec", "__name__", "__file__", "__getattr__"}


def reached_code(source: bytes, function: str) -> str:
    """Describe the file without its comments, or the functions and constants that nothing needs.

    Any other statement may have an effect, so it stays, with all that it names.
    """
    with warnings.catch_warnings(action="ignore"):
        statements = [each for each in ast.parse(source).body if not _is_script_part(each)]
    defined = [(_plain_definition(statement), _words(statement)) for statement in statements]
    needed: set[str | None] = {None, *function.split(".")}
    while more := {word for name, words in defined if name in needed for word in words} - needed:
        needed |= more
    keeps_all = not needed.isdisjoint(_INDIRECT) or any(n == "__getattr__" for n, _ in defined)
    pairs = zip(statements, defined, strict=True)
    return "\n".join(ast.dump(each) for each, (name, _) in pairs if keeps_all or name in needed)


def _is_script_part(statement: ast.stmt) -> bool:
    match statement:
        case ast.If(test=test, orelse=[]):
            return ast.unparse(test) == "__name__ == '__main__'"
    return False


def _plain_definition(statement: ast.stmt) -> str | None:
    """The name that a statement defines, if it does nothing else."""
    match statement:
        case ast.Assign(targets=[ast.Name(id=name)], value=ast.Constant()):
            return name
        case ast.FunctionDef(name=name, decorator_list=decorators):
            # Any other decorator may register the function where its name is not needed.
            if all(ast.unparse(each).startswith("triton.") for each in decorators):
                return name
    return None


def _words(statement: ast.stmt) -> set[str]:
    """Every name in it. Attributes and strings count, since they can name a function too."""
    return set(re.findall(r"\w+", ast.unparse(statement)))
