//! The recipes in `examples/`, run as their READMEs say.

use std::path::Path;
use std::process::Command;

use oncommit_testkit::Output;
use tempfile::TempDir;

fn follow_recipe(name: &str) -> (Output, TempDir) {
    follow_recipe_after("", name)
}

fn follow_recipe_after(prelude: &str, name: &str) -> (Output, TempDir) {
    let (recipe, folder) =
        (Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples").join(name), tempfile::tempdir().unwrap());
    Output::of(Command::new("cp").arg("-r").arg(recipe.join(".")).arg(folder.path())).exits(0);
    let readme = std::fs::read_to_string(recipe.join("README.md")).unwrap();
    let script: String = readme.split("```sh").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    let path = format!(
        "{}:{}",
        Path::new(env!("CARGO_BIN_EXE_oncommit")).parent().unwrap().display(),
        std::env::var("PATH").unwrap()
    );
    (
        Output::of(
            Command::new("bash")
                .args(["-ec", &format!("{prelude}\n{script}")])
                .env("PATH", path)
                .current_dir(folder.path()),
        )
        .exits(0),
        folder,
    )
}

#[test]
fn the_shop_keeps_its_total() {
    let output = follow_recipe("shop").0.says("blanked").says("not matched by `where`");
    assert_eq!(output.stdout.matches("55115.00").count(), 3, "{}", output.stdout);
}

#[test]
fn the_buyer_hears_once_of_each_shortage() {
    let (_, folder) = follow_recipe("reorder");
    let mail = std::fs::read_dir(folder.path().join("outbox")).unwrap();
    let mail: Vec<_> = mail.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap()).collect();
    assert_eq!(mail.len(), 2);
    assert!(mail.iter().all(|text| text.contains("Subject: Reorder HB-8")), "{mail:?}");
}

#[test]
fn a_posted_invoice_is_saved_with_all_its_lines() {
    let (_, folder) = follow_recipe("invoice");
    let text = oncommit_testkit::pdf_text(&folder.path().join("invoices/2027-0042.pdf"));
    assert_eq!(text.matches("Hex bolt").count(), 60, "{text}");
    assert!(text.contains("Page 3 of 3") || text.contains("Page 2 of 2"), "{text}");
    assert_eq!(text, oncommit_testkit::pdf_text(&folder.path().join("preview/invoice-1.pdf")));
}

#[test]
fn sales_and_billing_share_their_customers() {
    let output = follow_recipe("customers").0.says("C-2|Example Garage|3 Test Lane|0|unrated|");
    output
        .says("1|C-1|Example Workshop|40 New Road|1")
        .says("1|C-1|Example Workshop|PO Box 9|1")
        .says("Subject: Conflict");
}

#[test]
fn an_ordinary_nats_client_reads_the_topic_and_publishes_to_it() {
    let (nats, python) =
        (oncommit_testkit::Nats::start(""), std::env::var("TEST_PYTHON").expect("`make test` sets it"));
    let (_, folder) = follow_recipe_after(&format!("export BUS={}", nats.url()), "customers");
    let run = |program: &str, arguments: &[&str]| {
        Output::of(Command::new(program).args(arguments).env("BUS", nats.url()).current_dir(folder.path())).exits(0)
    };
    run(&python, &["outsider.py", &nats.url()]).says("C-2").says("Example Garage");
    run(env!("CARGO_BIN_EXE_oncommit"), &["run", "--once"]);
    run("sqlite3", &["billing.db", "SELECT * FROM accounts"]).says("C-3|Example Bakery|7 Demo Square");
}
