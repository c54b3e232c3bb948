//! What an entry needs from the rest of the config.

use indexmap::IndexMap;
use oncommit_core::{Access, Result, Sources, Warehouse};

use crate::purge::{Purge, PurgeEntry};
use crate::rollup::{Rollup, RollupEntry};
use crate::{Entry, Load};

/// Opens what `[databases]` names.
pub trait Databases: Sources {
    fn warehouse(&self, name: &str, access: Access) -> Result<Box<dyn Warehouse>>;

    /// Whether processes on several machines can share it.
    fn is_server(&self, name: &str) -> bool;

    /// An empty warehouse in memory, which works out conditions on archived rows.
    fn workbench(&self) -> Result<Box<dyn Warehouse>>;
}

#[derive(Clone, Copy)]
pub struct Setup<'a> {
    pub loads: &'a IndexMap<String, Load>,
    pub purges: &'a IndexMap<String, Purge>,
    pub rollups: &'a IndexMap<String, Rollup>,
    pub databases: &'a dyn Databases,
}

impl<'a> Setup<'a> {
    pub fn loads(self) -> impl Iterator<Item = Entry<'a>> {
        self.loads.iter().map(move |(name, load)| Entry { name, load, setup: self })
    }

    pub fn purges(self) -> impl Iterator<Item = PurgeEntry<'a>> {
        self.purges.iter().map(move |(name, purge)| PurgeEntry { name, purge, setup: self })
    }

    pub fn rollups(self) -> impl Iterator<Item = RollupEntry<'a>> {
        self.rollups.iter().map(move |(name, rollup)| RollupEntry { name, rollup, setup: self })
    }
}
