//! `oncommit completions` and `oncommit schema`, which describe oncommit to a shell and to an editor.

use clap::CommandFactory;
use clap_complete::Shell;
use oncommit_core::Result;

use super::Health;
use crate::output::print;

pub fn completions(shell: Shell) -> Result<Health> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut crate::Arguments::command(), "oncommit", &mut script);
    print(String::from_utf8_lossy(&script)).map(|()| Health::Good)
}

pub fn schema() -> Result<Health> {
    print(serde_json::to_string_pretty(&crate::config::schema())?).map(|()| Health::Good)
}
