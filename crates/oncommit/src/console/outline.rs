//! What the config joins to what, for the console to draw. It holds no URL and no secret.

use serde_json::{Value, json};

use crate::config::Config;

pub fn of(config: &Config) -> Value {
    let (setup, mut entries) = (config.setup(), Vec::new());
    let mut add = |kind: &str, name: &str, database: &str, to: &[&str], about: String, more: Value| {
        entries
            .push(json!({ "kind": kind, "name": name, "database": database, "to": to, "about": about, "more": more }));
    };
    for it in setup.loads() {
        let timing = if it.load.schedule.is_some() { ", on a schedule" } else { "" };
        add("load", it.name, &it.load.from, &[&it.load.to], format!("by {}{timing}", it.load.capture), Value::Null);
    }
    for it in setup.rollups() {
        let [by, measures] = [&it.rollup.by, &it.rollup.measures].map(|named| Vec::from_iter(named.keys().cloned()));
        let (database, about) = (&it.rollup.database, measures.join(", "));
        add("rollup", it.name, database, &[database], about, json!({ "by": by, "measures": measures }));
    }
    for it in setup.purges() {
        let about = format!("{} older than {}", it.purge.table, it.purge.older_than.1);
        add("purge", it.name, &it.purge.database, &["archive"], about, Value::Null);
    }
    for it in config.reactions() {
        let actions = Vec::from_iter(it.reaction.actions().map(|action| action.name()));
        let about = match it.reaction.table.as_ref().or(it.reaction.topic.as_ref()) {
            Some(source) => format!("on {source}"),
            None if config.services().any(|service| service.notifier().as_deref() == Some(it.name)) => {
                "on conflicts".into()
            }
            None => "from the application".into(),
        };
        add("reaction", it.name, &it.reaction.database, &actions, about, Value::Null);
    }
    for it in config.services() {
        add("topic", it.name, it.database, &["bus"], format!("{}.{}", it.database, it.service().table), Value::Null);
    }
    let databases =
        config.databases.iter().map(|(name, database)| json!({ "name": name, "engine": database.engine() }));
    json!({ "version": env!("CARGO_PKG_VERSION"), "databases": Vec::from_iter(databases), "entries": entries })
}
