//! PDFs, saved, attached and printed.

use std::path::Path;

use oncommit_testkit::{Cups, Output, Smtp, pdf_text};

use crate::couriers::{insert, reacting};

#[test]
fn a_document_is_saved_attached_and_printed_and_a_rows_text_stays_text() {
    let (cups, smtp) = (Cups::start(), Smtp::start("plain"));
    let rig = reacting(&format!(
        "document = {{ template = 'd.typ', save = 'out/{{{{ row.v }}}}.pdf', printer = 'ipp://{}/printers/front-desk' }}\n\
         email = {{ to = 'a@example.com', subject = 'Here' }}\n{}",
        cups.address(),
        smtp.section()
    ));
    rig.write("d.typ", "\u{feff}= Note\r\n#row.v costs #money(row.n * decimal(\"1000.005\")) on #date(\"2027-01-05\")");
    insert(&rig, &["../#panic() *x*"]);
    rig.load();
    let text = pdf_text(&rig.folder().join("out/..%2F#panic() *x*.pdf"));
    assert!(text.contains("../#panic() *x* costs 7,000.04 on 5 January 2027"), "{text}");
    assert_eq!(Vec::from_iter(cups.jobs().iter().map(|job| pdf_text(job))), [text]);
    assert!(smtp.mail()[0]["parts"]["..%2F#panic() *x*.pdf"].as_str().unwrap().starts_with("%PDF"));
}

#[test]
fn a_bad_template_or_path_sets_one_delivery_aside() {
    let rig = reacting("document = { template = 'd.typ', save = '{{ row.v }}/{{ row.id }}.pdf' }");
    rig.write("d.typ", "Hello\n#if row.v == \"bad\" { row.missing }");
    insert(&rig, &["bad", "", "..", "good"]);
    rig.oncommit("run --once").exits(1).says("3 messages failed");
    assert!(rig.folder().join("good/4.pdf").exists());
    rig.oncommit("deliveries list --format csv").says("d.typ:2").says("no file in its folder").says("dots alone");
    rig.write("d.typ", "#let x = (");
    rig.oncommit("check").exits(2).says("d.typ:1");
    rig.write("d.typ", "Mended");
    rig.oncommit("deliveries retry r").exits(0);
    rig.oncommit("run --once").exits(1).says("delivered 1");
}

#[test]
#[ignore = "needs DATA, the folder of sample databases"]
fn ledgersmb_mails_its_buyer_and_prints_its_invoices() {
    let (rig, cups, smtp) = (crate::samples::ledgersmb_with_a_customer(), Cups::start(), Smtp::start("plain"));
    let template = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/invoice/invoice.typ");
    rig.configure_alone(&format!(
        r#"{}[reactions.reorder]
        database = "shop"
        table = "parts"
        becomes = "onhand < rop"
        email = {{ to = "buyer@example.com", subject = "Reorder {{{{ row.partnumber }}}}: {{{{ row.onhand }}}} left" }}
        [reactions.invoice]
        database = "shop"
        table = "ar"
        becomes = "approved"
        document = {{ template = {template:?}, printer = "front-desk" }}
        lookup.customer = "SELECT e.name FROM entity e JOIN entity_credit_account a ON a.entity_id = e.id WHERE a.id = :entity_credit_account"
        lookup.lines = """SELECT partnumber AS item, i.description, qty, i.sellprice AS price
          FROM invoice i JOIN parts p ON p.id = parts_id WHERE trans_id = :id ORDER BY i.id""""#,
        smtp.section()
    ));
    rig.sql(
        "INSERT INTO parts (id, partnumber, onhand, rop) SELECT n, 'P-' || n, 20, 10 FROM generate_series(1, 90) n",
    );
    let run = || Output::of(rig.command(&["run", "--once"]).env("CUPS_SERVER", cups.address())).exits(0);
    rig.oncommit("check").exits(0);
    run();
    for change in [-5, -6, -1, 30, -35] {
        rig.sql(&format!("UPDATE parts SET onhand = onhand + {change} WHERE id = 7"));
        run();
    }
    assert_eq!(smtp.subjects(), ["Reorder P-7: 9 left", "Reorder P-7: 3 left"]);
    rig.sql(
        "INSERT INTO transactions (id) VALUES (1);
         INSERT INTO ar (id, invnumber, duedate, netamount, amount, curr, entity_credit_account) VALUES (1, 'AR-1', '2027-02-04', 1799.10, 2158.92, 'EUR', 9);
         INSERT INTO invoice (trans_id, parts_id, description, qty, sellprice) SELECT 1, id, 'Spare part', 1, 19.99 FROM parts",
    );
    run();
    let [job] = &cups.jobs()[..] else { panic!("{:?}", cups.jobs()) };
    let text = pdf_text(job);
    assert!(text.matches("Spare part").count() == 90 && text.contains("EUR 2,158.92"), "{text}");
}
