//! Log lines, on standard error and clear of the progress bars.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use oncommit_core::progress;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::prelude::*;

static IS_JSON: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Style {
    #[default]
    Text,
    /// An object on each line
    Json,
}

struct AboveBars;

impl Write for AboveBars {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        progress::suspend(|| io::stderr().write_all(line)).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn is_json() -> bool {
    IS_JSON.load(Ordering::Relaxed)
}

pub fn start(style: Style) {
    IS_JSON.store(style == Style::Json, Ordering::Relaxed);
    let clock: fn(&mut Writer) -> std::fmt::Result = match io::stderr().is_terminal() && !is_json() {
        true => |line| write!(line, "{}", jiff::ZonedDateTime::now().strftime("%T")),
        false => |line| write!(line, "{:.3}", jiff::Timestamp::now()),
    };
    let lines = tracing_subscriber::fmt()
        .with_writer(|| AboveBars)
        .log_internal_errors(false)
        .with_timer(clock)
        .with_target(false);
    let ours = Targets::new().with_target("oncommit", LevelFilter::INFO);
    match style {
        Style::Text => lines.finish().with(ours).init(),
        Style::Json => lines.json().flatten_event(true).finish().with(ours).init(),
    }
}
