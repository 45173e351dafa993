"""Hashes of the source code that a job runs, so that an edit reruns only the jobs that it affects.

Snakemake does not track imported modules. A hash covers the syntax trees, without docstrings, of
the modules that a script imports directly or indirectly, their data files, and the versions of the
libraries that they import.

A module counts as a whole, with two exceptions: the `SELECTIVE_MODULES`, and a package's `__init__.py`,
which every submodule executes. Of these, only the top-level statements that the imported names depend
on are hashed.
"""

import ast
import re
import sys
import tomllib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache, cached_property
from hashlib import sha256
from importlib import metadata
from importlib.util import resolve_name
from pathlib import Path

PACKAGE_DIRECTORY = Path(__file__).parents[1]
# A module's data files are in its directory and have its stem. By suffix: their text without comments.
DATA_READERS: dict[str, Callable[[str], str]] = {
    ".toml": lambda text: repr(tomllib.loads(text)),
    ".jinja": lambda text: re.sub(r"(?s)\{#.*?#\}\n?", "", text),
}
# Imports by name, which the syntax tree does not show. The workflow's intermediate tables are HDF5.
DYNAMIC_IMPORTS = {"unsculpt.io.files": ("unsculpt.io.formats.hdf5",)}
# These list the methods and the figures. They are excluded so that a new entry does not rerun the others.
REGISTRY_MODULES = frozenset({"unsculpt.decorrelate.registry", "unsculpt.figures.registry"})
# Patterns of the modules that collect independent definitions for unrelated jobs.
SELECTIVE_MODULES = (
    "unsculpt.stages.*",
    "unsculpt.*.results",
    "unsculpt.core.weighted_stats",
    "unsculpt.serialization.format1",
)
DISTRIBUTION_NAMES = {"sklearn": "scikit-learn"}


@dataclass(frozen=True, eq=False)
class _Statement:
    """A top-level statement, without docstrings."""

    node: ast.stmt
    # Absolute dotted names, including those of imports inside functions.
    imported_names: list[str]

    @cached_property
    def syntax_dump(self) -> str:
        return ast.dump(self.node)

    @cached_property
    def referenced_names(self) -> set[str]:
        return {node.id for node in ast.walk(self.node) if isinstance(node, ast.Name)}

    @cached_property
    def defined_names(self) -> set[str]:
        """The names that the statement defines; empty if it may run for its side effects."""
        match self.node:
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                return {name}
            case ast.Import(names=aliases) | ast.ImportFrom(names=aliases):
                return {alias.asname or alias.name.partition(".")[0] for alias in aliases} - {"*"}
            case ast.Assign() | ast.AnnAssign() | ast.AugAssign():
                name_nodes = (node for node in ast.walk(self.node) if isinstance(node, ast.Name))
                return {node.id for node in name_nodes if isinstance(node.ctx, ast.Store)}
        return set()


class SourceHasher:
    """A calculator of source hashes that parses each file once, so it does not see later edits."""

    def __init__(self, package_directory: Path = PACKAGE_DIRECTORY) -> None:
        self._module_paths = _list_modules(package_directory)
        self._statements: dict[str, list[_Statement]] = {}

    def hash_names(self, *names: str) -> str:
        """Return the hash of modules, or of definitions in them, by their absolute dotted names."""
        return self._compute_hash([], self._find_dependencies(names))

    def hash_script(self, script_path: Path, dynamic_modules: Iterable[str] = ()) -> str:
        """Return the hash of a rule's script, and of `dynamic_modules`, which its stage imports by name."""
        statements = _parse_statements(script_path)
        for name in sorted({name.partition(".")[0] for name in _collect_imports(statements)}):
            sibling_path = script_path.with_name(f"{name}.py")
            if sibling_path.is_file():
                statements += _parse_statements(sibling_path)
        dependencies = self._find_dependencies([*_collect_imports(statements), *dynamic_modules])
        return self._compute_hash(statements, dependencies)

    def hash_package(self) -> str:
        """Return the hash of every module of the package."""
        return self._compute_hash([], {name: set(self._get_statements(name)) for name in self._module_paths})

    def _compute_hash(self, script_statements: list[_Statement], selected: dict[str, set[_Statement]]) -> str:
        digest = sha256()
        statements = list(script_statements)
        for module in sorted(selected):
            statements += [item for item in self._get_statements(module) if item in selected[module]]
            for suffix, read_content in DATA_READERS.items():
                data_path = self._module_paths[module].with_suffix(suffix)
                if data_path.is_file():
                    digest.update(read_content(data_path.read_text("utf-8")).encode())
        for statement in statements:
            digest.update(statement.syntax_dump.encode())
        libraries = {name.partition(".")[0] for name in _collect_imports(statements)}
        for library in sorted(libraries - sys.stdlib_module_names - {"unsculpt"}):
            digest.update(f"{library} {_get_library_version(library)}".encode())
        return digest.hexdigest()

    def _find_dependencies(self, names: Iterable[str]) -> dict[str, set[_Statement]]:
        """Return, by module, the statements that importing and using `names` depends on."""
        selected: dict[str, set[_Statement]] = {}
        visited_names: set[str] = set()
        pending_names = set(names)
        while pending_names:
            name = pending_names.pop()
            visited_names.add(name)
            for module, statements in self._resolve_name(name):
                new_statements = statements - selected.setdefault(module, set())
                selected[module] |= new_statements
                imported_names = {*_collect_imports(new_statements), *DYNAMIC_IMPORTS.get(module, ())}
                pending_names |= imported_names - visited_names
        return selected

    def _resolve_name(self, name: str) -> Iterator[tuple[str, set[_Statement]]]:
        """Yield each module that importing `name` executes, with its statements that `name` requires."""
        components = name.split(".")
        for length in range(1, len(components) + 1):
            module = ".".join(components[:length])
            if module not in self._module_paths or module in REGISTRY_MODULES:
                return
            statements = self._get_statements(module)
            if length == len(components) or not self._is_selective(module):
                yield module, set(statements)
            elif f"{module}.{components[length]}" in self._module_paths:
                yield module, _select_statements(statements, None)
            else:
                yield module, _select_statements(statements, components[length])

    def _is_selective(self, module: str) -> bool:
        return self._is_package(module) or any(fnmatchcase(module, pattern) for pattern in SELECTIVE_MODULES)

    def _is_package(self, module: str) -> bool:
        return self._module_paths[module].name == "__init__.py"

    def _get_statements(self, module: str) -> list[_Statement]:
        if module not in self._statements:
            package = module if self._is_package(module) else module.rpartition(".")[0]
            self._statements[module] = _parse_statements(self._module_paths[module], package)
        return self._statements[module]


def compute_source_hash(*names: str) -> str:
    """Return the hash of modules, or of definitions in them, by their absolute dotted names."""
    return SourceHasher().hash_names(*names)


def _list_modules(package_directory: Path) -> dict[str, Path]:
    """Return the path of each module and package, by its dotted name."""
    module_paths = {}
    for path in package_directory.rglob("*.py"):
        components = path.relative_to(package_directory.parent).with_suffix("").parts
        # In a wheel, the directory `shipped` holds the workflow's scripts.
        if components[1] != "shipped":
            module_paths[".".join(components).removesuffix(".__init__")] = path
    return module_paths


def _parse_statements(path: Path, package: str | None = None) -> list[_Statement]:
    """Return the top-level statements of a file, with one statement per name of a top-level import."""
    return list(_parse_source(path.read_bytes(), path, package))


@cache
def _parse_source(source: bytes, path: Path, package: str | None) -> list[_Statement]:
    nodes: list[ast.stmt] = []
    for node in _filter_executed(ast.parse(source, path).body):
        if isinstance(node, ast.ImportFrom):
            nodes += [ast.ImportFrom(node.module, [alias], node.level) for alias in node.names]
        else:
            nodes.append(node)
    return [_Statement(node, _strip_and_list_imports(node, package)) for node in nodes]


def _filter_executed(nodes: list[ast.stmt]) -> list[ast.stmt]:
    """Return `nodes` without docstrings, `pass` statements and `if TYPE_CHECKING` blocks."""
    executed_nodes = []
    for node in nodes:
        match node:
            case ast.Expr(value=ast.Constant()) | ast.Pass():
                pass
            case ast.If(test=ast.Name(id="TYPE_CHECKING"), orelse=[]):
                pass
            case _:
                executed_nodes.append(node)
    return executed_nodes


def _strip_and_list_imports(node: ast.AST, package: str | None) -> list[str]:
    """Apply `_filter_executed` to every block in `node`, and return the absolute names that it imports."""
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        module = resolve_name("." * node.level + (node.module or ""), package)
        return [f"{module}.{alias.name}" for alias in node.names]
    imported_names = []
    # Only blocks contain statements. Not visiting the expressions is several times faster than ast.walk.
    for field in ("body", "orelse", "finalbody", "handlers", "cases"):
        if block := getattr(node, field, None):
            block[:] = _filter_executed(block)
            for child in block:
                imported_names += _strip_and_list_imports(child, package)
    return imported_names


def _select_statements(statements: list[_Statement], name: str | None) -> set[_Statement]:
    """Return the statements that define `name` or may have side effects, and all that they refer to."""
    pending = [item for item in statements if name in item.defined_names]
    if name is not None and not pending:
        # The name is defined conditionally or dynamically, so any statement may affect it.
        return set(statements)
    pending += [item for item in statements if not item.defined_names]
    selected = set()
    while pending:
        statement = pending.pop()
        if statement not in selected:
            selected.add(statement)
            pending += [item for item in statements if item.defined_names & statement.referenced_names]
    return selected


def _collect_imports(statements: Iterable[_Statement]) -> list[str]:
    return [name for statement in statements for name in statement.imported_names]


@cache
def _get_library_version(library: str) -> str | None:
    try:
        return metadata.version(DISTRIBUTION_NAMES.get(library, library))
    except metadata.PackageNotFoundError:
        return None
