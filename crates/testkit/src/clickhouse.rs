//! ClickHouse's engine behind a small server, or the real server that `TEST_CLICKHOUSE` names as `USER:PASSWORD@HOST:PORT`.

use std::sync::LazyLock;

use crate::client::Rows;
use crate::{Daemon, http};

pub struct ClickHouse {
    /// What stands between the scheme and the database in its URL.
    pub place: String,
    _daemon: Option<Daemon>,
}

impl ClickHouse {
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<ClickHouse> = LazyLock::new(|| {
            if let Ok(place) = std::env::var("TEST_CLICKHOUSE") {
                return ClickHouse { place, _daemon: None };
            }
            let daemon = Daemon::default().as_this_user();
            daemon.write("server.py", include_str!("../scripts/clickhouse_server.py"));
            let python = std::env::var("TEST_PYTHON").expect("`make test` installs chdb");
            daemon.spawn(python, &format!("server.py {}", daemon.port), "KILL");
            ClickHouse { place: format!("default@127.0.0.1:{}", daemon.port), _daemon: Some(daemon) }
        });
        &SHARED
    }

    pub fn post(&self, database: &str, format: &str, body: impl Into<Vec<u8>>) -> Result<Vec<u8>, String> {
        let settings = "output_format_json_quote_denormals=1&output_format_json_quote_decimals=1\
            &output_format_json_quote_64bit_integers=1&output_format_decimal_trailing_zeros=1&mutations_sync=1";
        let url = format!("http://{}/?database={database}&default_format={format}&{settings}", self.place);
        let answer = http().post(url).body(body.into()).send().unwrap();
        if answer.status().is_success() { Ok(answer.bytes().unwrap().into()) } else { Err(answer.text().unwrap()) }
    }

    fn rows(&self, database: &str, sql: String) -> Result<Rows, String> {
        let text = String::from_utf8_lossy(&self.post(database, "JSONCompactEachRow", sql)?).into_owned();
        let spell = |it: Option<&serde_json::value::RawValue>| {
            it.map(|it| serde_json::from_str(it.get()).unwrap_or(it.get().into()))
        };
        let row = |line| serde_json::from_str::<Vec<_>>(line).unwrap().into_iter().map(spell).collect();
        Ok(text.lines().map(row).collect())
    }

    /// A test's statements. One that would change a view of oncommit's goes to the table under it.
    pub fn ask(&self, database: &str, sql: &str) -> Result<Rows, String> {
        let one = |sql: &str| {
            let words: Vec<_> = sql.trim().splitn(4, ' ').collect();
            let rows = |view: &str| {
                let comment =
                    format!("SELECT comment FROM system.tables WHERE database = '{database}' AND name = '{view}'");
                self.rows(database, comment)
                    .unwrap()
                    .concat()
                    .pop()
                    .flatten()
                    .filter(|it| !it.is_empty())
                    .unwrap_or(view.into())
            };
            let sql = match words[..] {
                ["UPDATE", view, "SET", rest] => {
                    format!(
                        "ALTER TABLE {} UPDATE {rest}{}",
                        rows(view),
                        if rest.contains("WHERE") { "" } else { " WHERE true" }
                    )
                }
                ["DELETE", "FROM", view, rest] => format!("ALTER TABLE {} DELETE {rest}", rows(view)),
                ["INSERT", "INTO", view, rest] if rows(view) != view => {
                    let (names, values) = rest.split_once(") VALUES ").unwrap();
                    format!(
                        "INSERT INTO {} {names}, _oncommit_id) VALUES {}",
                        rows(view),
                        values.replace(')', ", rand64())")
                    )
                }
                ["ALTER", "TABLE", view, rest] => {
                    let column = rest.strip_prefix("DROP COLUMN ").unwrap();
                    let select =
                        format!("SELECT * EXCEPT ({column}, _oncommit_id, _oncommit_gone) FROM {} FINAL", rows(view));
                    format!(
                        "CREATE OR REPLACE VIEW {view} AS {select} WHERE NOT _oncommit_gone COMMENT '{}'",
                        rows(view)
                    )
                }
                ["CREATE", "TABLE", ..] if !sql.contains("ENGINE") => format!("{sql} ENGINE = Memory"),
                _ => sql.into(),
            };
            self.rows(database, sql)
        };
        let statements = if sql.starts_with("SELECT") { vec![sql] } else { sql.split(';').collect() };
        statements.into_iter().try_fold(Vec::new(), |_, sql| one(sql))
    }
}
