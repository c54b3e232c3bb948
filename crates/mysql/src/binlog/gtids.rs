//! A set of transactions, in either server's spelling.

use std::collections::BTreeMap;
use std::fmt;

use mysql_common::binlog::events::GtidEvent;
use mysql_common::packets::Sid;

#[derive(Debug, Clone, PartialEq)]
pub enum Gtids {
    MySql(String, Vec<Sid<'static>>),
    /// By domain, the server and the number of its last transaction.
    MariaDb(BTreeMap<u32, (u32, u64)>),
}

impl Gtids {
    pub fn parse(text: &str, is_mariadb: bool) -> Option<Self> {
        let text = text.replace(['\n', ' '], "");
        let items = text.split(',').filter(|item| !item.is_empty());
        if is_mariadb {
            let gtid = |item: &str| {
                let [domain, server, number] = item.split('-').collect::<Vec<_>>()[..] else { return None };
                Some((domain.parse().ok()?, (server.parse().ok()?, number.parse().ok()?)))
            };
            return items.map(gtid).collect::<Option<_>>().map(Self::MariaDb);
        }
        // One server's transactions may come under several tags, as in `uuid:1-5:tag:1-3`.
        let mut sids = Vec::new();
        for item in items {
            let parts: Vec<_> = item.split(':').collect();
            let (server, rest) = parts.split_first()?;
            for run in rest.chunk_by(|_, next| next.starts_with(|first: char| first.is_ascii_digit())) {
                sids.push(format!("{server}:{}", run.join(":")).parse().ok()?);
            }
        }
        Some(Self::MySql(text, sids))
    }

    pub fn contains(&self, gtid: &GtidEvent) -> bool {
        let Self::MySql(_, sids) = self else { return false };
        let sids = sids.iter().filter(|sid| {
            sid.uuid() == gtid.sid() && sid.tag().map(|it| it.as_str()) == gtid.tag().map(|it| it.as_str())
        });
        sids.flat_map(Sid::intervals).any(|run| (run.start()..run.end()).contains(&gtid.gno()))
    }
}

impl fmt::Display for Gtids {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::MySql(text, _) => f.write_str(text),
            Self::MariaDb(domains) => {
                f.write_str(&oncommit_core::sql::join(domains, ",", |(domain, (server, number))| {
                    format!("{domain}-{server}-{number}")
                }))
            }
        }
    }
}
