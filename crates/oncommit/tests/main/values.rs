//! A value arrives exactly, by every path, with the server as the oracle.

use fastrand::Rng;
use oncommit_testkit::{Engine, Rig, Server, on};

/// A type, with SQL for its awkward values. `?` in a value stands for a seeded random number below one.
type Case = (&'static str, &'static [&'static str]);

const TEXTS: &[&str] = &["''", "' '", "'é€😀 '", "'a''b\"c\\d,{}'", "'NULL'", "'tab\there\r\n'", "md5(concat(?))"];

const POSTGRES: &[Case] = &[
    ("boolean", &["true", "false"]),
    ("smallint", &["-32768", "32767", "? * 30000"]),
    ("integer", &["-2147483648", "2147483647", "? * 2e9"]),
    ("bigint", &["-9223372036854775808", "9223372036854775807", "9007199254740993", "? * 9e18"]),
    ("oid", &["4294967295"]),
    ("real", &["'NaN'", "'-Infinity'", "'-0'", "1e-45", "3.4028235e38", "? * 1e9"]),
    ("double precision", &["'NaN'", "'Infinity'", "'-0'", "5e-324", "0.1::float8 + 0.2", "? * 1e300"]),
    ("numeric", &["1e-30", "1e50", "'NaN'", "'-Infinity'", "0.000", "-1.50", "10000", "? * 1e7", "? / 1e9"]),
    ("numeric(12,2)", &["-9999999999.99", "0", "0.01", "? * 1e9"]),
    ("numeric(38,19)", &["1e-19", "9999999999999999999.9999999999999999999", "? * 1e18"]),
    ("numeric(5,0)", &["10000", "'NaN'"]),
    ("numeric(50,3)", &["? * 1e46"]),
    ("numeric(3,-2)", &["12300"]),
    ("money", &["'-92233720368547758.08'", "12.34"]),
    ("text", TEXTS),
    ("varchar(40)", TEXTS),
    ("char(40)", &["'a'", "''"]),
    ("\"char\"", &["'x'"]),
    ("name", &["'pg'"]),
    ("bytea", &["''", "'\\x00ff5c27'", "sha256(concat(?)::bytea)"]),
    ("uuid", &["'ffffffff-ffff-ffff-ffff-ffffffffffff'", "md5(concat(?))"]),
    (
        "date",
        &[
            "'infinity'",
            "'-infinity'",
            "'0044-03-15 BC'",
            "'4713-01-01 BC'",
            "'9999-12-31'",
            "'12000-01-01'",
            "'5874897-12-31'",
        ],
    ),
    ("date", &["date '0001-01-01' + (? * 3e6)::int"]),
    ("time", &["'24:00:00'", "'00:00:00.000001'", "time '00:00' + ? * interval '1 day'"]),
    ("timetz", &["'23:59:59.5+05:30'"]),
    ("timestamp", &["'infinity'", "'0044-03-15 12:00 BC'", "'12000-01-01'", "'1969-12-31 23:59:59.999999'"]),
    ("timestamp", &["'294276-12-31 23:59:59'", "'2000-01-01'"]),
    (
        "timestamptz",
        &[
            "'-infinity'",
            "'2026-10-25 00:30+00'",
            "'2026-10-25 01:30+00'",
            "'1500-01-01 00:00+00'",
            "to_timestamp(? * 4e9)",
        ],
    ),
    ("interval", &["'1 mon'", "'31 days'", "'-1 year 2 days -00:00:00.000001'", "? * interval '1000 days 5000 hours'"]),
    ("interval", &["'2562047788 hours'"]),
    ("json", &["'null'", "'{\"b\": 1,  \"b\": 9007199254740993.10}'", "'\"\\u0000\"'", "'1e999'"]),
    ("json", &["'\"\\ud800\"'"]),
    ("jsonb", &["'null'", "'{\"a\": [1.10, 1e40, \"é\"]}'"]),
    ("jsonpath", &["'$.a[*] ? (@ > 1)'"]),
    ("xml", &["'<a b=\"c\">d</a>'"]),
    ("inet", &["'10.0.0.1'", "'::1/64'"]),
    ("cidr", &["'10.0.0.0/8'"]),
    ("macaddr", &["'08:00:2b:01:02:03'"]),
    ("macaddr8", &["'08:00:2b:01:02:03:04:05'"]),
    ("bit(3)", &["'010'"]),
    ("varbit", &["''", "'001'"]),
    ("point", &["point(?, 0.1)"]),
    ("line", &["'{1,2,3}'"]),
    ("lseg", &["'((0,0),(1,1))'"]),
    ("box", &["'((0,0),(1,1))'"]),
    ("path", &["'[(0,0),(1,1)]'"]),
    ("polygon", &["'((0,0),(1,1),(1,0))'"]),
    ("circle", &["'<(0,0),1.5>'"]),
    ("tsvector", &["'a:1 fat:2B'"]),
    ("tsquery", &["'a & !b'"]),
    ("int4range", &["'empty'", "'[1,5)'"]),
    ("numrange", &["'(,1.50]'"]),
    ("tstzrange", &["'[2026-01-01 00:00+05,)'"]),
    ("datemultirange", &["'{[2026-01-01,2026-02-01)}'"]),
    ("pg_lsn", &["'16/B374D848'"]),
    ("pg_snapshot", &["'10:20:10,14'"]),
    ("xid8", &["'77'"]),
    ("tid", &["'(1,2)'"]),
    ("regclass", &["'pg_class'"]),
    ("mood", &["'sad'", "'so, so'"]),
    ("price", &["1.25"]),
    ("pair", &["ROW(1, 'a b')", "ROW(NULL, NULL)"]),
    ("integer[]", &["'{}'", "'{1,NULL,-3}'"]),
    ("integer[]", &["'{{1,2},{3,4}}'", "'[0:1]={5,6}'", "'{7}'"]),
    ("text[]", &["'{\"\",\"NULL\",NULL,\"a,\\\"b\\\\\"}'"]),
    ("numeric(6,2)[]", &["'{1.50,NULL}'"]),
    ("numeric[]", &["'{1.500,NaN}'"]),
    ("boolean[]", &["'{t,f}'"]),
    ("double precision[]", &["'{0.1,NaN}'"]),
    ("uuid[]", &["ARRAY[md5(concat(?)), NULL]"]),
    ("bytea[]", &["ARRAY['\\x00ff'::bytea]"]),
    ("date[]", &["'{2026-01-01,infinity}'"]),
    ("timestamptz[]", &["'{2026-01-01 00:00:00.5+02}'"]),
    ("interval[]", &["'{1 day}'"]),
    ("jsonb[]", &["ARRAY['{\"a\": 1}']"]),
    ("mood[]", &["'{sad}'"]),
    ("price[]", &["'{1.25}'"]),
    ("pair[]", &["ARRAY[ROW(1, 'a')::pair]"]),
    ("box[]", &["'{(1,1),(0,0);(2,2),(0,0)}'"]),
];

const MYSQL: &[Case] = &[
    ("tinyint(1)", &["-128", "127"]),
    ("tinyint unsigned", &["255"]),
    ("smallint", &["-32768"]),
    ("smallint unsigned", &["65535"]),
    ("mediumint", &["-8388608", "-1", "? * 8e6"]),
    ("mediumint unsigned", &["16777215"]),
    ("int", &["-2147483648", "? * 2e9"]),
    ("int(12) unsigned zerofill", &["4000000000", "7"]),
    ("bigint", &["-9223372036854775808", "9007199254740993"]),
    ("bigint unsigned", &["18446744073709551615", "0", "? * 1.8e19"]),
    ("bit(1)", &["0", "1"]),
    ("bit(11)", &["1025"]),
    ("bit(64)", &["~0", "5"]),
    ("year", &["0", "1901", "2155"]),
    ("float", &["16777216", "1.17549435e-38", "? * 1e9"]),
    ("float(7,3)", &["1.001"]),
    ("double", &["1.7976931348623157e308", "-2.2250738585072014e-308", "0.1e0 + 0.2e0", "? * 1e-5"]),
    ("decimal(12,2)", &["-9999999999.99", "0", "-0.01", "? * 1e9"]),
    ("decimal(38,19) unsigned", &["0.0000000000000000001", "? * 1000000000000000000"]),
    ("decimal(65,30)", &["-12345678901234567890123456789012345.5"]),
    ("date", &["'0001-01-01'", "'9999-12-31'", "from_days(366 + ? * 3e6)"]),
    ("date", &["'2026-00-15'", "'2026-01-15'"]),
    ("time(3)", &["'00:00:00'", "'23:59:59.999'"]),
    ("time", &["'-100:00:00'", "'838:59:59'"]),
    ("datetime", &["'1000-01-01 00:00:00'", "'9999-12-31 23:59:59'"]),
    ("datetime(6)", &["'1969-12-31 23:59:59.000001'", "from_unixtime(? * 2e9)"]),
    ("timestamp", &["'1970-01-01 00:00:01'", "'2026-10-25 00:30:00'", "'2026-10-25 01:30:00'"]),
    ("timestamp(3)", &["'2038-01-19 03:14:07.999'", "from_unixtime(? * 2e9)"]),
    ("char(100)", &["'a'", "''", "'é'"]),
    ("varchar(40) COLLATE utf8mb4_bin", &["''", "'é€😀 '", "'a''b\"c\\d,{}'", "'NULL'", "md5(?)"]),
    ("varchar(300)", &["concat('a', char(0 USING utf8mb4), 'b')", "repeat('x', 300)"]),
    ("varchar(9) CHARACTER SET latin1", &["'é€'", "'plain'"]),
    ("varchar(9) CHARACTER SET sjis", &["'日本'"]),
    ("varchar(9) CHARACTER SET utf16", &["'é😀'"]),
    ("varchar(9) CHARACTER SET cp1250", &["x'4181'", "'a'"]),
    ("tinytext", TEXTS),
    ("longtext", &["repeat('long ', 20000)"]),
    ("binary(2)", &["x'0100'", "x'0000'"]),
    ("varbinary(40)", &["''", "x'00ff5c27'", "unhex(md5(?))"]),
    ("mediumblob", &["repeat(x'ff00', 40000)"]),
    ("enum('x','y z','é')", &["'y z'", "'é'"]),
    ("set('p','q')", &["''", "'p,q'"]),
    ("json", &["'null'", "json_object('d', CAST('2020-01-02' AS date), 'n', 9007199254740993)"]),
    ("geometry", &["ST_GeomFromText('LINESTRING(0 0,1.5 1)')"]),
    ("point", &["point(?, 2)"]),
];

const MARIADB: &[Case] = &[
    ("uuid", &["'123e4567-e89b-12d3-a456-426655440000'", "'f47ac10b-58cc-4372-a567-0e02b2c3d400'"]),
    ("inet6", &["'::1'"]),
    ("text COMPRESSED", &["repeat('x', 999)"]),
];

const SQLITE: &[Case] = &[
    ("INTEGER", &["-9223372036854775808", "9007199254740993"]),
    ("REAL", &["0.1 + 0.2", "1e308", "? * 1e9"]),
    ("DECIMAL(10,2)", &["0.99", "-3", "round(? * 1e6, 2)"]),
    ("NUMERIC", &["1", "2.5"]),
    ("BOOLEAN", &["0", "1"]),
    ("TEXT", &["''", "'é€😀 '", "'a''b\"c\\d,{}'", "'007'"]),
    ("BLOB", &["x''", "x'ff00ff'"]),
    ("DATE", &["'2026-02-28'"]),
    ("DATE", &["'2026-02-30'", "'01/02/2026'"]),
    ("DATETIME", &["'2026-10-25 01:30:00'", "datetime(? * 2e9, 'unixepoch')"]),
    ("DATETIME", &["1767225600"]),
];

fn cases(rig: &Rig) -> Vec<Case> {
    let own = if rig.source.engine == Engine::MySql && Server::is_mariadb() { MARIADB } else { &[] };
    if rig.source.engine == Engine::Postgres {
        rig.sql("CREATE TYPE mood AS ENUM ('sad', 'so, so'); CREATE DOMAIN price AS numeric(6,2); CREATE TYPE pair AS (n int, s text)");
    }
    [rig.pick(POSTGRES, MYSQL, SQLITE), own].concat()
}

/// The case's values in SQL, with each `?` drawn many times.
fn values(rig: &Rig, (ty, values): Case, dice: &mut Rng) -> Vec<String> {
    let is_random = |value: &str| value.contains('?') && !value.starts_with('\'');
    let drawn = values.iter().flat_map(|value| vec![value; if is_random(value) { 20 } else { 1 }]);
    let drawn = drawn.map(|value| {
        if is_random(value) { value.replace('?', &format!("{:.17}", dice.f64())) } else { value.to_string() }
    });
    drawn.map(|value| if rig.source.engine == Engine::Postgres { format!("({value})::{ty}") } else { value }).collect()
}

on!(hazard_31_hazard_38_hazard_39_hazard_41_every_type_arrives_exactly: every_capture, other_targets, sqlite_triggers_into_mysql);
fn hazard_31_hazard_38_hazard_39_hazard_41_every_type_arrives_exactly(rig: Rig) {
    let (cases, mut dice, mut writer) = (cases(&rig), Rng::with_seed(31), rig.connect());
    let columns: String = cases.iter().enumerate().map(|(index, (ty, _))| format!("c{index} {ty} NULL, ")).collect();
    writer.run(&format!("CREATE TABLE t ({columns}id int PRIMARY KEY, touched int); INSERT INTO t (id) VALUES (0)"));
    rig.load_equal();
    // Our triggers run in the writer's session.
    writer.run(rig.pick(
        "SET DateStyle = 'SQL, DMY'; SET TimeZone = 'Europe/Berlin'; SET extra_float_digits = 0",
        "SET time_zone = '+00:00'",
        "",
    ));
    let mut insert = |first: usize| {
        let values: Vec<_> = cases.iter().map(|case| values(&rig, *case, &mut dice)).collect();
        let row = |row: usize| {
            format!(
                "({}, {}, 0)",
                values.iter().map(|it| &*it[row % it.len()]).collect::<Vec<_>>().join(", "),
                first + row
            )
        };
        writer.run(&format!(
            "INSERT INTO t VALUES {}",
            (0..values.iter().map(Vec::len).max().unwrap()).map(row).collect::<Vec<_>>().join(", ")
        ));
    };
    // Values that need a wider type bring on a copy, and the same values then come as changes.
    insert(100);
    rig.load_equal();
    insert(200);
    rig.sql("UPDATE t SET touched = 1 WHERE id % 2 = 0");
    rig.load_equal().never_says("copied");
    rig.oncommit("verify").exits(0).says("equal");
    let before = rig.query("SELECT max(_updated_at) FROM t");
    rig.oncommit("uninstall").exits(0);
    rig.load_equal();
    assert_eq!(rig.query("SELECT max(_updated_at) FROM t"), before, "a recopy found a difference where there is none");
}

on!(hazard_37_hazard_42_every_type_can_be_a_key: exact_captures, mysql_log_into_postgres, postgres_triggers_into_mysql, postgres_log_into_clickhouse);
fn hazard_37_hazard_42_every_type_can_be_a_key(rig: Rig) {
    let (mut dice, mut writer, mut tables) = (Rng::with_seed(37), rig.connect(), Vec::new());
    for (index, case) in cases(&rig).into_iter().enumerate() {
        // The server decides which types can be keys, and which of the values are distinct.
        let create =
            format!("CREATE TABLE k{index} (k {} PRIMARY KEY, v int); SELECT k FROM k{index} ORDER BY k", case.0);
        if writer.attempt(&create).is_ok() {
            let inserts = values(&rig, case, &mut dice)
                .into_iter()
                .map(|value| format!("INSERT INTO k{index} VALUES ({value}, 0)"));
            assert!(inserts.filter(|insert| writer.attempt(insert).is_ok()).count() > 0, "{case:?}");
            tables.push(format!("k{index}"));
        }
    }
    assert!(tables.len() > 10);
    rig.load_equal();
    writer.run(rig.pick("SET DateStyle = 'SQL, DMY'; SET IntervalStyle = sql_standard; SET TimeZone = 'Europe/Berlin'; SET extra_float_digits = 0; SET bytea_output = escape", "SET time_zone = '+05:30'", ""));
    for write in ["UPDATE TABLE SET v = 1", "DELETE FROM TABLE"] {
        tables.iter().for_each(|table| writer.run(&write.replace("TABLE", table)));
        rig.oncommit("verify").exits(0);
        rig.load_equal().never_says("copied");
    }
}

on!(usual_types_keep_their_kind: postgres_triggers);
fn usual_types_keep_their_kind(rig: Rig) {
    rig.sql("CREATE TABLE t (a int, b numeric(12,2), c timestamptz, d uuid, e jsonb, f text[], g numeric, h numeric)");
    rig.configure("[loads.all.table.t]\ntypes = { h = \"decimal(9,2)\" }");
    rig.load();
    let types = "SELECT string_agg(column_name || ' ' || column_type, '; ') FROM (DESCRIBE t)";
    let moment = "TIMESTAMP WITH TIME ZONE";
    rig.expect(
        types,
        &[&format!(
            "\"a INTEGER; b DECIMAL(12,2); c {moment}; d UUID; e JSON; f VARCHAR[]; g VARCHAR; h DECIMAL(9,2); \
         _inserted_at {moment}; _updated_at {moment}; _purged_at {moment}\""
        )],
    );
    rig.sql("INSERT INTO t (h) VALUES (1.005)");
    rig.oncommit("run --once")
        .exits(1)
        .says("the column h holds a value that decimal(9,2) cannot keep exactly")
        .says("wider type");
    rig.oncommit("status").exits(1).says("stuck");
    rig.sql("UPDATE t SET h = 1.5");
    rig.load();
    rig.expect("SELECT h FROM t", &["1.50"]);
}

on!(hazard_40_a_zero_date_is_null_on_every_path: mysql, mysql_poll, mysql_log_into_postgres, mysql_triggers_into_mysql);
fn hazard_40_a_zero_date_is_null_on_every_path(rig: Rig) {
    rig.sql("CREATE TABLE t (id int PRIMARY KEY, d date NOT NULL, at datetime(3) NOT NULL, stamp timestamp NOT NULL DEFAULT 0); CREATE TABLE k (d date PRIMARY KEY, v int)");
    for id in 1..=2 {
        rig.sql(&format!("INSERT INTO t VALUES ({id}, 0, 0, 0); REPLACE INTO k VALUES (0, {id})"));
        rig.load();
        rig.expect(
            &format!("SELECT t.d, t.at, stamp, k.d, v FROM t, k WHERE id = {id}"),
            &[&format!(",,,0000-00-00,{id}")],
        );
    }
    rig.oncommit("verify").exits(0);
}

on!(hazard_43_sqlite_values_outrank_their_declared_type: sqlite_triggers, sqlite_poll, sqlite_triggers_into_postgres);
fn hazard_43_sqlite_values_outrank_their_declared_type(rig: Rig) {
    rig.sql("CREATE TABLE s (id INTEGER PRIMARY KEY, n INTEGER); INSERT INTO s VALUES (1, 1); CREATE TABLE k (k PRIMARY KEY, v)");
    rig.load();
    let mut expected = vec!["1"];
    for (value, spelt) in
        [("''", "\"\""), ("1.5", "1.5"), ("x'00'", "x'00'"), ("9e999", "9e999"), ("CAST(x'ff' AS text)", "text x'ff'")]
    {
        rig.sql(&format!("INSERT INTO s (n) VALUES ({value})"));
        rig.load();
        expected.push(spelt);
        rig.expect("SELECT n FROM s ORDER BY id", &expected);
    }
    rig.sql("INSERT INTO k VALUES (1, 'integer'), ('1', 'text'), (x'31', 'blob')");
    rig.load();
    rig.sql("DELETE FROM k WHERE v = 'integer'");
    rig.load();
    rig.expect("SELECT k, v FROM k ORDER BY v", &["x'31',blob", "'1',text"]);
    rig.oncommit("verify").exits(0);
}
