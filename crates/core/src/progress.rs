//! Shows long work as a bar on a terminal, and as a log line now and then elsewhere.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};

const SECONDS_BETWEEN_LINES: u64 = 5;

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Takes the bars off the screen while something else writes to it.
pub fn suspend<T>(write: impl FnOnce() -> T) -> T {
    BARS.suspend(write)
}

pub struct Progress {
    bar: ProgressBar,
    lines: AtomicU64,
}

impl Progress {
    /// `expected_rows` is 0 where there is no estimate.
    pub fn new(label: String, expected_rows: u64) -> Self {
        let style = ProgressStyle::with_template(match expected_rows {
            0 => "{msg} {spinner} {human_pos} rows",
            _ => "{msg} {wide_bar} {human_pos} of about {human_len} rows, {eta} left",
        });
        let bar = ProgressBar::new(expected_rows)
            .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
            .with_finish(ProgressFinish::AndClear);
        let bar = BARS.add(bar);
        bar.set_message(label);
        Self { bar, lines: AtomicU64::new(0) }
    }

    pub fn add(&self, rows: usize) {
        self.bar.update(|state| {
            state.set_pos(state.pos() + rows as u64);
            state.set_len(state.len().unwrap_or_default().max(state.pos()));
        });
        let due = self.bar.elapsed().as_secs() / SECONDS_BETWEEN_LINES;
        if BARS.is_hidden() && self.lines.fetch_max(due, Ordering::Relaxed) < due {
            tracing::info!("{}: {} rows so far", self.bar.message(), self.rows());
        }
    }

    pub fn rows(&self) -> u64 {
        self.bar.position()
    }
}
