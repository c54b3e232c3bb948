//! Partitions and inheritance.

use oncommit_testkit::{Rig, on};

const LIVE: &str = "SELECT id FROM p WHERE _purged_at IS NULL ORDER BY id";
const PURGED: &str = "SELECT id FROM p WHERE _purged_at IS NOT NULL ORDER BY id";

on!(hazard_19_a_partitioned_table_is_one_table: postgres, postgres_poll, postgres_log_into_postgres, postgres_triggers_into_mysql, postgres_log_into_clickhouse);
fn hazard_19_a_partitioned_table_is_one_table(rig: Rig) {
    rig.sql(
        "CREATE TABLE p (id int, day date, PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
         CREATE TABLE p1 PARTITION OF p FOR VALUES FROM ('2021-01-01') TO ('2022-01-01');
         CREATE TABLE p2 PARTITION OF p FOR VALUES FROM ('2022-01-01') TO ('2023-01-01');
         CREATE TABLE p3 PARTITION OF p FOR VALUES FROM ('2023-01-01') TO ('2024-01-01');
         INSERT INTO p VALUES (1, '2021-05-01'), (2, '2022-05-01'), (3, '2023-05-01'), (4, '2023-06-01')",
    );
    rig.configure("tables = [\"p\"]");
    rig.load_equal();
    rig.sql("INSERT INTO p2 VALUES (5, '2022-06-01'); UPDATE p SET day = '2021-02-02' WHERE id = 2");
    rig.load_equal().never_says("copied");

    rig.sql(
        "CREATE TABLE p4 (day date NOT NULL, id int NOT NULL); INSERT INTO p4 VALUES ('2024-05-01', 6);
         ALTER TABLE p ATTACH PARTITION p4 FOR VALUES FROM ('2024-01-01') TO ('2025-01-01');
         TRUNCATE p2; ALTER TABLE p DETACH PARTITION p1; DELETE FROM p WHERE id = 3",
    );
    rig.load();
    rig.expect(LIVE, &["4", "6"]);
    rig.expect(PURGED, &["1", "2"]);
    rig.oncommit("verify --repair").exits(0).never_says("repaired");

    rig.sql("ALTER TABLE p ATTACH PARTITION p1 FOR VALUES FROM ('2021-01-01') TO ('2022-01-01'); DROP TABLE p3; INSERT INTO p4 VALUES ('2024-06-01', 7)");
    rig.load();
    rig.expect(LIVE, &["1", "2", "6", "7"]);
    rig.expect(PURGED, &["4"]);
}

on!(hazard_19_a_dropped_mysql_partition_keeps_its_rows: mysql, mysql_poll, mysql_triggers_into_mysql);
fn hazard_19_a_dropped_mysql_partition_keeps_its_rows(rig: Rig) {
    rig.sql(
        "CREATE TABLE p (id int, day date, PRIMARY KEY (id, day)) PARTITION BY RANGE (year(day))
           (PARTITION p1 VALUES LESS THAN (2022), PARTITION p2 VALUES LESS THAN (2023), PARTITION p3 VALUES LESS THAN MAXVALUE);
         INSERT INTO p VALUES (1, '2021-05-01'), (2, '2022-05-01'), (3, '2023-05-01'), (4, '2023-06-01')",
    );
    rig.load_equal();
    rig.sql("ALTER TABLE p TRUNCATE PARTITION p2; ALTER TABLE p DROP PARTITION p1; DELETE FROM p WHERE id = 3");
    rig.load_equal();
    rig.expect(LIVE, &["4"]);
    rig.expect(PURGED, &["1"]);
}

on!(each_table_of_an_inheritance_has_its_own_rows: postgres, postgres_poll);
fn each_table_of_an_inheritance_has_its_own_rows(rig: Rig) {
    rig.sql(
        "CREATE TABLE parent (id int PRIMARY KEY, v text); CREATE TABLE child (extra int, PRIMARY KEY (id)) INHERITS (parent);
         CREATE TABLE keyless () INHERITS (parent);
         INSERT INTO parent VALUES (1, 'p'); INSERT INTO child VALUES (1, 'c', 1), (2, 'c', 2); INSERT INTO keyless VALUES (2, 'k')",
    );
    rig.load_equal();
    rig.sql("UPDATE parent SET v = 'all'; DELETE FROM parent WHERE id = 2");
    rig.load_equal();
    rig.sql("CREATE TABLE late (id int PRIMARY KEY, v text); INSERT INTO late VALUES (1, 'l')");
    rig.load();
    for sql in ["ALTER TABLE late INHERIT parent; UPDATE parent SET v = 'again'", "DELETE FROM parent"] {
        rig.sql(sql);
        rig.load_equal();
    }
}
