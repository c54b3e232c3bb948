//! A topic on a bus: one durable, ordered log of messages, each on a subject.

mod file;
mod nats;

use std::path::Path;

use oncommit_core::{Access, Error, Result};
use serde::Deserialize;

pub struct Message {
    pub seq: i64,
    pub subject: String,
    pub body: Vec<u8>,
}

pub struct Draft {
    pub subject: String,
    pub body: String,
    /// The `seq` of each message on its subject. It goes only if no other has come, and they are then
    /// dropped, newest first, so that a reader meanwhile misses none but the last few.
    pub replaces: Option<Vec<i64>>,
}

/// After an error, open it again.
pub trait Bus {
    /// In order. They are stored when it returns, and after an error any may be.
    fn append(&self, drafts: &[Draft]) -> Result<()>;

    /// Up to `most` messages after this `seq`. None only where there are none.
    fn read(&self, after: i64, most: usize) -> Result<Vec<Message>>;

    /// As the bus's leader has it, where a read may go to a replica that lags.
    fn at(&self, seq: i64) -> Result<Option<Message>>;

    fn last_on(&self, subject: &str) -> Result<Option<Message>>;

    /// The highest `seq` that it has given out, and how many messages it holds.
    fn extent(&self) -> Result<(i64, u64)>;

    /// Drops every message.
    fn clear(&self) -> Result<()>;

    fn largest_body(&self) -> usize {
        LARGEST_BODY
    }
}

/// What NATS takes by default, less room for headers.
const LARGEST_BODY: usize = 1_000_000;
const BYTES_PER_READ: usize = 16 << 20;

#[derive(Clone, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BusConfig {
    url: String,
}

impl Default for BusConfig {
    fn default() -> Self {
        Self { url: "sqlite:bus.db".into() }
    }
}

impl BusConfig {
    /// None where it only reads, and the topic is not there.
    pub(crate) fn open(&self, topic: &str, folder: &Path, access: Access) -> Result<Option<Box<dyn Bus>>> {
        let opened = match self.place(folder)? {
            Place::File(path) => file::open(&path, topic, access),
            Place::Nats(address, is_tls) => nats::open(&address, is_tls, topic, access),
        };
        opened.map_err(|error| error.about("the bus"))
    }

    pub fn validate(&self) -> Result<()> {
        self.place(Path::new("")).map(drop)
    }

    fn place(&self, folder: &Path) -> Result<Place> {
        let (scheme, rest) = self.url.trim().split_once(':').unwrap_or_default();
        match (scheme.to_ascii_lowercase().as_str(), rest.strip_prefix("//")) {
            ("sqlite", path) if !rest.is_empty() => Ok(Place::File(folder.join(path.unwrap_or(rest)))),
            (scheme @ ("nats" | "tls"), Some(rest)) if !rest.is_empty() => {
                let address = oncommit_core::Address::parse(rest, &nats::OPTIONS, folder)?;
                nats::replicas(&address).map(|_| Place::Nats(address, scheme == "tls"))
            }
            _ => {
                Err(Error::config("the URL names no bus")
                    .help("write sqlite:FILE, nats://host:4222 or tls://host:4222"))
            }
        }
    }
}

enum Place {
    File(std::path::PathBuf),
    Nats(oncommit_core::Address, bool),
}
