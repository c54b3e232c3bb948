//! `report` and `forecast`.

use std::collections::HashMap;
use std::fs;
use std::process::Command;

use oncommit_testkit::{Output, Rig, Series, on, read_m3};

use crate::rig;

/// `rows` is a query of a day, a kind and an amount.
fn with_sales(rig: Rig, rows: &str) -> Rig {
    rig.sql(&format!("CREATE TABLE sale (day date, kind text, amount int); INSERT INTO sale {rows}"));
    rig.configure(
        "[rollups.sales]\ndatabase = \"reports\"\nfrom = \"sale\"\ntime = \"day\"\nby = { kind = \"kind\" }\n\
         measures = { total = \"sum(amount)\", mean = \"CAST(avg(amount) AS int)\" }",
    );
    rig.load();
    rig
}

on!(a_report_shows_trends_and_empty_periods: sqlite_triggers, sqlite_triggers_into_postgres, sqlite_triggers_into_clickhouse);
fn a_report_shows_trends_and_empty_periods(rig: Rig) {
    let rows = "VALUES ('2023-01-05', 'tea', 10), ('2023-12-31', 'tea', 20), ('2024-01-05', 'tea', 15), ('2024-03-01', 'tea', 3), (date(), 'it''s <new>', 1)";
    let rig = with_sales(rig, rows);
    let report = rig
        .oncommit("report sales --per month --from 2024-01-20 --to 2024-03-01 --group kind=tea --format csv")
        .exits(0);
    assert_eq!(
        report.stdout.lines().collect::<Vec<_>>(),
        [
            "period,kind,total,total_change,total_year_change,total_average,mean,mean_change,mean_year_change,mean_average,under_way",
            "2024-01-01,tea,15,-25.00,50.00,11.67,15,-25.00,50.00,17.50,false",
            "2024-02-01,tea,0,-100.00,,11.67,,,,17.50,false",
            "2024-03-01,tea,3,,,6.000,3,,,9.000,false",
        ]
    );
    let years = rig.oncommit("report sales --per year --format json --chart c.svg").exits(0).json();
    assert_eq!(years.as_array().unwrap().last().unwrap()["under_way"], true);
    assert!(fs::read_to_string(rig.folder().join("c.svg")).unwrap().contains("it's &lt;new&gt;"));
    let mut terminal = Command::new("script");
    terminal.args(["-qec", concat!(env!("CARGO_BIN_EXE_oncommit"), " report sales --per year"), "/dev/null"]);
    Output::of(terminal.current_dir(rig.folder())).exits(0).says("█▅▁");
    rig.oncommit("report sales --per year --group knid=tea").exits(2).says("it has kind");
    rig.oncommit("report sales --per year --chart c.gif").exits(2).says(".svg or .png");
}

#[test]
fn a_forecast_follows_seasons_and_leaves_out_the_period_under_way() {
    let rig = rig("sqlite_triggers");
    let month = "date('now', 'start of month', -n || ' months')";
    let rows = format!(
        "SELECT {month}, 'tea', iif(n % 12 = 11, 300, 100) FROM {} UNION ALL SELECT {month}, 'new', n FROM {}
         UNION ALL VALUES (date(), 'tea', 1), (date(), 'newest', 1)",
        rig.numbers(48),
        rig.numbers(3),
    );
    let rig = with_sales(rig, &rows);
    let output =
        rig.oncommit("forecast sales --measure total --per month --ahead 2 --format json --chart f.png").exits(0);
    let rows = output.says("newest has no forecast").says("new has so short a history").json();
    assert_eq!(rows[2]["period"], rig.connect().value("SELECT date('now', 'start of month')"));
    assert_eq!([0, 2, 3].map(|row| rows[row]["forecast"].as_f64().unwrap().round()), [2.0, 100.0, 300.0]);
    assert!(fs::read(rig.folder().join("f.png")).unwrap().starts_with(b"\x89PNG"));
    rig.oncommit("forecast sales --measure total --per month --ahead 6 --backtest --format csv")
        .exits(0)
        .says("kind,periods,error,naive_error");
    for grain in ["day", "week", "quarter", "year"] {
        rig.oncommit(&format!("forecast sales --measure mean --per {grain} --ahead 3")).exits(0).never_says("NaN");
    }
    rig.oncommit("forecast sales --per month --ahead 2").exits(2).says("--measure total, or mean");
    rig.oncommit("forecast sales --measure total --per year --ahead 1 --group kind=newest")
        .exits(1)
        .says("too short a history");
}

#[test]
#[ignore = "needs DATA, the folder of sample databases"]
fn m3_is_forecast_as_well_as_its_winner_did() {
    for (kind, grain, months, most) in [("monthly", "month", 1, 13.8), ("yearly", "year", 12, 16.5)] {
        let (rig, all) = (rig("sqlite_triggers"), read_m3(kind).unwrap());
        Series::load(&all, &rig, months);
        let rows = rig
            .oncommit(&format!("forecast m3 --measure y --per {grain} --ahead {} --format json", all[0].test.len()))
            .exits(0)
            .json();
        let mut forecasts = HashMap::<_, Vec<_>>::new();
        for row in rows.as_array().unwrap() {
            forecasts
                .entry(row["id"].as_str().unwrap())
                .or_default()
                .push(["forecast", "low", "high"].map(|it| row[it].as_f64().unwrap()));
        }
        let error = Series::smape(&all, |id| forecasts[id].iter().map(|[forecast, ..]| *forecast).collect());
        let outcomes = all.iter().flat_map(|series| series.test.iter().zip(&forecasts[&*series.id]));
        let covered = outcomes.filter(|(outcome, [_, low, high])| (low..=high).contains(outcome)).count() * 100
            / (all.len() * all[0].test.len());
        println!("{kind}: sMAPE {error:.2}, {covered}% covered");
        assert!(error <= most && (72..88).contains(&covered), "{kind}: sMAPE {error}, {covered}% covered");
    }
}
