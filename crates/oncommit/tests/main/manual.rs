//! The README's and the manual's own examples, and the limits that they state.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use oncommit_testkit::Output;

use crate::{rig, with_t};

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn pages() -> impl Iterator<Item = (PathBuf, String)> {
    let files = ["", "docs"].into_iter().flat_map(|folder| fs::read_dir(root().join(folder)).unwrap());
    let paths = files.map(|file| file.unwrap().path()).filter(|path| path.extension().is_some_and(|it| it == "md"));
    paths.map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
}

fn blocks<'t>(text: &'t str, language: &str) -> Vec<&'t str> {
    text.split("```").skip(1).step_by(2).filter_map(|block| block.strip_prefix(language)).collect()
}

#[test]
fn the_readme_gets_a_newcomer_to_their_own_database() {
    let (rig, readme) = (rig("postgres_triggers"), fs::read_to_string(root().join("README.md")).unwrap());
    rig.sql(
        "CREATE TABLE orders (id int PRIMARY KEY, total numeric(9,2)); INSERT INTO orders VALUES (1, 12.5), (2, 30)",
    );
    fs::remove_file(rig.folder().join("oncommit.toml")).unwrap();
    let script = blocks(&readme, "sh").into_iter().find(|block| block.contains("oncommit init")).unwrap();
    let script = script.replace("postgres://app@localhost/shop", &rig.source.url()).replace("\noncommit ", "\n\"$0\" ");
    let mut shell = Command::new("bash");
    shell.args(["-ec", &script, env!("CARGO_BIN_EXE_oncommit")]).current_dir(rig.folder());
    Output::of(&mut shell).exits(0).says("42.50").says("equal");
}

#[test]
fn every_command_in_the_guides_works_on_the_demo() {
    let (rig, password) = (rig("sqlite_triggers"), "long-enough-to-pass");
    rig.oncommit("demo --once").exits(0);
    let folder = rig.folder().join("oncommit-demo");
    let config = fs::read_to_string(folder.join("oncommit.toml")).unwrap();
    let ports = ["console", "sql"].map(|port| format!("[{port}]\nlisten = '127.0.0.1:0'\npassword = '{password}'\n"));
    fs::write(folder.join("oncommit.toml"), config.split("[console]").next().unwrap().to_owned() + &ports.concat())
        .unwrap();
    let shell = |line: &str| {
        let mut shell = Command::new("bash");
        shell
            .args(["-c", &line.replacen("oncommit ", "\"$0\" ", 1), env!("CARGO_BIN_EXE_oncommit")])
            .current_dir(&folder);
        Output::of(shell.envs(["CONSOLE_PASSWORD", "PGPASSWORD"].map(|name| (name, password)))).exits(0)
    };
    shell("oncommit pause invoice && sqlite3 shop.db 'INSERT INTO invoices (id) SELECT min(id) FROM orders'");
    let mut running = rig.spawn(rig.command(&["run"]).current_dir(&folder));
    let [console, sql] = ["console: listening on http://127.0.0.1:", "sql: listening on 127.0.0.1:"]
        .map(|words| running.word_after(words).replace('/', ""));
    let guides = pages().filter(|(page, _)| page.parent().unwrap().ends_with("docs")).map(|(_, text)| text);
    let script = String::from_iter(guides.map(|text| blocks(&text, "sh").concat()));
    for line in script.lines().filter(|line| !line.is_empty()) {
        let noun = line.split(' ').nth(1).filter(|_| line.contains(" ID"));
        let listed = noun.map(|noun| shell(&format!("oncommit {noun} list --format json")).json());
        let id = listed.as_ref().map_or("", |it| it[0]["id"].as_str().unwrap());
        shell(&line.replace("7070", &console).replace("5439", &sql).replace("ID", id).replace("curl", "curl --fail"));
    }
    assert!(script.contains("oncommit erase"));
}

#[test]
fn every_config_in_the_manual_is_accepted() {
    let (rig, mut count) = (rig("sqlite_triggers"), 0);
    for (page, text) in pages() {
        for block in blocks(&text, "toml") {
            let databases =
                "[databases]\nshop = 'sqlite:shop.db'\nsales = 'sqlite:sales.db'\nreports = 'duckdb:reports.duckdb'\n";
            rig.write_config(if block.contains("[databases]") { block.into() } else { format!("{databases}{block}") });
            let variables =
                block.split("${").skip(1).map(|rest| (rest.split('}').next().unwrap(), "long-enough-to-pass"));
            // It reads the whole config, and then stops before it connects to anything.
            let output = Output::of(rig.command(&["pause", "nothing"]).envs(variables));
            assert!(output.stderr.contains("no entry called nothing"), "{}: {}", page.display(), output.stderr);
            count += 1;
        }
    }
    assert!(count >= 7);
}

#[test]
fn every_link_in_the_manual_leads_somewhere() {
    for (page, text) in pages() {
        let links = text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.starts_with("http")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let headings = fs::read_to_string(&target)
                .unwrap_or_default()
                .to_lowercase()
                .replace([',', '\'', '`'], "")
                .replace(' ', "-");
            assert!(
                target.exists() && (anchor.is_empty() || headings.contains(&format!("#-{anchor}\n"))),
                "{}: {link}",
                page.display()
            );
        }
    }
}

#[test]
fn what_is_past_a_limit_is_refused_within_a_gigabyte() {
    let rig = with_t(rig("sqlite_triggers"));
    let (config, deep) = (rig.config(), |open: &str, close: &str| open.repeat(100_000) + "1" + &close.repeat(100_000));
    let reaction = |body: &str| {
        format!(
            "[mail]\nurl = 'file:mail'\nfrom = 'a@example.com'\n[reactions.r]\ndatabase = 'shop'\ntable = 't'\nemail = {{ to = 'b@example.com', subject = 's', body = \"{body}\" }}"
        )
    };
    for (more, words) in [
        (format!("# {}", "x".repeat(9 << 20)), "8 MB"),
        (format!("skip = {}", deep("[", "]")), "recurs"),
        (
            format!(
                "[rollups.r]\ndatabase = 'reports'\nfrom = 't'\ntime = '{}'\nmeasures.n = 'count(*)'",
                deep("(", ")")
            ),
            "recursion",
        ),
        (format!("[loads.all.table.t]\nwhere = '{}'", deep("(", ")")), "where"),
        (reaction(&format!("{{{{ {} }}}}", deep("(", ")"))), "recursion"),
        (reaction("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"), "fuel"),
        (reaction("{% for a in range(9999) %}{{ 'x' * 999999 }}{% endfor %}"), "10 MB"),
    ] {
        rig.write_config(format!("{config}{more}"));
        let arguments: &[&str] = if more.contains("[mail]") { &["try", "r", "--out", "out"] } else { &["check"] };
        let mut capped = Command::new("prlimit");
        let output = Output::of(
            capped
                .args(["--data=1073741824", env!("CARGO_BIN_EXE_oncommit")])
                .args(arguments)
                .current_dir(rig.folder()),
        );
        let told = output.stdout + &output.stderr;
        assert!(
            matches!(output.code, Some(1 | 2)) && told.contains(words) && told.len() < 10_000,
            "{more:.60}: {:?} {told:.600}",
            output.code
        );
    }
}
