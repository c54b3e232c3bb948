//! Emails, webhooks and commands, against real receivers.

use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use oncommit_testkit::{Receiver, Rig, Smtp, eventually};
use serde_json::json;

use crate::reactions::{TABLE, hooked, sorted};

/// The reaction `r` on `t`, installed, with these lines and what follows them.
pub fn reacting(lines: &str) -> Rig {
    let rig = crate::rig("sqlite_triggers");
    rig.sql(TABLE);
    configure(&rig, lines);
    rig.load();
    rig
}

pub fn configure(rig: &Rig, lines: &str) {
    rig.configure_alone(&format!("[reactions.r]\ndatabase = \"shop\"\ntable = \"t\"\n{lines}"));
}

pub fn insert(rig: &Rig, texts: &[&str]) {
    for text in texts {
        rig.sql(&format!("INSERT INTO t SELECT coalesce(max(id), 0) + 1, 7, '{}' FROM t", text.replace('\'', "''")));
    }
}

#[test]
fn an_email_has_all_its_parts_and_connections_are_reused() {
    let smtp = Smtp::start("plain");
    let rig = reacting(&format!(
        "email = {{ to = 'a@example.com, \"B, Ltd\" <b@example.com>', cc = ['c@example.com'], bcc = 'hidden@example.com', \
         subject = 'Größe {{{{ row.id }}}}', body = '{{{{ row.v }}}}', html = '<p>{{{{ row.v }}}}</p>', attach = ['terms.txt'] }}\n{}",
        smtp.section()
    ));
    rig.write("terms.txt", "Net 30");
    insert(&rig, &["<b>&"; 20]);
    rig.load();
    let all = smtp.mail();
    let mail = all.iter().find(|mail| mail["headers"]["subject"] == "Größe 1").unwrap();
    assert_eq!(mail["to"], json!(["a@example.com", "b@example.com", "c@example.com", "hidden@example.com"]));
    assert_eq!(
        mail["parts"],
        json!({"text/plain": "<b>&", "text/html": "<p>&lt;b&gt;&amp;</p>", "terms.txt": "Net 30"})
    );
    assert!(mail["headers"]["bcc"].is_null());
    let ports: std::collections::HashSet<_> = all.iter().map(|mail| mail["port"].as_u64()).collect();
    assert!(all.len() == 20 && ports.len() <= 10, "{ports:?}");
}

#[test]
fn mail_goes_over_tls_with_a_login_that_is_never_shown() {
    for (mode, scheme) in [("starttls", "smtp"), ("wrapped", "smtps")] {
        let smtp = Smtp::start(mode);
        let lines = |password: &str, ca: &str| {
            let url = format!("{scheme}://shop:{password}@localhost:{}?tls=required{ca}", smtp.0.port);
            format!(
                "email = {{ to = 'a@example.com', subject = 'Hello' }}\n[mail]\nfrom = 'shop@example.com'\nurl = '{url}'"
            )
        };
        let ca = format!("&ca={}", smtp.0.folder.join("ca.crt").display());
        let rig = reacting(&lines("p@ss", ""));
        insert(&rig, &[""]);
        rig.oncommit("run --once").exits(1).says("certificate");
        configure(&rig, &lines("hunter2", &ca));
        rig.oncommit("check").exits(1).says("535").never_says("hunter2");
        configure(&rig, &lines("p@ss", &ca));
        rig.oncommit("deliveries retry --all").exits(0);
        rig.load();
        assert_eq!(smtp.subjects(), ["Hello"]);
    }
}

#[test]
fn hazard_48_an_email_whose_answer_was_lost_goes_again_the_same() {
    let smtp = Smtp::start("plain");
    let rig = reacting(&format!(
        "email = {{ to = 'a@example.com', subject = 'hang up', body = 'a', html = 'b' }}\n{}",
        smtp.section()
    ));
    insert(&rig, &[""]);
    let _worker = rig.follow();
    eventually(2, || smtp.mail().len());
    assert_eq!(smtp.mail()[0]["hash"], smtp.mail()[1]["hash"]);
    assert!(smtp.mail()[0]["headers"]["message-id"].as_str().unwrap().ends_with("-1@example.com>"));
}

#[test]
fn an_email_over_a_quota_is_not_dead() {
    let smtp = Smtp::start("plain");
    let rig = reacting(&format!("email = {{ to = 'late@example.com', subject = 's' }}\n{}", smtp.section()));
    insert(&rig, &["a"]);
    rig.oncommit("run --once").exits(1);
    rig.oncommit("deliveries list --state failed --format csv").says("daily limit");
}

#[test]
fn a_rows_text_adds_no_header_or_recipient_and_a_bad_address_stops_one_delivery() {
    let smtp = Smtp::start("plain");
    let email = "email = { to = '{{ row.v }}', cc = '{{ row.v }} <c@example.com>', subject = '{{ row.v }}' }";
    let rig = reacting(&format!("{email}\n{}", smtp.section()));
    let bad =
        ["a@example.com, evil@example.com", "a@example.com\r\nBcc: evil@example.com", "nobody", "unknown@example.com"];
    insert(&rig, &bad);
    insert(&rig, &["Good <good@example.com>"]);
    rig.oncommit("run --once").exits(1).says("4 messages failed");
    assert_eq!(Vec::from_iter(smtp.mail().iter().map(|it| &it["to"])), [&json!(["good@example.com", "c@example.com"])]);
    rig.oncommit("deliveries list --state dead --format csv").says("is not one email address").says("no such user");
    configure(&rig, &format!("{}\n{}", email.replace("to = '{{ row.v }}', ", ""), smtp.section()));
    rig.oncommit("deliveries retry r --rerender").exits(0);
    rig.load();
    assert_eq!(smtp.mail().len(), 5);
    assert!(smtp.mail()[1..].iter().all(|it| it["to"] == json!(["c@example.com"]) && it["headers"]["bcc"].is_null()));
}

#[test]
fn a_digest_is_one_email_for_all_that_came() {
    let smtp = Smtp::start("plain");
    let lines = |digest: &str| {
        let subject = "{% for row in rows %}{{ row.v }}{% endfor %}";
        format!("digest = '{digest}'\nemail = {{ to = 'a@example.com', subject = '{subject}' }}\n{}", smtp.section())
    };
    let rig = reacting(&lines("1h"));
    insert(&rig, &["a", "b", "c"]);
    rig.load().says("delivered 0");
    configure(&rig, &lines("1s"));
    let _worker = rig.follow();
    eventually(["abc"], || smtp.subjects());
    insert(&rig, &["d"]);
    eventually(["abc", "d"], || smtp.subjects());
}

#[test]
fn a_webhook_is_signed_and_a_row_cannot_redirect_it() {
    const SECRET: &str = "whsec_c2VjcmV0IG9mIHRoZSB0ZXN0cw==";
    let receiver = Receiver::start();
    let rig = reacting(&format!(
        "webhook = {{ url = '{}/{{{{ row.v }}}}', secret = '{SECRET}', headers = {{ X-Note = '{{{{ row.v }}}}' }} }}",
        receiver.url()
    ));
    insert(&rig, &["../@evil.example?x#", "a\r\nX-Evil: 1", ".."]);
    rig.oncommit("run --once").exits(1).says("2 messages failed").never_says(SECRET);
    let [request] = &receiver.requests()[..] else { panic!("{:?}", receiver.requests()) };
    assert_eq!(
        [&request.path, &request.headers["x-note"]],
        ["/hook/..%2F%40evil.example%3Fx%23", "../@evil.example?x#"]
    );
    let headers = reqwest::header::HeaderMap::try_from(&request.headers).unwrap();
    standardwebhooks::Webhook::new(SECRET).unwrap().verify(request.body.as_bytes(), &headers).unwrap();
    for url in ["http://{{ row.v }}/", "http://127.0.0.1{{ row.v }}", "http:///{{ row.v }}"] {
        configure(&rig, &format!("webhook = {{ url = '{url}' }}"));
        rig.oncommit("run --once").exits(2).says("may not choose the URL's host");
    }
}

#[test]
fn a_webhook_honours_retry_after_and_follows_no_redirect() {
    let answers = ["302 Found\r\nlocation: /elsewhere", "429 Slow\r\nretry-after: 3", "", "204 Fine"];
    let rig = crate::rig("sqlite_triggers");
    let receiver = hooked(&rig, Receiver::answering(move |_, before| answers[before].into()), "timeout = '1s'");
    insert(&rig, &[""]);
    let _worker = rig.follow();
    eventually(4, || receiver.count());
    let requests = receiver.requests();
    assert!(requests.iter().all(|request| request.path == "/hook" && request.body == requests[0].body));
    assert!(requests[2].at - requests[1].at >= Duration::from_secs(3));
}

#[test]
fn a_webhook_goes_by_https_only_to_a_host_that_it_trusts() {
    let server = oncommit_testkit::Daemon::default();
    server.write("https.py", include_str!("../clients/https.py"));
    server.spawn("/usr/bin/python3", &format!("https.py {}", server.port), "TERM");
    let rig = reacting(&format!("webhook.url = 'https://localhost:{}/hook'", server.port));
    insert(&rig, &["a"]);
    rig.oncommit("run --once").exits(1).says("certificate");
    rig.oncommit("deliveries retry r").exits(0);
    let mut trusting = rig.command(&["run", "--once"]);
    oncommit_testkit::Output::of(trusting.env("SSL_CERT_FILE", server.folder.join("ca.crt")))
        .exits(0)
        .says("delivered 1");
    eventually(1, || server.read("log").matches("POST /hook").count());
}

#[test]
fn each_action_retries_on_its_own() {
    let receiver = Receiver::start();
    let rig = reacting(&format!("command = ['./notify.sh', '$HOME; x']\nwebhook = {{ url = '{}' }}", receiver.url()));
    rig.write(
        "notify.sh",
        "#!/bin/sh\n[ -e ready ] || { echo not ready >&2; exit 3; }\necho \"$1\" >> got; cat >> got",
    );
    std::fs::set_permissions(rig.folder().join("notify.sh"), PermissionsExt::from_mode(0o755)).unwrap();
    insert(&rig, &["x"]);
    eventually(true, || {
        rig.oncommit("deliveries retry r");
        rig.oncommit("run --once").stderr.contains("not ready")
    });
    rig.oncommit("deliveries list --format csv").says(",webhook,command: it ended with exit status: 3");
    rig.write("ready", "");
    rig.oncommit("deliveries retry r").exits(0);
    rig.load();
    let [request] = &receiver.requests()[..] else { panic!("the webhook went again") };
    assert_eq!(std::fs::read_to_string(rig.folder().join("got")).unwrap(), format!("$HOME; x\n{}\n", request.body));
}

#[test]
fn templates_keep_decimals_exact_and_format_money_and_dates() {
    let (rig, smtp) = (crate::rig("postgres_triggers"), Smtp::start("plain"));
    rig.sql("CREATE TABLE t (id int, price numeric, huge numeric, at timestamptz, nothing text)");
    let subject = "{{ row.price }} {{ row.price * 3 }} {{ row.price > 100 }} {{ row.huge }} {{ row.huge | money }} \
        {{ (0 - row.price) | money(thousands=\".\", point=\",\") }} {{ row.at | date }} {{ row.at | date(\"%H:%M\", \"Asia/Tokyo\") }}{{ row.nothing }}";
    configure(&rig, &format!("email = {{ to = 'a@example.com', subject = '{subject}' }}\n{}", smtp.section()));
    rig.load();
    rig.sql("INSERT INTO t VALUES (1, 1019.10, 12345678901234567.995, '2027-01-05 10:00+00')");
    rig.load();
    let wanted = "1019.10 3057.3 true 12345678901234567.995 12,345,678,901,234,568.00 -1.019,10 5 January 2027 19:00";
    assert_eq!(sorted(smtp.subjects()), [wanted]);
}
