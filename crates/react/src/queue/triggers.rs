//! Keeps an entry's triggers as it wants them, and notices when someone else has taken one away.

use oncommit_core::crash::Point;
use oncommit_core::sql::{join, literal, optional};
use oncommit_core::*;

use super::{Head, Queue};

/// Stands before the record of triggers that are being swapped for others.
const SWAPPING: &str = "swapping ";

impl Queue<'_> {
    fn triggers(&self, installed: &[Installed]) -> Vec<Installed> {
        installed.iter().filter(|it| it.is_trigger && entry_of(&it.name) == Some(self.entry)).cloned().collect()
    }

    fn seals(&self, installed: &[Installed]) -> String {
        let mut triggers = self.triggers(installed);
        triggers.sort_by(|a, b| a.name.cmp(&b.name));
        format!("{:x}", stable_hash(&join(&triggers, " ", |it| [&it.name, self.outbox().seal(it)].concat())))
    }

    /// Whether changes may have passed its triggers by.
    pub fn has_gap(&self, head: &Head, installed: &[Installed]) -> bool {
        head.triggers
            .as_ref()
            .is_some_and(|left| !left.starts_with(SWAPPING) && !left.starts_with(&self.seals(installed)))
    }

    /// The statements that give it these triggers and no others.
    pub fn hooking(&self, hook: Option<&Hook>, installed: &[Installed]) -> Result<Vec<String>> {
        let wanted = hook.map(|hook| self.outbox().triggers(hook)).transpose()?.unwrap_or_default();
        let steps = install::steps(self.entry, &wanted, &self.triggers(installed));
        Ok(steps.into_iter().flat_map(|step| step.statements).collect())
    }

    /// `on_gap` runs in the transaction that forgets the gap.
    pub fn hook(&self, hook: Option<&Hook>, on_gap: impl FnOnce() -> Result<()>) -> Result<()> {
        let (head, installed) = (self.head()?, self.source.installed()?);
        let (mut statements, seals) = (self.hooking(hook, &installed)?, self.seals(&installed));
        // A swap that was cut off leaves the old triggers or the new.
        let has_gap = match head.triggers.as_ref().and_then(|left| left.strip_prefix(SWAPPING)) {
            Some(old) => old != seals && !statements.is_empty(),
            None => self.has_gap(&head, &installed),
        };
        let table = hook.map_or(String::new(), |hook| format!(" {}", hook.table.name));
        let left = |installed: &[Installed]| self.seals(installed) + &table;
        let is_intact = head.triggers == Some(left(&installed));
        if statements.is_empty() && is_intact {
            return Ok(());
        }
        self.locked(|now| {
            if now.triggers != head.triggers {
                return Err(Error::busy("another process is installing it"));
            }
            if has_gap { on_gap() } else { Ok(()) }?;
            let swap = hook.and(head.triggers.as_ref()).map(|_| format!("{SWAPPING}{seals}"));
            self.connection().execute(&self.update_head(&format!("triggers = {}", optional(swap.as_deref()))))
        })?;
        Point::Hooking.reached();
        if let Some(hook) = hook.filter(|_| !statements.is_empty()) {
            hook.table.obstacle.clone().map_or(Ok(()), |error| Err(error.about(&hook.table.name)))?;
            if is_intact {
                statements = self.outbox().seamless(hook.table, statements);
            }
        }
        self.source.alter(&statements)?;
        let left = literal(&left(&self.source.installed()?));
        self.connection().execute(&self.update_head(&format!("triggers = {left}"))).map(drop)
    }
}
