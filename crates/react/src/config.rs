//! A `[reactions.NAME]` entry of the config.

use std::path::{Path, PathBuf};
use std::time::Duration;

use indexmap::IndexMap;
use oncommit_core::{Condition, Error, Op, Result, Sources};
use serde::Deserialize;

use crate::mail::Mail;
use crate::parcel::Action;
use oncommit_core::{Period, Rate};

const MOST_AT_ONCE: usize = 1024;

#[derive(Clone, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Reaction {
    pub database: String,
    pub table: Option<String>,
    pub topic: Option<String>,
    pub on: Option<Vec<Op>>,
    pub when: Option<String>,
    pub becomes: Option<String>,
    pub lookup: IndexMap<String, String>,
    pub document: Option<Document>,
    pub email: Option<Email>,
    pub webhook: Option<Webhook>,
    pub command: Option<Vec<String>>,
    pub delay: Period,
    pub digest: Option<Period>,
    pub rate: Option<Rate>,
    pub concurrency: usize,
    pub retry_for: Period,
    pub timeout: Period,
    pub notify: bool,
}

impl Default for Reaction {
    fn default() -> Self {
        Self {
            database: String::new(),
            table: None,
            topic: None,
            on: None,
            when: None,
            becomes: None,
            lookup: IndexMap::new(),
            document: None,
            email: None,
            webhook: None,
            command: None,
            delay: Period::default(),
            digest: None,
            rate: None,
            concurrency: 32,
            retry_for: Period(Duration::from_secs(3 * 86_400)),
            timeout: Period(Duration::from_secs(30)),
            notify: true,
        }
    }
}

#[derive(Clone, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Document {
    pub template: PathBuf,
    pub save: Option<String>,
    pub printer: Option<String>,
}

#[derive(Clone, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Email {
    #[serde(deserialize_with = "oncommit_core::one_or_more")]
    #[schemars(with = "oncommit_core::Strings")]
    pub to: Vec<String>,
    #[serde(deserialize_with = "oncommit_core::one_or_more")]
    #[schemars(with = "oncommit_core::Strings")]
    pub cc: Vec<String>,
    #[serde(deserialize_with = "oncommit_core::one_or_more")]
    #[schemars(with = "oncommit_core::Strings")]
    pub bcc: Vec<String>,
    pub from: Option<String>,
    pub reply_to: Option<String>,
    pub subject: String,
    pub body: Option<String>,
    pub body_file: Option<PathBuf>,
    pub html: Option<String>,
    pub html_file: Option<PathBuf>,
    #[serde(alias = "attachments", deserialize_with = "oncommit_core::one_or_more")]
    #[schemars(with = "oncommit_core::Strings")]
    pub attach: Vec<String>,
}

#[derive(Clone, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    pub url: String,
    pub secret: Option<String>,
    #[serde(default)]
    pub headers: IndexMap<String, String>,
    pub timeout: Option<Period>,
}

impl Reaction {
    pub fn ops(&self) -> Vec<Op> {
        let is_on =
            |op: &Op| self.on.as_ref().map_or(self.becomes.is_none() || *op != Op::Delete, |on| on.contains(op));
        Op::ALL.into_iter().filter(is_on).collect()
    }

    pub fn condition(&self) -> Option<Condition<'_>> {
        let (when, becomes) = (self.when.as_deref(), self.becomes.as_deref());
        when.or(becomes).map(|_| Condition { when, becomes })
    }

    pub fn actions(&self) -> impl Iterator<Item = Action> {
        let document = self.document.as_ref();
        let wanted = [
            self.email.is_some(),
            self.webhook.is_some(),
            document.is_some_and(|it| it.save.is_some()),
            document.is_some_and(|it| it.printer.is_some()),
            self.command.is_some(),
        ];
        Action::ALL.into_iter().filter(move |action| wanted[*action as usize])
    }

    /// Whether anything must be stored before a first try.
    pub fn stores(&self) -> bool {
        !self.lookup.is_empty() || self.email.is_some() || self.document.is_some()
    }

    pub fn condition_key(&self) -> &'static str {
        if self.becomes.is_some() { "becomes" } else { "when" }
    }
}

/// One reaction, with what it needs from the rest of the config.
#[derive(Clone, Copy)]
pub struct ReactionEntry<'a> {
    pub name: &'a str,
    pub reaction: &'a Reaction,
    pub mail: Option<&'a Mail>,
    /// Where relative paths start.
    pub folder: &'a Path,
    pub sources: &'a dyn Sources,
}

impl ReactionEntry<'_> {
    /// As a mistake at `key`, which may have dots.
    pub fn blame(&self, key: &str, error: Error) -> Error {
        let key: Vec<_> = ["reactions", self.name].into_iter().chain(key.split('.')).collect();
        self.sources.point(&key, Error { kind: oncommit_core::Kind::Config, ..error })
    }

    /// As far as it can be checked with no database and no file.
    pub fn validate(&self) -> Result<()> {
        let it = self.reaction;
        let (is_fed, email) =
            (it.table.is_none() && it.topic.is_none(), |test: fn(&Email) -> bool| it.email.as_ref().is_some_and(test));
        let is_kept = |document: &Document| document.save.is_some() || document.printer.is_some();
        let acts = it.email.is_some() || it.webhook.is_some() || it.command.is_some() || it.document.is_some();
        let rules = [
            (!acts, "", "this reaction does nothing", "add an `email`, a `webhook`, a `document` or a `command`"),
            (it.table.is_some() && it.topic.is_some(), "topic", "it has both a table and a topic", "remove one"),
            (
                is_fed && (it.on.is_some() || it.condition().is_some()),
                "",
                "it has a condition, and no table",
                "add `table`",
            ),
            (it.ops().is_empty(), "on", "`on` is empty", "write any of insert, update and delete"),
            (
                it.becomes.is_some() && it.ops().contains(&Op::Delete),
                "on",
                "a deleted row becomes nothing",
                "use `when`",
            ),
            (
                it.email.is_some() && self.mail.is_none(),
                "email",
                "there is no mail server",
                "add [mail], with `url` and `from`",
            ),
            (
                email(|it| it.to.len() + it.cc.len() + it.bcc.len() == 0),
                "email",
                "the email has no recipient",
                "add `to`",
            ),
            (email(|it| it.subject.is_empty()), "email", "the email has no subject", "add `subject`"),
            (
                email(|it| it.body.is_some() && it.body_file.is_some()),
                "email.body_file",
                "it also has `body`",
                "remove one",
            ),
            (
                email(|it| it.html.is_some() && it.html_file.is_some()),
                "email.html_file",
                "it also has `html`",
                "remove one",
            ),
            (
                it.email.is_none() && !it.document.iter().all(is_kept),
                "document",
                "the document goes nowhere",
                "add `save`, `printer` or an `email`",
            ),
            (
                it.command.as_ref().is_some_and(Vec::is_empty),
                "command",
                "the command is empty",
                "list a program and its arguments",
            ),
            (it.digest.is_some() && it.rate.is_some(), "rate", "a digest sets its own pace", "remove `rate`"),
            (
                !(1..=MOST_AT_ONCE).contains(&it.concurrency),
                "concurrency",
                "it is out of range",
                "write a number from 1 to 1024",
            ),
        ];
        let broken = rules.into_iter().find(|(is_broken, ..)| *is_broken);
        broken.map_or(Ok(()), |(_, key, fact, help)| Err(self.blame(key, Error::config(fact).help(help))))
    }
}
