//! The console, in Chromium.

use oncommit_testkit::{Browser, ENTER, Receiver, Rig, TAB, eventually};
use serde_json::json;

use crate::api::{BY_LINK, Console, ORDERS, PURGE, ROLLUP, WITH_PASSWORD, add_orders, link};
use crate::reactions::{TABLE, section};
use crate::services::{BOTH, Services};

const MARKUP: &str = "<img src=x id=evil>";

/// Each page by its link, and words that it must come to show. None may be wider than a phone.
fn tour(browser: &Browser, state: &str, pages: &[(&str, &str)]) {
    for (page, words) in pages {
        browser.set_width(1360);
        browser.click(page);
        browser.shows(words);
        browser.photograph(&format!("{state}-{page}"));
        browser.set_width(380);
        eventually(json!(380), || browser.run("return Math.max(380, document.documentElement.scrollWidth)"));
    }
    browser.set_width(1360);
    assert_sound(browser);
}

fn assert_sound(browser: &Browser) {
    assert_eq!(json!(browser.errors()), json!([]));
    assert_eq!(browser.run("return document.querySelector('#evil')"), json!(null));
    let foreign =
        "return performance.getEntriesByType('resource').filter((it) => !it.name.startsWith(location.origin))";
    assert_eq!(browser.run(foreign), json!([]));
}

fn shop() -> Rig {
    let rig = crate::rig("sqlite_triggers");
    rig.sql(&format!("{TABLE}; {ORDERS}"));
    rig
}

#[test]
fn one_signs_in_by_keyboard_and_watches_changes_arrive() {
    let rig = shop();
    rig.configure(&[ROLLUP, PURGE, WITH_PASSWORD].concat());
    rig.load();
    let console = Console::open(&rig);
    let browser = Browser::open(&console.url);
    browser.shows("Sign in to oncommit");
    browser.press(&format!("guess{ENTER}"));
    browser.shows("That is not the password");
    browser.photograph("door");
    browser.press(&format!("{}sesame{ENTER}", "\u{e003}".repeat(5)));
    browser.shows("All is well");
    let empty = [
        ("Rollups", "No figures"),
        ("Purges", "Nothing purged"),
        ("Deliveries", "No reactions"),
        ("Conflicts", "No topics"),
    ];
    tour(&browser, "empty", &empty);
    browser.click("Loads");
    browser.shows("Handled 0 ");
    browser.click("Pause");
    browser.shows("paused Resume");
    add_orders(&rig);
    browser.shows("Backlog 400 ");
    browser.run("document.querySelector('h1').closest('main').focus()");
    browser.press(&format!("{TAB}{ENTER}"));
    browser.shows("Handled 400 ");
    rig.sql(&format!("CREATE TABLE \"{MARKUP}\" (id int PRIMARY KEY)"));
    browser.shows(&format!("{MARKUP} following"));
    browser.click("Purges");
    browser.click("See what would go");
    browser.shows("o 400 would go");
    browser.photograph("dry-run");
    rig.oncommit("purge old --execute").exits(0);
    browser.click("Dark");
    tour(
        &browser,
        "busy",
        &[
            ("Purges", "400 rows in"),
            ("Rollups", "Dashed: the forecast"),
            ("Loads", MARKUP),
            ("Overview", "All is well"),
        ],
    );
    browser.click("Sign out");
    browser.shows("Sign in to oncommit");
}

#[test]
fn a_dead_delivery_is_previewed_and_retried() {
    let (rig, receiver) =
        (shop(), Receiver::answering(|_, before| if before == 0 { "503 Down" } else { "200 OK" }.into()));
    let email = "email = { to = 'a@example.com', subject = 'About {{ row.v }}', html = '<h1>Hello</h1>{{ row.v }}' }";
    let mail = "[mail]\nurl = 'file:out'\nfrom = 'shop@example.com'\n";
    rig.configure_alone(&[&section(&receiver.url(), &format!("retry_for = '0s'\n{email}")), mail, BY_LINK].concat());
    rig.load();
    let console = Console::open(&rig);
    let browser = Browser::open(&console.url);
    browser.shows("Open the link");
    browser.go(&link(&rig));
    tour(&browser, "none", &[("Loads", "No loads"), ("Deliveries", "Nothing is waiting")]);
    rig.write("out", "in the way");
    rig.sql(&format!("INSERT INTO t VALUES (1, 9007199254740993, '{MARKUP}')"));
    tour(&browser, "dead", &[("Overview", "1 stuck"), ("Deliveries", "503"), ("r #1", &format!("About {MARKUP}"))]);
    browser.shows("9007199254740993");
    std::fs::remove_file(rig.folder().join("out")).unwrap();
    browser.click("Retry");
    browser.shows("Nothing is waiting");
    assert_eq!(receiver.each("/row/v"), [json!(MARKUP).to_string(), json!(MARKUP).to_string()]);
    assert_eq!(std::fs::read_dir(rig.folder().join("out")).unwrap().count(), 1);

    let other_site = Receiver::start();
    browser.go(&other_site.url());
    let pause = format!("{}api/entries/r/pause", console.url);
    browser.run(&format!("document.write('<form method=post action={pause}></form>'); document.forms[0].submit()"));
    browser.shows("another site's page may not");
    rig.oncommit("status").never_says("paused");
}

#[test]
fn a_conflict_is_shown_side_by_side_and_reversed() {
    let services = Services::new(None);
    services.write_config(services.text("on_conflict = { authority = 'a' }", [BOTH; 3]) + BY_LINK);
    services.at(0, "INSERT INTO t (id, x) VALUES (1, 'old')");
    services.load();
    services.at(0, "UPDATE t SET x = 'plain'");
    services.at(1, &format!("UPDATE t SET x = '{MARKUP}'"));
    let _console = Console::open(&services);
    let browser = Browser::open(&link(&services));
    tour(
        &browser,
        "open",
        &[("Overview", "1 open conflict"), ("Conflicts", &format!("a stands x plain Accept this b lost x {MARKUP}"))],
    );
    browser.click("Use this instead");
    tour(&browser, "none", &[("Conflicts", "No conflicts")]);
    eventually([MARKUP; 3], || [0, 1, 2].map(|service| services.read(service, "SELECT x FROM t")));
}

#[test]
fn every_page_says_what_is_wrong() {
    let rig = crate::rig("postgres_triggers").on_own_server(&[]);
    rig.sql(&format!("{TABLE}; {ORDERS}; INSERT INTO o VALUES (1, 1, '2020-01-01')"));
    let topic =
        "[topics.top.services.shop]\ntable = 't'\nkey = 'id'\npublish = { v = 'v' }\n[bus]\nurl = 'sqlite:bus.db'\n";
    rig.configure(&[ROLLUP, PURGE, &section(&Receiver::start().url(), ""), topic, BY_LINK].concat());
    rig.load();
    rig.write_config(rig.config().replace("sum(n)", "sum(missing)"));
    let console = Console::open(&rig);
    let browser = Browser::open(&link(&rig));
    rig.source.server().stop();
    let down = "cannot connect";
    let pages = [
        ("Overview", "5 stuck"),
        ("Loads", down),
        ("Rollups", "missing"),
        ("Purges", down),
        ("Deliveries", down),
        ("Conflicts", down),
    ];
    tour(&browser, "failing", &pages);
    drop(console);
    browser.shows("oncommit does not answer");
}
