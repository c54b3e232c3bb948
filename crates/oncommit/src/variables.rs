//! Puts the environment's values in place of `${VAR}`.

use oncommit_core::{Error, Result};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

/// `$${` stands for a plain `${`.
pub fn expand(mut text: &str) -> Result<String> {
    let mut expanded = String::new();
    while let Some((before, rest)) = text.split_once("${") {
        expanded.push_str(before);
        if before.ends_with('$') {
            expanded.push('{');
            text = rest;
            continue;
        }
        let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let (name, after) = rest.split_once('}').filter(|(name, _)| is_name(name)).ok_or_else(|| {
            Error::config("`${` is not followed by a variable's name and `}`").help("write `$${` for a plain `${`")
        })?;
        let value = std::env::var(name).map_err(|_| {
            Error::config(format!("the environment variable {name} is not set")).help(format!("export {name}=…"))
        })?;
        let is_password = expanded.contains("://")
            && (expanded.ends_with(':') && after.starts_with('@') || expanded.ends_with("password="));
        if is_password {
            expanded.extend(utf8_percent_encode(&value, NON_ALPHANUMERIC));
        } else {
            expanded.push_str(&value);
        }
        text = after;
    }
    Ok(expanded + text)
}
