//! The request to stop, which long work checks between its steps.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, Weak};
use std::time::Duration;

use crate::lanes::locked;
use crate::{Error, Kind, Result};

static REQUESTED: AtomicBool = AtomicBool::new(false);
static SLEEPERS: (Mutex<()>, Condvar) = (Mutex::new(()), Condvar::new());

static CANCELS: Mutex<Vec<Weak<Cancel>>> = Mutex::new(Vec::new());

pub type Cancel = dyn Fn() + Send + Sync;

pub fn request() {
    let _sleepers = SLEEPERS.0.lock();
    REQUESTED.store(true, Ordering::Relaxed);
    SLEEPERS.1.notify_all();
}

/// Has `cancel` called by [`cancel_work`], for as long as what this gives is kept.
pub fn cancel_with(cancel: impl Fn() + Send + Sync + 'static) -> Arc<Cancel> {
    let cancel: Arc<Cancel> = Arc::new(cancel);
    let mut all = locked(&CANCELS);
    all.retain(|other| other.strong_count() > 0);
    all.push(Arc::downgrade(&cancel));
    cancel
}

/// Interrupts the statements that are running, which cannot check for a request themselves.
pub fn cancel_work() {
    let all = locked(&CANCELS).clone();
    all.iter().filter_map(Weak::upgrade).for_each(|cancel| cancel());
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
    let guard = locked(&SLEEPERS.0);
    drop(SLEEPERS.1.wait_timeout_while(guard, duration, |()| !requested()));
    check()
}
