//! Throwaway servers, a driver for the binary, and an oracle that shares no code with it.

mod browser;
mod clickhouse;
mod client;
mod daemon;
mod database;
mod nats;
mod oracle;
mod process;
mod proxy;
mod receiver;
mod rig;
mod s3;
mod samples;
mod server;
mod services;
mod writes;

use std::fmt::Debug;
use std::time::{Duration, Instant};

pub use browser::{Browser, ENTER, TAB};
pub use clickhouse::ClickHouse;
pub use client::{Client, Engine};
pub use daemon::Daemon;
pub use database::Database;
pub use nats::Nats;
pub use process::{Output, Running};
pub use proxy::Proxy;
pub use receiver::{Receiver, Request};
pub use rig::Rig;
pub use s3::S3;
pub use samples::{Series, fill, read_m3, read_sample};
pub use server::Server;
pub use services::{Cups, Smtp, pdf_text, pgbouncer};
pub use writes::{random_writes, while_writing};

/// Long enough for a loaded machine. No test that passes waits for it.
const DEADLINE: Duration = Duration::from_secs(120);

/// It keeps no connection, and uses no proxy.
pub fn http() -> &'static reqwest::blocking::Client {
    static CLIENT: std::sync::OnceLock<reqwest::blocking::Client> = std::sync::OnceLock::new();
    let builder = || reqwest::blocking::Client::builder().no_proxy().pool_max_idle_per_host(0).timeout(DEADLINE);
    CLIENT.get_or_init(|| builder().build().unwrap())
}

/// Waits until `look` gives what is wanted.
#[track_caller]
pub fn eventually<T: PartialEq<U> + Debug, U: Debug>(wanted: U, mut look: impl FnMut() -> T) {
    let start = Instant::now();
    loop {
        let seen = look();
        if seen == wanted {
            return;
        }
        assert!(start.elapsed() < DEADLINE, "waited for {wanted:?}, and still see {seen:?}");
        std::thread::sleep((start.elapsed() / 10).clamp(Duration::from_millis(10), Duration::from_millis(500)));
    }
}

/// Runs a function of a [`Rig`] as one test for each of the setups, or groups of setups, named.
#[macro_export]
macro_rules! on {
    ($test:ident: $($setup:ident),+) => {
        mod $test {
            $($crate::on!(@$setup $test);)+
        }
    };
    (@every_capture $test:ident) => { $crate::on!(@each $test: exact_captures, polls); };
    (@exact_captures $test:ident) => { $crate::on!(@each $test: postgres, mysql, sqlite_triggers); };
    (@servers $test:ident) => { $crate::on!(@each $test: postgres, mysql); };
    (@postgres $test:ident) => { $crate::on!(@each $test: postgres_triggers, postgres_log); };
    (@mysql $test:ident) => { $crate::on!(@each $test: mysql_triggers, mysql_log); };
    (@triggers $test:ident) => { $crate::on!(@each $test: postgres_triggers, mysql_triggers, sqlite_triggers); };
    (@polls $test:ident) => { $crate::on!(@each $test: postgres_poll, mysql_poll, sqlite_poll); };
    (@clickhouse $test:ident) => { $crate::on!(@each $test: postgres_log_into_clickhouse, mysql_triggers_into_clickhouse); };
    (@other_targets $test:ident) => {
        $crate::on!(@each $test: postgres_triggers_into_mysql, postgres_log_into_postgres, mysql_log_into_postgres,
            mysql_triggers_into_mysql, clickhouse);
    };
    (@each $test:ident: $($setup:ident),+) => { $($crate::on!(@$setup $test);)+ };
    (@$setup:ident $test:ident) => {
        #[test]
        fn $setup() {
            super::$test($crate::Rig::new(env!("CARGO_BIN_EXE_oncommit"), stringify!($setup)));
        }
    };
}
