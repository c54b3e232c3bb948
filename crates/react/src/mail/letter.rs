//! Writes an email, whole, so that every try sends the same bytes.

use std::time::{Duration, UNIX_EPOCH};

use lettre::Address;
use lettre::address::Envelope;
use lettre::message::header::{ContentType, HeaderName, HeaderValue};
use lettre::message::{Attachment, Mailbox, MultiPart, SinglePart};
use mail_parser::{MessageParser, MimeHeaders};
use oncommit_core::{Error, Result};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::ReactionEntry;
use crate::template::{Context, Templates};

/// Mail servers take little more, and it must fit in one statement.
const MOST_MEGABYTES: usize = 10;

#[derive(Clone, Serialize, Deserialize)]
pub struct Letter {
    from: String,
    /// Blind copies included.
    to: Vec<String>,
    pub text: String,
}

fn unfit(error: impl std::fmt::Display) -> Error {
    Error::refused(error.to_string())
}

impl Letter {
    pub fn envelope(&self) -> Result<Envelope> {
        let to = self.to.iter().map(|address| address.parse().map_err(unfit)).collect::<Result<_>>()?;
        Envelope::new(Some(self.from.parse().map_err(unfit)?), to).map_err(unfit)
    }

    pub fn preview(&self) -> Option<String> {
        let mail = MessageParser::new().parse(&self.text)?;
        let html = mail.html_part(0).filter(|part| part.is_text_html()).and_then(|part| part.text_contents());
        let attachments = Vec::from_iter(mail.attachments().filter_map(MimeHeaders::attachment_name));
        let (subject, text) = (mail.subject(), mail.body_text(0));
        let preview = json!({ "from": self.from, "to": self.to, "subject": subject, "text": text, "html": html, "attachments": attachments });
        Some(preview.to_string())
    }

    /// A file has no envelope, so a header shows it.
    pub fn for_file(&self) -> String {
        format!("X-Envelope-To: {}\r\n{}", self.to.join(", "), self.text)
    }
}

/// `pdf` is a name and the bytes.
pub fn write(
    entry: ReactionEntry,
    templates: &Templates,
    context: &Context,
    pdf: Option<(String, Vec<u8>)>,
) -> Result<Letter> {
    let (mail, email) = entry.mail.zip(entry.reaction.email.as_ref()).ok_or_else(|| unfit("there is no [mail]"))?;
    let render = |key: &str| templates.render(&format!("email.{key}"), context);
    let boxes = |key: &str| mailboxes(&render(key)?).map_err(|error| error.about(format!("`{key}`")));
    let from = boxes("from")?.pop().map_or_else(|| mail.sender(), Ok)?;
    let mut builder = lettre::Message::builder()
        .message_id(Some(format!("<{}@{}>", context.id, from.email.domain())))
        .date(UNIX_EPOCH + Duration::from_micros(context.at.max(0) as u64))
        .from(from.clone())
        .subject(render("subject")?.replace(char::is_control, " ").trim())
        .raw_header(HeaderValue::new(HeaderName::new_from_ascii_str("Auto-Submitted"), "auto-generated".into()));
    builder = boxes("to")?.into_iter().fold(builder, |builder, it| builder.to(it));
    builder = boxes("cc")?.into_iter().fold(builder, |builder, it| builder.cc(it));
    builder = boxes("bcc")?.into_iter().fold(builder, |builder, it| builder.bcc(it));
    builder = boxes("reply_to")?.into_iter().fold(builder, |builder, it| builder.reply_to(it));

    let mut files = Vec::from_iter(pdf);
    for index in 0..email.attach.len() {
        let path = entry.folder.join(templates.path(&format!("email.attach.{index}"), context)?);
        let unread = |error| unfit(format!("cannot attach {}: {error}", path.display()));
        refuse_size(path.metadata().map_err(unread)?.len() as usize)?;
        files.push((
            path.file_name().unwrap_or_default().to_string_lossy().into(),
            std::fs::read(&path).map_err(unread)?,
        ));
    }
    let (text, html) = (render("body")?, render("html")?);
    let single =
        |text: String, html: String| if html.is_empty() { SinglePart::plain(text) } else { SinglePart::html(html) };
    let message = match (text.is_empty() || html.is_empty(), files.is_empty()) {
        (true, true) => builder.singlepart(single(text, html)),
        (false, true) => builder.multipart(MultiPart::alternative_plain_html(text, html)),
        (is_single, false) => {
            let body = match is_single {
                true => MultiPart::mixed().singlepart(single(text, html)),
                false => MultiPart::mixed().multipart(MultiPart::alternative_plain_html(text, html)),
            };
            builder.multipart(files.into_iter().try_fold(body, |body, (name, bytes)| {
                let kind =
                    ContentType::parse(mime_guess::from_path(&name).first_or_octet_stream().as_ref()).map_err(unfit)?;
                Ok::<_, Error>(body.singlepart(Attachment::new(name).body(bytes, kind)))
            })?)
        }
    };
    let message = message.map_err(|error| match error {
        lettre::error::Error::MissingTo => unfit("it has no recipient"),
        error => unfit(error),
    })?;
    let text = String::from_utf8(message.formatted()).map_err(unfit)?;
    refuse_size(text.len())?;
    Ok(Letter {
        from: from.email.to_string(),
        to: message.envelope().to().iter().map(Address::to_string).collect(),
        text,
    })
}

fn refuse_size(bytes: usize) -> Result<()> {
    let too_large = || unfit(format!("it is larger than {MOST_MEGABYTES} MB")).help("send a link to the file");
    if bytes > MOST_MEGABYTES << 20 { Err(too_large()) } else { Ok(()) }
}

/// Only the template's own commas and brackets count: those of a row's values come escaped.
fn mailboxes(rendered: &str) -> Result<Vec<Mailbox>> {
    let mut is_quoted = false;
    let parts = rendered.split(move |c| {
        is_quoted ^= c == '"';
        matches!(c, ',' | ';') && !is_quoted
    });
    let plain = |text: &str| percent_decode_str(text).decode_utf8_lossy().trim().to_owned();
    let mailbox = |part: &str| {
        let mailbox = match part.trim().strip_suffix('>').and_then(|part| part.rsplit_once('<')) {
            Some((name, address)) => {
                let name = plain(name.trim().trim_matches('"')).replace(char::is_control, " ");
                plain(address).parse().map(|address| Mailbox::new(Some(name).filter(|it| !it.is_empty()), address))
            }
            None => plain(part).parse(),
        };
        mailbox.map_err(|_| unfit(format!("{:?} is not one email address", plain(part))))
    };
    parts.filter(|part| !part.trim().is_empty()).map(mailbox).collect()
}
