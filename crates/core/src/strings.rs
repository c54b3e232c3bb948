//! A config key that takes a string or a list of them.

use serde::{Deserialize, Deserializer};

pub fn one_or_more<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "write a string, or a list of them")]
    enum Strings {
        One(String),
        More(Vec<String>),
    }
    Strings::deserialize(input).map(|strings| match strings {
        Strings::One(one) => vec![one],
        Strings::More(more) => more,
    })
}
