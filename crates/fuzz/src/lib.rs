//! Feeds a parser seeded mutations of good input, and fails if it panics, hangs or allocates without bound.
//!
//! `FUZZ_ROUNDS` sets how many inputs each parser gets.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use rustix::process::{Resource, Rlimit, setrlimit};

const MEMORY: u64 = 1 << 30;
const PATIENCE: Duration = Duration::from_secs(60);
/// What lengths, numbers and quoted text are likely to trip over.
const EDGES: [&[u8]; 20] = [
    b"\0",
    b"\xff",
    b"\x7f\xff\xff\xff",
    b"\x80\0\0\0",
    b"\xff\xff\xff\xff\xff\xff\xff\x7f",
    b"\x7f\xff\xff\xff\xff\xff\xff\xff",
    b"99999999999999999999",
    b"9223372036854775807",
    b"-",
    b"1e999",
    b"'",
    b"\"",
    b"\\",
    b"$$",
    b"/*",
    b"(",
    b"[",
    b"%",
    "é".as_bytes(),
    "😀".as_bytes(),
];

pub fn bytes(samples: &[impl AsRef<[u8]>], parse: impl Fn(&[u8])) {
    setrlimit(Resource::Data, Rlimit { current: Some(MEMORY), maximum: Some(MEMORY) }).unwrap();
    let rounds = std::env::var("FUZZ_ROUNDS").map_or(20_000, |rounds| rounds.parse().unwrap());
    let (started, inputs) = mpsc::channel::<Vec<u8>>();
    thread::spawn(move || {
        let mut last = Vec::new();
        loop {
            match inputs.recv_timeout(PATIENCE) {
                Ok(input) => last = input,
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) => {
                    std::io::Write::write_all(
                        &mut std::io::stderr(),
                        format!("it hangs on {}\n", last.escape_ascii()).as_bytes(),
                    )
                    .ok();
                    std::process::abort()
                }
            }
        }
    });
    let mut dice = Rng::with_seed(1);
    for _ in 0..rounds {
        let mut input = samples[dice.usize(..samples.len())].as_ref().to_vec();
        (0..dice.usize(1..5)).for_each(|_| mutate(&mut input, &mut dice));
        started.send(input.clone()).unwrap();
        assert!(catch_unwind(AssertUnwindSafe(|| parse(&input))).is_ok(), "it panics on {}", input.escape_ascii());
    }
}

pub fn text(samples: &[&str], parse: impl Fn(&str)) {
    bytes(samples, |input| parse(&String::from_utf8_lossy(input)));
}

fn mutate(input: &mut Vec<u8>, dice: &mut Rng) {
    let start = dice.usize(..=input.len());
    let (end, edge) = ((start + dice.usize(..9)).min(input.len()), EDGES[dice.usize(..EDGES.len())]);
    let (end, new) = match dice.u8(..12) {
        0..3 => ((start + 1).min(input.len()), vec![dice.u8(..)]),
        3..6 => ((start + edge.len()).min(input.len()), edge.into()),
        6..8 => (start, edge.into()),
        8 => (end, Vec::new()),
        9 => (input.len(), Vec::new()),
        10 => (end, input[start..end].repeat(2)),
        _ => (end, input[start..end].repeat(dice.usize(..300))),
    };
    input.splice(start..end, new);
}
