//! A bus on NATS JetStream: the stream `oncommit_TOPIC`, with the subjects `oncommit.TOPIC.>`.

use std::cell::RefCell;
use std::fmt::Display;
use std::sync::atomic::Ordering;
use std::time::Duration;

use async_nats::jetstream::consumer::{AckPolicy, DeliverPolicy, PullConsumer, pull};
use async_nats::jetstream::context::{CreateStreamError, CreateStreamErrorKind, GetStreamErrorKind, PublishErrorKind};
use async_nats::jetstream::message::{PublishMessage, StreamMessage};
use async_nats::jetstream::stream::{self, RawMessageError, RawMessageErrorKind, Stream};
use async_nats::jetstream::{self, Context};
use async_nats::{Client, ConnectErrorKind, ConnectOptions};
use futures_util::StreamExt;
use futures_util::future::try_join_all;
use oncommit_core::{Access, Address, Error, Kind, Result, bracketed, is_public};
use tokio::runtime::{Builder, Runtime};

use super::{BYTES_PER_READ, Bus, Draft, LARGEST_BODY, Message};

pub const OPTIONS: [&str; 6] = ["token", "creds", "ca", "cert", "key", "replicas"];
const PATIENCE: Duration = Duration::from_secs(30);

struct Nats {
    /// With the stream's `seq` that it has reached, and how many messages it has given.
    reader: RefCell<Option<(PullConsumer, i64, u64)>>,
    stream: Stream,
    context: Context,
    client: Client,
    prefix: String,
    runtime: Runtime,
}

fn lost(error: impl Display) -> Error {
    Error::new(Kind::Lost, format!("NATS: {error}"))
}

pub fn open(address: &Address, is_tls: bool, topic: &str, access: Access) -> Result<Option<Box<dyn Bus>>> {
    // A thread of its own answers the server's pings while we work on the database.
    let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().map_err(lost)?;
    let (name, prefix) = (format!("oncommit_{topic}"), format!("oncommit.{topic}."));
    let replicas = replicas(address)?;
    let opened = runtime.block_on(async {
        let client = connect(address, is_tls).await?;
        let mut context = jetstream::new(client.clone());
        context.set_timeout(Duration::from_secs(5));
        let stream = match context.get_stream(&name).await {
            Err(error) if !matches!(error.kind(), GetStreamErrorKind::JetStream(it) if it.code() == 404) => {
                return Err(Error::unavailable(format!("JetStream: {error}"))
                    .help("see that nats-server runs with --jetstream, and that most of a cluster is up"));
            }
            Err(_) if access == Access::Read => return Ok(None),
            Err(_) => {
                let usual = if client.server_info().cluster.is_some() { 3 } else { 1 };
                let (subjects, num_replicas) = (vec![format!("{prefix}>")], replicas.unwrap_or(usual));
                let config = stream::Config { name, subjects, num_replicas, ..Default::default() };
                context.create_stream(config).await.map_err(unmade)?
            }
            Ok(stream) => stream,
        };
        let config = &stream.cached_info().config;
        if let Some(num_replicas) = replicas.filter(|it| access == Access::Write && *it != config.num_replicas) {
            context.update_stream(stream::Config { num_replicas, ..config.clone() }).await.map_err(unmade)?;
        }
        Ok(Some((client, context, stream)))
    })?;
    Ok(opened.map(|(client, context, stream)| {
        Box::new(Nats { reader: RefCell::default(), stream, context, client, prefix, runtime }) as _
    }))
}

pub fn replicas(address: &Address) -> Result<Option<usize>> {
    let number = |text: &str| text.parse().ok().filter(|number| (1..=5).contains(number));
    let wrong = || Error::config("replicas is not a number from 1 to 5").help("write 3 on a cluster, or leave it out");
    address.option("replicas").map(|text| number(text).ok_or_else(wrong)).transpose()
}

/// A cluster that is electing a leader, or lacks a node, will take the request later.
fn unmade(error: CreateStreamError) -> Error {
    let is_final = matches!(error.kind(), CreateStreamErrorKind::JetStream(it) if it.code() < 500 && !it.to_string().contains("peers"));
    Error::new(if is_final { Kind::Refused } else { Kind::Unavailable }, format!("cannot make its stream: {error}"))
        .help("see that enough nodes are up for its replicas, which the URL's `replicas` sets")
}

async fn connect(address: &Address, is_tls: bool) -> Result<Client> {
    let file = |name| address.option(name).map(|path| address.path(path));
    let is_exposed = address.hosts.iter().any(|(host, _)| is_public(host)) && address.option("tls") != Some("false");
    let mut options = ConnectOptions::new()
        .name("oncommit")
        .require_tls(is_tls || is_exposed || file("ca").is_some() || address.foreign_tls().is_some());
    match (address.user.clone(), address.password.clone(), address.option("token")) {
        (Some(user), Some(password), _) => options = options.user_and_password(user, password),
        (.., Some(token)) => options = options.token(token.into()),
        (Some(token), ..) => options = options.token(token),
        _ => {}
    }
    if let Some(path) = file("creds") {
        let unread = |error| Error::config(format!("cannot read {}: {error}", path.display()));
        options = options.credentials_file(&path).await.map_err(unread)?;
    }
    if let Some(path) = file("ca") {
        options = options.add_root_certificates(path);
    }
    if let Some((certificate, key)) = file("cert").zip(file("key")) {
        options = options.add_client_certificate(certificate, key);
    }
    let place = |(host, port): &(String, Option<u16>)| format!("{}:{}", bracketed(host), port.unwrap_or(4222));
    let servers: Vec<_> = address.hosts.iter().map(place).collect();
    options.connect(&servers[..]).await.map_err(|error| {
        let message = format!("cannot connect to {}: {error}", servers.join(", "));
        match error.kind() {
            ConnectErrorKind::Authentication | ConnectErrorKind::AuthorizationViolation => {
                Error::refused(message).help("give the right user and password, token or creds in the URL")
            }
            _ if message.contains("certificate") => {
                Error::refused(message).help("check ca in the URL, and the host's name")
            }
            _ => Error::unavailable(message).help("see that the server is up, and the host and port in the URL"),
        }
    })
}

impl Nats {
    /// The client reconnects by itself, but the server may have come back with less than it had.
    fn wait<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let is_unbroken = || {
            self.client.statistics().connects.load(Ordering::Relaxed) == 1
                && self.client.connection_state() == async_nats::connection::State::Connected
        };
        let watch = async {
            while is_unbroken() {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        };
        let done = self.runtime.block_on(async {
            tokio::select! { done = tokio::time::timeout(PATIENCE, work) => Some(done), () = watch => None }
        });
        done.filter(|_| is_unbroken())
            .ok_or_else(|| lost("the connection was cut"))?
            .map_err(|_| lost("it does not answer"))?
    }

    fn message(&self, seq: u64, subject: &str, body: &[u8]) -> Message {
        Message {
            seq: seq as i64,
            subject: subject.strip_prefix(&self.prefix).unwrap_or(subject).into(),
            body: body.into(),
        }
    }

    fn find(
        &self,
        request: impl Future<Output = std::result::Result<StreamMessage, RawMessageError>>,
    ) -> Result<Option<Message>> {
        self.wait(async {
            match request.await {
                Ok(found) => Ok(Some(self.message(found.sequence, &found.subject, &found.payload))),
                Err(error) if error.kind() == RawMessageErrorKind::NoMessageFound => Ok(None),
                Err(error) => Err(lost(error)),
            }
        })
    }

    /// One at a time, since a rollup or a purge makes some servers' consumers skip other subjects.
    async fn delete(&self, seqs: &[i64]) -> Result<()> {
        for seq in seqs.iter().rev() {
            let subject = format!("STREAM.MSG.DELETE.{}", self.stream.cached_info().config.name);
            let answer: serde_json::Value = self
                .context
                .request(subject, &serde_json::json!({"seq": seq, "no_erase": true}))
                .await
                .map_err(lost)?;
            // Another service may have been quicker. After any other refusal, the older ones must stay too.
            if answer["error"]["description"]
                .as_str()
                .is_some_and(|why| !why.contains("found") && !why.contains("deleted"))
            {
                break;
            }
        }
        Ok(())
    }

    async fn reader(&self, after: i64) -> Result<PullConsumer> {
        let config = pull::Config {
            deliver_policy: DeliverPolicy::ByStartSequence { start_sequence: after as u64 + 1 },
            ack_policy: AckPolicy::None,
            memory_storage: true,
            num_replicas: 1,
            inactive_threshold: Duration::from_secs(30),
            ..Default::default()
        };
        self.stream.create_consumer(config).await.map_err(lost)
    }
}

impl Bus for Nats {
    fn append(&self, drafts: &[Draft]) -> Result<()> {
        let send = async |drafts: &[Draft]| {
            let mut answers = Vec::new();
            for Draft { subject, body, replaces } in drafts {
                let mut message = PublishMessage::build().payload(body.clone().into());
                if let Some(replaced) = replaces {
                    message = message.expected_last_subject_sequence(replaced.last().map_or(0, |seq| *seq as u64));
                }
                answers
                    .push(self.context.send_publish(format!("{}{subject}", self.prefix), message).await.map_err(lost)?);
            }
            let mut drops = Vec::new();
            for (answer, draft) in answers.into_iter().zip(drafts) {
                match answer.await {
                    Ok(_) => drops.extend(draft.replaces.as_deref().map(|replaced| self.delete(replaced))),
                    Err(error) if error.kind() == PublishErrorKind::WrongLastSequence => {}
                    Err(error) => return Err(lost(error)),
                }
            }
            try_join_all(drops).await.map(drop)
        };
        drafts.chunks(500).try_for_each(|drafts| self.wait(send(drafts)))
    }

    fn read(&self, after: i64, most: usize) -> Result<Vec<Message>> {
        let reader = self.reader.take().filter(|(_, reached, _)| *reached == after);
        self.wait(async {
            let (mut reader, _, mut given) = match reader {
                Some(reader) => reader,
                None => (self.reader(after).await?, after, 0),
            };
            let mut messages = Vec::new();
            let mut batch =
                reader.fetch().max_messages(most).max_bytes(BYTES_PER_READ).messages().await.map_err(lost)?;
            // A batch may end in an error or in silence. The counts show whether anything was missed.
            while let Ok(Some(Ok(message))) = tokio::time::timeout(Duration::from_secs(2), batch.next()).await {
                let info = message.info().map_err(lost)?;
                given += 1;
                if info.consumer_sequence != given {
                    return Err(lost("a message was dropped on its way"));
                }
                messages.push(self.message(info.stream_sequence, &message.subject, &message.payload));
            }
            if messages.is_empty() && reader.info().await.map_err(lost)?.delivered.consumer_sequence != given {
                return Err(lost("a message was dropped on its way"));
            }
            self.reader.replace(Some((reader, messages.last().map_or(after, |last| last.seq), given)));
            Ok(messages)
        })
    }

    fn at(&self, seq: i64) -> Result<Option<Message>> {
        self.find(self.stream.get_raw_message(seq as u64))
    }

    fn last_on(&self, subject: &str) -> Result<Option<Message>> {
        self.find(self.stream.get_last_raw_message_by_subject(&format!("{}{subject}", self.prefix)))
    }

    fn extent(&self) -> Result<(i64, u64)> {
        self.wait(async {
            self.stream.get_info().await.map(|it| (it.state.last_sequence as i64, it.state.messages)).map_err(lost)
        })
    }

    fn clear(&self) -> Result<()> {
        self.wait(async { self.stream.purge().await.map(drop).map_err(lost) })
    }

    fn largest_body(&self) -> usize {
        self.client.max_payload().saturating_sub(1024).min(LARGEST_BODY)
    }
}
