//! Runs one job on several threads.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread;

use crate::{Error, Result, Rows, Sink};

/// More would crowd the source's connections and the memory cap.
const MOST: usize = 4;
/// A warehouse works in bursts, and the reading should go on through them.
const BATCHES_AHEAD: usize = 8;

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
        let mut goes_on = true;
        while goes_on && !failed.load(Ordering::Relaxed) {
            goes_on = step().inspect_err(|_| failed.store(true, Ordering::Relaxed))?;
        }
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

/// Reads on this thread while other lanes feed `sink`, for a source that gives one stream.
pub fn pipe(read: impl FnOnce(&mut Rows) -> Result<()>, sink: &Sink) -> Result<()> {
    let (sender, receiver) = mpsc::sync_channel(BATCHES_AHEAD);
    // The last lane to end drops the receiver, which ends the reading.
    let receiver = Arc::new(Mutex::new(receiver));
    thread::scope(|scope| {
        let spawn = |lane| {
            let receiver = receiver.clone();
            let next = move || receiver.lock().ok()?.recv().ok();
            scope.spawn(move || std::iter::from_fn(next).try_for_each(|rows| sink(lane, rows)))
        };
        let threads: Vec<_> = (0..count()).map(spawn).collect();
        drop(receiver);
        let read = read(&mut |rows| sender.send(rows).map_err(|_| Error::refused("no lane is left to take rows")));
        drop(sender);
        threads.into_iter().map(join).fold(Ok(()), Result::and).and(read)
    })
}

pub fn join<T>(thread: thread::ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
