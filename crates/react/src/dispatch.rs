//! Sends parcels, many at once, but in order within a lane.

use std::collections::HashMap;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use oncommit_core::lanes::locked;
use oncommit_core::sql::join;
use oncommit_core::{Error, Result, stop};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Semaphore;

use crate::ReactionEntry;
use crate::courier::{Couriers, Failure};
use crate::parcel::Parcel;

const LONGEST_BACKOFF: Duration = Duration::from_secs(3600);

pub struct Landing {
    pub seq: i64,
    pub outcome: Outcome,
}

pub enum Outcome {
    Delivered,
    /// It was not tried.
    Unsent,
    /// With no `again_in`, it is dead.
    Failed {
        done: i64,
        failed: i64,
        reason: String,
        again_in: Option<Duration>,
    },
}

/// The right to start sending, for as long as the lease is known to hold. Once lapsed it stays so,
/// or a later message could overtake one that was turned back.
pub struct Permit(Mutex<Option<Instant>>);

impl Permit {
    pub fn until(end: Instant) -> Arc<Self> {
        Arc::new(Self(Mutex::new(Some(end))))
    }

    pub fn holds(&self) -> bool {
        !stop::requested() && locked(&self.0).is_some_and(|end| Instant::now() < end)
    }

    pub fn extend(&self, to: Instant) {
        let mut end = locked(&self.0);
        *end = end.filter(|end| Instant::now() < *end).map(|_| to);
    }

    pub fn revoke(&self) {
        *locked(&self.0) = None;
    }
}

struct Shared {
    couriers: Couriers,
    seats: Semaphore,
    /// With how many are worth waking the worker for.
    landed: Mutex<(Vec<Landing>, usize)>,
    enough: Condvar,
}

pub struct Dispatcher {
    /// None only while it is dropped.
    shared: Option<Arc<Shared>>,
    /// By lane, a latch that closes when its latest message has been tried.
    latest: HashMap<u16, Arc<Semaphore>>,
    runtime: Runtime,
}

impl Dispatcher {
    pub fn new(entry: ReactionEntry) -> Result<Self> {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = runtime.map_err(|error| Error::unavailable(error.to_string()))?;
        let couriers = runtime.block_on(async { Couriers::new(entry) })?;
        let seats = Semaphore::new(entry.reaction.concurrency);
        let shared = Arc::new(Shared { couriers, seats, landed: Mutex::default(), enough: Condvar::new() });
        Ok(Self { shared: Some(shared), latest: HashMap::new(), runtime })
    }

    /// What would stop every email.
    pub fn probe(&self) -> Result<()> {
        self.shared.iter().try_for_each(|shared| self.runtime.block_on(shared.couriers.probe()))
    }

    pub fn send(&mut self, parcel: Parcel, lanes: &[u16], not_before: Option<Instant>, permit: Arc<Permit>) {
        let (Some(shared), tried) = (self.shared.clone(), Arc::new(Semaphore::new(0))) else { return };
        let earlier: Vec<_> = lanes.iter().filter_map(|lane| self.latest.insert(*lane, tried.clone())).collect();
        self.runtime.spawn(async move {
            for latch in earlier {
                latch.acquire().await.ok();
            }
            if let Some(turn) = not_before {
                tokio::time::sleep_until(turn.into()).await;
            }
            let seat = shared.seats.acquire().await;
            let outcome =
                if permit.holds() { Box::pin(deliver(&shared.couriers, &parcel)).await } else { Outcome::Unsent };
            drop(seat);
            tried.close();
            let mut landed = locked(&shared.landed);
            landed.0.push(Landing { seq: parcel.seq, outcome });
            if landed.0.len() == landed.1 {
                shared.enough.notify_one();
            }
        });
    }

    /// Waits until so many have landed, or that long, and gives those that have.
    pub fn collect(&self, enough: usize, longest: Duration) -> Vec<Landing> {
        let Some(shared) = &self.shared else { return Vec::new() };
        let mut landed = locked(&shared.landed);
        landed.1 = enough;
        let waited = shared.enough.wait_timeout_while(landed, longest, |landed| landed.0.len() < enough);
        std::mem::take(&mut waited.unwrap_or_else(PoisonError::into_inner).0.0)
    }
}

impl Drop for Dispatcher {
    /// The mail connections say goodbye on the runtime.
    fn drop(&mut self) {
        let _within = self.runtime.enter();
        self.shared = None;
    }
}

async fn deliver(couriers: &Couriers, parcel: &Parcel) -> Outcome {
    let results = join_all(parcel.tasks.iter().map(async |(_, task)| match task {
        Ok(task) => couriers.perform(task, parcel).await,
        Err(error) => Err(Failure::lasting(error.one_line())),
    }));
    let (mut done, mut failed, mut failures) = (parcel.done, parcel.failed, Vec::new());
    for ((action, _), result) in parcel.tasks.iter().zip(results.await) {
        match result {
            Ok(()) => done |= action.bit(),
            Err(failure) => {
                failed |= if failure.is_lasting { action.bit() } else { 0 };
                failures.push((action.name(), failure));
            }
        }
    }
    if failures.is_empty() && failed == 0 {
        return Outcome::Delivered;
    }
    // What failed for good on an earlier try is not tried again, but its reason is still wanted.
    let now = failures.iter().map(|(action, failure)| format!("{action}: {:.500}", failure.reason.replace('\n', " ")));
    let reason = join(parcel.earlier.iter().cloned().chain(now), "\n", |line| line);
    let backoff = (Duration::from_secs(1) * (1 << parcel.tries.min(12))).min(LONGEST_BACKOFF);
    let backoff = backoff.mul_f64(0.5 + fastrand::f64() / 2.0);
    let left = parcel.deadline.checked_duration_since(Instant::now());
    let asked = failures.iter().filter(|(_, it)| !it.is_lasting).map(|(_, failure)| failure.retry_after).max();
    Outcome::Failed {
        done,
        failed,
        reason,
        again_in: left.zip(asked).map(|(left, asked)| backoff.min(left).max(asked)),
    }
}
