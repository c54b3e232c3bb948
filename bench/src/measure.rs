//! Takes measurements, and prints them as Markdown.

use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::time::Instant;

use crate::Bench;

#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub seconds: f64,
    /// CPU seconds and peak megabytes, of a program of its own. The server's are not counted.
    pub usage: Option<(f64, f64)>,
}

impl Cost {
    pub fn of(work: impl FnOnce()) -> Self {
        let start = Instant::now();
        work();
        Self { seconds: start.elapsed().as_secs_f64(), usage: None }
    }

    /// Under a cap on memory and time. None if it fails.
    pub fn of_program(program: &Command) -> Option<Self> {
        let mut timed = Command::new("timeout");
        timed
            .args(["900", "prlimit", "--data=17179869184", "time", "-f", "\n%U %S %M"])
            .arg(program.get_program())
            .args(program.get_args());
        timed.envs(program.get_envs().filter_map(|(name, value)| Some((name, value?))));
        program.get_current_dir().map(|folder| timed.current_dir(folder));
        let start = Instant::now();
        let output = timed.stdin(Stdio::null()).stdout(Stdio::null()).output().unwrap();
        let (seconds, log) = (start.elapsed().as_secs_f64(), String::from_utf8_lossy(&output.stderr));
        if !output.status.success() {
            eprintln!(
                "{:?} failed: {}",
                program.get_program(),
                &log[log.ceil_char_boundary(log.len().saturating_sub(1500))..]
            );
            return None;
        }
        let numbers: Vec<f64> = log.lines().last()?.split(' ').map(|number| number.parse().unwrap()).collect();
        Some(Self { seconds, usage: Some((numbers[0] + numbers[1], numbers[2] / 1024.0)) })
    }
}

pub fn median(costs: impl IntoIterator<Item = Option<Cost>>) -> Option<Cost> {
    let mut costs: Vec<_> = costs.into_iter().collect::<Option<_>>()?;
    costs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    costs.get(costs.len() / 2).copied()
}

impl Bench {
    /// A count that does not follow `--rows`, and that a quick run cuts to a tenth.
    pub fn portion(&self, count: u32) -> u32 {
        if self.quick { count / 10 } else { count }
    }

    pub fn repeat(&self, mut once: impl FnMut() -> Option<Cost>) -> Option<Cost> {
        median((0..self.runs).map(|_| once()))
    }
}

/// For each report that has a peer, its title with the fastest one's name, and their ratio.
pub static LEADS: Mutex<Vec<(String, f64)>> = Mutex::new(Vec::new());

/// Each row's ratio is to the first.
pub struct Report {
    title: String,
    first: Option<f64>,
    fastest_peer: Option<(String, f64)>,
}

impl Report {
    pub fn new(title: &str) -> Self {
        println!("\n{title}\n\n| | seconds | ratio | CPU seconds | peak MB |\n| --- | ---: | ---: | ---: | ---: |");
        Self { title: title.into(), first: None, fastest_peer: None }
    }

    pub fn row(&mut self, name: &str, cost: Option<Cost>) {
        let Some(Cost { seconds, usage }) = cost else { return println!("| {name} | absent | | | |") };
        let usage = usage.map_or("|".into(), |(cpu, peak)| format!("{cpu:.1} | {peak:.0}"));
        println!("| {name} | {seconds:.4} | {:.2} | {usage} |", seconds / *self.first.get_or_insert(seconds));
    }

    /// A row for a tool that does the same job.
    pub fn peer(&mut self, name: &str, cost: Option<Cost>) {
        self.row(name, cost);
        if let Some(cost) =
            cost.filter(|cost| self.fastest_peer.as_ref().is_none_or(|(_, seconds)| cost.seconds < *seconds))
        {
            self.fastest_peer = Some((name.split([',', ':']).next().unwrap().into(), cost.seconds));
        }
    }
}

impl Drop for Report {
    fn drop(&mut self) {
        let lead = |((name, seconds), ours): ((String, f64), f64)| (format!("{} ({name})", self.title), seconds / ours);
        LEADS.lock().unwrap().extend(self.fastest_peer.take().zip(self.first).map(lead));
    }
}
