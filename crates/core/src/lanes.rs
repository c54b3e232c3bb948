//! Runs one job on several threads.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use crate::Result;

/// More would crowd the source's connections and the memory cap.
const MOST: usize = 4;

pub fn count() -> usize {
    static COUNT: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, |n| n.get().min(MOST)));
    *COUNT
}

/// Repeats each lane's step until it returns false or any lane fails. Lane 0 is `first`, on this
/// thread. The others come from `other`, which may decline, and then the rest do that lane's share.
pub fn run<S: FnMut() -> Result<bool>>(
    mut first: impl FnMut() -> Result<bool>,
    other: impl Fn(usize) -> Option<S> + Sync,
) -> Result<()> {
    let failed = AtomicBool::new(false);
    let repeat = |step: &mut dyn FnMut() -> Result<bool>| {
        while !failed.load(Ordering::Relaxed) && step().inspect_err(|_| failed.store(true, Ordering::Relaxed))? {}
        Ok(())
    };
    thread::scope(|scope| {
        let (repeat, other) = (&repeat, &other);
        let spawn = |lane| scope.spawn(move || other(lane).map_or(Ok(()), |mut step| repeat(&mut step)));
        let threads: Vec<_> = (1..count()).map(spawn).collect();
        let own = repeat(&mut first);
        threads.into_iter().map(join).fold(own, Result::and)
    })
}

pub fn join<T>(thread: thread::ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
