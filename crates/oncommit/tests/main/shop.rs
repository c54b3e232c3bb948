//! The shop that tests of purges share: orders 1 to 4 are old, and 5 and 6 are not.

use oncommit_testkit::{Client, Database, Engine, Output, Rig};

pub const PURGE: &str = "[purges.old]\ndatabase = \"shop\"\ntable = \"orders\"\ncolumn = \"placed\"\nolder_than = \"90d\"\n\
    with = [\"parts.item_id = items.id\", \"items\"]\n";
pub const ORDERS: &str =
    "SELECT id, note, CASE WHEN _purged_at IS NULL THEN 'live' ELSE 'purged' END FROM orders ORDER BY 1, 3";
pub const TOTALS: &str =
    "SELECT (SELECT count(*) FROM orders), (SELECT sum(amount) FROM items), (SELECT count(*) FROM parts)";
pub const WHOLE: [&str; 1] = ["6,21.00,6"];

pub fn create(rig: &Rig) {
    let moment = rig.pick("timestamp", "datetime", "datetime");
    rig.sql(&format!(
        "CREATE TABLE orders (id int PRIMARY KEY, placed {moment}, note varchar(50));
         CREATE TABLE items (id int PRIMARY KEY, order_id int, amount decimal(8,2), FOREIGN KEY (order_id) REFERENCES orders (id));
         CREATE TABLE parts (item_id int, n int, PRIMARY KEY (item_id, n))"
    ));
}

pub fn order(id: u32, year: u32, note: &str) -> String {
    format!(
        "INSERT INTO orders (id, placed, note) VALUES ({id}, '{year}-01-02 03:04:05', '{note}');
         INSERT INTO items (id, order_id, amount) VALUES ({id}, {id}, {id}); INSERT INTO parts VALUES ({id}, 1);"
    )
}

/// `load` goes in the load's part of the config, and `purge` in the purge's.
pub fn open(rig: Rig, load: &str, purge: &str) -> Rig {
    create(&rig);
    rig.sql(&(1..=6).map(|id| order(id, if id <= 4 { 2001 } else { 2999 }, &format!("n{id}"))).collect::<String>());
    configure(&rig, load, purge);
    rig.load();
    rig
}

pub fn configure(rig: &Rig, load: &str, purge: &str) {
    rig.configure(&format!("{load}\n{PURGE}{purge}"));
    // ClickHouse alone does not let a purge go ahead.
    if rig.warehouse.engine == Engine::ClickHouse {
        let config = rig.config().replace("[databases]", "[databases]\nother = 'duckdb:other.duckdb'");
        rig.write_config(config + "\n[loads.other]\nfrom = 'shop'\nto = 'other'\n");
    }
}

#[track_caller]
pub fn purge(rig: &Rig) -> Output {
    rig.oncommit("purge old --execute --format csv").exits(0)
}

pub fn in_source(rig: &Rig) -> Vec<String> {
    rig.connect().lines("SELECT id FROM orders ORDER BY id")
}

/// Through DuckDB alone. `{}` stands for the folder of the purge.
pub fn in_archive(rig: &Rig, sql: &str) -> Vec<String> {
    let mut duckdb: Client = Database::new(Engine::DuckDb, rig.folder()).connect();
    duckdb.lines(&sql.replace("{}", &rig.folder().join("archive/old").display().to_string()))
}

pub fn lose_warehouse(rig: &mut Rig) {
    let (config, lost) = (rig.config(), rig.warehouse.url());
    rig.warehouse = Database::new(rig.warehouse.engine, rig.folder());
    rig.write_config(config.replace(&lost, &rig.warehouse.url()));
    rig.load();
}
