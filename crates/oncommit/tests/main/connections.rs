//! Signing in, TLS, and the grants and settings that a capture needs.

use std::net::TcpListener;

use oncommit_testkit::{Engine, Output, Rig, Server, on};

use crate::with_t;

const PASSWORD: &str = "p@ss/w%41rd?#";

/// Makes the owner need TLS and a password. Gives the URL as far as its options.
fn guard(rig: &Rig) -> String {
    let name = &rig.source.name;
    rig.source.admin().run(&match rig.source.engine {
        Engine::Postgres => format!("ALTER ROLE {name} PASSWORD '{PASSWORD}'; GRANT guarded TO {name}"),
        _ => format!("ALTER USER {name} IDENTIFIED BY '{PASSWORD}' REQUIRE SSL"),
    });
    rig.source.url().replace("127.0.0.1", "localhost")
}

on!(a_password_comes_from_the_url_or_the_environment_and_is_never_shown: postgres_triggers, mysql_log);
fn a_password_comes_from_the_url_or_the_environment_and_is_never_shown(rig: Rig) {
    let rig = with_t(rig);
    let (url, variable) = (guard(&rig), rig.pick("PGPASSWORD", "MYSQL_PWD", ""));
    let run = |variable: &str, password: &str| Output::of(rig.command(&["run", "--once"]).env(variable, password));
    rig.configure_from(&url, "");
    rig.oncommit("run").exits(1).says(variable);
    run(variable, "hunter2").exits(1).says("give the right").never_says("hunter2");
    run(variable, PASSWORD).exits(0);
    rig.configure_from(&url.replace('@', ":${SECRET}@"), "");
    run("SECRET", PASSWORD).exits(0);
    rig.oncommit(&format!("init {} --force", url.replace('@', ":p@ss/w%2541rd?#@"))).exits(0).says(variable);
    assert!(rig.config().contains(&format!("\"{url}\"")));
}

on!(tls_is_checked_as_the_mode_says: postgres_triggers, mysql_log);
fn tls_is_checked_as_the_mode_says(rig: Rig) {
    let rig = with_t(rig);
    let (url, authority) = (guard(&rig).replace('@', ":${SECRET}@"), rig.source.server().folder.join("ca.crt"));
    let [mode, full, ca] =
        rig.pick(["sslmode", "verify-full", "sslrootcert"], ["ssl-mode", "VERIFY_IDENTITY", "ssl-ca"], [""; 3]);
    let trusting = format!("{mode}={full}&{ca}={}", authority.display());
    let cases = [
        (format!("{url}?{mode}=require"), 0, "up to date"),
        (format!("{url}?{trusting}"), 0, "up to date"),
        (format!("{}?{trusting}", url.replace("localhost", "127.0.0.1")), 1, "certificate"),
        (format!("{url}?{mode}={full}"), 1, "certificate"),
        (format!("{url}?{mode}=disable"), 1, "help"),
        (format!("{url}?{mode}=maybe"), 2, "write one of"),
    ];
    for (url, code, words) in cases {
        rig.configure_from(&url, "");
        Output::of(rig.command(&["run", "--once"]).env("SECRET", PASSWORD)).exits(code).says(words);
    }
}

#[test]
fn a_schema_that_is_not_there_is_not_taken_for_public() {
    let rig = with_t(crate::rig("postgres_triggers"));
    rig.configure_from(&format!("{}?schema=sales", rig.source.url()), "");
    rig.oncommit("run --once").exits(1).says("the URL's schema sales is not there");
}

on!(urls_work_as_hosts_and_frameworks_hand_them_out: postgres_triggers, mysql_log);
fn urls_work_as_hosts_and_frameworks_hand_them_out(rig: Rig) {
    let rig = with_t(rig);
    let place = rig.source.url().split_once(':').unwrap().1.to_owned();
    let forms = rig.pick(
        [
            "jdbc:postgresql:@?currentSchema=public",
            "postgresql+psycopg:@?sslmode=require&gssencmode=disable",
            "postgres:@?schema=public&connection_limit=5",
        ],
        [
            "jdbc:mysql:@?useSSL=false&serverTimezone=UTC",
            "mysql+pymysql:@?charset=utf8mb4",
            "mysql2:@?reconnect=true&tls=skip-verify",
        ],
        [""; 3],
    );
    for form in forms {
        rig.configure_from(&form.replace('@', &place), "");
        rig.load().says("up to date");
    }
    // No public authority has signed this server's certificate.
    for asks in ["ssl=true", "sslaccept=strict", "ssl={'rejectUnauthorized':true}"] {
        rig.configure_from(&format!("{}?{asks}", rig.source.url()), "");
        rig.oncommit("run --once").exits(1).says("certificate");
    }
}

on!(a_unix_socket_will_do: postgres_log, mysql_log);
fn a_unix_socket_will_do(rig: Rig) {
    let (name, server) = (&rig.source.name, rig.source.server());
    let (folder, port) = (server.folder.display(), server.port);
    let url = rig.pick(
        format!("postgresql:///{name}?host={folder}&port={port}&user={name}"),
        format!("mariadb://{name}@/{name}?socket={folder}/mysql.sock"),
        String::new(),
    );
    rig.configure_from(&url, "");
    with_t(rig).assert_equal();
}

on!(a_wrong_port_or_database_gives_one_message: postgres_triggers, mysql_triggers);
fn a_wrong_port_or_database_gives_one_message(rig: Rig) {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = rig.source.url_of("app", silent.local_addr().unwrap().port());
    rig.configure_from(&format!("{url}?connect_timeout=1"), "");
    rig.oncommit("run --once").exits(1).says("does not answer");
    drop(silent);
    let failed = rig.oncommit("run --once").exits(1).says("see that the server is up");
    assert_eq!(failed.stderr.lines().count(), 2, "{failed:?}");
    rig.configure_from(&format!("{}x", rig.source.url()), "");
    rig.oncommit("run").exits(1).says("mend the database's name");
    assert!(!rig.warehouse.path.exists());
}

/// Runs each statement that `check` suggests, until it finds nothing.
fn follow_the_advice(rig: &Rig) -> Vec<String> {
    let (mut admin, mut followed) = (rig.source.admin(), Vec::new());
    let is_grant = |finding: &&serde_json::Value| !finding["message"].as_str().unwrap().contains("disk");
    while let Some(finding) = rig.oncommit("check --format json").json().as_array().unwrap().iter().find(is_grant) {
        let advice = finding["help"].as_str().unwrap().split(", have the owner").next().unwrap().to_owned();
        assert!(!followed.contains(&advice), "{advice} did not help");
        admin.run(&advice);
        followed.push(advice);
    }
    followed
}

on!(check_gives_the_exact_grants_that_are_missing: servers);
fn check_gives_the_exact_grants_that_are_missing(rig: Rig) {
    rig.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)");
    let (user, before) = (format!("{}_loader", rig.source.name), rig.source.dump(false));
    rig.source.admin().run(&format!(
        "CREATE USER {user}; {}",
        rig.pick(String::new(), format!("GRANT INSERT ON * TO {user}"), String::new())
    ));
    rig.configure_from(&rig.source.url_of(&user, rig.source.server().port), "");
    rig.oncommit("run").exits(1).says("GRANT");
    assert_eq!(rig.source.dump(false), before);
    assert!(follow_the_advice(&rig).len() > 1);
    rig.load();
    rig.sql("INSERT INTO t VALUES (2)");
    rig.load_equal().says("loaded 1 change");
}

on!(check_gives_the_exact_settings_that_are_missing: mysql);
fn check_gives_the_exact_settings_that_are_missing(rig: Rig) {
    let gtids = if Server::is_mariadb() { "--binlog-format=STATEMENT" } else { "--gtid-mode=OFF" };
    let rig = rig.on_own_server(&["--log-bin-trust-function-creators=0", "--binlog-format=STATEMENT", gtids]);
    rig.sql("CREATE TABLE u (id int PRIMARY KEY)");
    rig.oncommit(&format!("init {} --config other.toml", rig.source.url())).exits(0).says("poll");
    assert!(follow_the_advice(&rig)[0].starts_with("SET"));
    let rig = with_t(rig);
    rig.sql("DELETE FROM t WHERE id = 1");
    rig.load_equal().says("loaded 1 change");
}

on!(postgres_is_read_from_its_log_only_where_that_is_safe: postgres_log);
fn postgres_is_read_from_its_log_only_where_that_is_safe(rig: Rig) {
    let rig = rig.on_own_server(&["--max_slot_wal_keep_size=1GB"]);
    rig.oncommit(&format!("init {} --force", rig.source.url())).exits(0).says("capture = \"log\"");
    let rig = rig.on_own_server(&["--wal_level=replica", "--max_slot_wal_keep_size=1GB"]);
    rig.oncommit("check").exits(1).says("ALTER SYSTEM SET wal_level = logical");
    rig.oncommit(&format!("init {} --force", rig.source.url())).exits(0).says("capture = \"triggers\"");
}
