//! A reaction's source, with its table as last described.

use oncommit_core::*;

use crate::ReactionEntry;
use crate::queue::Queue;

pub struct Site<'a> {
    pub entry: ReactionEntry<'a>,
    pub source: Box<dyn Source>,
    ops: Vec<Op>,
    /// An error where the source has no such table, or none that can react.
    pub table: Option<Result<Table>>,
    version: String,
}

impl<'a> Site<'a> {
    pub fn open(entry: ReactionEntry<'a>) -> Result<Self> {
        let source = entry.sources.source(&entry.reaction.database)?;
        let mut site = Self { entry, source, ops: entry.reaction.ops(), table: None, version: String::new() };
        site.refresh().map(|_| site)
    }

    pub fn queue(&self) -> Queue<'_> {
        let ReactionEntry { name, reaction, folder, .. } = self.entry;
        Queue { source: &*self.source, entry: name, database: &reaction.database, folder }
    }

    /// Says whether the catalog has changed.
    pub fn refresh(&mut self) -> Result<bool> {
        let version = self.source.catalog_version()?;
        if version == self.version {
            return Ok(false);
        }
        if let Some(name) = &self.entry.reaction.table {
            let found = Table::hookable(self.source.tables(Capture::Triggers)?, name);
            self.table = Some(found.map_err(|error| self.entry.blame("table", error)));
        }
        self.version = version;
        Ok(true)
    }

    pub fn hook(&self) -> Result<Option<Hook<'_>>> {
        let ReactionEntry { name, reaction, .. } = self.entry;
        let hook = |table| Hook {
            entry: name,
            table,
            ops: &self.ops,
            condition: reaction.condition(),
            can_be_muted: true,
            can_overlook: false,
            hints: reaction.notify,
        };
        self.table.as_ref().map(|table| table.as_ref().map(hook).map_err(Error::clone)).transpose()
    }

    /// As `hook`, once the source has accepted its condition.
    pub fn tried_hook(&self) -> Result<Option<Hook<'_>>> {
        let hook = self.hook()?;
        let Some(Hook { table, condition: Some(Condition { when, becomes }), .. }) = hook else { return Ok(hook) };
        let no_row = |_, columns: &[&Column]| {
            format!(
                "SELECT {} FROM {} r WHERE 1 = 0",
                sql::list(columns, |it| format!("r.{}", sql::ident(&it.name))),
                table.from
            )
        };
        let parts = [("when", when, None), ("becomes", None, becomes)];
        for (key, when, becomes) in parts.into_iter().filter(|(_, when, becomes)| when.or(*becomes).is_some()) {
            let query = format!("SELECT {} AS holds", Condition { when, becomes }.sql(table, Op::Update, no_row));
            self.source.outbox().records(&query, &mut |_| Ok(())).map_err(|error| match error.kind {
                Kind::Refused => self
                    .entry
                    .blame(key, error.help(format!("write the source's SQL, over the columns of {}", table.name))),
                _ => error,
            })?;
        }
        Ok(hook)
    }

    /// Brings its triggers up to date. With a mistake in the config, they stay as they are.
    pub fn mend(&self) -> Result<()> {
        let (queue, hook) = (self.queue(), self.tried_hook()?);
        queue.hook(hook.as_ref(), || queue.warn(GAP))
    }
}

pub const GAP: &str = "its trigger was dropped or disabled for a time, and changes made meanwhile queued nothing";
