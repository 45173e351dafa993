"""Expressions over a table's columns. They are parsed into NumPy calls, never executed as code."""

import ast
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import pairwise
from typing import Any, NamedTuple, NoReturn

import numpy as np

from unsculpt.core.jets import wrap_angle
from unsculpt.errors import InputError
from unsculpt.utils.suggestions import format_name_suggestions

MAX_LENGTH = 20_000
MAX_DEPTH = 50
MAX_ITEM_COUNT = 10_000
MAX_QUOTED_LENGTH = 120


class ColumnReference(NamedTuple):
    """A column, or the item at `item_index` of each of its innermost lists.

    With `text`, its values are 1 where the column equals that text, and 0 where it holds another.
    """

    column: str
    item_index: int | None = None
    text: str | None = None


ColumnValues = Mapping[ColumnReference, np.ndarray]
Evaluator = Callable[[ColumnValues], Any]
# Short name -> the columns that have it.
Aliases = Mapping[str, Sequence[str]]


def to_boolean(values: Any) -> Any:
    """Return True where `values` are nonzero, as ROOT does, and False where they are NaN."""
    return (values != 0) & ~np.isnan(values)


_UNARY_FUNCTIONS = "abs sqrt exp log log10 log1p sin cos tan sinh cosh tanh asin acos atan asinh floor isnan"
# Name -> (argument count, implementation).
FUNCTIONS: dict[str, tuple[int, Callable[..., Any]]] = {
    **{name: (1, getattr(np, name)) for name in _UNARY_FUNCTIONS.split()},
    "atan2": (2, np.arctan2),
    "hypot": (2, np.hypot),
    "min": (2, np.minimum),
    "max": (2, np.maximum),
    "pow": (2, np.power),
    "bit": (2, lambda flags, bit_index: np.floor(flags / 2**bit_index) % 2),
    "delta_phi": (2, lambda left, right: wrap_angle(left - right)),
    "where": (3, lambda condition, if_true, if_false: np.where(to_boolean(condition), if_true, if_false)),
}
FUNCTIONS |= {f"arc{name[1:]}": FUNCTIONS[name] for name in ("asin", "acos", "atan", "atan2", "asinh")}
FUNCTIONS |= {"minimum": FUNCTIONS["min"], "maximum": FUNCTIONS["max"], "fabs": FUNCTIONS["abs"]}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Not: lambda values: values == 0,
    ast.And: lambda *operands: reduce(np.logical_and, map(to_boolean, operands)),
    ast.Or: lambda *operands: reduce(np.logical_or, map(to_boolean, operands)),
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: lambda left, right: (left < right) | (left > right),  # False for NaN, like the others
}
_CONSTANTS = {"pi": np.pi, "true": 1.0, "false": 0.0}
# C's and NumPy's logical operators become Python's, which have lower precedence than comparisons.
_OPERATOR_REPLACEMENTS = {
    "&&": " and ",
    "&": " and ",
    "||": " or ",
    "|": " or ",
    "!": " not ",
    "~": " not ",
    "\u2212": "-",
}
# Groups: a name in backticks, a text with its quotes, an operator to replace, a plain or dotted name.
_TOKEN_PATTERN = re.compile(
    r"""`([^`]*)`|('[^']*'|"[^"]*")|(&&|&|\|\||\||!(?!=)|~|\u2212)|(?<![\w.])([^\W\d]\w*(?:\.[^\W\d]\w*)*)"""
)
_ASSIGNMENT_PATTERN = re.compile(r"(?<![<>=!])=(?!=)")
_NAMED_EXPRESSION_PATTERN = re.compile(r"\s*([^\W\d][\w.]*)\s*=(?!=)(.*)", re.DOTALL)


@dataclass(frozen=True)
class Expression:
    """A parsed expression, and the columns that it references."""

    source: str
    references: tuple[ColumnReference, ...]
    evaluator: Evaluator
    is_column: bool = False

    def __call__(self, values: ColumnValues, row_count: int) -> np.ndarray:
        """Evaluate the expression on `values`; the result has shape (row_count,)."""
        with np.errstate(all="ignore"):
            return np.broadcast_to(self.evaluator(values), row_count)


def parse_expression(
    source: str, columns: Collection[str], table_name: object, aliases: Aliases | None = None
) -> Expression:
    """Parse `source`; if it equals a column's name, it is that column. `table_name` is for messages."""
    if len(source) > MAX_LENGTH:
        raise InputError(f"an expression has {len(source)} characters; the limit is {MAX_LENGTH}")
    if column := _find_column(source.strip(), columns, aliases or {}, table_name):
        reference = ColumnReference(column)
        return Expression(source, (reference,), lambda values: values[reference], is_column=True)
    return _Parser(source, columns, aliases or {}, table_name).parse_source()


def _find_column(name: str, columns: Collection[str], aliases: Aliases, table_name: object) -> str | None:
    """Return the column of that name, else of that short name, else of either in another letter case."""
    if name in columns:
        return name
    matches = list(aliases.get(name, ()))
    if not matches and name not in _CONSTANTS:
        folded_name = name.casefold()
        matches = [column for column in columns if column.casefold() == folded_name] or [
            column
            for alias, targets in aliases.items()
            if alias.casefold() == folded_name
            for column in targets
        ]
    matches = list(dict.fromkeys(matches))
    if len(matches) > 1:
        raise InputError(
            f"the name {name!r} is ambiguous in {table_name}; write {' or '.join(map(repr, matches))}"
        )
    return matches[0] if matches else None


def split_name(source: str) -> tuple[str, str]:
    """Return the name and the expression of `NAME=EXPR`; an unnamed expression is also its name."""
    match = _NAMED_EXPRESSION_PATTERN.fullmatch(source)
    return (match[1], match[2].strip()) if match else (source.strip(), source.strip())


def is_valid_expression(source: str, columns: Collection[str]) -> bool:
    """Return whether `source`, named or not, parses and references only `columns`."""
    try:
        parse_expression(split_name(source)[1], columns, table_name="")
    except InputError:
        return False
    return True


def find_valid_expression(sources: Iterable[str], columns: Collection[str]) -> str | None:
    """Return the first of `sources` that is valid for `columns`, or None."""
    return next((source for source in sources if is_valid_expression(source, columns)), None)


def _evaluate_comparisons(comparisons: list[Callable[..., Any]], *operands: Any) -> Any:
    """Evaluate a chain such as a < b <= c."""
    results = (compare(*pair) for compare, pair in zip(comparisons, pairwise(operands), strict=True))
    return reduce(np.logical_and, results)


def _is_text(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def _contains_name(node: ast.expr) -> bool:
    return any(isinstance(descendant, ast.Name) for descendant in ast.walk(node))


class _Parser:
    """A compiler of one expression's Python syntax tree to nested NumPy calls."""

    def __init__(self, source: str, columns: Collection[str], aliases: Aliases, table_name: object) -> None:
        self._source = source
        self._columns = columns
        self._aliases = aliases
        self._table_name = table_name
        self._texts: list[str] = []
        self._names_by_placeholder: dict[str, str] = {}
        self._references: list[ColumnReference] = []

    def parse_source(self) -> Expression:
        python_source = " ".join(_TOKEN_PATTERN.sub(self._normalize_token, self._source).split())
        if re.search("['\"]", _TOKEN_PATTERN.sub("", self._source)):
            self._raise_error("it has an unmatched quote; put a name that contains one in backticks")
        if "#" in python_source:
            self._raise_error("put a name that contains # in backticks")
        try:
            evaluator = self._compile_node(ast.parse(python_source, mode="eval").body, depth=0)
        except (MemoryError, RecursionError):
            self._raise_depth_error()
        except SyntaxError as error:
            if "nested" in error.msg:
                self._raise_depth_error()
            if _ASSIGNMENT_PATTERN.search(python_source):
                hint = "compare with =="
            else:
                hint = "put names with special characters in backticks"
            self._raise_error(
                f"it is neither a formula ({hint}) nor a column of {self._table_name}; "
                f"{format_name_suggestions(self._source, self._columns)}"
            )
        return Expression(self._source, tuple(dict.fromkeys(self._references)), evaluator)

    def _raise_error(self, reason: str) -> NoReturn:
        source = self._source
        if len(source) > MAX_QUOTED_LENGTH:
            source = f"{source[:MAX_QUOTED_LENGTH]}..."
        raise InputError(f"cannot use the expression {source!r}: {reason}")

    def _raise_depth_error(self) -> NoReturn:
        self._raise_error(f"it is nested deeper than {MAX_DEPTH} levels")

    def _normalize_token(self, match: re.Match[str]) -> str:
        """Return a token in Python syntax. Names become placeholders, so that even `class` parses."""
        quoted_name, quoted_text, operator, name = match.groups()
        if quoted_text:
            # Only its index is parsed, so that white space and backslashes stay as they are.
            self._texts.append(quoted_text[1:-1])
            return f" ('{len(self._texts) - 1}') "
        if operator:
            return _OPERATOR_REPLACEMENTS[operator]
        if name in ("and", "or", "not", "AND", "OR", "NOT"):
            return name.lower()
        placeholder = f"_{len(self._names_by_placeholder)}"
        self._names_by_placeholder[placeholder] = name or quoted_name
        return f" {placeholder} "

    def _compile_node(self, node: ast.expr, depth: int) -> Evaluator:
        if depth > MAX_DEPTH:
            self._raise_depth_error()
        match node:
            case ast.Constant(int() | float() as number) if abs(number) < 1e308:
                return lambda values: np.float64(number)
            case ast.Constant(str()):
                self._raise_error("text can only be compared with a column, by == or !=")
            case ast.Name() | ast.Subscript():
                return self._compile_name(node)
            case ast.Compare(left, [ast.Eq() | ast.NotEq() as operator], [right]) if _is_text(
                left
            ) != _is_text(right):
                column, text = (left, right) if _is_text(right) else (right, left)
                evaluate = self._compile_name(column, self._texts[int(ast.literal_eval(text))])
                return lambda values: evaluate(values) == isinstance(operator, ast.Eq)
            case ast.UnaryOp(operator, operand):
                return self._compile_call(_OPERATORS[type(operator)], [operand], depth)
            case ast.BinOp(_, ast.BitXor(), _):
                self._raise_error("write a power as x**2")
            case ast.BinOp(_, operator, _) if type(operator) in _OPERATORS:
                return self._compile_chain(node, depth)
            case ast.BoolOp(operator, operands):
                if not all(map(_contains_name, operands)):
                    self._raise_error("& and | are logical operators; test a flag with bit(column, index)")
                return self._compile_call(_OPERATORS[type(operator)], operands, depth)
            case ast.Compare(left, operators, comparators) if set(map(type, operators)) <= _OPERATORS.keys():
                comparisons = [_OPERATORS[type(operator)] for operator in operators]
                return self._compile_call(
                    partial(_evaluate_comparisons, comparisons), [left, *comparators], depth
                )
            case ast.Call(ast.Name(placeholder), arguments, []):
                return self._compile_call(self._get_function(placeholder, len(arguments)), arguments, depth)
        self._raise_syntax_error()

    def _raise_syntax_error(self) -> NoReturn:
        self._raise_error("only numbers, columns, arithmetic, comparisons, logic and functions are allowed")

    def _compile_name(self, node: ast.expr, text: str | None = None) -> Evaluator:
        """Compile a reference to a column or to a constant; a column takes precedence."""
        match node:
            case ast.Name(placeholder):
                item_index = None
            case ast.Subscript(ast.Name(placeholder), ast.Constant(int(index))) if index < MAX_ITEM_COUNT:
                item_index = index
            case _:
                self._raise_syntax_error()
        name = self._names_by_placeholder[placeholder]
        find_column = partial(
            _find_column, columns=self._columns, aliases=self._aliases, table_name=self._table_name
        )
        # Brackets can be part of a column's name, as in Delphes files.
        if item_index is not None and (column := find_column(f"{name}[{item_index}]")):
            reference = ColumnReference(column, None, text)
        elif column := find_column(name):
            reference = ColumnReference(column, item_index, text)
        elif name.lower() in _CONSTANTS and item_index is None and text is None:
            return lambda values: np.float64(_CONSTANTS[name.lower()])
        else:
            suggestions = format_name_suggestions(name, self._columns)
            raise InputError(f"{self._table_name} has no column {name!r}; {suggestions}")
        self._references.append(reference)
        return lambda values: values[reference]

    def _compile_chain(self, node: ast.expr, depth: int) -> Evaluator:
        """Compile a + b - c + ... to a loop, since Python's syntax tree nests once per operator."""
        operations = []
        while isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
            operations.append((_OPERATORS[type(node.op)], node.right))
            node = node.left
        evaluate_first = self._compile_node(node, depth + 1)
        steps = [
            (function, self._compile_node(operand, depth + 1)) for function, operand in reversed(operations)
        ]

        def evaluate_chain(values: ColumnValues) -> Any:
            result = np.asarray(evaluate_first(values), float)
            for function, evaluate in steps:
                result = function(result, np.asarray(evaluate(values), float))
            return result

        return evaluate_chain

    def _compile_call(self, function: Callable[..., Any], arguments: list[ast.expr], depth: int) -> Evaluator:
        evaluators = [self._compile_node(argument, depth + 1) for argument in arguments]
        return lambda values: function(*(np.asarray(evaluate(values), float) for evaluate in evaluators))

    def _get_function(self, placeholder: str, argument_count: int) -> Callable[..., Any]:
        name = self._names_by_placeholder[placeholder].removeprefix("np.")
        if name not in FUNCTIONS:
            self._raise_error(f"there is no function {name!r}; available: {', '.join(FUNCTIONS)}")
        expected_count, function = FUNCTIONS[name]
        if argument_count != expected_count:
            self._raise_error(f"{name} takes {expected_count} argument(s), got {argument_count}")
        return function
