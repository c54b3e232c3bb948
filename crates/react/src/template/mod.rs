//! A reaction's text templates. Each escapes a row's values for the place that they go to.

mod context;
mod filters;

use std::io;
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use minijinja::syntax::SyntaxConfig;
use minijinja::{AutoEscape, Environment, ErrorKind, Output, State, UndefinedBehavior, Value};
use oncommit_core::{Error, Result, lookalike, read_text};
use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, utf8_percent_encode};

pub use self::context::Context;
use crate::ReactionEntry;

/// Steps of the template engine: far more than a digest of the largest size takes.
const FUEL: u64 = 20_000_000;
const MOST_BYTES: usize = 10 << 20;

pub const IN_URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const IN_PATH: &AsciiSet = &CONTROLS.add(b'/').add(b'\\').add(b'%');
const IN_ADDRESS: &AsciiSet = &CONTROLS.add(b',').add(b';').add(b'<').add(b'>').add(b'"').add(b'%');

/// Each is named by its key in the config.
pub struct Templates {
    environment: Environment<'static>,
    files: Vec<File>,
}

struct File {
    key: &'static str,
    path: PathBuf,
    modified: Option<SystemTime>,
}

struct Capped(Vec<u8>);

impl io::Write for Capped {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > MOST_BYTES {
            Err(io::ErrorKind::FileTooLarge.into())
        } else {
            self.0.write(bytes)
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|it| it.modified()).ok()
}

impl Templates {
    pub fn new(entry: ReactionEntry) -> Result<Self> {
        let (reaction, mut sources, mut files) = (entry.reaction, Vec::new(), Vec::new());
        let mut add = |key: &str, source: Option<String>| sources.extend(source.map(|source| (key.to_owned(), source)));
        if let Some(email) = &reaction.email {
            for (key, addresses) in [("email.to", &email.to), ("email.cc", &email.cc), ("email.bcc", &email.bcc)] {
                add(key, Some(addresses.join(",")));
            }
            add("email.from", email.from.clone());
            add("email.reply_to", email.reply_to.clone());
            add("email.subject", Some(email.subject.clone()));
            for (key, inline, file) in
                [("email.body", &email.body, &email.body_file), ("email.html", &email.html, &email.html_file)]
            {
                let path = file.as_ref().map(|file| entry.folder.join(file));
                files.extend(path.iter().map(|path| File { key, path: path.clone(), modified: modified(path) }));
                let read = path.map(|path| read_text(&path)).transpose();
                add(key, read.map_err(|error| entry.blame(&format!("{key}_file"), error))?.or(inline.clone()));
            }
            email
                .attach
                .iter()
                .enumerate()
                .for_each(|(index, path)| add(&format!("email.attach.{index}"), Some(path.clone())));
        }
        if let Some(webhook) = &reaction.webhook {
            add("webhook.url", Some(webhook.url.clone()));
            webhook
                .headers
                .iter()
                .for_each(|(name, value)| add(&format!("webhook.headers.{name}"), Some(value.clone())));
        }
        add("document.save", reaction.document.as_ref().and_then(|document| document.save.clone()));

        let mut environment = environment();
        for (key, source) in sources {
            environment.add_template_owned(key.clone(), source).map_err(|error| {
                let line = error.template_source().and_then(|it| it.lines().nth(error.line()?.checked_sub(1)?));
                let error = Error { help: line.and_then(lookalike), ..explain(&error) };
                match files.iter().find(|file| file.key == key) {
                    Some(file) => entry.blame(&format!("{key}_file"), error.about(file.path.display())),
                    None => entry.blame(&key, error),
                }
            })?;
        }
        Ok(Self { environment, files })
    }

    /// Whether a file has been edited since. One that is gone may be in the middle of being saved.
    pub fn are_stale(&self) -> bool {
        self.files.iter().any(|file| modified(&file.path).is_some_and(|is| Some(is) != file.modified))
    }

    /// Empty where the config has no such key.
    pub fn render(&self, key: &str, context: &Context) -> Result<String> {
        let Ok(template) = self.environment.get_template(key) else { return Ok(String::new()) };
        let mut text = Capped(Vec::new());
        match template.render_captured_to(context.value(), &mut text) {
            Ok(_) => Ok(String::from_utf8_lossy(&text.0).into_owned()),
            Err(error) if error.kind() == ErrorKind::WriteFailure => {
                Err(Error::refused(format!("{key} gives more than 10 MB of text")).help("shorten its loops"))
            }
            Err(error) => Err(explain(&error)),
        }
    }

    /// A template up to where a message can change it, and whether that is all of it.
    pub fn fixed_part(&self, key: &str) -> (String, bool) {
        let source = self.environment.get_template(key).map(|it| it.source().to_owned()).unwrap_or_default();
        let end = ["{{", "{%", "{#"].iter().filter_map(|mark| source.find(mark)).min();
        (source[..end.unwrap_or(source.len())].into(), end.is_none())
    }

    /// A file inside the folder that the template starts with.
    pub fn path(&self, key: &str, context: &Context) -> Result<PathBuf> {
        let (path, (fixed, _)) = (self.render(key, context)?, self.fixed_part(key));
        let within = path.get(fixed.rfind('/').map_or(0, |slash| slash + 1)..).unwrap_or_default();
        let is_plain = Path::new(within).components().all(|part| matches!(part, Component::Normal(_)));
        if !is_plain || within.is_empty() || within.ends_with('/') {
            return Err(Error::refused(format!("{key} gives {path:?}, which is no file in its folder")));
        }
        Ok(path.into())
    }

    /// Each template's key, with each variable that it reads, such as `row.total`.
    pub fn variables(&self) -> Vec<(String, String)> {
        let of = |(key, template): (&str, minijinja::Template)| {
            template.undeclared_variables(true).into_iter().map(|name| (key.to_owned(), name)).collect::<Vec<_>>()
        };
        let is_global = |name: &str| self.environment.globals().any(|(global, _)| global == name);
        let mut all: Vec<_> = self.environment.templates().flat_map(of).filter(|(_, name)| !is_global(name)).collect();
        all.sort();
        all
    }
}

fn environment() -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    environment.set_fuel(Some(FUEL));
    environment.set_debug(true);
    environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).build().unwrap_or_default());
    environment.set_auto_escape_callback(|key| match key {
        "email.html" => AutoEscape::Html,
        "email.to" | "email.cc" | "email.bcc" | "email.from" | "email.reply_to" => AutoEscape::Custom("address".into()),
        "webhook.url" => AutoEscape::Custom("url".into()),
        _ if key == "document.save" || key.starts_with("email.attach") => AutoEscape::Custom("path".into()),
        _ => AutoEscape::None,
    });
    environment.set_formatter(write);
    environment.add_filter("money", filters::money);
    environment.add_filter("date", filters::date);
    environment
}

fn write(out: &mut Output, state: &mut State, value: &Value) -> std::result::Result<(), minijinja::Error> {
    let (text, escape) = (context::spell(state, value), state.auto_escape().clone());
    let escaped = match &escape {
        AutoEscape::Html if !value.is_safe() => minijinja::HtmlEscape(&text).to_string(),
        AutoEscape::Custom(place) if !value.is_safe() => {
            if place != "address" && matches!(text.as_str(), "." | "..") {
                return Err(filters::invalid("a value of dots alone cannot be part of a path"));
            }
            let set = if place == "url" {
                IN_URL
            } else if place == "path" {
                IN_PATH
            } else {
                IN_ADDRESS
            };
            let one = |c: char| match c.is_ascii() || place == "url" {
                true => utf8_percent_encode(c.encode_utf8(&mut [0; 4]), set).to_string(),
                false => c.into(),
            };
            text.chars().map(one).collect()
        }
        _ => text,
    };
    Ok(out.write_str(&escaped)?)
}

/// With the expression at fault, but no more of a template that may hold a secret.
fn explain(error: &minijinja::Error) -> Error {
    let at_fault = error.template_source().zip(error.range()).and_then(|(source, range)| source.get(range));
    let at_fault = at_fault.filter(|it| it.len() < 60).map_or(String::new(), |it| format!(", at `{it}`"));
    let (key, line) = (error.name().unwrap_or_default(), error.line().unwrap_or(1));
    let detail = error.detail().map_or(String::new(), |detail| format!(": {detail}"));
    Error::refused(format!("{key}, line {line}{at_fault}: {}{detail}", error.kind()))
}
