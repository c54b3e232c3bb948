//! Services on a topic, for the tests of sync.

use std::ops::Deref;

use oncommit_testkit::{Client, Database, Engine, Nats, Rig};
use serde_json::Value;

pub const BOTH: &str = "publish = { x = 'x', y = 'y' }\nsubscribe = { x = 'x', y = 'y' }\non_delete = 'delete'";
pub const NAMES: [&str; 3] = ["a", "b", "c"];

/// The services `a`, `b` and `c` of the topic `top`, each with the table `t`.
pub struct Services {
    rig: Rig,
    pub databases: Vec<Database>,
    pub nats: Option<Nats>,
}

impl Deref for Services {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.rig
    }
}

/// Runs a function of [`Services`], on three engines, as a test for each bus.
macro_rules! on_each_bus {
    ($test:ident) => {
        mod $test {
            #[test]
            fn file() {
                super::$test($crate::services::Services::new(None));
            }

            #[test]
            fn nats() {
                super::$test($crate::services::Services::new(Some(oncommit_testkit::Nats::start(""))));
            }
        }
    };
}
pub(crate) use on_each_bus;

impl Services {
    pub fn new(nats: Option<Nats>) -> Self {
        let rig = crate::rig("sqlite_triggers");
        let databases =
            [Engine::Postgres, Engine::MySql, Engine::Sqlite].map(|engine| Database::new(engine, rig.folder())).into();
        let services = Self { rig, databases, nats };
        services.each("CREATE TABLE t (id int PRIMARY KEY, x varchar(20), y varchar(20), z varchar(20))");
        services.configure_all("", [BOTH; 3]);
        services
    }

    /// A service with no lines is left out. `topic` follows the topic's heading.
    pub fn text(&self, topic: &str, services: [&str; 3]) -> String {
        let (mut head, mut tail) = ("[databases]\n".to_owned(), String::new());
        for ((name, database), lines) in
            NAMES.iter().zip(&self.databases).zip(services).filter(|(_, it)| !it.is_empty())
        {
            let key = if lines.contains("key =") { "" } else { "table = 't'\nkey = 'id'\n" };
            head += &format!("{name} = '{}'\n", database.url());
            tail += &format!("[topics.top.services.{name}]\n{key}{lines}\n");
        }
        let bus = self.nats.as_ref().map_or("sqlite:bus.db".into(), Nats::url);
        format!(
            "{head}[bus]\nurl = '{bus}'\n[mail]\nurl = 'file:mail'\nfrom = 'a@example.com'\n[topics.top]\n{topic}\n{tail}"
        )
    }

    pub fn configure_all(&self, topic: &str, services: [&str; 3]) {
        self.write_config(self.text(topic, services));
    }

    /// Writes `NAME.toml` for each service, with its own part alone.
    pub fn configure_apart(&self, topic: &str) {
        for (index, name) in NAMES.iter().enumerate() {
            self.write(
                &format!("{name}.toml"),
                self.text(topic, [0, 1, 2].map(|it| if it == index { BOTH } else { "" })),
            );
        }
    }

    #[track_caller]
    pub fn run_alone(&self, names: &str) {
        names.chars().for_each(|name| drop(self.oncommit(&format!("run --once --config {name}.toml")).exits(0)));
    }

    #[track_caller]
    pub fn at(&self, service: usize, sql: &str) {
        self.databases[service].connect().run(sql);
    }

    pub fn each(&self, sql: &str) {
        (0..3).for_each(|service| self.at(service, sql));
    }

    pub fn read(&self, service: usize, sql: &str) -> String {
        self.databases[service].connect().lines(sql).join(" ")
    }

    pub fn rows(&self) -> [String; 3] {
        [0, 1, 2].map(|service| self.read(service, "SELECT id, x, y FROM t ORDER BY id"))
    }

    pub fn conflicts(&self) -> Vec<Value> {
        self.oncommit("conflicts list --limit 100000 --format json").exits(0).json().as_array().unwrap().clone()
    }

    pub fn emails(&self) -> Vec<String> {
        let files = std::fs::read_dir(self.folder().join("mail")).into_iter().flatten();
        files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap()).collect()
    }

    fn bus(&self) -> Client {
        Client::file(Engine::Sqlite, &self.folder().join("bus.db"))
    }

    /// How many messages the topic holds, and how many bytes.
    pub fn size(&self) -> [u64; 2] {
        match &self.nats {
            Some(nats) => {
                let info = nats.request("$JS.API.STREAM.INFO.oncommit_top", "");
                ["messages", "bytes"].map(|it| info["state"][it].as_u64().unwrap())
            }
            None => ["count(*)", "sum(length(body))"]
                .map(|it| self.bus().value(&format!("SELECT {it} FROM messages")).parse().unwrap()),
        }
    }

    /// As any client of the bus could.
    pub fn publish(&self, key: &str, body: &str) {
        match &self.nats {
            Some(nats) => drop(nats.request(&format!("oncommit.top.events.{key}"), body)),
            None => self
                .bus()
                .run(&format!("INSERT INTO messages (topic, subject, body) VALUES ('top', 'events.{key}', '{body}')")),
        }
    }

    pub fn expire(&self) {
        match &self.nats {
            Some(nats) => drop(nats.request("$JS.API.STREAM.PURGE.oncommit_top", "")),
            None => self.bus().run("DELETE FROM messages"),
        }
    }
}
