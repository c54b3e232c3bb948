//! Rollups equal the same query run from scratch.

use fastrand::Rng;
use oncommit_core::crash::Point;
use oncommit_testkit::{Client, Database, Engine, Rig, on, read_sample};

fn rollup(name: &str, lines: &str) -> String {
    format!("[rollups.{name}]\ndatabase = \"reports\"\n{lines}\n")
}

const SALES: &str = "from = \"sale\"\ntime = \"day\"\nmeasures = { total = \"sum(amount)\" }";
const DAYS: &str = "SELECT period, total FROM sales_day ORDER BY 1";

fn with_sales(rig: Rig, load: &str) -> Rig {
    rig.sql(
        "CREATE TABLE sale (id int PRIMARY KEY, day date, amount int); INSERT INTO sale VALUES (1, '2024-01-01', 10)",
    );
    rig.configure(&format!("{load}\n{}", rollup("sales", SALES)));
    rig.oncommit("check").exits(0);
    rig.load();
    rig
}

#[test]
fn a_string_keeps_its_quotes_and_backslashes() {
    let rig = with_sales(crate::rig("sqlite_triggers"), "");
    rig.configure(&rollup("sales", &format!("{SALES}\nwhere = \"length('a''''b\\\\''') = 6\"")));
    rig.load();
    rig.expect(DAYS, &["2024-01-01,10"]);
}

on!(hazard_57_an_update_moves_its_amount_once: every_capture, postgres_log_into_postgres, postgres_log_into_clickhouse);
fn hazard_57_an_update_moves_its_amount_once(rig: Rig) {
    let rig = with_sales(rig, "deletes = \"mark\"");
    rig.sql("UPDATE sale SET day = '2024-01-02', amount = 7");
    drop(rig.freeze_at("Applied"));
    rig.expect(DAYS, &["2024-01-01,10"]);
    drop(rig.freeze_at("Committed"));
    rig.load();
    rig.expect(DAYS, &["2024-01-02,7"]);
    rig.sql("DELETE FROM sale");
    rig.load();
    rig.expect("SELECT count(*) FROM sales_year", &["0"]);
}

on!(only_the_periods_touched_are_worked_out: sqlite_triggers, postgres_log_into_postgres);
fn only_the_periods_touched_are_worked_out(rig: Rig) {
    let rig = with_sales(rig, "");
    rig.warehouse.connect().run("UPDATE sales_day SET total = 99");
    rig.sql("INSERT INTO sale VALUES (2, '2022-05-05', 1), (3, NULL, 5)");
    rig.load();
    rig.expect(DAYS, &["2022-05-05,1", "2024-01-01,99"]);
    rig.oncommit("verify sales --format csv").exits(1).says("sales_day,2,changed,2024-01-01");
    rig.oncommit("verify sales --repair").exits(0);
    rig.expect(DAYS, &["2022-05-05,1", "2024-01-01,10"]);
}

on!(a_rollup_that_fails_or_misses_batches_holds_nothing_back_and_is_rebuilt: sqlite_triggers, postgres_log_into_postgres);
fn a_rollup_that_fails_or_misses_batches_holds_nothing_back_and_is_rebuilt(rig: Rig) {
    let rig = with_sales(rig, "");
    let config = rig.config();
    rig.configure("");
    rig.sql("INSERT INTO sale VALUES (2, '2024-01-01', 40000)");
    rig.load();
    rig.write_config(config.replace("sum(amount)", "sum(CAST(amount AS smallint))"));
    rig.sql("INSERT INTO sale VALUES (3, '2024-01-01', 1)");
    rig.oncommit("run --once").exits(1).says("sales: ");
    rig.expect("SELECT count(*) FROM sale", &["3"]);
    rig.oncommit("status").exits(1).says("stuck");
    rig.oncommit("report sales --per day").exits(1).says("not up to date");
    rig.write_config(config);
    rig.oncommit("plan").exits(0).says("are worked out");
    rig.oncommit("run --once sales").exits(0);
    rig.expect(DAYS, &["2024-01-01,40011"]);
    rig.oncommit("status").exits(0);
}

#[test]
fn loads_from_two_sources_keep_one_rollup() {
    let rig = with_sales(crate::rig("postgres_triggers"), "");
    let rates = Database::new(Engine::Sqlite, rig.folder());
    rates.connect().run("CREATE TABLE rate (id int PRIMARY KEY, factor int); INSERT INTO rate VALUES (1, 2)");
    let joined =
        SALES.replace("\"sale\"", "\"sale JOIN bank.rate USING (id)\"").replace("(amount)", "(amount * factor)");
    rig.configure(&format!(
        "[loads.rates]\nfrom = \"bank\"\nto = \"reports\"\nschema = \"bank\"\n{}",
        rollup("sales", &joined)
    ));
    rig.write_config(rig.config().replace("[databases]", &format!("[databases]\nbank = \"{}\"", rates.url())));
    let running = rig.follow();
    rig.expect_soon(DAYS, &["2024-01-01,20"]);
    for amount in 1..=20 {
        rig.sql(&format!("UPDATE sale SET amount = {amount}"));
        rates.connect().run(&format!("UPDATE rate SET factor = {amount}"));
    }
    rig.expect_soon(DAYS, &["2024-01-01,400"]);
    running.stop().exits(0);
}

on!(bad_sql_is_reported_at_its_line: sqlite_triggers, sqlite_triggers_into_postgres);
fn bad_sql_is_reported_at_its_line(rig: Rig) {
    rig.sql("CREATE TABLE sale (id int PRIMARY KEY, day date, amount int)");
    for (right, wrong, line, words) in [
        ("\"sale\"", "\"sael\"", 11, "sael"),
        ("\"sale\"", "\"sale JOIN\"", 11, "cannot read this SQL"),
        ("\"day\"", "\"amount\"", 12, "to_timestamp"),
        ("sum(amount)", "sum(amuont)", 13, "amuont"),
        ("sum(amount)", "amount", 13, "GROUP BY"),
        ("total", "period", 13, "already has a column"),
        ("measures", "where = \"day < now()\"\nmeasures", 13, "it uses now"),
        ("measures", "timezone = \"Mars\"\nmeasures", 13, "no time zone"),
    ] {
        rig.configure(&format!("\n{}", rollup("sales", &SALES.replace(right, wrong))));
        rig.oncommit("check").exits(2).says(&format!("oncommit.toml:{line}: ")).says(words);
    }
}

on!(init_suggests_a_rollup_that_works: triggers);
fn init_suggests_a_rollup_that_works(rig: Rig) {
    let rig = crate::shop::open(rig, "", "");
    rig.oncommit("uninstall").exits(0);
    rig.oncommit(&format!("init {} --force", rig.source.url())).exits(0);
    let config = rig.config();
    let (loads, entries) = config.split_at(config.find("# [rollups").unwrap());
    rig.write_config(loads.to_owned() + &entries.replace("\n# ", "\n")[2..]);
    rig.load();
    rig.oncommit("report all_orders --per year --to 2001-12-31 --format csv").exits(0).says("2001-01-01,10.00,,,,4,");
}

const JOINED: &str = "items i JOIN orders o ON o.id = i.order_id LEFT JOIN products p ON p.id = i.product_id";
const KEPT: &str = "o.status <> 3";
/// Rollups that can be had from days, that cannot, and that no join can keep up.
const MEASURES: [(&str, [&str; 2]); 3] = [
    ("sums", ["sum(i.amount)", "min(i.amount)"]),
    ("counts", ["count(DISTINCT o.id)", "percentile_disc(0.5) WITHIN GROUP (ORDER BY i.amount)"]),
    ("shares", ["count(*) + (SELECT count(*) FROM products)", "max(o.status)"]),
];

/// Old rows have keys from 100 on, and nothing writes to them once they are purged.
fn write(dice: &mut Rng, old: &mut u32) -> String {
    // Around the ends of a fiscal year, of a week and of summer time, where the zone decides the day.
    let days = ["2023-03-31", "2023-04-01", "2023-11-05", "2023-11-06", "2024-03-10", "2024-03-11", "2024-07-01"];
    let time = format!("'{} 0{}:30:00'", dice.choice(days).unwrap(), dice.u8(3..6));
    let [id, other, small] = [dice.u32(1..12), dice.u32(1..12), dice.u32(1..5)];
    match dice.u8(..11) {
        0 | 1 => format!("DELETE FROM orders WHERE id = {id}; INSERT INTO orders VALUES ({id}, {time}, {small})"),
        2 | 3 => {
            format!("DELETE FROM items WHERE id = {id}; INSERT INTO items VALUES ({id}, {other}, {small}, {id}{other})")
        }
        4 => format!(
            "DELETE FROM products WHERE id = {small}; INSERT INTO products VALUES ({small}, {}, {time})",
            other % 3
        ),
        5 => format!("UPDATE orders SET placed = {time} WHERE id = {id}"),
        6 => format!("UPDATE items SET order_id = {other} WHERE id = {id}"),
        7 => format!("DELETE FROM {} WHERE id = {small}", dice.choice(["orders", "items", "products"]).unwrap()),
        _ => {
            *old += 1;
            format!(
                "INSERT INTO orders VALUES ({old}, {time}, 9); INSERT INTO products VALUES ({old}, 7, {time});
                 INSERT INTO items VALUES ({old}, {old}, {}, {id})",
                if dice.bool() { *old } else { small }
            )
        }
    }
}

/// Spelt otherwise than oncommit does.
fn from_scratch(twin: &mut Client, grain: &str, [first, second]: [&str; 2]) -> Vec<String> {
    let local = "(o.placed AT TIME ZONE 'UTC' AT TIME ZONE 'America/New_York')";
    let shift = match grain {
        "week" => "interval '-1 day'",
        "quarter" | "year" => "interval '3 months'",
        _ => "interval '0'",
    };
    let period = format!("(date_trunc('{grain}', {local} - {shift}) + {shift})::date");
    twin.lines(&format!(
        "SELECT {period}, p.kind, {first}, {second} FROM {JOINED} WHERE {KEPT} GROUP BY 1, 2 ORDER BY 1, 2"
    ))
}

on!(every_grain_equals_a_twin_that_is_never_purged: postgres_log, mysql_triggers, sqlite_triggers_into_postgres);
fn every_grain_equals_a_twin_that_is_never_purged(rig: Rig) {
    let schema = "CREATE TABLE orders (id int PRIMARY KEY, placed timestamp NULL, status int); CREATE TABLE products (id int PRIMARY KEY, kind int, made timestamp NULL);
        CREATE TABLE items (id int PRIMARY KEY, order_id int, product_id int, amount int)";
    let (twin, mut dice, mut old) =
        (Database::new(Engine::Postgres, rig.folder()), Rng::with_seed(rig.source.engine as u64), 100);
    let mut twin = twin.connect();
    rig.sql(schema);
    twin.run(schema);
    let entry = |(name, [first, second]): (&str, [&str; 2])| {
        let calendar = "timezone = \"America/New_York\"\nweek_starts = \"Sunday\"\nyear_starts = \"april\"";
        let measures = format!("by = {{ kind = \"p.kind\" }}\nmeasures = {{ a = \"{first}\", b = \"{second}\" }}");
        rollup(name, &format!("from = \"{JOINED}\"\ntime = \"o.placed\"\nwhere = \"{KEPT}\"\n{measures}\n{calendar}"))
    };
    let purge = |table: &str, column: &str, with: &str| {
        format!(
            "[purges.{table}]\ndatabase = \"shop\"\ntable = \"{table}\"\ncolumn = \"{column}\"\nolder_than = \"1d\"\nwhere = \"id > 100\"\nwith = [{with}]\n"
        )
    };
    let purges = purge("orders", "placed", "\"items.order_id = orders.id\"") + &purge("products", "made", "");
    rig.configure(&(rig.pick("", "deletes = \"mark\"\n", "").to_owned() + &MEASURES.map(entry).concat() + &purges));
    rig.load();
    for round in 0..20 {
        for sql in
            (0..if round == 0 { 40 } else { dice.u8(1..5) }).map(|_| write(&mut dice, &mut old)).collect::<Vec<_>>()
        {
            rig.sql(&sql);
            twin.run(&sql);
        }
        match round % 5 {
            1 => {
                _ = rig
                    .spawn(
                        rig.command(&["run", "--once"])
                            .env("ONCOMMIT_FREEZE_AT", format!("{:?}", Point::OF_LOAD[dice.usize(3..8)])),
                    )
                    .freezes()
            }
            3 => _ = rig.run(&["purge", dice.choice(["orders", "products"]).unwrap(), "--execute"]).exits(0),
            _ => {}
        }
        rig.load();
        let mut warehouse = rig.warehouse.connect();
        for ((name, measures), grain) in
            MEASURES.iter().flat_map(|it| ["day", "week", "month", "quarter", "year"].map(|grain| (it, grain)))
        {
            let kept = warehouse.lines(&format!("SELECT * FROM {name}_{grain} ORDER BY 1, 2"));
            assert_eq!(kept, from_scratch(&mut twin, grain, *measures), "{name}_{grain} in round {round}");
        }
    }
    rig.run(&["erase", "items", "--where", "id > 100", "--execute"]).exits(0);
    rig.oncommit("verify").exits(0).never_says("waiting");
}

#[test]
#[ignore = "needs DATA, the folder of sample databases"]
fn cdnow_gives_its_known_totals_before_and_after_a_purge() {
    let (rig, orders) = (crate::rig("postgres_triggers"), read_sample("cdnow/cdnow-orders.csv").unwrap());
    rig.sql("CREATE TABLE sale (customer int, day date, cds int, amount numeric(9,2), id serial PRIMARY KEY)");
    rig.source.script(
        format!("COPY sale (customer, day, cds, amount) FROM STDIN CSV HEADER;\n{}\n\\.\n", orders.trim_end())
            .as_bytes(),
    );
    let purge = "[purges.old]\ndatabase = \"shop\"\ntable = \"sale\"\ncolumn = \"day\"\nolder_than = \"90d\"";
    rig.configure(&(rollup("sales", SALES) + purge));
    for command in ["run --once", "purge old --execute"] {
        rig.oncommit(command).exits(0);
        rig.expect("SELECT sum(total) FROM sales_year", &["2500315.63"]);
        rig.oncommit("report sales --per month --format csv").exits(0).says("1997-01-01,299060.17,");
    }
    assert_eq!(rig.connect().value("SELECT count(*) FROM sale"), "0");
}
