"""Reads the SQL port as an analyst would. It takes the port's URL."""

import datetime
import decimal
import sys
import uuid

import pandas
import psycopg
import psycopg2
import sqlalchemy

url = sys.argv[1]
values = [
    "it's \\ $1 ; é",
    "x\\') or true -- '' $q_$",
    decimal.Decimal("1.5E-7"),
    decimal.Decimal("0." + "1234567891" * 3 + "12345678"),
    -7,
    2**40,
    1.5,
    True,
    decimal.Decimal("-12345678901234567890.0100"),
    b"\x00\xff'",
    uuid.UUID(int=7),
    datetime.date(1999, 12, 31),
    datetime.time(1, 2, 3, 4),
    datetime.datetime(2024, 2, 29, 1, 2, 3, 4),
    datetime.datetime(2024, 2, 29, 1, 2, 3, tzinfo=datetime.timezone(datetime.timedelta(hours=2))),
    datetime.timedelta(days=3, seconds=4, microseconds=5),
    [1, None, 3],
    None,
]

with psycopg.connect(url) as connection:
    for binary in (False, True):
        for placeholder in ("%s", "%t", "%b"):
            for value in values:
                found = connection.execute(f"SELECT {placeholder}", [value], binary=binary).fetchone()[0]
                assert found == value and type(found) is type(value), (binary, placeholder, value, found)
    for value in values:
        assert connection.execute("SELECT %s FROM pg_catalog.pg_database", [value]).fetchone()[0] == value, value
    for wanted in (["a", 'no"ne'], ["a"], []):
        assert len(connection.execute("SELECT 1 FROM t WHERE v = any(%s)", [wanted]).fetchall()) == len(wanted[:1])
    assert [column.name for column in connection.execute("SELECT * FROM (SELECT 1 id) a, t LIMIT 0").description][
        :2
    ] == ["id", "id"]
    listed = "SELECT table_name FROM information_schema.tables WHERE table_schema = %s"
    assert connection.execute(listed, ["public"]).fetchall() == [("t",)]
    for _ in range(8):
        assert connection.execute("SELECT v FROM t WHERE id = %s", [2]).fetchall() == [("b",)]
    assert sum(1 for _ in connection.cursor().stream("SELECT * FROM range(5000)")) == 5000
    with connection.cursor(name="a part") as cursor:
        cursor.itersize = 700
        cursor.execute("SELECT * FROM range(%s)", [5000])
        assert sum(number for (number,) in cursor) == 12497500

with psycopg2.connect(url).cursor() as cursor:
    cursor.execute("SELECT %s", [b"abc\x00"])
    assert bytes(cursor.fetchone()[0]) == b"abc\x00"

for driver in ("psycopg", "psycopg2"):
    engine = sqlalchemy.create_engine(url.replace("postgres:", f"postgresql+{driver}:"))
    inspector = sqlalchemy.inspect(engine)
    assert inspector.get_table_names() == ["t"]
    assert inspector.get_schema_names() == ["public"]
    columns = [(column["name"], str(column["type"])) for column in inspector.get_columns("t")]
    assert columns[:3] == [("id", "INTEGER"), ("v", "TEXT"), ("_inserted_at", "TIMESTAMP")], columns
    frame = pandas.read_sql(sqlalchemy.text("SELECT v FROM t WHERE id <= :n ORDER BY id"), engine, params={"n": 2})
    assert list(frame.v) == ["a", "b"]
    assert list(pandas.read_sql_table("t", engine).sort_values("id").v[:2]) == ["a", "b"]
    table = sqlalchemy.Table("t", sqlalchemy.MetaData(), autoload_with=engine)
    with engine.connect() as connection:
        assert connection.scalar(sqlalchemy.select(table.c.id).where(table.c.v == "b").limit(1)) == 2
