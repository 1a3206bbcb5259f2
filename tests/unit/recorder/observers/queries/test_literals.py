"""No password or row value gets past, however it is written and wherever it is cut off."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from profremote.recorder.observers.queries.databases.literals import (
    MYSQL,
    POSTGRES,
    only_table,
    without_literals,
)

# No statement's own text has the letter Z or the digit 7.
AWKWARD = ["Z", "Z", " Z ", "7", "é", "'", '"', "`", "\\", "$", "$$", "$a$", "/*", "*/", "-- ", "#"]
values = st.lists(st.sampled_from([*AWKWARD, "\n", "\r", ";", "\0"]), max_size=8).map("".join)
code = st.sampled_from(["SELECT a", "FROM t1 WHERE b =", ",", "AND c IN (", ")", "-", "a$b", ";"])
numbers = st.sampled_from(["7", "-7.7", ".7", "7e+7", "0x7F7", "7_777", "x'77'", "b'7'"])


def doubled(quote):
    return values.map(lambda text: quote + text.replace(quote, quote * 2) + quote)


@st.composite
def escaped(draw, quote, prefix=""):
    inner = draw(st.sampled_from([quote * 2, f"\\{quote}"]))
    return prefix + quote + draw(values).replace("\\", "\\\\").replace(quote, inner) + quote


def comment(opening):
    return values.map(lambda text: f"{opening} {text.replace('*', '+')} */")


def line(opening, ends):
    return values.map(lambda text: opening + text.translate(dict.fromkeys(map(ord, ends))) + "\n")


@st.composite
def dollar_quoted(draw):
    tag, text = draw(st.sampled_from(["$$", "$a$", "$é1$"])), draw(values)
    return tag + (text if (text + tag).index(tag) == len(text) else "Z") + tag


@st.composite
def statements(draw, *literals):
    """Each session setting that changes quoting is among the ways to write a literal."""
    pairs = draw(st.lists(st.tuples(code, st.one_of(numbers, *literals)), min_size=1, max_size=5))
    text = " ".join(part for pair in pairs for part in pair)
    return text[: draw(st.none() | st.integers(0, len(text)))]


@settings(max_examples=600)
@given(
    statements(
        *(style(quote) for style in (doubled, escaped) for quote in "'\""),
        escaped("'", "_utf8mb4"),
        comment("/*"),
        escaped("'").map(lambda text: f"/*!50100 {text} */"),
        line("#", "\n"),
        line("-- ", "\n"),
        dollar_quoted(),
    )
)
def test_nothing_of_a_mysql_literal_is_left(text):
    assert not {"Z", "7"} & set(without_literals(text, MYSQL))


@settings(max_examples=600)
@given(
    statements(
        doubled("'"),
        escaped("'"),
        escaped("'", "E"),
        doubled("'").map("U&".__add__),
        comment("/*"),
        comment("/*").map(lambda text: f"/* Z {text} Z' */"),
        line("--", "\r\n"),
        dollar_quoted(),
    )
)
def test_nothing_of_a_postgres_literal_is_left(text):
    assert not {"Z", "7"} & set(without_literals(text, POSTGRES))


@given(st.text(), st.sampled_from([MYSQL, POSTGRES]))
def test_any_text_is_taken(text, syntax):
    assert len(without_literals(text, syntax)) <= 2 * len(text) + 4


@pytest.mark.parametrize(
    ("syntax", "text", "expected"),
    [
        (MYSQL, "SELECT  c\nFROM t1 WHERE id=-5 /* x */;", "SELECT c FROM t1 WHERE id=?"),
        (MYSQL, "SELECT `it's`, a-1, b--1 FROM t", "SELECT `it's`, a-?, b-? FROM t"),
        (MYSQL, "SELECT 1 FROM t WHERE a IN (1, 'b', NULL)", "SELECT ? FROM t WHERE a IN (...)"),
        (MYSQL, "SELECT a FROM t WHERE a IN (1, 2, '", "SELECT a FROM t WHERE a IN (...)"),
        (MYSQL, "INSERT INTO t VALUES (1, NOW()), (2, NOW())", "INSERT INTO t VALUES (...)"),
        (MYSQL, "INSERT INTO t VALUES (1, 'a'), (2, 'b", "INSERT INTO t VALUES (...)"),
        (
            MYSQL,
            "INSERT INTO t VALUES(1) ON DUPLICATE KEY UPDATE a = VALUES(a)",
            "INSERT INTO t VALUES (...) ON DUPLICATE KEY UPDATE a = VALUES(a)",
        ),
        (MYSQL, "SELECT /*!40001 SQL_NO_CACHE */ * FROM t", "SELECT * FROM t"),
        (MYSQL, r"SELECT 'it\'s', b", "SELECT ? ..."),
        (MYSQL, "SELECT 'O'Brien, Miles'", "SELECT ? ..."),
        (MYSQL, "CREATE USER u IDENTIFIED BY `hunter`", "CREATE USER u IDENTIFIED ..."),
        (MYSQL, "SELECT password FROM u WHERE ok = TRUE", "SELECT password FROM u WHERE ok = ?"),
        (POSTGRES, 'ALTER ROLE u PASSWORD "hunter"', "ALTER ROLE u PASSWORD ..."),
        (POSTGRES, r"""SELECT "a'b", E'\'', $1::int # 2""", """SELECT "a'b", ?, ?::int # ?"""),
        (POSTGRES, "UPDATE t SET a = a + -5, b = $f$'$f$", "UPDATE t SET a = a + ?, b = ?"),
        (POSTGRES, "SELECT a = ANY(ARRAY[1,2])", "SELECT a = ANY(ARRAY[...])"),
    ],
)
def test_the_statement_itself_stays(syntax, text, expected):
    assert without_literals(text, syntax) == expected


@pytest.mark.parametrize(
    ("statement", "table"),
    [
        ("UPDATE `shop`.`stock` SET a = ?, b = ?", "shop.stock"),
        ("SELECT a, b FROM stock WHERE id = ? FOR UPDATE NOWAIT", "stock"),
        ("INSERT INTO t (a, b) VALUES (...) ON DUPLICATE KEY UPDATE a = ?", "t"),
        ("TRUNCATE TABLE t", "t"),
        ("SELECT * FROM a JOIN b USING (id)", ""),
        ("SELECT * FROM a x, b y", ""),
        ("CALL restock(?)", ""),
    ],
)
def test_a_table_is_named_only_when_there_is_no_doubt(statement, table):
    assert only_table(statement) == table


@pytest.mark.parametrize("first_byte", ["\ufffd", "?"])
@pytest.mark.parametrize(
    ("charset", "statement"),
    [
        ("sjis", "SELECT a FROM t WHERE b = '表\\' hunter2 '"),
        ("gbk", "SELECT a FROM t WHERE b = '乗\\' hunter2 '"),
        ("sjis", "SELECT a FROM `チ` WHERE b = 'hunter2'"),
        ("sjis", "SELECT a FROM チ WHERE b = 'hunter2'"),
    ],
)
def test_half_a_character_is_not_taken_for_a_sign(charset, statement, first_byte):
    seen = statement.encode(charset).decode(errors="replace").replace("\ufffd", first_byte)
    kept = without_literals(seen, MYSQL)

    assert kept.startswith("SELECT a FROM")
    assert "hunter2" not in kept
