//! `oncommit demo`: a small shop, a real config, and the commands that a user would type.

mod shop;

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, thread};

use clap::Parser;
use oncommit_core::{Error, Result, lanes, stop};

use self::shop::Shop;
use crate::commands::Health;
use crate::output::print;

const CONFIG: &str = include_str!("oncommit.toml");
const FILES: [&str; 5] = ["shop.db", "shop.db-wal", "shop.db-shm", "reports.duckdb", "reports.duckdb.wal"];
const ORDERS: u32 = 20_000;
const TRADES: u32 = 200;
const SALES: &str = "SELECT category, sum(quantity * l.price) AS revenue \
    FROM order_lines l JOIN products p ON p.id = product_id GROUP BY 1 ORDER BY 2 DESC";

#[derive(clap::Args)]
pub struct Arguments {
    /// Where to make the shop
    #[arg(long, default_value = "oncommit-demo")]
    dir: PathBuf,
    /// Play a fixed story, print what happened, and exit
    #[arg(long)]
    once: bool,
}

pub fn run(Arguments { dir, once }: &Arguments) -> Result<Health> {
    let config = dir.join("oncommit.toml");
    prepare(dir, &config)?;
    let mut shop = Shop::create(&dir.join(FILES[0]), ORDERS).map_err(broken)?;
    print(format_args!("A shop with {ORDERS} orders is in {}, beside its config.", dir.display()))?;
    let mut health = play(&config, &["run", "--once"])?.max(play(&config, &["query", SALES])?);
    let advice = format!("cd {} and try `oncommit status`, `oncommit query SQL` or `oncommit verify`.", dir.display());
    if *once {
        print(format_args!("\nThe shop makes {TRADES} more transactions: checkouts, shipments and cancellations."))?;
        (0..TRADES).try_for_each(|_| shop.trade()).map_err(broken)?;
        for command in [&["status"][..], &["run", "--once"], &["query", SALES], &["verify"]] {
            health = health.max(play(&config, command)?);
        }
        return print(format_args!("\nNow {advice}")).map(|()| health);
    }
    print(format_args!("\nThe shop is open until Ctrl-C. In another terminal, {advice}"))?;
    thread::scope(|scope| {
        let traffic = scope.spawn(move || {
            while stop::sleep(Duration::from_millis(50)).is_ok() {
                shop.trade().map_err(broken).inspect_err(|_| stop::request())?;
            }
            Ok(())
        });
        let health = play(&config, &["run"]);
        stop::request();
        lanes::join(traffic).and(health)
    })
}

/// Starts afresh only in a folder that the demo made, or that has none of its files.
fn prepare(dir: &Path, config: &Path) -> Result<()> {
    let is_ours = fs::read_to_string(config).is_ok_and(|text| text.lines().next() == CONFIG.lines().next());
    let files = FILES.map(|name| dir.join(name));
    if let Some(file) = files.iter().map(PathBuf::as_path).chain([config]).find(|file| file.exists() && !is_ours) {
        return Err(Error::config(format!("{} is not the demo's", file.display())).help("name a new folder with --dir"));
    }
    let cleared = files.iter().filter(|file| file.exists()).try_for_each(fs::remove_file);
    cleared.and_then(|()| fs::create_dir_all(dir)).and_then(|()| fs::write(config, CONFIG)).map_err(|error| {
        Error::refused(format!("cannot write in {}: {error}", dir.display())).help("name another folder with --dir")
    })
}

fn play(config: &Path, words: &[&str]) -> Result<Health> {
    let typed = |word: &&str| if word.contains(' ') { format!("'{word}'") } else { word.to_string() };
    print(format_args!("\n$ oncommit {}", oncommit_core::sql::join(words, " ", typed)))?;
    crate::Arguments::parse_from([&["oncommit"], words].concat()).command.run(config)
}

fn broken(error: rusqlite::Error) -> Error {
    Error::refused(format!("the demo's shop failed: {error}"))
}
