//! What a purge takes, what it leaves, and what the warehouse makes of it.

use oncommit_testkit::{Rig, on};

use crate::shop::{self, ORDERS, TOTALS, WHOLE, in_archive, in_source, order, purge};

on!(hazard_59_purged_rows_outlive_deletes_recopies_and_the_warehouse: every_capture, other_targets);
fn hazard_59_purged_rows_outlive_deletes_recopies_and_the_warehouse(rig: Rig) {
    let mut rig = shop::open(rig, "", "where = \"note <> 'n4'\"");
    let rehearsal = rig.oncommit("purge old --format csv").exits(0).says("orders,3,would go").says("parts,3,would go");
    rehearsal.says("orders,2,would stay,not older than 90d").says("orders,1,would stay,not matched by `where`");
    assert_eq!(in_source(&rig).len(), 6);
    purge(&rig).says("items,3,purged");
    assert_eq!(in_source(&rig), ["4", "5", "6"]);
    assert_eq!(in_archive(&rig, "SELECT sum(amount) FROM '{}/items/*.parquet'"), ["6.00"]);
    rig.expect(TOTALS, &WHOLE);

    rig.sql(&format!(
        "DELETE FROM parts WHERE item_id = 4; DELETE FROM items WHERE id = 4; DELETE FROM orders WHERE id = 4; {}",
        order(1, 2999, "again")
    ));
    let rows = ["1,again,live", "1,n1,purged", "2,n2,purged", "3,n3,purged", "5,n5,live", "6,n6,live"];
    rig.load_equal();
    rig.expect(ORDERS, &rows);
    rig.oncommit("uninstall").exits(0);
    rig.load_equal();
    rig.expect(ORDERS, &rows);
    rig.sql(rig.pick("TRUNCATE parts", "TRUNCATE parts", "DELETE FROM parts"));
    rig.load();
    rig.expect(TOTALS, &["6,18.00,3"]);
    shop::lose_warehouse(&mut rig);
    rig.expect(ORDERS, &rows);
    rig.expect(TOTALS, &["6,18.00,3"]);
    rig.oncommit("verify").exits(0);
}

on!(hazard_60_a_late_change_is_neither_lost_nor_archived_stale: exact_captures, postgres_poll);
fn hazard_60_a_late_change_is_neither_lost_nor_archived_stale(rig: Rig) {
    let rig = shop::open(rig, "", "where = \"note <> 'reopened'\"");
    let mut frozen = rig.spawn(rig.command(&["purge", "old", "--execute"]).env("ONCOMMIT_FREEZE_AT", "Archived"));
    frozen.wait_until_frozen();
    rig.sql("UPDATE orders SET note = 'late' WHERE id = 1; UPDATE orders SET note = 'reopened' WHERE id = 2; INSERT INTO parts VALUES (3, 2)");
    frozen.thaw();
    frozen.finish().exits(0);
    assert_eq!(in_source(&rig), ["2", "5", "6"]);
    assert_eq!(in_archive(&rig, "SELECT note FROM '{}/orders/*.parquet' ORDER BY id"), ["late", "n3", "n4"]);
    rig.expect(ORDERS, &["1,late,purged", "2,reopened,live", "3,n3,purged", "4,n4,purged", "5,n5,live", "6,n6,live"]);
    rig.expect(TOTALS, &["6,21.00,7"]);
}

on!(a_row_that_is_referenced_or_locked_stays_with_its_family: postgres_triggers, mysql_triggers);
fn a_row_that_is_referenced_or_locked_stays_with_its_family(rig: Rig) {
    let rig = shop::open(rig, "", "");
    rig.sql("CREATE TABLE refunds (id int PRIMARY KEY, item int, FOREIGN KEY (item) REFERENCES items (id)); INSERT INTO refunds VALUES (1, 2)");
    let mut application = rig.connect();
    rig.load();
    application.run("BEGIN; UPDATE parts SET n = 5 WHERE item_id = 3");
    purge(&rig).says("orders,1,stayed,referenced by refunds").says("orders,1,stayed,in use by the application");
    application.run("COMMIT");
    assert_eq!(in_source(&rig), ["2", "3", "5", "6"]);
    assert_eq!(rig.connect().value("SELECT count(*) FROM parts"), "4");
}

on!(a_child_goes_with_its_parent_though_it_holds_the_key_as_text: sqlite_triggers);
fn a_child_goes_with_its_parent_though_it_holds_the_key_as_text(rig: Rig) {
    rig.sql("CREATE TABLE tags (id int PRIMARY KEY, order_id); INSERT INTO tags VALUES (1, 1), (2, '2'), (3, 5)");
    let rig = shop::open(rig, "", "");
    rig.write_config(rig.config().replace("with = [", "with = ['tags.order_id = orders.id', "));
    purge(&rig).says("tags,2,purged");
    assert_eq!(rig.connect().lines("SELECT id FROM tags"), ["3"]);
}

on!(a_lost_warehouse_is_rebuilt_across_migrations: triggers, postgres_log_into_postgres, mysql_log_into_mysql);
fn a_lost_warehouse_is_rebuilt_across_migrations(rig: Rig) {
    let mut rig = shop::open(rig, "", "");
    purge(&rig);
    rig.sql("ALTER TABLE orders ADD coupon int DEFAULT 7; ALTER TABLE orders DROP COLUMN note; DROP TABLE parts");
    rig.sql(rig.pick(
        "ALTER TABLE items ALTER amount TYPE decimal(12,4)",
        "ALTER TABLE items MODIFY amount decimal(12,4)",
        "SELECT 1",
    ));
    rig.write_config(rig.config().replace("\"parts.item_id = items.id\", ", ""));
    rig.load();
    let purged =
        "SELECT o.id, note, coupon, CASE WHEN amount = o.id THEN n END FROM orders o JOIN items i ON order_id = o.id
        JOIN parts ON item_id = i.id WHERE o._purged_at IS NOT NULL ORDER BY 1";
    let rows = ["1,n1,,1", "2,n2,,1", "3,n3,,1", "4,n4,,1"];
    rig.expect(purged, &rows);
    shop::lose_warehouse(&mut rig);
    rig.load();
    rig.expect(purged, &rows);
    rig.oncommit("verify").exits(0);
}

#[test]
fn renamed_tables_and_columns_keep_their_archived_rows() {
    let mut rig = shop::open(crate::rig("postgres_triggers"), "", "");
    purge(&rig);
    rig.sql("ALTER TABLE orders RENAME note TO remark; ALTER TABLE orders RENAME TO sales");
    rig.write_config(rig.config().replace("\"orders\"", "\"sales\""));
    shop::lose_warehouse(&mut rig);
    rig.expect("SELECT count(remark) FROM sales", &["6"]);
    rig.run(&["restore", "old", "--where", "remark = 'n2'"]).exits(0);
    assert_eq!(rig.connect().lines("SELECT remark FROM sales ORDER BY id"), ["n2", "n5", "n6"]);
}

on!(a_discarded_column_stays_out_of_the_archive_and_in_the_warehouse: postgres_triggers, sqlite_triggers_into_mysql);
fn a_discarded_column_stays_out_of_the_archive_and_in_the_warehouse(rig: Rig) {
    let rig = shop::open(rig, "", "discard = [\"note\"]");
    purge(&rig);
    assert_eq!(
        in_archive(&rig, "SELECT count(*) FROM parquet_schema('{}/orders/*.parquet') WHERE name = 'note'"),
        ["0"]
    );
    rig.warehouse.connect().run("UPDATE orders SET placed = NULL WHERE id = 1; DELETE FROM items WHERE id = 2");
    rig.oncommit("verify").exits(1).says("the purged rows of");
    rig.oncommit("verify --repair").exits(0);
    rig.expect("SELECT count(placed), count(note) FROM orders", &["6,6"]);
    rig.expect(TOTALS, &WHOLE);
}

on!(a_restored_source_gets_its_rows_back_once: postgres_triggers, mysql_triggers);
fn a_restored_source_gets_its_rows_back_once(rig: Rig) {
    let rig = shop::open(rig, "", "");
    let backup = rig.source.dump(true);
    rig.sql(&order(7, 2001, "after the backup"));
    purge(&rig);
    rig.source.script(backup.as_bytes());
    rig.oncommit("purge old --execute").exits(1).says("adopt shop");
    rig.oncommit("adopt shop --as restored").exits(0);
    rig.load_equal();
    rig.expect(TOTALS, &["7,28.00,7"]);
    assert_eq!(in_archive(&rig, "SELECT id FROM '{}/orders/*.parquet'"), ["7"]);
    purge(&rig);
    rig.expect(TOTALS, &["7,28.00,7"]);
}

on!(a_schedule_purges_under_run: postgres_log);
fn a_schedule_purges_under_run(rig: Rig) {
    let rig = shop::open(rig, "", "schedule = \"* * * * * *\"");
    rig.oncommit("pause old").exits(0);
    rig.sql(&order(7, 2001, "n7"));
    let running = rig.follow();
    rig.oncommit("status").exits(0).says("paused");
    assert!(in_source(&rig).contains(&"7".into()));
    rig.oncommit("resume old").exits(0);
    rig.expect_soon("SELECT count(_purged_at), count(*) FROM orders", &["5,7"]);
    running.stop().exits(0);
}

on!(init_suggests_a_purge_and_check_names_forgotten_children: triggers);
fn init_suggests_a_purge_and_check_names_forgotten_children(rig: Rig) {
    let rig = shop::open(rig, "", "");
    rig.write_config(rig.config().replace("\"parts.item_id = items.id\", ", ""));
    rig.oncommit("check").exits(0).says("add \"parts.item_id = items.id\"");
    rig.oncommit("uninstall").exits(0);
    rig.oncommit(&format!("init {} --force", rig.source.url())).exits(0);
    let config = rig.config();
    let (loads, purges) = config.split_at(config.find("# [purges").unwrap());
    rig.write_config(loads.to_owned() + &purges.replace("\n# ", "\n")[2..]);
    rig.load();
    rig.oncommit("purge old_orders --execute --format csv").exits(0).says("parts,4,purged");
}
