//! Loading into ClickHouse, beside what it takes by itself.

use oncommit_testkit::{ClickHouse, Database, Engine};

use crate::measure::{Cost, Report};
use crate::{Bench, shop};

const ONCE: [&str; 2] = ["run", "--once"];

pub fn run(bench: &Bench, engine: &str) {
    let (mut rig, server) = (bench.shop(engine, "triggers", bench.rows), ClickHouse::shared());
    let mut report = Report::new(&format!("Into ClickHouse: {} rows of {}", bench.rows, shop::name(&rig)));
    let copy = bench.repeat(|| {
        rig.oncommit("uninstall --force").exits(0);
        rig.warehouse = Database::new(Engine::ClickHouse, rig.folder());
        rig.configure_from(&shop::url(&rig), "");
        shop::ours(&rig, &ONCE).inspect(|_| shop::assert_same(&rig, &mut rig.warehouse.connect()))
    });
    report.row("oncommit's first copy", copy);
    let (name, mut client) = (&rig.warehouse.name, rig.warehouse.connect());
    let rows =
        server.post(name, "ArrowStream&output_format_arrow_compression_method=none", "SELECT * FROM orders").unwrap();
    let insert = || {
        client.run(
            "CREATE OR REPLACE TABLE plain ENGINE = MergeTree ORDER BY id SETTINGS allow_nullable_key = 1, fsync_after_insert = 1 \
             EMPTY AS SELECT * FROM orders",
        );
        let body = [b"INSERT INTO plain FORMAT ArrowStream\n", &rows[..]].concat();
        Some(Cost::of(|| drop(server.post(name, "Null", body).unwrap())))
    };
    report.row("limit: its own insert of the same Arrow, from memory", bench.repeat(insert));
    report.row(
        "limit: the source's own read, to nowhere",
        bench.repeat(|| Cost::of_program(&crate::copy::read_to_nowhere(&rig))),
    );
    for (changed, which) in
        [("1,000 recent rows", format!("id > {}", bench.rows - 1000)), ("a tenth of the rows", "id % 10 = 0".into())]
    {
        let catch_up = || {
            rig.sql(&format!("UPDATE orders SET customer_id = customer_id + 1 WHERE {which}"));
            shop::ours(&rig, &ONCE)
        };
        report.row(&format!("catch-up on {changed}"), bench.repeat(catch_up));
    }
    shop::assert_same(&rig, &mut client);
}
