//! Takes a queue out of its source, and loses no message in doing so unless forced.

use std::time::Duration;

use oncommit_core::*;

use super::{Mode, Queue};

impl Queue<'_> {
    /// Gives the number of objects removed. Workers leave first, or they would install it again.
    pub fn uninstall(&self, force: bool) -> Result<usize> {
        let installed = self.source.installed()?;
        let objects = install::steps(self.entry, &[], &installed).len();
        if self.creation(&installed)?.is_empty() && self.has_run()? {
            let head = self.head()?;
            self.refuse_backlog(force)?;
            self.set_mode(Mode::Dismissed)?;
            while self.is_attended()? {
                stop::sleep(Duration::from_millis(100))?;
            }
            // A write may have come since, and only without the triggers can none follow.
            let emptied = self.hook(None, || Ok(())).and_then(|()| self.refuse_backlog(force));
            emptied.inspect_err(|_| drop(self.set_mode(head.mode)))?;
            self.forget_proof(head.epoch);
        }
        install::remove(self.source, self.entry).map(|_| objects)
    }

    fn refuse_backlog(&self, force: bool) -> Result<()> {
        match self.count("1 = 1")?.0 {
            messages @ 1.. if !force => {
                Err(Error::refused(format!("its queue still holds {}", count(messages, "message")))
                    .help("`oncommit run --once` delivers what it can, and --force goes ahead without"))
            }
            _ => Ok(()),
        }
    }
}
