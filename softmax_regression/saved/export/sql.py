"""A model as one SELECT, in the SQL that SQLite and DuckDB share."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import batched

from ...base.errors import UserError
from ...features.arithmetic import Expression, Gap, Lookup, Value, written
from ...tables.rules import DURATION, PLAIN, rule_of
from .formula import SHORT_NUMBER, Formula, sentinels_of

MOST_COLUMNS = 2_000  # SQLite's limit, for each step
ROOMY_BELOW = 1_500  # with fewer columns, the table's own are carried along to the last step
GROUP = 16  # parts in one bracket: SQLite and DuckDB refuse an expression over 1,000 deep
# Without an OFFSET, SQLite pastes each column's expression into all that use it. MATERIALIZED would
# stop that too, but under it DuckDB shuffles the rows.
_APART = f"LIMIT {10**18} OFFSET 0"
_PADDING = "' \t\u00a0\r\n'"  # literally, since the two spell the function char() differently


def as_sql(formula: Formula) -> str:
    query = _Query(formula)
    by_class = zip(*(map(query.written, term) for term in formula.terms("SQL")), strict=True)
    logits = [
        query.column("logits", query.add([_number(bias), *parts], "\n      "), shared=False)
        for bias, parts in zip(formula.bias.tolist(), by_class, strict=True)
    ]
    best = query.largest("best", logits)  # taken off each logit, so that exp cannot overflow
    odds = [query.column("odds", f"exp({logit} - {best})") for logit in logits]
    total = query.column("total", query.add(odds))
    merits = logits
    if formula.costs is not None:
        merits = [
            query.column(
                "savings",
                query.add([f"{_number(-cost)} * {p}" for cost, p in zip(own, odds, strict=True)]),
                shared=False,
            )
            for own in formula.costs.table.T.tolist()
        ]
        best = query.largest("cheapest", merits)
    answers = zip(merits, map(_literal, formula.answers.tolist()), strict=True)
    shown = [f"{_case(best, answers)} AS predicted"]
    shown += [
        f"{own} / {total} AS {_name(f'p_{name}')}"
        for own, name in zip(odds, formula.class_names, strict=True)
    ]
    return query.select(shown)


def _name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _number(number: float) -> str:
    text = repr(float(number))
    return text if "e" in text else f"{text}e0"  # without an exponent, DuckDB reads a DECIMAL


def _literal(value: object) -> str:
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    return _number(value) if isinstance(value, float) else str(value).upper()


def _case(subject: str, branches: Iterable[tuple[object, object]], otherwise: str = "") -> str:
    whens = " ".join(f"WHEN {test} THEN {result}" for test, result in branches)
    if not whens:
        return otherwise
    return " ".join(
        filter(None, ["CASE", subject, whens, otherwise and f"ELSE {otherwise}", "END"])
    )


def _spellings(gaps: list[str]) -> str:
    # SQLite's lower() changes only ASCII letters.
    cased = (
        case(gap).encode().lower().decode()
        for gap in gaps
        for case in (str, str.capitalize, str.upper)
    )
    return f"({', '.join(map(_literal, dict.fromkeys(cased)))})"


class _Query:
    """Steps of named columns, each computed from the step before."""

    def __init__(self, formula: Formula) -> None:
        self.formula, inputs, names = formula, formula.features.inputs, formula.origin["names"]
        if len({name.lower() for name in inputs}) < len(inputs):
            raise UserError("SQL cannot tell apart two columns whose names differ only in case.")
        outputs = len(formula.class_names) + len(formula.answers)
        self.roomy = len(names) + 3 * len(inputs) + 2 * outputs < ROOMY_BELOW
        self.prefix = "_"
        while any(name.startswith(self.prefix) for name in names):
            self.prefix += "_"
        self.steps: dict[str, dict[str, str]] = defaultdict(dict, texts={}, cells={})
        self._known: dict[str, str] = {}
        self._positions = {column: self._position(column) for column in formula.levels}
        self._numbers = {name: self._number_cell(name) for name in inputs}

    def column(self, step: str, sql: str, shared: bool = True) -> str:
        if not (shared and sql in self._known):
            self._known[sql] = f"{self.prefix}{step}_{len(self.steps[step]) + 1}"
            self.steps[step][self._known[sql]] = sql
        return self._known[sql]

    def select(self, shown: list[str]) -> str:
        source, steps, width = "data", [], 0
        for step, columns in self.steps.items():
            if not columns:
                continue
            carried = self.roomy or step not in ("cells", "logits")
            if (width := width * carried + len(columns)) > MOST_COLUMNS:
                raise UserError(
                    f"the model needs {width:,} columns in SQL, and SQLite allows "
                    f"{MOST_COLUMNS:,}. Export it as .onnx."
                )
            lines = ["*"] * carried + [f"{sql} AS {name}" for name, sql in columns.items()]
            listing = ",\n    ".join(lines)
            steps.append(f"{step} AS (\n  SELECT {listing}\n  FROM {source} {_APART}\n)")
            source = f"{step} AS data"
        hint = "  -- Any column of the table can be added here, such as: id,\n" * self.roomy
        text = f"WITH {',\n'.join(steps)}\nSELECT\n{hint}  {',\n  '.join(shown)}\nFROM {source}\n"
        if "\0" in text:
            raise UserError("SQL cannot hold a name or a level with a NUL character in it.")
        return text

    def largest(self, step: str, names: list[str]) -> str:
        """A tournament, since SQLite has no GREATEST and DuckDB's max takes one argument."""
        for round_ in range(1, len(names)):
            winners = []
            for group in batched(names, GROUP, strict=False):
                beats = (
                    (" AND ".join(f"{name} >= {other}" for other in group[at + 1 :]), name)
                    for at, name in enumerate(group[:-1])
                )
                winners.append(self.column(f"{step}{round_}", _case("", beats, group[-1]), False))
            if len(names := winners) == 1:
                break
        return names[0]

    def written(self, expression: Expression) -> str:
        return written([expression], self)

    def constant(self, numbers: list[float]) -> str:
        return _number(numbers[0])

    def clip(self, inner: str, low: float, high: float) -> str:
        ends = [
            (f"{inner} {sign} {_number(end)}", _number(end))
            for sign, end in (("<", low), (">", high))
        ]
        return _case("", ends, inner)

    def add(self, parts: list[str], space: str = " ") -> str:
        while len(parts) > GROUP:
            parts = [self.add(list(group), space) for group in batched(parts, GROUP, strict=False)]
        return f"({f'{space}+ '.join(parts)})"

    def multiply(self, parts: list[str]) -> str:
        return " * ".join(parts)

    def _text(self, column: str) -> str:
        # With the table's name, SQLite cannot take a missing column for a string.
        return f"coalesce(trim(CAST(data.{_name(column)} AS TEXT), {_PADDING}), '')"

    def _number_cell(self, column: str) -> tuple[str, list[str]]:
        """The cell, and the tests for a gap in the order that they must be made."""
        rule, cell = rule_of(self.formula.origin, column), f"data.{_name(column)}"
        text = f"coalesce(trim(CAST({cell} AS TEXT)), '')"
        tests = [f"lower({text}) IN {_spellings(rule.gap_spellings(numeric=True))}"]
        if rule.unit not in ("", DURATION) and self.formula.origin.get("decimal", ".") == ".":
            bare = f"trim(replace({text}, {_literal(rule.unit)}, ''))"
            grouped = f"{bare} LIKE '%,___' OR {bare} LIKE '%,___.%'"
            cell = _case("", [(grouped, f"replace({bare}, ',', '')")], bare)
        if sentinels := sentinels_of(self.formula.origin, column):
            tests.append(f"CAST({cell} AS DOUBLE) IN ({', '.join(map(_number, sentinels))})")
        return cell, tests

    def value(self, node: Value) -> str:
        cell, gaps = self._numbers[node.column]
        number = f"CAST({cell} AS DOUBLE)"  # SQLite makes 0 of other text, which must give NULL
        branches = [(gap, _number(node.fill)) for gap in gaps] + [(f"{number} = {cell}", number)]
        if rule_of(self.formula.origin, node.column) == PLAIN:  # a short cut, past the text
            typed = f"typeof({cell}) IN ('real', 'integer', 'DOUBLE', 'BIGINT', 'INTEGER')"
            branches.insert(0, (f"{typed} AND {number} < 1e150", number))
        return self.column("cells", _case("", branches))

    def gap(self, node: Gap) -> str:
        gaps = self._numbers[node.column][1]
        return self.column("cells", _case("", [(gap, 1) for gap in gaps], "0"))

    def lookup(self, nodes: Sequence[Lookup]) -> str:
        (node,) = nodes
        positions = self.formula.levels[node.column].by_text
        branches = [
            (positions[level], _number(number))
            for level, number in node.table.items()
            if number != node.otherwise
        ]
        return _case(self._positions[node.column], branches, _number(node.otherwise))

    def _position(self, column: str) -> str:
        """Of the cell's level: by its text, else as a gap, else by its value. -1 if unseen."""
        levels, text = self.formula.levels[column], self._text(column)
        text = self.column("texts", text) if self.roomy else text
        otherwise = "-1"
        if levels.by_value:
            unsigned, digits = f"ltrim({text}, '+-')", "'0123456789'"
            is_number = (  # DuckDB stops at a cast that fails
                f"length({text}) < {SHORT_NUMBER} AND (typeof(data.{_name(column)}) IN ('real', "
                f"'DOUBLE', 'FLOAT') OR rtrim(ltrim({unsigned}, {digits}), {digits}) IN ('', '.') "
                f"AND length({text}) - length({unsigned}) < 2) AND {unsigned} NOT IN ('', '.')"
            )
            values = ((_number(value), at) for value, at in levels.by_value.items())
            otherwise = _case(
                "", [(is_number, _case(f"CAST({text} AS DOUBLE)", values, "-1"))], "-1"
            )
        if levels.gap >= 0:
            gaps = _spellings(rule_of(self.formula.origin, column).gap_spellings(numeric=False))
            otherwise = _case("", [(f"lower({text}) IN {gaps}", levels.gap)], otherwise)
        texts = dict(levels.by_text)
        for digit, word in (("0", "false"), ("1", "true")):  # as SQLite stores them
            if word in texts and float(digit) not in levels.by_value:
                texts.setdefault(digit, texts[word])
        branches = ((_literal(level), at) for level, at in texts.items())
        return self.column("cells", _case(text, branches, otherwise))
