//! The request to stop, which long work checks between its steps.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use crate::{Error, Kind, Result};

static REQUESTED: AtomicBool = AtomicBool::new(false);
static SLEEPERS: (Mutex<()>, Condvar) = (Mutex::new(()), Condvar::new());

pub fn request() {
    let _sleepers = SLEEPERS.0.lock();
    REQUESTED.store(true, Ordering::Relaxed);
    SLEEPERS.1.notify_all();
}

pub fn requested() -> bool {
    REQUESTED.load(Ordering::Relaxed)
}

pub fn check() -> Result<()> {
    if requested() {
        return Err(Error::new(Kind::Interrupted, "stopped on request, before the work was done"));
    }
    Ok(())
}

/// Sleeps, unless we are asked to stop first.
pub fn sleep(duration: Duration) -> Result<()> {
    let guard = SLEEPERS.0.lock().unwrap_or_else(PoisonError::into_inner);
    drop(SLEEPERS.1.wait_timeout_while(guard, duration, |()| !requested()));
    check()
}
