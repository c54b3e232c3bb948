//! Each entry's status, for Prometheus.

use std::sync::atomic::AtomicU64;

use oncommit_core::{State, Status};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::commands::status::Line;

pub const KIND: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Labels = Vec<(&'static str, String)>;
type Reader = fn(&Status) -> Option<f64>;

const GAUGES: [(&str, &str, Reader); 5] = [
    ("backlog", "Changes or messages that are waiting", |it| Some(it.backlog?.changes? as f64)),
    ("lag_seconds", "The age of the oldest of them", |it| Some(it.backlog?.lag_seconds.unwrap_or_default())),
    ("held_bytes", "The space that it holds on its source", |it| Some(it.backlog?.bytes as f64)),
    ("last_batch_timestamp_seconds", "When it last loaded or purged", |it| Some(it.loaded_at? as f64 / 1e6)),
    ("unsettled", "Dead deliveries, or open conflicts", |it| Some(it.unsettled? as f64)),
];

pub fn render(lines: &[Line]) -> String {
    let (mut registry, mut text) = (Registry::with_prefix("oncommit"), String::new());
    let labels =
        |line: &Line| vec![("name", line.name.into()), ("kind", line.kind.into()), ("database", line.database.into())];
    let (states, handled) = (Family::<Labels, Gauge>::default(), Family::<Labels, Counter>::default());
    for line in lines {
        handled.get_or_create(&labels(line)).inc_by(line.handled());
        for state in [State::New, State::Copying, State::Following, State::Idle, State::Paused, State::Stuck] {
            let labels = [labels(line), vec![("state", state.to_string())]].concat();
            states.get_or_create(&labels).set((state == line.status.state).into());
        }
    }
    registry.register("state", "1 for the state that an entry is in", states);
    registry.register("handled", "Rows, messages or events that this process has handled", handled);
    for (name, help, read) in GAUGES {
        let family = Family::<Labels, Gauge<f64, AtomicU64>>::default();
        for (line, value) in lines.iter().filter_map(|line| Some((line, read(&line.status)?))) {
            family.get_or_create(&labels(line)).set(value);
        }
        registry.register(name, help, family);
    }
    prometheus_client::encoding::text::encode(&mut text, &registry).map_or_else(|_| String::new(), |()| text)
}
