//! A server program in a folder of its own, on a free loopback port. It ends with the tests however those end.

use std::fs::{self, File, Permissions};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use crate::eventually;

const NOBODY: u32 = 65534;
/// Ends its server once its input closes, and then removes the folder unless it was told to keep it.
const KEEPER: &str =
    r#"folder=$1 signal=$2; shift 2; "$@" & read -r keep; kill -"$signal" $!; wait; [ "$keep" ] || rm -rf "$folder""#;

pub struct Daemon {
    pub port: u16,
    /// It has a certificate for localhost, and `ca.crt` that signed it.
    pub folder: PathBuf,
    keeper: Mutex<Option<Child>>,
    drops_root: bool,
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

impl Default for Daemon {
    fn default() -> Self {
        let folder = tempfile::Builder::new().prefix("oncommit-server").tempdir().unwrap().keep();
        fs::set_permissions(&folder, Permissions::from_mode(0o777)).unwrap();
        let daemon = Self { port: free_port(), folder, keeper: Mutex::default(), drops_root: true };
        let key = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2";
        daemon.run("openssl", &format!("{key} -subj /CN=authority -keyout ca.key -out ca.crt"));
        let signed = "-CA ca.crt -CAkey ca.key -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE";
        daemon.run("openssl", &format!("{key} -subj /CN=localhost -keyout server.key -out server.crt {signed}"));
        daemon
    }
}

impl Daemon {
    /// For a program that may be where only this user can reach it.
    pub fn as_this_user(mut self) -> Self {
        self.drops_root = false;
        self
    }

    /// Some servers will not run as root.
    fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        if self.drops_root && rustix::process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command.current_dir(&self.folder);
        command
    }

    pub fn run(&self, program: impl AsRef<Path>, arguments: &str) {
        let output = self.command(&program).args(arguments.split_whitespace()).output();
        let output =
            output.unwrap_or_else(|error| panic!("`make test` installs {}: {error}", program.as_ref().display()));
        assert!(output.status.success(), "{output:?}");
    }

    pub fn write(&self, file: &str, text: &str) {
        fs::write(self.folder.join(file), text).unwrap();
    }

    /// Empty where there is no such file.
    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.folder.join(file)).unwrap_or_default()
    }

    /// Waits until it listens. `signal` is what will end it.
    pub fn spawn(&self, program: impl AsRef<Path>, arguments: &str, signal: &str) {
        let log = File::options().create(true).append(true).open(self.folder.join("log")).unwrap();
        let mut keeper = self.command("sh");
        keeper.args(["-c", KEEPER, "sh"]).arg(&self.folder).arg(signal).arg(program.as_ref());
        keeper.args(arguments.split_whitespace()).process_group(0);
        *self.keeper.lock().unwrap() =
            Some(keeper.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(log).spawn().unwrap());
        eventually(Ok(()), || TcpStream::connect(("127.0.0.1", self.port)).map(drop).map_err(|_| self.read("log")));
    }

    /// As abruptly as a crash.
    pub fn stop(&self) {
        let mut keeper = self.keeper.lock().unwrap().take().unwrap();
        std::io::Write::write_all(keeper.stdin.as_mut().unwrap(), b"keep\n").unwrap();
        keeper.wait().unwrap();
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.keeper.get_mut().unwrap().iter_mut().for_each(|keeper| drop(keeper.wait()));
    }
}
