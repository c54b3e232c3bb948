//! The binary, while it runs and once it has ended.

use std::fs;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::eventually;

#[derive(Debug)]
pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(!stderr.contains("panicked"), "{stderr}");
        Self { code: output.status.code(), stdout, stderr }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(
            self.stdout.contains(words) || self.stderr.contains(words),
            "no {words:?} in:\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn never_says(self, words: &str) -> Self {
        assert!(
            !self.stdout.contains(words) && !self.stderr.contains(words),
            "{words:?} in:\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in {self:?}"))
    }
}

/// Dropping it is `kill -9`.
pub struct Running {
    child: Child,
    log: PathBuf,
}

impl Running {
    pub fn start(command: &mut Command, log: PathBuf) -> Self {
        Self { child: command.stdout(Stdio::null()).stderr(fs::File::create(&log).unwrap()).spawn().unwrap(), log }
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    #[track_caller]
    pub fn wait_for(&mut self, words: &str) {
        assert!(self.comes_to(|running| running.log().contains(words)), "it ended first");
    }

    /// Waits for these words in its log, and gives the next.
    #[track_caller]
    pub fn word_after(&mut self, words: &str) -> String {
        self.wait_for(words);
        self.log().split_once(words).unwrap().1.split_whitespace().next().unwrap().into()
    }

    #[track_caller]
    pub fn wait_until_frozen(&mut self) {
        assert!(self.freezes(), "it ended first");
    }

    /// Waits until it has frozen or ended, and says which.
    pub fn freezes(&mut self) -> bool {
        self.comes_to(|running| running.status("State").starts_with('T'))
    }

    #[track_caller]
    fn comes_to(&mut self, is_so: impl Fn(&Self) -> bool) -> bool {
        eventually(true, || self.child.try_wait().unwrap().is_some() || is_so(self));
        is_so(self)
    }

    /// A field of the kernel's account of it.
    pub fn status(&self, field: &str) -> String {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap_or_default();
        status
            .lines()
            .find_map(|line| line.strip_prefix(field))
            .unwrap_or_default()
            .trim_matches([':', ' ', '\t'])
            .into()
    }

    pub fn cpu_seconds(&self) -> f64 {
        const TICKS_A_SECOND: f64 = 100.0;
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.child.id())).unwrap();
        stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<f64>().unwrap() / TICKS_A_SECOND).sum()
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn freeze(&self) {
        kill_process(Pid::from_child(&self.child), Signal::STOP).unwrap();
    }

    pub fn thaw(&self) {
        kill_process(Pid::from_child(&self.child), Signal::CONT).unwrap();
    }

    /// Sends SIGTERM.
    pub fn stop(self) -> Output {
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
        self.thaw();
        self.finish()
    }

    pub fn finish(mut self) -> Output {
        eventually(true, || self.child.try_wait().unwrap().is_some());
        let status = self.child.wait().unwrap();
        Output { code: status.code(), stdout: status.to_string(), stderr: self.log() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
        if std::thread::panicking() {
            eprintln!("its log:\n{}", self.log());
        }
    }
}
