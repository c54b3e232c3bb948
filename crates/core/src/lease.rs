//! Which of several processes works on an entry.
//!
//! Each keeps a bid in the database, which lapses unless it is renewed, and all pick the same one of
//! the live bids. That only spreads the work. What makes it safe for two to overlap is that every
//! commit compares and sets the entry's position.

use std::time::Duration;

use crate::process;

/// How long a silent process keeps what it holds.
pub const LEASE: Duration = Duration::from_secs(10);
pub const RENEWAL: Duration = Duration::from_millis(1500);

/// This process's bid for the entry with this number in its config.
pub fn bid(rank: usize) -> String {
    format!("{} #{rank}", process::name())
}

/// The name of the process that wrote a bid, or anything else that starts with one.
pub fn bidder(bid: &str) -> &str {
    bid.split(' ').next().unwrap_or_default()
}

/// The process that is to do the work. Entries with successive numbers go to successive processes.
pub fn chosen<'b>(bids: impl IntoIterator<Item = &'b str>) -> Option<&'b str> {
    let parse = |bid| Some((bidder(bid), str::split_once(bid, " #")?.1.parse::<usize>().ok()?));
    let mut live: Vec<_> = bids.into_iter().filter_map(parse).filter(|(name, _)| !process::has_ended(name)).collect();
    live.sort_unstable();
    // Configs may number an entry differently, so the first's number counts.
    Some(live[live.first()?.1 % live.len()].0)
}

#[test]
fn entries_are_dealt_out_in_turn() {
    let holder = |rank: usize| chosen([&*format!("b #{rank}"), "lanes 1 2", &format!("a #{rank}")]).map(str::to_owned);
    assert_eq!([0, 1, 2].map(holder), ["a", "b", "a"].map(|name| Some(name.into())));
    assert_eq!(chosen(["b #0", "a #1"]), Some("b"));
}
