//! Log lines, on standard error and clear of the progress bars.

use std::io::{self, IsTerminal, Write};

use oncommit_core::progress;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::prelude::*;

struct AboveBars;

impl Write for AboveBars {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        progress::suspend(|| io::stderr().write_all(line)).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn start() {
    let clock: fn(&mut Writer) -> std::fmt::Result = match io::stderr().is_terminal() {
        true => |line| write!(line, "{}", jiff::ZonedDateTime::now().strftime("%T")),
        false => |line| write!(line, "{:.3}", jiff::Timestamp::now()),
    };
    let lines = tracing_subscriber::fmt().with_writer(|| AboveBars).log_internal_errors(false);
    let ours = Targets::new().with_target("oncommit", LevelFilter::INFO);
    lines.with_timer(clock).with_target(false).finish().with(ours).init();
}
