//! SeaweedFS's S3 server, from the program that `TEST_SEAWEEDFS` names.

use std::process::Command;
use std::sync::LazyLock;

use serde_json::json;

use crate::daemon::free_port;
use crate::{Daemon, eventually, http};

pub struct S3(pub Daemon);

impl S3 {
    pub const SECRET: &str = "hunter2hunter2";

    /// It has the bucket `shop`.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<S3> = LazyLock::new(|| {
            let daemon = Daemon::default().as_this_user();
            let keys = json!({ "name": "ours", "credentials": [{ "accessKey": "key", "secretKey": S3::SECRET }], "actions": ["Admin"] });
            let tests = json!({ "name": "anonymous", "actions": ["Admin", "Read", "List", "Write"] });
            daemon.write("s3.json", &json!({ "identities": [keys, tests] }).to_string());
            let ports = [
                "master.port",
                "master.port.grpc",
                "volume.port",
                "volume.port.grpc",
                "filer.port",
                "filer.port.grpc",
                "s3.port.grpc",
            ];
            let options = format!(
                "server -dir=. -ip=127.0.0.1 -master.telemetry=false -master.raftHashicorp -master.volumeSizeLimitMB=64 -volume.max=50 \
                 -s3 -s3.config=s3.json -s3.port.iceberg=0 -s3.localSocket=s3.sock -filer.localSocket=filer.sock -s3.port={} {}",
                daemon.port,
                ports.map(|name| format!("-{name}={}", free_port())).join(" "),
            );
            daemon.spawn(std::env::var("TEST_SEAWEEDFS").expect("`make test` installs SeaweedFS"), &options, "KILL");
            let s3 = S3(daemon);
            for path in ["", "/ready"] {
                eventually(200, || http().put(s3.url(path)).body(path).send().unwrap().status().as_u16());
            }
            s3
        });
        &SHARED
    }

    fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}/shop{path}", self.0.port)
    }

    /// Has a command reach it through this port.
    pub fn sign_in(command: &mut Command, port: u16) -> &mut Command {
        let endpoint = format!("http://127.0.0.1:{port}");
        command.envs([
            ("AWS_ENDPOINT_URL", &*endpoint),
            ("AWS_ACCESS_KEY_ID", "key"),
            ("AWS_SECRET_ACCESS_KEY", Self::SECRET),
        ])
    }

    pub fn keys(&self, prefix: &str) -> Vec<String> {
        let listing = http().get(self.url(&format!("?list-type=2&prefix={prefix}"))).send().unwrap().text().unwrap();
        listing.split("<Key>").skip(1).map(|rest| rest.split_once("</Key>").unwrap().0.into()).collect()
    }

    pub fn put(&self, key: &str, body: Vec<u8>) {
        http().put(self.url(&format!("/{key}"))).body(body).send().unwrap().error_for_status().unwrap();
    }

    pub fn get(&self, key: &str) -> Vec<u8> {
        http().get(self.url(&format!("/{key}"))).send().unwrap().error_for_status().unwrap().bytes().unwrap().into()
    }
}
