//! Public data, from the folder that `DATA` names. It is not part of the project.

use std::path::PathBuf;
use std::process::Command;

use crate::Rig;

/// The text of a gzipped file. None without `DATA`.
pub fn read_sample(file: &str) -> Option<String> {
    let unpacked = Command::new("zcat")
        .arg(PathBuf::from(std::env::var("DATA").ok()?).join(format!("{file}.gz")))
        .output()
        .unwrap();
    assert!(unpacked.status.success(), "{unpacked:?}");
    Some(String::from_utf8(unpacked.stdout).unwrap())
}

/// Into the test's own database, whichever the script would make.
pub fn fill(rig: &Rig, files: &[&str]) {
    let (name, files) =
        (&rig.source.name, files.iter().map(|file| read_sample(&format!("{file}.sql")).expect("DATA is set")));
    let script =
        files.collect::<String>().replace("sakila.", "").replace("OWNER TO postgres", &format!("OWNER TO {name}"));
    let elsewhere = ["DROP DATABASE", "CREATE DATABASE", "DROP SCHEMA", "CREATE SCHEMA sakila", "USE ", "\\c "];
    let script: String =
        script.split_inclusive('\n').filter(|line| !elsewhere.iter().any(|start| line.starts_with(start))).collect();
    let prelude =
        rig.pick(format!("SET ROLE {name};"), "SET sql_mode = '';".into(), "PRAGMA synchronous = OFF;".into());
    rig.source.script((prelude + script.trim_start_matches('\u{feff}')).as_bytes());
}

/// One series of the M3 competition.
pub struct Series {
    pub id: String,
    pub train: Vec<f64>,
    pub test: Vec<f64>,
}

pub fn read_m3(kind: &str) -> Option<Vec<Series>> {
    let numbers = |text: &str| text.split(' ').map(|number| number.parse().unwrap()).collect();
    let series = |line: Vec<&str>| Series { id: line[0].into(), train: numbers(line[7]), test: numbers(line[8]) };
    Some(
        read_sample(&format!("m3/m3-{kind}.csv"))?
            .lines()
            .skip(1)
            .map(|line| series(line.split(',').collect()))
            .collect(),
    )
}

impl Series {
    /// Loads their training parts, which all end in 2019, into the rollup `m3`. Gives the same rows as CSV.
    pub fn load(all: &[Self], rig: &Rig, months_apart: usize) -> String {
        let (mut values, mut text) = (Vec::new(), String::new());
        for Self { id, train, .. } in all {
            for (value, back) in train.iter().zip((1..=train.len()).rev()) {
                let month = 2020 * 12 - back * months_apart;
                let day = format!("{}-{:02}-01", month / 12, month % 12 + 1);
                values.push(format!("('{id}', '{day}', {value})"));
                text += &format!("{id},{day},{value}\n");
            }
        }
        rig.sql(&format!(
            "CREATE TABLE t (id varchar(9), day date, y real, PRIMARY KEY (id, day)); INSERT INTO t VALUES {}",
            values.join(",")
        ));
        rig.configure("[rollups.m3]\ndatabase = \"reports\"\nfrom = \"t\"\ntime = \"day\"\nby = { id = \"id\" }\nmeasures = { y = \"sum(y)\" }");
        rig.load();
        text
    }

    /// The competition's measure of error, in percent.
    pub fn smape(all: &[Self], forecasts: impl Fn(&str) -> Vec<f64>) -> f64 {
        let error =
            |(outcome, forecast): (&f64, f64)| 200.0 * (outcome - forecast).abs() / (outcome.abs() + forecast.abs());
        let errors: Vec<_> =
            all.iter().flat_map(|series| series.test.iter().zip(forecasts(&series.id)).map(error)).collect();
        assert_eq!(errors.len(), all.len() * all[0].test.len());
        errors.iter().sum::<f64>() / errors.len() as f64
    }
}
