//! The recipes in `examples/`, run as their READMEs say.

use std::path::Path;
use std::process::Command;

use oncommit_testkit::Output;
use tempfile::TempDir;

pub fn follow_recipe(name: &str) -> (Output, TempDir) {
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
        Output::of(Command::new("bash").args(["-ec", &script]).env("PATH", path).current_dir(folder.path())).exits(0),
        folder,
    )
}

#[test]
fn the_shop_keeps_its_total() {
    let output = follow_recipe("shop").0.says("blanked").says("not matched by `where`");
    assert_eq!(output.stdout.matches("55115.00").count(), 3, "{}", output.stdout);
}
