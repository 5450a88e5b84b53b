"""The page of bounds lists every name that a bound can have, and links the project's own to their proofs."""

import ast
import importlib
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "bounds.md").read_text(encoding="utf-8")


def names_given_to(function, tree):
    """The ``name`` of each call of ``function``, which is its first argument, as an expression."""
    for call in ast.walk(tree):
        if isinstance(call, ast.Call) and ast.unparse(call.func) == function:
            yield call.args[0] if call.args else next(each.value for each in call.keywords if each.arg == "name")


def values(name, tree, module):
    """The strings that ``name`` can be: a literal, a constant, or a prefix and the first parameter of a helper."""
    match name:
        case ast.Constant(value=str(text)):
            return {text}
        case ast.Name(id=constant):
            return {getattr(module, constant)}
        case ast.JoinedStr(values=[ast.Constant(value=prefix), ast.FormattedValue(value=ast.Name(id=parameter))]):
            helper = next(f for f in ast.walk(tree) if isinstance(f, ast.FunctionDef) and name in ast.walk(f))
            if helper.args.args[0].arg == parameter:
                given = names_given_to(helper.name, tree)
                return {prefix + ending for each in given for ending in values(each, tree, module)}
    raise AssertionError(f"{module.__name__}, line {name.lineno}: cannot tell which names {ast.unparse(name)} gives")


def bound_names():
    """Read from the source, so that a bound which no example produces is found too."""
    names = set()
    for path in (ROOT / "radcomp" / "bounds").rglob("*.py"):
        tree = ast.parse(path.read_text(encoding="utf-8"))
        for name in names_given_to("Bound", tree):
            module = importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
            names |= values(name, tree, module)
    return names


def test_each_way_of_naming_a_bound_is_read():
    assert {"radcomp/graph", "radcomp/relu-second-moment", "output-size", "zhang2025/theorem-5.1"} <= bound_names()


def test_every_name_is_on_the_page():
    assert not {name for name in bound_names() if f"`{name}`" not in PAGE}


def test_the_own_names_in_the_tables_are_those_of_the_code_and_link_to_proofs():
    tables = "\n".join(line for line in PAGE.splitlines() if line.startswith("|"))
    shown = re.findall(r"`(radcomp/[\w-]+)`", tables)
    assert set(shown) == {name for name in bound_names() if name.startswith("radcomp/")}
    assert re.findall(r"\[`(radcomp/[\w-]+)`\]\(proofs/[\w-]+\.md[^)]*\)", tables) == shown
