//! The servers, other than databases, that oncommit talks to.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use base64::prelude::*;
use nkeys::KeyPair;
use serde_json::{Value, json};

use crate::{Daemon, Database, Output};

pub struct Smtp(pub Daemon);

impl Smtp {
    /// `mode` is `plain`, or `starttls` or `wrapped`, which want the login `shop:p@ss`.
    pub fn start(mode: &str) -> Self {
        let daemon = Daemon::default();
        daemon.write("server.py", include_str!("../scripts/smtp_server.py"));
        daemon.spawn("/usr/bin/python3", &format!("server.py {} {mode}", daemon.port), "KILL");
        Self(daemon)
    }

    /// The config's `[mail]`, for a plain one.
    pub fn section(&self) -> String {
        format!("[mail]\nurl = \"smtp://127.0.0.1:{}\"\nfrom = \"Shop <shop@example.com>\"\n", self.0.port)
    }

    pub fn mail(&self) -> Vec<Value> {
        self.0.read("mail").lines().map_while(|line| serde_json::from_str(line).ok()).collect()
    }

    pub fn subjects(&self) -> Vec<String> {
        self.mail().iter().map(|mail| mail["headers"]["subject"].as_str().unwrap().into()).collect()
    }
}

/// CUPS with the printer `front-desk`, which is stopped and so keeps its jobs.
pub struct Cups(Daemon);

impl Cups {
    pub fn start() -> Self {
        let daemon = Daemon::default();
        let (folder, port) = (daemon.folder.display(), daemon.port);
        let folders = ["ServerRoot", "RequestRoot", "CacheDir", "StateDir", "TempDir"]
            .map(|key| format!("{key} {folder}/cups\n"));
        daemon.run("mkdir", "cups");
        daemon.write(
            "files.conf",
            &(folders.concat() + "ErrorLog stderr\nAccessLog stderr\nPageLog stderr\nFileDevice Yes\n"),
        );
        daemon.write(
            "cupsd.conf",
            &format!("Listen 127.0.0.1:{port}\nBrowsing No\n<Location />\nAllow all\n</Location>\n"),
        );
        daemon.write(
            "cups/printers.conf",
            "<Printer front-desk>\nDeviceURI file:///dev/null\nState Stopped\nAccepting Yes\n</Printer>\n",
        );
        daemon.spawn("/usr/sbin/cupsd", &format!("-f -c {folder}/cupsd.conf -s {folder}/files.conf"), "KILL");
        Self(daemon)
    }

    /// For `CUPS_SERVER`.
    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.0.port)
    }

    pub fn jobs(&self) -> Vec<PathBuf> {
        let files = fs::read_dir(self.0.folder.join("cups")).unwrap().map(|file| file.unwrap().path());
        files.filter(|path| path.file_name().unwrap().to_str().unwrap().starts_with("d0")).collect()
    }
}

pub fn pdf_text(pdf: &Path) -> String {
    Output::of(Command::new("pdftotext").arg("-layout").arg(pdf).arg("-")).exits(0).stdout
}

/// PgBouncer in transaction mode, with one connection for all its clients.
pub fn pgbouncer(database: &Database) -> Daemon {
    let (daemon, name) = (Daemon::default(), &database.name);
    daemon.write(
        "pgbouncer.ini",
        &format!(
            "[databases]\n{name} = host=127.0.0.1 port={} user={name}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {}\n\
             unix_socket_dir = {}\nauth_type = any\npool_mode = transaction\ndefault_pool_size = 1\nignore_startup_parameters = options\n",
            database.server().port,
            daemon.port,
            daemon.folder.display()
        ),
    );
    daemon.spawn("/usr/sbin/pgbouncer", "pgbouncer.ini", "KILL");
    daemon
}

pub struct Nats(pub Daemon, String);

impl Nats {
    pub fn start(options: &str) -> Self {
        let nats = Self(Daemon::default(), options.into());
        nats.resume();
        nats
    }

    /// It admits only the user of `user.creds`, in its folder.
    pub fn with_creds() -> Self {
        let [operator, system, account, user] =
            [KeyPair::new_operator, KeyPair::new_account, KeyPair::new_account, KeyPair::new_user].map(|new| new());
        let jwt = |issuer: &KeyPair, subject: &KeyPair, nats: Value| {
            let claims = json!({ "iss": issuer.public_key(), "sub": subject.public_key(), "nats": nats });
            let parts = [json!({ "typ": "JWT", "alg": "ed25519-nkey" }), claims];
            let signed = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
            format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(issuer.sign(signed.as_bytes()).unwrap()))
        };
        let preload = |account: &KeyPair, storage: i32| {
            let limits = json!({ "subs": -1, "data": -1, "payload": -1, "conn": -1, "disk_storage": storage });
            let claims = json!({ "type": "account", "version": 2, "limits": limits });
            format!("{}: {:?}", account.public_key(), jwt(&operator, account, claims))
        };
        let nats = Self(Daemon::default(), "-c server.conf".into());
        let config = format!(
            "operator: {:?}\nsystem_account: {}\nresolver: MEMORY\nresolver_preload: {{ {}, {} }}\n",
            jwt(&operator, &operator, json!({ "type": "operator", "version": 2 })),
            system.public_key(),
            preload(&system, 0),
            preload(&account, -1),
        );
        nats.0.write("server.conf", &config);
        let pass = jwt(&account, &user, json!({ "type": "user", "version": 2, "subs": -1, "data": -1, "payload": -1 }));
        let block = |name: &str, text: String| format!("-----BEGIN {name}-----\n{text}\n------END {name}------\n\n");
        nats.0.write("user.creds", &(block("NATS USER JWT", pass) + &block("USER NKEY SEED", user.seed().unwrap())));
        nats.resume();
        nats
    }

    /// After `stop`.
    pub fn resume(&self) {
        self.0.spawn("/usr/sbin/nats-server", &format!("-a 127.0.0.1 -p {} -js -sd . {}", self.0.port, self.1), "KILL");
    }

    pub fn url(&self) -> String {
        format!("nats://127.0.0.1:{}", self.0.port)
    }

    /// Speaks the protocol by hand, and gives the answer.
    pub fn request(&self, subject: &str, body: &str) -> Value {
        let mut stream = std::net::TcpStream::connect(("127.0.0.1", self.0.port)).unwrap();
        let request = format!("CONNECT {{}}\r\nSUB answer 1\r\nPUB {subject} answer {}\r\n{body}\r\n", body.len());
        std::io::Write::write_all(&mut stream, request.as_bytes()).unwrap();
        let lines = std::io::BufRead::lines(std::io::BufReader::new(stream)).map(Result::unwrap);
        serde_json::from_str(&lines.skip_while(|line| !line.starts_with("MSG")).nth(1).unwrap()).unwrap()
    }
}
