//! An event as it is on the bus: a CloudEvent in JSON, on its entity's subject.
//!
//! A position is the topic's offset plus a message's `seq`, so positions still rise if a topic is lost
//! and begun again. `base` is written without the offset, as any client of the bus would count.

use oncommit_core::{Error, FORMAT, Record, Result, Str, check_format};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use crate::rule::{Event, Kind, Side, State};
use crate::values::shared;

const PREFIX: &str = "events.";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
/// In bytes. Escaped, it must fit in a line of NATS's protocol.
pub const LONGEST_KEY: usize = 500;
const KINDS: [(&str, Kind); 6] = [
    ("oncommit.put", Kind::Put),
    ("oncommit.delete", Kind::Delete),
    ("oncommit.amend", Kind::Amend),
    ("oncommit.fill", Kind::Fill),
    ("oncommit.state", Kind::State),
    ("oncommit.seed", Kind::Seed),
];

#[derive(Serialize, Deserialize)]
struct CloudEvent {
    specversion: String,
    id: String,
    source: String,
    #[serde(rename = "type")]
    kind: String,
    subject: Option<String>,
    time: Option<String>,
    #[serde(default)]
    data: Data,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Data {
    format: i64,
    fields: Record,
    #[serde(skip_serializing_if = "Option::is_none")]
    seq: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    base: Option<i64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    own: Vec<Str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    state: Option<State>,
    #[serde(skip_serializing_if = "Option::is_none")]
    resolves: Option<(i64, Side)>,
}

pub fn subject(key: &str) -> String {
    format!("{PREFIX}{}", if key.is_empty() { "%".into() } else { utf8_percent_encode(key, ESCAPED).to_string() })
}

/// None for a subject that is no entity's.
pub fn key(subject: &str) -> Option<String> {
    let token = subject.strip_prefix(PREFIX)?;
    Some(if token == "%" { String::new() } else { percent_decode_str(token).decode_utf8_lossy().into_owned() })
}

pub fn write(topic: &str, key: &str, event: &Event, offset: i64) -> Result<String> {
    let Event { kind, origin, seq, base, fields, own, state, resolves } = event.clone();
    let (at, base) =
        (seq.unwrap_or_else(oncommit_core::now), base.map(|base| if base == 0 { 0 } else { base - offset }));
    Ok(serde_json::to_string(&CloudEvent {
        specversion: "1.0".into(),
        id: format!("{at}-{key}"),
        source: format!("/oncommit/{topic}/{origin}"),
        kind: KINDS.iter().find(|(_, it)| *it == kind).map_or("", |(name, _)| name).into(),
        subject: Some(key.into()),
        time: jiff::Timestamp::from_microsecond(at).ok().map(|time| time.to_string()),
        data: Data { format: FORMAT, fields, seq, base, own, state, resolves },
    })?)
}

/// The outer error stops the topic. The inner one is this message's alone.
pub fn read(on: &str, key: &str, body: &[u8], offset: i64) -> Result<Result<Event>> {
    let event: CloudEvent = match serde_json::from_slice(body) {
        Ok(event) => event,
        Err(error) => {
            let format =
                serde_json::from_slice::<serde_json::Value>(body).ok().and_then(|it| it["data"]["format"].as_i64());
            return check_format(format.unwrap_or_default()).map(|()| Err(error.into()));
        }
    };
    let Data { format, fields, seq, base, own, state, resolves } = event.data;
    check_format(format)?;
    let kind = KINDS.iter().find(|(name, _)| *name == event.kind).map(|(_, kind)| *kind);
    let flaws = [
        (kind.is_none(), "its type is none of ours"),
        (on != subject(key) || event.subject.is_some_and(|subject| subject != key), "it is not on its key's subject"),
        (key.len() > LONGEST_KEY || key.contains('\0'), "its key is too long, or has a NUL"),
        (fields.keys().any(|name| name.starts_with('_')), "a field's name starts with _"),
        (matches!(kind, Some(Kind::State | Kind::Seed)) && state.is_none(), "it has no state"),
        (seq.is_some_and(|seq| seq > 1 << 62), "its seq is too large"),
    ];
    if let Some((_, flaw)) = flaws.iter().find(|(has_it, _)| *has_it) {
        return Ok(Err(Error::refused(*flaw)));
    }
    Ok(Ok(Event {
        kind: kind.unwrap_or_default(),
        origin: event.source.rsplit('/').next().unwrap_or_default().into(),
        base: base.map(|base| if base == 0 { 0 } else { base.saturating_add(offset) }),
        fields: fields.into_iter().map(|(name, value)| (name, shared(value, None))).collect(),
        seq,
        own,
        state,
        resolves,
    }))
}

#[test]
fn fuzz_events() {
    let put = r#"{"specversion":"1.0","id":"1","source":"/a","type":"oncommit.put","data":{"fields":{"x":1.50,"y":["z"],"t":"2027-01-05T10:00:00+00:00"},"seq":12,"base":30}}"#;
    let seed = r#"{"specversion":"1.0","id":"1","source":"/a","type":"oncommit.seed","data":{"state":{"fields":{"x":[1,5,"b"]},"seqs":{"b":7}},"resolves":[5,"loser"]}}"#;
    assert!([put, seed].iter().all(|body| matches!(read("events.k", "k", body.as_bytes(), 9), Ok(Ok(_)))));
    oncommit_fuzz::bytes(&[put, seed], |body| {
        if let Ok(Ok(event)) = read("events.k", "k", body, 9) {
            State::default().apply(&event, 40, &crate::rule::Policy::default());
            write("top", "k", &event, 9).unwrap();
        }
    });
}
