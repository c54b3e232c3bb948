//! Prints a PDF through CUPS, or on any printer that speaks IPP.

use std::io::Cursor;

use ipp::operation::IppOperation;
use ipp::parser::IppParser;
use ipp::prelude::*;
use oncommit_core::{Error, Result};
use percent_encoding::utf8_percent_encode;
use reqwest::Url;

use super::{Attempt, Failure, client, unanswered};
use crate::template::IN_URL;

const PORT: u16 = 631;

pub struct Printer {
    client: reqwest::Client,
    url: Url,
}

impl Printer {
    /// `name` is an `ipp://` or `ipps://` URL, or a printer of the server that `CUPS_SERVER` names.
    pub fn new(name: &str) -> Result<Self> {
        let (mut builder, mut server) =
            (reqwest::Client::builder(), std::env::var("CUPS_SERVER").unwrap_or("localhost".into()));
        let url = if name.contains("://") {
            name.to_owned()
        } else {
            if server.starts_with('/') {
                builder = builder.unix_socket(std::mem::replace(&mut server, "localhost".into()));
            }
            format!("ipp://{server}/printers/{}", utf8_percent_encode(name, IN_URL))
        };
        let over_http = |mut url: Url| {
            url.set_port(url.port().or(Some(PORT))).ok()?;
            Url::parse(&format!("http{}", url.as_str().strip_prefix("ipp")?)).ok()
        };
        let unfit =
            || Error::config("this names no printer").help("write its name in CUPS, or ipp://host/printers/NAME");
        Ok(Self { client: client(builder, true)?, url: Url::parse(&url).ok().and_then(over_http).ok_or_else(unfit)? })
    }

    pub async fn print(&self, id: &str, pdf: &[u8]) -> Attempt {
        let uri = self.url.as_str().parse().map_err(Failure::lasting)?;
        let job = IppOperationBuilder::print_job(uri, IppPayload::empty()).user_name("oncommit").job_title(id);
        let job =
            job.document_format("application/pdf").build().map_err(Failure::lasting)?.into_ipp_request().to_bytes();
        let request =
            self.client.post(self.url.clone()).header("content-type", "application/ipp").body([&job, pdf].concat());
        let response = request.send().await.and_then(reqwest::Response::error_for_status).map_err(unanswered)?;
        let answer = IppParser::new(Cursor::new(response.bytes().await.map_err(unanswered)?))
            .parse()
            .map_err(Failure::passing)?;
        let status = answer.header().status_code();
        if status.is_success() { Ok(()) } else { Err(Failure::passing(format!("the printer answered: {status}"))) }
    }
}
