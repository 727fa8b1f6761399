"""Parses the text of a query, and refuses at once one that is too long or too deep."""

from collections.abc import Iterable
from itertools import accumulate

from sqlglot import Dialect, ErrorLevel, TokenType, exp
from sqlglot.errors import ParseError, SqlglotError

from tirai._base.errors import InvalidType, InvalidValue

MOST_CHARACTERS, MOST_BRACKETS, MOST_DEPTH = 50_000, 20, 120
# The parser tries several readings of some texts, and stops once it has made so many nodes a token.
_MOST_TRIED = 20
_NESTING = dict.fromkeys([TokenType.L_PAREN, TokenType.L_BRACKET, TokenType.CASE], 1)
_NESTING |= dict.fromkeys([TokenType.R_PAREN, TokenType.R_BRACKET, TokenType.END], -1)
_STARTS = (TokenType.SELECT, TokenType.WITH, TokenType.FROM, TokenType.L_PAREN)
_TOO_DEEP = (
    f"A query may nest brackets and CASE {MOST_BRACKETS} deep, and operations {MOST_DEPTH} deep. "
    "Name some parts with WITH, and write a long chain of OR as IN (...)."
)
_ONE_SELECT = "A query is one SELECT, such as SELECT region, COUNT(*) FROM orders GROUP BY region."


def parse(query: object) -> exp.Expr:
    if not isinstance(query, str):
        raise InvalidType(f"query must be the text of a SELECT, not {type(query).__name__}.")
    if len(query) > MOST_CHARACTERS:
        raise InvalidValue(
            f"A query may have {MOST_CHARACTERS:,} characters, and this has {len(query):,}. Join a "
            "public table in the place of a long list."
        )
    if "\0" in query or query != query.encode(errors="replace").decode():
        raise InvalidValue("A query must be valid Unicode, without null characters.")
    dialect = Dialect.get_or_raise("duckdb")
    try:
        tokens = dialect.tokenize(query)
        kinds = [token.token_type for token in tokens]
        while kinds and kinds[-1] == TokenType.SEMICOLON:
            kinds.pop()
        if not kinds or kinds[0] not in _STARTS or TokenType.SEMICOLON in kinds:
            raise InvalidValue(_ONE_SELECT)
        if max(accumulate(_NESTING.get(kind, 0) for kind in kinds)) > MOST_BRACKETS:
            raise InvalidValue(_TOO_DEEP)
        [tree] = dialect.parser(max_nodes=_MOST_TRIED * len(kinds)).parse(
            tokens[: len(kinds)], query
        )
    except RecursionError:
        raise InvalidValue(_TOO_DEEP) from None
    except ParseError as error:
        if isinstance(error.__cause__, RecursionError):
            raise InvalidValue(_TOO_DEEP) from None
        found = error.errors[0] if error.errors else {}
        place = " at line {line}, near {highlight!r}".format(**found) if found.get("line") else ""
        raise InvalidValue(f"The SQL cannot be parsed{place}. {_ONE_SELECT}") from None
    except SqlglotError:
        raise InvalidValue("The SQL cannot be parsed. Is a quote or a comment left open?") from None
    except InvalidValue:
        raise
    except (AttributeError, LookupError, TypeError, ValueError):
        # sqlglot builds some functions without counting their arguments.
        raise InvalidValue(
            "The SQL cannot be parsed. Check the arguments of its functions."
        ) from None
    assert tree, "it has a token"
    require_shallow(tree)
    return tree


def require_shallow(tree: exp.Expr) -> None:
    level = [tree]
    for _ in range(MOST_DEPTH):
        level = [child for node in level for child in node.iter_expressions()]
    if level:
        raise InvalidValue(_TOO_DEEP)


def shown(tree: exp.Expr) -> str:
    text = tree.sql("duckdb", comments=False, unsupported_level=ErrorLevel.IGNORE)
    return text if len(text) <= 80 else f"{text[:77]}..."


class Refused(InvalidValue):
    """An error that already quotes its part of the query."""


def refused(tree: exp.Expr, reason: str) -> Refused:
    return Refused(f"`{shown(tree)}` is refused. {reason}")


def require_only(tree: exp.Expr, known: Iterable[str]) -> None:
    """Refuses a clause or an option that would otherwise be ignored."""
    if unknown := {name for name, value in tree.args.items() if value}.difference(known):
        name = min(unknown).strip("_").replace("_", " ").upper()
        raise refused(tree, f"Its {name} is not supported. Write it without that.")


def bare(tree: exp.Expr) -> exp.Expr:
    while isinstance(tree, exp.Paren | exp.Alias):
        tree = tree.this
    return tree


def conjuncts(tree: exp.Expr | None) -> list[exp.Expr]:
    """The conditions that must all hold."""
    if tree is None:
        return []
    tree = bare(tree)
    return (
        conjuncts(tree.this) + conjuncts(tree.expression) if isinstance(tree, exp.And) else [tree]
    )
