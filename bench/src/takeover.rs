//! How long a load stands still when the process that holds it stops.

use oncommit_testkit::{Database, eventually, while_writing};

use crate::measure::{Cost, Report};
use crate::{Bench, shop};

const WRITE: &str = "UPDATE orders SET customer_id = customer_id + 1 WHERE id = 1";
const NEWEST: &str = "SELECT customer_id FROM orders WHERE id = 1";

pub fn run(bench: &Bench, engine: &str) {
    let mut rig = bench.shop(engine, "log", 1000);
    rig.warehouse = Database::new(rig.source.engine, rig.folder());
    rig.configure_from(&shop::url(&rig), "");
    rig.load();
    let mut report = Report::new(&format!("Takeover of a load under writes, within {}", shop::name(&rig)));
    let write = |_: &mut _| WRITE.into();
    while_writing(&rig.source, write, || {
        let takeover = || {
            let mut pair = [(); 2].map(|()| rig.spawn(&mut rig.command(&["run"])));
            eventually(true, || pair.iter().any(|it| it.log().contains("standing by")));
            pair.sort_by_key(|it| it.log().contains("standing by"));
            pair[0].wait_for("following");
            pair[0].freeze();
            rig.sql(WRITE);
            let (before, mut warehouse) =
                (rig.connect().value(NEWEST).parse::<u64>().unwrap(), rig.warehouse.connect());
            Some(Cost::of(|| while warehouse.value(NEWEST).parse::<u64>().unwrap() < before {}))
        };
        report.row("after it froze", bench.repeat(takeover));
    });
    rig.load_equal();
}
