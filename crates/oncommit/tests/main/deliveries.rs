//! Reactions in the commands.

use oncommit_testkit::{Receiver, Rig, eventually, on};

use crate::couriers::{configure, insert, reacting};
use crate::reactions::{TABLE, hooked, section};

on!(dead_deliveries_are_listed_shown_retried_and_discarded: triggers);
fn dead_deliveries_are_listed_shown_retried_and_discarded(rig: Rig) {
    let failing = Receiver::answering(|_, before| if before < 3 { "503 Down" } else { "200 OK" }.into());
    let receiver = hooked(&rig, failing, "retry_for = \"0s\"");
    insert(&rig, &["a", "b", "c"]);
    rig.oncommit("run --once").exits(1).says("503");
    rig.oncommit("status --format csv").exits(1).says("3 dead");
    let listed = rig.oncommit("deliveries list --state dead --format json").json();
    let [first, second] = [0, 1].map(|index| listed[index]["id"].as_str().unwrap());
    assert_eq!(rig.oncommit(&format!("deliveries show {first} --format json")).json()[0]["message"]["row"]["v"], "a");
    rig.oncommit("deliveries discard").exits(2).says("--all");
    rig.oncommit(&format!("deliveries discard {first}")).exits(0);
    rig.oncommit(&format!("deliveries show {first}")).exits(1).says("no delivery");
    rig.oncommit(&format!("deliveries retry {second}")).exits(0);
    rig.load();
    assert_eq!(receiver.each("/id")[3..], [format!("\"{second}\"")]);
    rig.oncommit("uninstall").exits(1).says("1 message");
}

#[test]
fn an_email_keeps_its_content_until_it_is_rendered_again() {
    let lines = "email = { to = 'a@example.com', subject = 's', body_file = 'b.txt' }\n[mail]\nurl = 'file:out'\nfrom = 'a@example.com'";
    let rig = reacting("command = ['true']");
    configure(&rig, lines);
    rig.write("b.txt", "Hello\r{{\u{a0}row.id }}");
    rig.oncommit("check").exits(2).says("b.txt").says("line 2").says("U+00A0");
    rig.write("b.txt", "first");
    rig.write("out", "in the way");
    insert(&rig, &["a", "b"]);
    rig.oncommit("run --once").exits(1);
    rig.write("b.txt", "second");
    std::fs::remove_file(rig.folder().join("out")).unwrap();
    let listed = rig.oncommit("deliveries list --format json").json();
    let ids = [0, 1].map(|index| listed[index]["id"].as_str().unwrap());
    rig.oncommit(&format!("deliveries retry {}", ids[0])).exits(0);
    rig.oncommit(&format!("deliveries retry {} --rerender", ids[1])).exits(0);
    rig.load();
    let bodies = ids.map(|id| std::fs::read_to_string(rig.folder().join(format!("out/{id}.eml"))).unwrap());
    assert_eq!(bodies.each_ref().map(|it| it.trim().lines().last().unwrap()), ["first", "second"]);
}

on!(an_administrator_can_apply_the_plan_and_uninstall_leaves_no_trace: triggers);
fn an_administrator_can_apply_the_plan_and_uninstall_leaves_no_trace(rig: Rig) {
    let receiver = Receiver::start();
    rig.sql(TABLE);
    let before = rig.source.dump(false);
    rig.configure_alone(&section(&receiver.url(), "becomes = \"n > 0\""));
    rig.oncommit("try r --out preview").exits(0).says("No row");
    rig.oncommit("status --format csv").exits(0).says("r,new");
    assert_eq!(rig.source.dump(false), before);
    let owner = rig.pick(format!("SET ROLE {};", rig.source.name), String::new(), String::new());
    rig.source.script((owner + &rig.oncommit("plan").exits(0).stdout).as_bytes());
    rig.oncommit("plan").says("Nothing to install");
    insert(&rig, &["a"]);
    let worker = rig.follow();
    eventually(1, || receiver.count());
    rig.oncommit("pause r").exits(0);
    insert(&rig, &["b"]);
    rig.load().says("delivered 0");
    rig.oncommit("resume r").exits(0);
    eventually(0, || rig.oncommit("status --format json").json()[0]["backlog"].clone());
    rig.oncommit("uninstall").exits(0);
    worker.finish().exits(0);
    assert_eq!((rig.source.dump(false), receiver.count()), (before, 2));
}

on!(check_reports_every_mistake_at_its_line: triggers);
fn check_reports_every_mistake_at_its_line(rig: Rig) {
    rig.sql(TABLE);
    configure(
        &rig,
        "when = 'new.nope > 0'\nlookup = { a = 'SELECT * FROM t WHERE id = :idd', b = 'DELETE FROM t' }\n\
         email = { to = 'a@example.com', subject = '{{ row.vv }}' }\n[mail]\nurl = 'file:out'\nfrom = 'a@example.com'",
    );
    rig.oncommit("check").exits(2).says("oncommit.toml:6").says("did you mean :id?").says("row.vv").says("4 problems");
    rig.oncommit("run --once").exits(2).says("nope");
}

#[test]
fn mistakes_in_a_reaction_name_their_remedy() {
    let rig = reacting("command = ['true']");
    let mistakes = [
        ("", "does nothing"),
        ("email = { to = 'a@example.com', subject = 's' }", "add [mail]"),
        ("command = ['true']\ndelay = '30'", "30s"),
        ("command = ['true']\nrate = 'fast'", "100/min"),
        ("command = ['true']\non = ['upsert']", "insert"),
        ("command = ['true']\nbecome = 'n > 0'", "did you mean `becomes`"),
        ("document = { template = 'd.typ' }", "goes nowhere"),
        ("webhook = { url = 'ftp://example.com/' }", "https://"),
        ("webhook = { url = 'http://127.0.0.1:9/{{ row.id' }", "syntax error"),
    ];
    for (lines, words) in mistakes {
        configure(&rig, lines);
        rig.oncommit("check").exits(2).says(words);
    }
}

#[test]
fn try_renders_a_row_that_it_is_given() {
    let rig = reacting(
        "email = { to = 'a@example.com', subject = 's', body = 'It is {{ row.v }}' }\n[mail]\nurl = 'file:out'\nfrom = 'a@example.com'",
    );
    let files = rig.oncommit(r#"try r --out preview --row {"id":1,"v":"given"}"#).exits(0).stdout;
    let email = files.lines().find(|file| file.ends_with(".eml")).unwrap();
    assert!(std::fs::read_to_string(rig.folder().join(email)).unwrap().contains("It is given"));
    rig.oncommit("try r --out preview --row {").exits(2).says("--row");
}

on!(a_kill_while_triggers_are_swapped_neither_invents_a_gap_nor_hides_one: triggers);
fn a_kill_while_triggers_are_swapped_neither_invents_a_gap_nor_hides_one(rig: Rig) {
    let receiver = hooked(&rig, Receiver::start(), "");
    let kill_while_swapping = |more: &str| {
        rig.configure_alone(&section(&receiver.url(), more));
        drop(rig.freeze_at("Hooking"));
    };
    kill_while_swapping("on = ['insert']");
    insert(&rig, &["a"]);
    rig.load().says("delivered 1");
    rig.oncommit("status").exits(0);
    kill_while_swapping("on = ['insert', 'delete']");
    rig.sql(&format!("DROP TABLE t; {TABLE}"));
    rig.oncommit("run --once");
    rig.oncommit("status --format csv").exits(1).says("dropped or disabled");
}
