//! Each kind of entry's part in the commands that they all have.

use oncommit_core::*;
use oncommit_load::Entry;
use oncommit_load::purge::{self, PurgeEntry};
use oncommit_load::rollup::{self, RollupEntry};
use oncommit_react::ReactionEntry;
use oncommit_sync::ServiceEntry;

pub trait Duty: Sync {
    fn name(&self) -> &str;

    fn kind(&self) -> &'static str;

    /// Where its plan's statements run: the source, and the warehouse.
    fn databases(&self) -> [&str; 2];

    fn check(&self) -> Vec<Finding>;

    fn plan(&self) -> Result<Plan>;

    fn status(&self) -> Status;

    fn set_paused(&self, paused: bool) -> Result<()>;

    /// `only` are the tables that are worth comparing again.
    fn verify(&self, _only: Option<&[TableName]>) -> Result<Vec<Verified>> {
        Ok(Vec::new())
    }

    fn repair(&self, _tables: &[TableName]) -> Result<()> {
        Ok(())
    }

    /// For one of its databases. Says what it will do next, if that concerns it.
    fn adopt(&self, _adoption: Adoption) -> Result<Option<&'static str>> {
        Ok(None)
    }

    /// Gives the number of objects removed from its source, if it is of a kind that has any.
    fn uninstall(&self, _force: bool) -> Result<Option<usize>> {
        Ok(None)
    }
}

impl Duty for Entry<'_> {
    fn name(&self) -> &str {
        self.name
    }

    fn kind(&self) -> &'static str {
        "load"
    }

    fn databases(&self) -> [&str; 2] {
        [&self.load.from, &self.load.to]
    }

    fn check(&self) -> Vec<Finding> {
        oncommit_load::check(*self)
    }

    fn plan(&self) -> Result<Plan> {
        oncommit_load::plan(*self)
    }

    fn status(&self) -> Status {
        oncommit_load::status(*self)
    }

    fn set_paused(&self, paused: bool) -> Result<()> {
        oncommit_load::set_paused(*self, paused)
    }

    fn verify(&self, only: Option<&[TableName]>) -> Result<Vec<Verified>> {
        oncommit_load::verify(*self, only)
    }

    fn repair(&self, tables: &[TableName]) -> Result<()> {
        oncommit_load::repair(*self, tables).map(drop)
    }

    fn adopt(&self, adoption: Adoption) -> Result<Option<&'static str>> {
        let recopies = oncommit_load::adopt(*self, adoption)?;
        Ok(Some(if recopies { "its next batch compares every table and mends it" } else { "it goes on where it was" }))
    }

    fn uninstall(&self, force: bool) -> Result<Option<usize>> {
        oncommit_load::uninstall(*self, force).map(Some)
    }
}

impl Duty for PurgeEntry<'_> {
    fn name(&self) -> &str {
        self.name
    }

    fn kind(&self) -> &'static str {
        "purge"
    }

    fn databases(&self) -> [&str; 2] {
        [&self.purge.database; 2]
    }

    fn check(&self) -> Vec<Finding> {
        purge::check(*self)
    }

    fn plan(&self) -> Result<Plan> {
        purge::plan(*self)
    }

    fn status(&self) -> Status {
        purge::status(*self)
    }

    fn set_paused(&self, paused: bool) -> Result<()> {
        purge::set_paused(*self, paused)
    }

    fn verify(&self, _only: Option<&[TableName]>) -> Result<Vec<Verified>> {
        purge::verify(*self)
    }

    fn adopt(&self, adoption: Adoption) -> Result<Option<&'static str>> {
        purge::adopt(*self, adoption).map(|()| Some("it goes on from the archive as it is now"))
    }

    fn uninstall(&self, force: bool) -> Result<Option<usize>> {
        purge::uninstall(*self, force).map(Some)
    }
}

impl Duty for ReactionEntry<'_> {
    fn name(&self) -> &str {
        self.name
    }

    fn kind(&self) -> &'static str {
        "reaction"
    }

    fn databases(&self) -> [&str; 2] {
        [&self.reaction.database; 2]
    }

    fn check(&self) -> Vec<Finding> {
        oncommit_react::check(*self)
    }

    fn plan(&self) -> Result<Plan> {
        oncommit_react::plan(*self)
    }

    fn status(&self) -> Status {
        oncommit_react::status(*self)
    }

    fn set_paused(&self, paused: bool) -> Result<()> {
        oncommit_react::set_paused(*self, paused)
    }

    fn adopt(&self, adoption: Adoption) -> Result<Option<&'static str>> {
        oncommit_react::adopt(*self, adoption)
    }

    fn uninstall(&self, force: bool) -> Result<Option<usize>> {
        oncommit_react::uninstall(*self, force).map(Some)
    }
}

impl Duty for ServiceEntry<'_> {
    fn name(&self) -> &str {
        self.name
    }

    fn kind(&self) -> &'static str {
        "topic"
    }

    fn databases(&self) -> [&str; 2] {
        [self.database; 2]
    }

    fn check(&self) -> Vec<Finding> {
        oncommit_sync::check(*self)
    }

    fn plan(&self) -> Result<Plan> {
        oncommit_sync::plan(*self)
    }

    fn status(&self) -> Status {
        oncommit_sync::status(*self)
    }

    fn set_paused(&self, paused: bool) -> Result<()> {
        oncommit_sync::set_paused(*self, paused)
    }

    fn verify(&self, _only: Option<&[TableName]>) -> Result<Vec<Verified>> {
        oncommit_sync::verify(*self).map(|verified| vec![verified])
    }

    fn repair(&self, _tables: &[TableName]) -> Result<()> {
        oncommit_sync::repair(*self)
    }

    fn adopt(&self, adoption: Adoption) -> Result<Option<&'static str>> {
        oncommit_sync::adopt(*self, adoption)
    }

    fn uninstall(&self, force: bool) -> Result<Option<usize>> {
        oncommit_sync::uninstall(*self, force).map(Some)
    }
}

impl Duty for RollupEntry<'_> {
    fn name(&self) -> &str {
        self.name
    }

    fn kind(&self) -> &'static str {
        "rollup"
    }

    fn databases(&self) -> [&str; 2] {
        [&self.rollup.database; 2]
    }

    fn check(&self) -> Vec<Finding> {
        rollup::check(*self)
    }

    fn plan(&self) -> Result<Plan> {
        rollup::plan(*self)
    }

    fn status(&self) -> Status {
        rollup::status(*self)
    }

    fn set_paused(&self, paused: bool) -> Result<()> {
        rollup::set_paused(*self, paused)
    }

    fn verify(&self, _only: Option<&[TableName]>) -> Result<Vec<Verified>> {
        rollup::verify(*self)
    }

    fn repair(&self, _tables: &[TableName]) -> Result<()> {
        rollup::repair(*self)
    }
}
