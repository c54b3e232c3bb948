//! `oncommit demo`: a small shop, a real config, and the commands that a user would type.

mod folder;
mod shop;

use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use clap::Parser;
use oncommit_core::{Error, Result, lanes, stop};

use self::shop::Shop;
use crate::commands::Health;
use crate::output::print;

const TOTAL: &str = "SELECT count(*) AS orders, count(_purged_at) AS purged FROM orders";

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
    let sql_url = folder::prepare(dir)?;
    let (mut shop, orders) = Shop::create(dir).map_err(broken)?;
    print(format_args!("A shop with {orders} orders from two years is in {}, beside its config.", dir.display()))?;
    let health = tell_story(dir, &mut shop)?;
    print(format_args!("\nIn {} there are now:", dir.display()))?;
    folder::results(dir).iter().try_for_each(|(file, what)| print(format_args!("  {file:<52} {what}")))?;
    let open = if *once { "oncommit run                # opens the console, and the port for:\n  " } else { "" };
    print(format_args!(
        "\n{}, try:\n  cd {}\n  oncommit report sales --per quarter --measure revenue\n  oncommit conflicts list\n  {open}psql {sql_url}",
        if *once { "Next" } else { "The shop is open until Ctrl-C. In another terminal" },
        dir.display(),
    ))?;
    if *once {
        return Ok(health);
    }
    thread::scope(|scope| {
        let traffic = scope.spawn(move || {
            while stop::sleep(Duration::from_millis(250)).is_ok() {
                shop.trade().map_err(broken).inspect_err(|_| stop::request())?;
            }
            Ok(())
        });
        let health = play(dir, &["run"]);
        stop::request();
        lanes::join(traffic).and(health)
    })
}

fn tell_story(dir: &Path, shop: &mut Shop) -> Result<Health> {
    let chart = dir.join(folder::CHART).display().to_string();
    let scene = |words: &str, commands: &[&[&str]]| {
        print(format_args!("\n{words}"))?;
        commands.iter().try_fold(Health::Good, |worst, command| Ok::<_, Error>(worst.max(play(dir, command)?)))
    };
    let loaded = scene(
        "LOAD. Its tables go to a warehouse, which keeps their figures and can forecast them.",
        &[
            &["run", "--once"],
            &["forecast", "sales", "--measure", "revenue", "--per", "month", "--ahead", "3", "--chart", &chart],
        ],
    )?;
    let purged = scene(
        "Orders older than a year leave the shop for an archive. The warehouse keeps them.",
        &[&["purge", "old_orders", "--execute"], &["query", TOTAL]],
    )?;
    shop.sell_wholesale().map_err(broken)?;
    let reacted = scene(
        "REACT. A café buys so much that the espresso runs low. The buyer gets an email, and the café an invoice.",
        &[&["run", "reorder", "invoice", "--once"]],
    )?;
    shop.disagree().map_err(broken)?;
    let synced = scene(
        "SYNC. The shop and billing both change one customer's address. The shop has the last word, and the other is kept.",
        &[&["run", "--once"], &["conflicts", "list"]],
    )?;
    Ok(loaded.max(purged).max(reacted).max(synced).max(scene("Every value can be checked.", &[&["verify"]])?))
}

fn play(dir: &Path, words: &[&str]) -> Result<Health> {
    let typed = |word: &&str| if word.contains(' ') { format!("'{word}'") } else { word.to_string() };
    print(format_args!("\n$ oncommit {}", oncommit_core::sql::join(words, " ", typed)))?;
    let arguments = crate::Arguments::try_parse_from([&["oncommit"], words].concat());
    arguments.map_err(|error| Error::config(error.to_string()))?.command.run(&dir.join(folder::CONFIG))
}

fn broken(error: rusqlite::Error) -> Error {
    Error::refused(format!("the demo's shop failed: {error}"))
}
