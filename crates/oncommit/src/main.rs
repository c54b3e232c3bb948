//! The command line. This crate is the only one that names every engine.

mod chart;
mod commands;
mod config;
mod console;
mod database;
mod demo;
mod duty;
mod log;
mod output;
mod secrets;
mod variables;

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;

use clap::Parser;
use oncommit_core::{Address, Error, Kind, Result, progress, stop};
use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;

use crate::commands::{Command, Health};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Acts on what a database commits.
#[derive(Parser)]
#[command(version, after_help = "Try `oncommit demo`, or start with `oncommit init URL`.")]
struct Arguments {
    /// The config file
    #[arg(long, global = true, value_name = "FILE", default_value = "oncommit.toml")]
    config: PathBuf,
    /// How to write logs and errors
    #[arg(long, global = true, value_enum, default_value_t, value_name = "FORMAT")]
    log_format: log::Style,
    #[command(subcommand)]
    command: Command,
}

fn main() {
    let arguments =
        Arguments::try_parse().unwrap_or_else(|_| Arguments::parse_from(std::env::args_os().map(concealed)));
    log::start(arguments.log_format);
    let health = watch_signals().and_then(|()| arguments.command.run(&arguments.config));
    let health = health.unwrap_or_else(|error| report(&error));
    std::io::stdout().flush().ok();
    // A heartbeat's thread may still be at work, and the C libraries' exit handlers would crash it.
    signal_hook::low_level::exit(health as i32)
}

/// For a complaint that repeats what was typed.
fn concealed(argument: OsString) -> OsString {
    let url = argument.to_str().filter(|text| text.contains("://"));
    url.map(|url| Address::without_password(url).into()).unwrap_or(argument)
}

/// A URL that was typed in place of a file would be named whole.
fn without_typed_passwords(mut error: Error) -> Error {
    for typed in std::env::args_os().filter_map(|typed| typed.into_string().ok()) {
        let value = typed.split_once('=').filter(|_| typed.starts_with("--")).map_or(&*typed, |(_, value)| value);
        error.message = error.message.replace(value, &concealed(value.into()).to_string_lossy());
    }
    error
}

/// Prints an error, and says what it means for the exit code.
fn report(error: &Error) -> Health {
    let error = without_typed_passwords(error.clone());
    match log::is_json() && !output::is_diverted() {
        true => tracing::error!(help = error.help, "{}", error.message),
        false => progress::suspend(|| output::remark(format_args!("error: {error}"))),
    }
    if error.kind == Kind::Config { Health::Misconfigured } else { Health::Failed }
}

/// Cancels long statements, and in the end gives up on a driver that waits on a silent connection.
fn insist(signal: i32) {
    for _ in 0..20 {
        std::thread::sleep(std::time::Duration::from_secs(1));
        std::thread::spawn(stop::cancel_work);
    }
    signal_hook::low_level::exit(128 + signal)
}

/// The first signal asks for a clean stop. A second ends the process, which is just as safe.
fn watch_signals() -> Result<()> {
    // With SIGXFSZ caught, a limit on file size fails the write as a full disk does.
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGXFSZ]).map_err(|error| Error::refused(error.to_string()))?;
    std::thread::spawn(move || {
        for signal in signals.forever().filter(|signal| *signal != SIGXFSZ) {
            if stop::requested() {
                signal_hook::low_level::exit(128 + signal);
            }
            stop::request();
            std::thread::spawn(move || insist(signal));
        }
    });
    Ok(())
}
