//! Loads of the public sample databases.

use oncommit_testkit::{Engine, Rig, fill, random_writes};

macro_rules! samples {
    ($($name:ident: $engine:literal, $files:expr, $total:expr $(, $more:ident)?;)+) => {$(
        mod $name {
            samples!(@each $engine, $files, $total, triggers, log, poll, triggers_into_postgres, log_into_mysql, poll_into_postgres,
                triggers_into_mysql, log_into_postgres, poll_into_mysql $(, $more)?);
        }
    )+};
    (@each $engine:literal, $files:expr, $total:expr, $($setup:ident),+) => {$(
        #[test]
        #[ignore = "needs DATA, the folder of sample databases"]
        fn $setup() {
            super::stays_equal(crate::rig(concat!($engine, "_", stringify!($setup))), &$files, $total);
        }
    )+};
}

samples! {
    chinook_on_postgres: "postgres", ["chinook/chinook-postgres"], ["SELECT sum(total) FROM invoice", "2328.60"];
    chinook_on_mysql: "mysql", ["chinook/chinook-mysql"], ["SELECT sum(Total) FROM Invoice", "2328.60"];
    pagila: "postgres", ["pagila/pagila-schema", "pagila/pagila-data"], ["SELECT sum(amount) FROM payment", "67416.51"], log_into_clickhouse;
    sakila: "mysql", ["sakila-mysql/sakila-schema", "sakila-mysql/sakila-data"], ["SELECT sum(amount) FROM payment", "67416.51"], log_into_clickhouse;
    oscommerce: "mysql", ["oscommerce/oscommerce"], ["SELECT count(*) FROM products", "28"];
    ledgersmb: "postgres", ["ledgersmb/Pg-database"], ["SELECT count(*) FROM parts", "0"];
}

mod chinook_on_sqlite {
    samples!(@each "sqlite", ["chinook/chinook-sqlite"], ["SELECT sum(Total) FROM Invoice", "2328.60"], triggers, poll,
        triggers_into_mysql, poll_into_mysql);
    samples!(@each "sqlite", ["chinook/chinook-sqlite"], ["SELECT sum(\"Total\") FROM \"Invoice\"", "2328.60"],
        triggers_into_postgres, poll_into_postgres);
}

fn stays_equal(rig: Rig, files: &[&str], [total, known]: [&str; 2]) {
    fill(&rig, files);
    let schema = rig.source.dump(false);
    let report = rig.oncommit(&format!("init {} --force", rig.source.url())).exits(0).stdout;
    let left_out: Vec<_> =
        report.lines().filter_map(|line| line.strip_prefix("  ")?.split([' ', ':']).nth(1)).collect();
    let line = |line: &str| match line.split(' ').next() {
        Some("warehouse") => format!("reports = \"{}\"\n", rig.warehouse.url()),
        Some("to") => "to = \"reports\"\n".into(),
        Some("capture") => format!("capture = \"{}\"\n", rig.capture),
        _ => format!("{line}\n"),
    };
    rig.write_config(rig.config().lines().map(line).collect::<String>());
    rig.oncommit("check").exits(0);
    rig.load();
    rig.assert_equal_but(&left_out);
    let is_quoted =
        rig.warehouse.engine == Engine::Postgres && rig.source.engine == Engine::MySql && total.contains("Total");
    rig.expect(if is_quoted { "SELECT sum(\"Total\") FROM \"Invoice\"" } else { total }, &[known]);
    rig.oncommit("uninstall").exits(0);
    assert_eq!(rig.source.dump(false), schema);

    let (running, mut application) = (rig.follow(), rig.connect());
    assert!(random_writes(&mut application, 1, 150) > 30);
    let table = total.rsplit(' ').next().unwrap();
    application.run(&format!("ALTER TABLE {table} ADD migrated int DEFAULT 7; CREATE TABLE added (id int PRIMARY KEY); INSERT INTO added VALUES (1)"));
    assert!(random_writes(&mut application, 2, 50) > 10);
    running.stop().exits(0);
    rig.load();
    rig.assert_equal_but(&left_out);
    rig.oncommit("verify").exits(0);
}

/// LedgerSMB's schema, with the account 1 and the customer 9.
pub fn ledgersmb_with_a_customer() -> Rig {
    let rig = crate::rig("postgres_triggers");
    fill(&rig, &["ledgersmb/Pg-database"]);
    rig.sql(
        "INSERT INTO country (id, name, short_name) VALUES (1, 'Nowhere', 'NW');
         INSERT INTO account_heading (id, accno) VALUES (1, '1'); INSERT INTO account (id, accno, category, heading) VALUES (1, '1200', 'A', 1);
         INSERT INTO entity (id, name, entity_class, control_code, country_id) VALUES (9, 'Customer', 2, 'C', 1);
         INSERT INTO entity_credit_account (id, entity_id, entity_class, meta_number, ar_ap_account_id, language_code) VALUES (9, 9, 2, '9', 1, NULL)",
    );
    rig
}
