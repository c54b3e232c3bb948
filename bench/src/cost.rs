//! What capture by triggers costs the application's writes.

use oncommit_testkit::Rig;

use crate::measure::{Cost, Report, median};
use crate::{Bench, shop};

pub fn run(bench: &Bench, engine: &str) {
    let rows = bench.portion(100_000);
    let shops = ["no trigger", "oncommit's triggers", "a trigger that logs the row as JSON"]
        .map(|name| (name, bench.shop(engine, "triggers", rows)));
    shops[1].1.load();
    log_as_json(&shops[2].1);
    // Waiting for the disk would hide the difference.
    shops.iter().for_each(|(_, rig)| shop::hurry(rig, true));
    for (statements, each) in [(bench.portion(20_000), 1), (bench.portion(200), 1000)] {
        let mut report = Report::new(&format!(
            "Cost to the application: {statements} updates of {each} rows, on {}",
            shop::name(&shops[0].1)
        ));
        let rounds: Vec<_> = (0..2 * bench.runs + 1)
            .map(|_| shops.each_ref().map(|(_, rig)| update(rig, rows, statements, each)))
            .collect();
        shops
            .iter()
            .enumerate()
            .for_each(|(index, (name, _))| report.row(name, median(rounds.iter().map(|round| Some(round[index])))));
    }
    shops[1].1.load();
    shop::assert_same(&shops[1].1, &mut shops[1].1.warehouse.connect());
}

fn update(rig: &Rig, rows: u32, statements: u32, each: u32) -> Cost {
    let mut client = rig.connect();
    Cost::of(|| {
        for first in (0..statements).map(|number| number * each % rows + 1) {
            client.run(&format!(
                "UPDATE orders SET customer_id = customer_id + 1 WHERE id BETWEEN {first} AND {}",
                first + each - 1
            ));
        }
    })
}

fn log_as_json(rig: &Rig) {
    let columns = ["id", "customer_id", "status", "total", "placed_at", "note", "paid", "weight"];
    let insert = format!(
        "INSERT INTO audit (body) VALUES (json_object({}))",
        columns.map(|it| format!("'{it}', NEW.{it}")).join(", ")
    );
    rig.sql(&rig.pick(
        "CREATE TABLE audit (id bigserial PRIMARY KEY, body jsonb);
         CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = public
           AS $$ BEGIN INSERT INTO audit (body) VALUES (to_jsonb(NEW)); RETURN NULL; END $$;
         CREATE TRIGGER audit AFTER UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION audit()"
            .into(),
        format!("CREATE TABLE audit (id serial PRIMARY KEY, body json); CREATE TRIGGER audit AFTER UPDATE ON orders FOR EACH ROW {insert}"),
        format!("CREATE TABLE audit (id integer PRIMARY KEY, body text); CREATE TRIGGER audited AFTER UPDATE ON orders BEGIN {insert}; END"),
    ));
}
