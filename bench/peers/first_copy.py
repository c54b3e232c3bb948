"""Copies the table `orders` into a DuckDB file with one peer: PEER ENGINE SOURCE TARGET."""

import sys
from importlib.resources import files
from urllib.parse import urlsplit


def with_dlt(engine: str, source: str, target: str) -> None:
    import dlt
    from dlt.sources.sql_database import sql_table

    url = {
        "postgres": source.replace("postgres:", "postgresql:"),
        "mysql": source.replace("mysql:", "mysql+pymysql:"),
        "sqlite": source.replace("sqlite:", "sqlite:///"),
    }[engine]
    options = {"conn": connectorx_url(source)}
    table = sql_table(url, "orders", backend="connectorx", backend_kwargs=options)
    pipeline = dlt.pipeline("copy", f"{target}.work", destination=dlt.destinations.duckdb(target), dataset_name="main")
    pipeline.run(table, loader_file_format="parquet")


def connectorx_url(source: str) -> str:
    return source.replace("sqlite:", "sqlite://")


def with_connectorx(_engine: str, source: str, target: str) -> None:
    import connectorx
    import duckdb

    url = connectorx_url(source)
    rows = connectorx.read_sql(url, "SELECT * FROM orders", return_type="arrow", partition_on="id", partition_num=2)
    with duckdb.connect(target) as warehouse:
        warehouse.from_arrow(rows).create("orders")


def with_scanner(engine: str, source: str, target: str) -> None:
    import duckdb

    name = f"{engine}_scanner"
    extension = files(f"duckdb_extension_{name}") / f"extensions/v{duckdb.__version__}/{name}.duckdb_extension"
    url = urlsplit(source)
    place = {
        "postgres": source,
        "mysql": f"host={url.hostname} port={url.port} user={url.username} database={url.path[1:]}",
        "sqlite": url.path,
    }[engine]
    with duckdb.connect(target) as warehouse:
        warehouse.execute(f"LOAD '{extension}'; ATTACH '{place}' AS source (TYPE {engine}, READ_ONLY)")
        warehouse.execute("SET preserve_insertion_order = false; CREATE TABLE orders AS FROM source.orders")


if __name__ == "__main__":
    peer, *arguments = sys.argv[1:]
    {"dlt": with_dlt, "connectorx": with_connectorx, "scanner": with_scanner}[peer](*arguments)
