//! Mail and print servers, and a pooler.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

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
