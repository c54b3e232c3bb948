//! NATS with JetStream.

use base64::prelude::*;
use nkeys::KeyPair;
use serde_json::{Value, json};

use crate::Daemon;
use crate::daemon::free_port;

pub struct Nats(pub Daemon, String);

impl Nats {
    pub fn start(options: &str) -> Self {
        let nats = Self(Daemon::default(), options.into());
        nats.resume();
        nats
    }

    /// Three nodes, called `n0` to `n2`.
    pub fn cluster() -> [Self; 3] {
        let routes = [(); 3].map(|()| format!("nats://127.0.0.1:{}", free_port()));
        [0, 1, 2].map(|node| {
            Self::start(&format!(
                "-n n{node} --cluster_name all --cluster {} --routes {}",
                routes[node],
                routes.join(",")
            ))
        })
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

    /// Speaks the protocol by hand, and gives the answer, or null if none comes.
    pub fn request(&self, subject: &str, body: &str) -> Value {
        let mut stream = std::net::TcpStream::connect(("127.0.0.1", self.0.port)).unwrap();
        stream.set_read_timeout(Some(std::time::Duration::from_secs(10))).unwrap();
        let request = format!("CONNECT {{}}\r\nSUB answer 1\r\nPUB {subject} answer {}\r\n{body}\r\n", body.len());
        std::io::Write::write_all(&mut stream, request.as_bytes()).unwrap();
        let lines = std::io::BufRead::lines(std::io::BufReader::new(stream)).map_while(Result::ok);
        let answer = lines.skip_while(|line| !line.starts_with("MSG")).nth(1);
        answer.map_or(Value::Null, |answer| serde_json::from_str(&answer).unwrap())
    }
}
