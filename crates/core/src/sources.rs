//! What an entry of any kind needs from the rest of the config.

use crate::{Error, Result, Source};

pub trait Sources: Sync {
    /// Opens what `[databases]` names.
    fn source(&self, name: &str) -> Result<Box<dyn Source>>;

    /// Adds to an error the line of the config that has this key.
    fn point(&self, key: &[&str], error: Error) -> Error;
}
