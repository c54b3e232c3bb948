//! The JSON API. A route is a command line: it is parsed and run as one, and its output is the answer.

use std::time::Duration;

use clap::Parser;
use hyper::{Method, StatusCode};
use oncommit_core::{Error, Result};
use oncommit_react::deliveries::Delivery;
use percent_encoding::percent_decode_str;
use serde_json::json;

use super::http::Reply;
use super::{Server, outline};
use crate::commands::{Command, Health, status};
use crate::output;

/// A page shows what is known after this long, and hears the rest at its next look.
const GLANCE: Duration = Duration::from_millis(300);

/// The method and path, the command that `*` is the argument of, and the options that the URL may give.
const ROUTES: [(&str, &str, &str); 19] = [
    ("GET check", "check", ""),
    ("GET loads/*/tables", "status --tables", ""),
    ("GET rollups/*/report", "report", "per measure group from to window"),
    ("GET rollups/*/forecast", "forecast", "per measure group from ahead level backtest"),
    ("GET purges/*/dry-run", "purge", ""),
    ("GET purges/*/batches", "purge --batches", ""),
    ("GET deliveries", "deliveries list", "state limit"),
    ("GET reactions/*/deliveries", "deliveries list", "state limit"),
    ("GET deliveries/*", "deliveries show", ""),
    ("GET deliveries/*/document", "deliveries show --document", ""),
    ("POST deliveries/*/retry", "deliveries retry", "rerender"),
    ("POST deliveries/*/discard", "deliveries discard", ""),
    ("POST reactions/*/retry", "deliveries retry", "state rerender"),
    ("GET conflicts", "conflicts list", "all limit"),
    ("GET topics/*/conflicts", "conflicts list", "all limit"),
    ("GET conflicts/*", "conflicts show", ""),
    ("POST conflicts/*/resolve", "conflicts resolve", "keep"),
    ("POST entries/*/pause", "pause", ""),
    ("POST entries/*/resume", "resume", ""),
];

/// The options that take no value.
const FLAGS: [&str; 3] = ["all", "backtest", "rerender"];

pub fn not_found() -> Reply {
    Reply::refusal(StatusCode::NOT_FOUND, "there is nothing here for this method")
}

pub fn answer(server: &Server, method: &Method, path: &str, query: &str) -> Reply {
    let asked = format!("{method} {path}");
    match asked.as_str() {
        "GET outline" => return Reply::json(&outline::of(server.config)),
        "GET status" => {
            return Reply::new(Reply::JSON, output::divert(|| status::print_live(&server.monitor.read(GLANCE))).1);
        }
        _ => {}
    }
    let found = ROUTES.iter().find_map(|route| match route.0.split_once('*') {
        Some((before, after)) => {
            Some((route, Some(asked.strip_prefix(before)?.strip_suffix(after).filter(|it| !it.contains('/'))?)))
        }
        None => (route.0 == asked).then_some((route, None)),
    });
    let Some(((_, words, options), argument)) = found else { return not_found() };
    // The commands would take a reaction's name for all of its deliveries.
    if path.starts_with("deliveries/")
        && argument.is_some_and(|id| Delivery::parse_id(id).is_none() || server.config.reaction(id).is_ok())
    {
        return not_found();
    }
    let run = || {
        let command = parse(words, options, query, argument, *method == Method::GET)?;
        let _seat =
            server.seats.take(Duration::from_secs(20)).ok_or_else(|| Error::busy("the console is busy: try again"))?;
        let (health, printed, remarks) = output::divert(|| command.run_with(server.config));
        if *method == Method::POST {
            server.monitor.forget();
        }
        Ok::<_, Error>(match health? {
            Health::Failed | Health::Misconfigured if !remarks.is_empty() => Error::refused(remarks.join("\n")).into(),
            _ if *method == Method::POST => {
                Reply::json(&json!({ "message": String::from_utf8_lossy(&printed).trim() }))
            }
            _ => Reply::new(if words.ends_with("--document") { "application/pdf" } else { Reply::JSON }, printed),
        })
    };
    run().unwrap_or_else(Reply::from)
}

fn parse(words: &str, options: &str, query: &str, argument: Option<&str>, lists: bool) -> Result<Command> {
    let mut line: Vec<_> = ["oncommit"].into_iter().chain(words.split(' ')).map(String::from).collect();
    for (name, value) in form_urlencoded::parse(query.as_bytes()) {
        if !options.split_whitespace().any(|option| option == name) {
            return Err(Error::config(format!("there is no option {name:?}")).help(format!("this takes [{options}]")));
        }
        line.extend(match (FLAGS.contains(&&*name), &*value) {
            (true, "" | "true") => Some(format!("--{name}")),
            (true, "false") => None,
            _ => Some(format!("--{name}={value}")),
        });
    }
    line.extend(lists.then(|| "--format=json".into()));
    line.extend(argument.into_iter().flat_map(|it| ["--".into(), percent_decode_str(it).decode_utf8_lossy().into()]));
    let explain = |error: clap::Error| {
        let text = error.to_string();
        Error::config(text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: "))
    };
    crate::Arguments::try_parse_from(line).map(|arguments| arguments.command).map_err(explain)
}
