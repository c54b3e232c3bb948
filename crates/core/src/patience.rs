//! Which errors a worker outlasts, and how long it waits between tries.

use std::time::{Duration, Instant};

use crate::{Error, Kind, Result, Until, stop};

pub struct Patience<'a> {
    entry: &'a str,
    until: Until,
    has_worked: bool,
    has_answered: bool,
    /// Since when it has been failing, and what was last logged.
    trouble: Option<(Instant, String)>,
}

impl<'a> Patience<'a> {
    /// How long a single pass outlasts a lock or a lost connection.
    pub const OF_A_PASS: Duration = Duration::from_secs(20);

    pub fn new(entry: &'a str, until: Until) -> Self {
        Self { entry, until, has_worked: false, has_answered: false, trouble: None }
    }

    pub fn has_worked(&mut self) {
        (self.has_worked, self.trouble) = (true, None);
    }

    /// Waits, or gives the error back. Before anything has worked, a refusal is likely a mistake in
    /// the setup, and to a single pass so is a server that does not answer.
    pub fn outlast(&mut self, error: Error) -> Result<()> {
        // A server that cut us off has answered, so the URL is right.
        self.has_answered |= error.kind == Kind::Lost;
        let (since, told) = self.trouble.get_or_insert_with(|| (Instant::now(), String::new()));
        let goes_on = match (self.until, &error.kind) {
            (_, Kind::Interrupted) => false,
            (Until::Stopped, _) => self.has_worked || error.is_passing(),
            (Until::CaughtUp, Kind::Unavailable) if !self.has_worked && !self.has_answered => false,
            (Until::CaughtUp, _) => error.is_passing() && since.elapsed() < Self::OF_A_PASS,
        };
        if !goes_on {
            return Err(error);
        }
        if *told != error.one_line() {
            *told = error.one_line();
            tracing::warn!("{}: will try again: {told}", self.entry);
        }
        let longest = Duration::from_millis(if error.kind == Kind::Busy { 500 } else { 5000 });
        let delay = since.elapsed().clamp(Duration::from_millis(100), longest);
        stop::sleep(delay.mul_f64(0.5 + fastrand::f64() / 2.0)).ok();
        Ok(())
    }
}
