//! Tables of figures by day, week, month, quarter and year, which commit with the rows that they sum.
//!
//! A batch finds the days that its changed keys reach through the rollup's joins, before it applies
//! them and after. It then works those periods out again from the rows, so nothing is ever added
//! twice or subtracted. A rollup that has missed any batch of any load is rebuilt whole.

mod calendar;
mod config;
mod figures;
mod inspect;
mod query;
mod refresh;
mod state;
mod statements;

pub use calendar::{Calendar, Grain};
pub use config::{Rollup, RollupEntry};
pub use figures::{Figures, Selection, Series, figures};
pub use inspect::{check, plan, repair, set_paused, status, verify};

pub(crate) use refresh::{Refresh, Touch, note_failure};
pub(crate) use state::tables;
