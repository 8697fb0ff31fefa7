"""What the site adds to the notebooks. `pyproject.toml` hands `Page` to nbdev, and nothing here is installed.

A chapter shows its exported cells as source. In the prose of a reference page, two kinds of line are filled in:

    {{entry NAME}}                the signature, attributes and methods of a public name, read from its source
    {{table NOTEBOOK HEADING}}    the table in that chapter whose first column has that heading
"""

import ast
import dataclasses
import inspect
import io
import posixpath
import re
import textwrap
import tokenize
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

from fastcore.nbio import NbCell, read_nb
from nbdev.process import Processor

import bayesselect

NOTEBOOKS = Path(__file__).parent / "nbs"
PLACEHOLDER = re.compile(r"^\{\{(entry|table) (.+)\}\}$", re.MULTILINE)
_LOCAL_LINK = re.compile(r"(?<=\]\()[^):]+(?=\))")
_LONGEST_LINE = 80
_RESULTS = ("Report", "SubModel")  # Users never call their constructors


class _Source:
    "The definition of a function or class, with its comments."

    def __init__(self, symbol: Callable) -> None:
        text = textwrap.dedent(inspect.getsource(symbol))
        tokens = tokenize.generate_tokens(io.StringIO(text).readline)
        self.node = ast.parse(text).body[0]
        self._comments = {token.start[0]: token.string for token in tokens if token.type == tokenize.COMMENT}

    def remark(self, node: ast.AST) -> str:
        "The comment on the line where `node` ends."
        comment = self._comments.get(node.end_lineno)
        return f"  {comment}" if comment else ""


def _type_text(annotation: ast.expr) -> str:
    is_quoted = isinstance(annotation, ast.Constant) and isinstance(annotation.value, str)
    return annotation.value if is_quoted else ast.unparse(annotation)


def _arguments(source: _Source) -> Iterator[tuple[str, str]]:
    "Each argument as it is declared, and its comment."

    def declared(argument: ast.arg, default: ast.expr | None = None, stars: str = "") -> tuple[str, str]:
        text = stars + argument.arg
        if argument.annotation:
            text += f": {_type_text(argument.annotation)}"
        if default:
            text += f" = {ast.unparse(default)}"
        return text, source.remark(default or argument)

    arguments = source.node.args
    required = [None] * (len(arguments.args) - len(arguments.defaults))
    for argument, default in zip(arguments.args, [*required, *arguments.defaults]):
        if argument.arg not in ("self", "cls"):
            yield declared(argument, default)
    if arguments.vararg:
        yield declared(arguments.vararg, stars="*")
    elif arguments.kwonlyargs:
        yield "*", ""
    yield from map(declared, arguments.kwonlyargs, arguments.kw_defaults)
    if arguments.kwarg:
        yield declared(arguments.kwarg, stars="**")


def signature(function: Callable, name: str) -> str:
    "How to call `function`, with the comment that stands beside each argument in its source."
    source = _Source(function)
    arguments = list(_arguments(source))
    returns = source.node.returns
    result = ""
    if returns and not source.node.name.startswith("__") and _type_text(returns) != "None":
        result = f" -> {_type_text(returns)}{source.remark(returns)}"
    line = f"{name}({', '.join(text for text, _ in arguments)}){result}"
    if not arguments or (len(line) <= _LONGEST_LINE and not any(remark for _, remark in arguments)):
        return line
    return "\n".join([f"{name}(", *(f"    {text},{remark}" for text, remark in arguments), f"){result}"])


def _code(text: str) -> str:
    return f"````python\n{text}\n````"


def _fields(record: type) -> str:
    source = _Source(record)
    fields = [node for node in source.node.body if isinstance(node, ast.AnnAssign)]
    lines = [f"    {node.target.id}: {_type_text(node.annotation)}{source.remark(node)}" for node in fields]
    return "\n".join(
        [f"class {record.__name__}:", *(line for line in lines if not line.lstrip().startswith("_"))]
    )


def _declaration(symbol: Callable, name: str) -> list[str]:
    "A function's or constructor's signature, or a record's fields. An enumeration has neither."
    if name in _RESULTS:
        return []
    if dataclasses.is_dataclass(symbol):
        return [_code(_fields(symbol))]
    calls = [symbol.__init__, symbol.__new__] if inspect.isclass(symbol) else [symbol]
    ours = [call for call in calls if inspect.isfunction(call) and call.__module__.startswith("bayesselect")]
    return [_code(signature(call, name)) for call in ours[:1]]


def _members(kind: type) -> dict[str, object]:
    "The public methods and properties that the package defines for a class, its own first."
    members = {}
    for base in kind.__mro__:
        if base.__module__.startswith("bayesselect"):
            for name, member in vars(base).items():
                if not name.startswith("_") and name != "describe":  # That one is how a result prints
                    members.setdefault(name, getattr(member, "__func__", member))
    return members


def _attributes(kind: type) -> Iterator[tuple[str, str]]:
    "The attributes that a class sets with a comment beside them, then its documented properties."
    source = _Source(kind)
    assignments = [node for node in ast.walk(source.node) if isinstance(node, ast.Assign)]
    for node in sorted(assignments, key=lambda node: node.lineno):
        public = re.fullmatch(r"self\.([a-z]\w*)", ast.unparse(node.targets[0]))
        if public and (remark := source.remark(node)):
            yield public.group(1), remark.removeprefix("  # ")
    for name, member in _members(kind).items():
        if isinstance(member, property | cached_property) and member.__doc__:
            yield name, inspect.getdoc(member).removesuffix(".")


def _attribute_table(kind: type) -> Iterator[str]:
    if rows := [f"| `{name}` | {meaning} |" for name, meaning in _attributes(kind)]:
        yield "\n".join(["| Attribute | Meaning |", "|--|------|", *rows])


def _chapter(symbol: Callable) -> str:
    "The notebook that defines `symbol`, from the note that nbdev leaves in its module."
    module = inspect.getsource(inspect.getmodule(symbol))
    return re.search(r"File to edit: \S*?nbs/(\S+\.ipynb)", module).group(1)


def table(chapter: str, heading: str) -> str:
    "A table from a chapter, with its links made to work from a reference page."
    prose = "\n\n".join(cell.source for cell in read_nb(NOTEBOOKS / chapter).cells)
    found = re.search(rf"^\| {re.escape(heading)} \|.*(\n\|.*)+", prose, re.MULTILINE)
    if found is None:
        raise ValueError(f"{chapter} has no table whose first column is {heading!r}.")
    folder = posixpath.join("..", posixpath.dirname(chapter))
    return _LOCAL_LINK.sub(lambda link: posixpath.normpath(f"{folder}/{link.group()}"), found.group())


class Entries:
    "Fills in one reference page. A method that two of its classes share is written out once."

    def __init__(self) -> None:
        self._anchors: dict[Callable, str] = {}

    def fill(self, prose: str) -> str:
        "`prose` with each placeholder replaced."
        return PLACEHOLDER.sub(self._replacement, prose)

    def _replacement(self, placeholder: re.Match) -> str:
        kind, arguments = placeholder.groups()
        return self._entry(arguments) if kind == "entry" else table(*arguments.split(" ", 1))

    def _entry(self, name: str) -> str:
        symbol = getattr(bayesselect, name)
        summary = f"{inspect.getdoc(symbol)} [Method and source](../{_chapter(symbol)})."
        parts = [f"## `{name}` {{#{name}}}", summary, *_declaration(symbol, name)]
        if inspect.isclass(symbol):
            parts += [*_attribute_table(symbol), *self._methods(name, _members(symbol))]
        return "\n\n".join(parts)

    def _methods(self, owner: str, members: dict[str, object]) -> Iterator[str]:
        shared = []
        for name, method in members.items():
            if not inspect.isfunction(method):
                continue
            if method in self._anchors:
                shared.append(f"[`{name}`](#{self._anchors[method]})")
                continue
            self._anchors[method] = f"{owner}.{name}"
            yield f"### `.{name}` {{#{owner}.{name}}}"
            yield inspect.getdoc(method) or ""
            yield _code(signature(method, name))
        if shared:
            yield f"It also has {', '.join(shared)}."


class Page(Processor):
    "Shows exported cells as source, drops hidden ones, and fills in reference entries. It runs no cell."

    def begin(self) -> None:
        self._entries = Entries()

    def cell(self, cell: NbCell) -> None:
        if cell.cell_type == "markdown":
            cell.source = self._entries.fill(cell.source)
        elif cell.cell_type == "code":
            directives = cell.directives_.keys()
            if directives & {"hide", "default_exp"}:
                del cell["source"]
            elif directives & {"export", "exporti"}:
                cell.source = f"#| classes: exported\n{cell.source}"
                cell.outputs = []
