//! Purges of the public sample databases.

use oncommit_testkit::{Database, Engine, Rig, while_writing};

use crate::shop::{lose_warehouse, purge};
use oncommit_testkit::fill;

/// Orders with ids from `first` on, made `age` days ago, with rows in each of the order tables.
fn checkouts(from: &str, id: &str, age: &str) -> String {
    format!(
        "INSERT INTO orders (orders_id, customers_id, customers_name, cc_number, date_purchased, orders_status)
           SELECT {id}, {id} % 50, 'Customer', '4111', now() - INTERVAL {age} DAY, 3 FROM {from};
         INSERT INTO orders_products (orders_products_id, orders_id, final_price) SELECT {id}, {id}, {id} % 97 FROM {from};
         INSERT INTO orders_products_attributes (orders_id, orders_products_id) SELECT {id}, {id} FROM {from};
         INSERT INTO orders_products_download (orders_id, orders_products_id) SELECT {id}, {id} FROM {from};
         INSERT INTO orders_status_history (orders_id) SELECT {id} FROM {from};
         INSERT INTO orders_total (orders_id, value) SELECT {id}, {id} % 97 FROM {from}"
    )
}

#[test]
#[ignore = "needs DATA, the folder of sample databases"]
fn oscommerce_is_purged_under_live_checkouts() {
    let mut rig = crate::rig("mysql_log");
    let store = Database::new(Engine::MySql, rig.folder());
    fill(&rig, &["oscommerce/oscommerce"]);
    rig.sql(&checkouts(&rig.numbers(10_950), "n", "(n DIV 10) + 0.5"));
    let children = ["products", "products_attributes", "products_download", "status_history", "total"];
    rig.configure(&format!(
        "[loads.store]\nfrom = \"shop\"\nto = \"store\"\ntables = [\"orders*\"]\n\
         [purges.old]\ndatabase = \"shop\"\ntable = \"orders\"\ncolumn = \"date_purchased\"\nolder_than = \"90d\"\nwith = {:?}",
        children.map(|child| format!("orders_{child}.orders_id = orders.orders_id"))
    ));
    rig.write_config(rig.config().replace("[databases]", &format!("[databases]\nstore = \"{}\"", store.url())));
    let totals = "SELECT count(*), sum(value), sum(final_price) FROM orders JOIN orders_total USING (orders_id)
        JOIN orders_products USING (orders_id) WHERE orders_id < 20000";
    let (running, history) =
        (rig.follow(), "SELECT customers_id, count(*) FROM orders WHERE orders_id < 20000 GROUP BY 1 ORDER BY 1");
    let (before, histories) = (rig.connect().value(totals).replace('|', ","), rig.connect().lines(history));
    rig.load();
    let checkout = |dice: &mut fastrand::Rng| checkouts("dual", &dice.u32(20_000..2_000_000).to_string(), "0");
    while_writing(&rig.source, checkout, || purge(&rig));
    running.stop().exits(0);
    assert_eq!(rig.connect().value("SELECT count(*) FROM orders WHERE date_purchased < now() - INTERVAL 90 DAY"), "0");
    rig.expect(totals, &[&before]);
    assert_eq!(store.connect().lines(history), histories);

    rig.sql("DELETE FROM orders WHERE orders_id = 5");
    rig.load_equal();
    let all = "SELECT * EXCLUDE (_inserted_at, _updated_at) FROM orders JOIN (SELECT orders_id, value FROM orders_total) USING (orders_id) ORDER BY ALL";
    let rows = rig.query(all);
    assert!(rows.len() > 10_949 && rows[4].starts_with("6,"));
    lose_warehouse(&mut rig);
    assert!(rig.query(all) == rows);
    rig.oncommit("verify").exits(0);
}

fn keeps_its_total(mut rig: Rig, purge_lines: &str, [total, known]: [&str; 2], purged: &str) {
    rig.configure(&format!("[purges.old]\ndatabase = \"shop\"\nolder_than = \"90d\"\n{purge_lines}"));
    rig.load();
    purge(&rig).says(purged);
    rig.expect(total, &[known]);
    lose_warehouse(&mut rig);
    rig.expect(total, &[known]);
    rig.assert_equal();
    rig.oncommit("verify").exits(0);
}

#[test]
#[ignore = "needs DATA, the folder of sample databases"]
fn pagila_keeps_its_partitioned_payments() {
    let rig = crate::rig("postgres_log");
    fill(&rig, &["pagila/pagila-schema", "pagila/pagila-data"]);
    rig.sql("CREATE INDEX ON payment (rental_id)");
    let lines = "table = \"rental\"\ncolumn = \"rental_date\"\nwith = [\"payment\"]";
    keeps_its_total(rig, lines, ["SELECT sum(amount) FROM payment", "67416.51"], "payment,16049,purged");
}

#[test]
#[ignore = "needs DATA, the folder of sample databases"]
fn ledgersmb_keeps_its_invoices() {
    let rig = crate::samples::ledgersmb_with_a_customer();
    rig.sql(
        "INSERT INTO transactions (id) SELECT generate_series(101, 1100);
         INSERT INTO ar (id, invnumber, transdate, amount, curr, entity_credit_account)
           SELECT n, n, current_date - n, n, 'EUR', 9 FROM generate_series(101, 1100) n;
         INSERT INTO acc_trans (trans_id, chart_id, amount) SELECT id, 1, amount FROM ar;
         INSERT INTO invoice (trans_id, qty, sellprice) SELECT id, 1, amount FROM ar",
    );
    let lines = "table = \"ar\"\ncolumn = \"transdate\"\nwith = [\"invoice.trans_id = ar.id\", \"acc_trans.trans_id = ar.id\", \"business_unit_ac\", \"business_unit_inv\"]\n\
        allow_triggers = [\"ar_audit_trail\"]";
    keeps_its_total(rig, lines, ["SELECT sum(CAST(amount AS int)) FROM acc_trans", "600500"], "invoice,1000,purged");
}
