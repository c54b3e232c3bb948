//! A thread that reads a purge's next batch while this one is dealt with.
//!
//! What it brings is only ever a head start. Where it fails or is out of date, the batch is read
//! again, and no row is deleted before it has been locked and found to be the same.

use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::Scope;

use oncommit_core::Key;

type Report<T> = (Vec<Key>, Option<T>);

pub struct Scout<T> {
    errands: Sender<Vec<Key>>,
    reports: Receiver<Report<T>>,
    is_out: bool,
    is_kept: bool,
}

pub struct Errands<T> {
    first: Vec<Key>,
    others: Receiver<Vec<Key>>,
    reports: Sender<Report<T>>,
}

impl<T> Errands<T> {
    pub fn run(self, read: impl Fn(&[Key]) -> Option<T>) {
        for keys in [self.first].into_iter().chain(self.others) {
            let found = read(&keys);
            self.reports.send((keys, found)).ok();
        }
    }
}

impl<T: Send> Scout<T> {
    /// `work` begins with the first errand, if there is any.
    pub fn spawn<'s>(scope: &'s Scope<'s, '_>, work: impl FnOnce(Errands<T>) + Send + 's) -> Self
    where
        T: 's,
    {
        let ((errands, others), (sender, reports)) = (mpsc::channel(), mpsc::channel());
        scope.spawn(move || others.recv().map(|first| work(Errands { first, others, reports: sender })));
        Self { errands, reports, is_out: false, is_kept: false }
    }

    pub fn send(&mut self, keys: Vec<Key>) {
        (self.is_out, self.is_kept) = (!keys.is_empty() && self.errands.send(keys).is_ok(), false);
    }

    /// The batch before its own is done, so its own is indeed the next.
    pub fn keep(&mut self) {
        self.is_kept = true;
    }

    /// Waits for it, and gives its keys and what it found unless the batch before must be tried again.
    pub fn recall(&mut self) -> Option<Report<T>> {
        std::mem::take(&mut self.is_out).then(|| self.reports.recv().ok()).flatten().filter(|_| self.is_kept)
    }
}
