//! Proves that a source and a warehouse share one past.
//!
//! Before each warehouse commit the source is given a fresh token, and keeps the one before. The
//! warehouse commits the token with the batch, and the source then forgets the older. So at any
//! moment, crash or not, the warehouse's token is one of the source's two. A backup of either
//! side, once restored, holds a token that the other has left behind.

use serde::{Deserialize, Serialize};

use crate::sql::{literal, optional};
use crate::{Connection, Continuity, Error, FORMAT, Result, check_format};

/// A feed's own `place`, with the proof of whose it is.
#[derive(Serialize, Deserialize)]
pub struct Position {
    /// Changes when the capture is installed anew.
    epoch: String,
    pub token: String,
    pub place: String,
}

impl Position {
    pub fn parse(position: &str) -> Option<Self> {
        serde_json::from_str(position).ok()
    }
}

/// The one-row table in the source that holds the tokens.
pub struct Tokens {
    table: String,
    epoch: Option<String>,
    /// The source's newest token when the batch began.
    newest: Option<String>,
    /// The warehouse's token when the batch began.
    committed: Option<String>,
}

impl Tokens {
    pub fn new(table: String) -> Self {
        Self { table, epoch: None, newest: None, committed: None }
    }

    /// `options` ends the CREATE TABLE. Its row comes with the first seal.
    pub fn create(&self, options: &str) -> String {
        let (table, token) = (&self.table, "varchar(16)");
        format!(
            "CREATE TABLE {table} (format int PRIMARY KEY, epoch {token}, token {token}, previous {token}){options}"
        )
    }

    /// Gives the place to go on from, where the past is intact.
    pub fn resume(
        &mut self,
        source: &dyn Connection,
        installed: bool,
        position: Option<&str>,
    ) -> Result<(Continuity, Option<String>)> {
        (self.epoch, self.newest, self.committed) = (None, None, None);
        let gap = (Continuity::Gap("its capture was removed from the source".into()), None);
        if !installed {
            return Ok(gap);
        }
        let select = format!("SELECT format, epoch, token, previous FROM {}", self.table);
        let Some(row) = source.select(&select)?.pop() else { return Ok(gap) };
        check_format(row.int(0))?;
        self.epoch = row.optional(1).map(str::to_owned);
        self.newest = row.optional(2).map(str::to_owned);
        let Some(position) = position.and_then(Position::parse).filter(|position| position.epoch == row.text(1)) else {
            return Ok(gap);
        };
        if ![row.text(2), row.text(3)].contains(&position.token.as_str()) {
            return Ok((Continuity::Diverged, None));
        }
        self.committed = Some(position.token);
        Ok((Continuity::Intact, Some(position.place)))
    }

    /// The warehouse's token, where the past is intact.
    pub fn committed(&self) -> Option<&str> {
        self.committed.as_deref()
    }

    pub fn seal(&mut self, source: &dyn Connection, place: String) -> Result<String> {
        let fresh = || format!("{:016x}", fastrand::u64(..));
        let position = Position { epoch: self.epoch.clone().unwrap_or_else(fresh), token: fresh(), place };
        let (table, epoch, token) = (&self.table, literal(&position.epoch), literal(&position.token));
        let mut changed = source.execute(&format!(
            "UPDATE {table} SET epoch = {epoch}, token = {token}, previous = {} WHERE coalesce(token, '') = {}",
            optional(self.committed.as_deref()),
            literal(self.newest.as_deref().unwrap_or_default()),
        ))?;
        if changed == 0 && source.select(&format!("SELECT 1 FROM {table}"))?.is_empty() {
            changed = source.execute(&format!("INSERT INTO {table} VALUES ({FORMAT}, {epoch}, {token}, NULL)"))?;
        }
        if changed != 1 {
            return Err(Error::busy("another process loaded these changes first"));
        }
        serde_json::to_string(&position).map_err(|error| Error::refused(error.to_string()))
    }

    /// The statement that forgets the older token. It changes no row if `position` is no longer
    /// the newest, and then the changes before it must be left alone.
    pub fn acknowledge(&self, position: &Position) -> String {
        format!("UPDATE {} SET previous = NULL WHERE token = {}", self.table, literal(&position.token))
    }
}
