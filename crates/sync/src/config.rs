//! A `[topics.NAME]` entry of the config.

use std::path::Path;

use indexmap::IndexMap;
use oncommit_core::{Error, Kind, MAX_ENTRY_NAME, Result, Sources, one_or_more};
use oncommit_react::{Email, Reaction};
use serde::Deserialize;

use crate::BusConfig;
use crate::replica::{OnDelete, OnJoin};
use crate::rule::Policy;

#[derive(Clone, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Topic {
    #[serde(default)]
    on_conflict: OnConflict,
    #[serde(default)]
    detect: Detect,
    #[serde(default, deserialize_with = "one_or_more")]
    #[schemars(with = "oncommit_core::Strings")]
    notify: Vec<String>,
    pub services: IndexMap<String, Service>,
}

#[derive(Clone, Default, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
enum OnConflict {
    #[default]
    First,
    Authority(String),
}

#[derive(Clone, Default, PartialEq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Detect {
    #[default]
    Fields,
    Entity,
}

#[derive(Clone, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Service {
    pub table: String,
    #[serde(deserialize_with = "one_or_more")]
    #[schemars(with = "oncommit_core::Strings")]
    pub key: Vec<String>,
    #[serde(default)]
    pub publish: IndexMap<String, String>,
    #[serde(default)]
    pub subscribe: IndexMap<String, String>,
    #[serde(default)]
    pub defaults: IndexMap<String, String>,
    pub accept: Option<String>,
    #[serde(default)]
    pub on_delete: OnDelete,
    #[serde(default)]
    pub on_join: OnJoin,
}

impl Topic {
    pub(crate) fn policy(&self) -> Policy {
        let authority = if let OnConflict::Authority(name) = &self.on_conflict { Some(name.clone()) } else { None };
        Policy { authority, is_by_entity: self.detect == Detect::Entity }
    }

    /// The reactions that email its conflicts, one in each service's database.
    pub fn notifiers(&self, name: &str) -> Vec<(String, Reaction)> {
        let email = Email {
            to: self.notify.clone(),
            subject: "Conflict in {{ row.topic }} {{ row.key }}".into(),
            body: Some(include_str!("conflict.txt").into()),
            ..Email::default()
        };
        let notifier = |service: &String| {
            (
                format!("{name}-{service}"),
                Reaction { database: service.clone(), email: Some(email.clone()), ..Reaction::default() },
            )
        };
        self.services.keys().filter(|_| !self.notify.is_empty()).map(notifier).collect()
    }
}

/// One service of a topic, with what it needs from the rest of the config.
#[derive(Clone, Copy)]
pub struct ServiceEntry<'a> {
    /// The topic's.
    pub name: &'a str,
    pub topic: &'a Topic,
    /// The service's name, which is its database's.
    pub database: &'a str,
    pub bus: Option<&'a BusConfig>,
    pub reactions: &'a IndexMap<String, Reaction>,
    pub folder: &'a Path,
    pub sources: &'a dyn Sources,
}

impl<'a> ServiceEntry<'a> {
    /// A number by which a topic's services go to successive processes.
    pub(crate) fn rank(&self) -> usize {
        self.topic.services.get_index_of(self.database).unwrap_or_default()
            + oncommit_core::stable_hash(self.name) as usize % 1000
    }

    pub fn service(&self) -> &'a Service {
        &self.topic.services[self.database]
    }

    /// For logs and errors.
    pub fn label(&self) -> String {
        format!("{}.{}", self.name, self.database)
    }

    /// The reaction that emails this service's conflicts, if there is one.
    pub fn notifier(&self) -> Option<String> {
        (!self.topic.notify.is_empty()).then(|| format!("{}-{}", self.name, self.database))
    }

    /// As a mistake at `key`, which may have dots.
    pub(crate) fn blame(&self, key: &str, error: Error) -> Error {
        let key: Vec<_> = ["topics", self.name, "services", self.database].into_iter().chain(key.split('.')).collect();
        self.sources.point(&key, Error { kind: Kind::Config, ..error })
    }

    /// As far as it can be checked with no database.
    pub fn validate(&self, has_mail: bool) -> Result<()> {
        let (it, services) = (self.service(), &self.topic.services);
        let fail = |key: &str, fact: String, help: &str| Err(self.blame(key, Error::config(fact).help(help)));
        let is_plain = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-'));
        if !is_plain(self.database) || self.name.len() + self.database.len() >= MAX_ENTRY_NAME {
            return fail(
                "",
                "a service cannot have this name".into(),
                "use a-z, 0-9, _ and -, and up to 35 with the topic's name",
            );
        }
        if self.bus.is_none() && services.len() < 2 {
            return fail(
                "",
                "the topic's other services are elsewhere, and there is no [bus]".into(),
                "add [bus], with the `url` that they use",
            );
        }
        if let Some(name) =
            self.topic.policy().authority.filter(|name| self.bus.is_none() && !services.contains_key(name))
        {
            let error = Error::config(format!("the topic has no service {name}")).help("name one of its services");
            return Err(self.sources.point(&["topics", self.name, "on_conflict"], error));
        }
        if self.notifier().is_some() && !has_mail {
            let error = Error::config("there is no mail server").help("add [mail], with `url` and `from`");
            return Err(self.sources.point(&["topics", self.name, "notify"], error));
        }
        if it.key.is_empty() || it.publish.is_empty() && it.subscribe.is_empty() {
            return fail("", "this service shares nothing".into(), "give it a `key`, and `publish` or `subscribe`");
        }
        for field in it.publish.keys().chain(it.subscribe.keys()) {
            if field == "key"
                || !field.starts_with(char::is_alphabetic)
                || !field.chars().all(|c| c.is_alphanumeric() || c == '_')
            {
                return fail(
                    "",
                    format!("a field cannot be called {field:?}"),
                    "use letters, digits and _, and not `key`",
                );
            }
            let rival =
                services.iter().find(|(name, other)| *name != self.database && other.publish.contains_key(field));
            if let Some((rival, _)) = rival.filter(|_| !it.subscribe.contains_key(field)) {
                return fail(
                    "publish",
                    format!("{rival} also publishes {field}, so the two could never agree"),
                    "subscribe to it as well",
                );
            }
        }
        let mut written: Vec<_> = it.key.iter().chain(it.subscribe.values()).chain(it.defaults.keys()).collect();
        written.sort();
        match written.windows(2).find(|pair| pair[0] == pair[1]) {
            Some(pair) => fail(
                "",
                format!("the column {} is given two values", pair[0]),
                "name it once in `key`, `subscribe` and `defaults`",
            ),
            None => Ok(()),
        }
    }
}
