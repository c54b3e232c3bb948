//! A config key that takes a string or a list of them.

use serde::{Deserialize, Deserializer};

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(untagged, expecting = "write a string, or a list of them")]
pub enum Strings {
    One(String),
    More(Vec<String>),
}

pub fn one_or_more<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    Strings::deserialize(input).map(|strings| match strings {
        Strings::One(one) => vec![one],
        Strings::More(more) => more,
    })
}
