//! Posts a message, signed by the Standard Webhooks scheme.

use std::time::Duration;

use aws_lc_rs::hmac;
use base64::prelude::*;
use oncommit_core::{Error, Result};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, RETRY_AFTER};
use reqwest::{StatusCode, Url};

use super::{Attempt, Failure, client, unanswered};
use crate::ReactionEntry;
use crate::config::Webhook;
use crate::template::{Context, Templates};
use oncommit_core::Period;
use oncommit_core::is_loopback;

const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(86_400);
/// A longer answer is not worth reading just to keep its connection.
const MOST_ANSWER: usize = 64 << 10;

/// Made anew for each try and never stored, since it may hold secrets.
#[derive(Clone)]
pub struct Target {
    url: Url,
    headers: HeaderMap,
}

impl Target {
    pub fn new(entry: ReactionEntry, templates: &Templates, context: &Context) -> Result<Self> {
        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        for name in entry.reaction.webhook.iter().flat_map(|webhook| webhook.headers.keys()) {
            let value = templates.render(&format!("webhook.headers.{name}"), context)?;
            let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
            let (name, value) =
                header.ok_or_else(|| Error::refused(format!("the header {name} has a character that none may")))?;
            headers.insert(name, value);
        }
        Ok(Self { url: parse(&templates.render("webhook.url", context)?)?, headers })
    }

    /// Refuses a URL whose host a message could change. None where one can change anything else.
    pub fn fixed(entry: ReactionEntry, templates: &Templates) -> Result<Option<Self>> {
        let Some(webhook) = &entry.reaction.webhook else { return Ok(None) };
        let (start, is_fixed) = templates.fixed_part("webhook.url");
        if !is_fixed
            && !start.split_once("://").is_some_and(|(_, rest)| rest.trim_start_matches('/').contains(['/', '?']))
        {
            let error =
                Error::config("a row may not choose the URL's host").help("put values after the first / of its path");
            return Err(entry.blame("webhook.url", error));
        }
        parse(&start).map_err(|error| entry.blame("webhook.url", error))?;
        let is_fixed =
            is_fixed && webhook.headers.keys().all(|name| templates.fixed_part(&format!("webhook.headers.{name}")).1);
        let target = is_fixed.then(|| Self::new(entry, templates, &Context::new("{}", "", 0)));
        target.transpose().map_err(|error| entry.blame("webhook.headers", error))
    }
}

fn parse(url: &str) -> Result<Url> {
    let url = Url::parse(url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    url.ok_or_else(|| Error::refused("this is not a web address").help("write https://host/path"))
}

pub struct Caller {
    client: reqwest::Client,
    key: Option<hmac::Key>,
    timeout: Duration,
}

impl Caller {
    pub fn new(webhook: &Webhook, timeout: Period) -> Result<Self> {
        let url = parse(&webhook.url).ok();
        let is_local = url.as_ref().is_some_and(|url| url.host_str().is_some_and(is_loopback));
        // Reading the system's certificates takes longer than all the rest of starting.
        let builder = match url.is_some_and(|url| url.scheme() == "http") {
            true => reqwest::Client::builder().tls_certs_only([]),
            false => reqwest::Client::builder(),
        };
        let key = webhook.secret.as_deref().map(key).transpose()?;
        Ok(Self { client: client(builder, is_local)?, key, timeout: webhook.timeout.unwrap_or(timeout).0 })
    }

    pub async fn call(&self, target: &Target, id: &str, message: &str) -> Attempt {
        let mut request = self.client.post(target.url.clone()).headers(target.headers.clone());
        let second = jiff::Timestamp::now().as_second();
        if let Some(key) = &self.key {
            let signature = BASE64_STANDARD.encode(hmac::sign(key, format!("{id}.{second}.{message}").as_bytes()));
            request = request.header("webhook-signature", format!("v1,{signature}"));
        }
        let request = request.header("webhook-id", id).header("webhook-timestamp", second).body(message.to_owned());
        Failure::within(self.timeout, async {
            let mut response = request.send().await.map_err(unanswered)?;
            let (status, mut length) = (response.status(), 0);
            while let Some(chunk) = response.chunk().await.ok().flatten().filter(|_| length < MOST_ANSWER) {
                length += chunk.len();
            }
            if status.is_success() {
                return Ok(());
            }
            let retry_after = response.headers().get(RETRY_AFTER).and_then(|it| retry_after(it.to_str().ok()?));
            let redirect = if status.is_redirection() { ", and no redirect is followed" } else { "" };
            Err(Failure {
                reason: format!("the receiver answered {status}{redirect}"),
                is_lasting: status == StatusCode::GONE,
                retry_after: retry_after.unwrap_or_default().min(LONGEST_RETRY_AFTER),
            })
        })
        .await
    }
}

/// As the scheme's libraries read a secret. One that they would refuse is used as it is written.
fn key(secret: &str) -> Result<hmac::Key> {
    let bytes = match (secret.strip_prefix("whsec_"), BASE64_STANDARD.decode(secret.trim_start_matches("whsec_"))) {
        (_, Ok(bytes)) if !bytes.is_empty() => bytes,
        (None, Err(_)) => secret.into(),
        _ => {
            return Err(
                Error::config("the secret is empty or damaged").help("write whsec_ and then `openssl rand -base64 32`")
            );
        }
    };
    Ok(hmac::Key::new(hmac::HMAC_SHA256, &bytes))
}

/// In seconds, or as a date.
fn retry_after(text: &str) -> Option<Duration> {
    let until =
        || jiff::fmt::rfc2822::parse(text).ok()?.timestamp().duration_since(jiff::Timestamp::now()).try_into().ok();
    text.trim().parse().ok().map(Duration::from_secs).or_else(until)
}

#[test]
fn retry_after_may_be_a_date() {
    let date = (jiff::Timestamp::now() + Duration::from_secs(3600)).strftime("%a, %d %b %Y %H:%M:%S GMT").to_string();
    assert!((3000..=3600).contains(&retry_after(&date).unwrap().as_secs()));
    assert_eq!(retry_after("Wed, 21 Oct 2015 07:28:00 GMT"), None);
}
