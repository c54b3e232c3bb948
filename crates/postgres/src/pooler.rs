//! Tells whether a pooler such as PgBouncer stands between us and the server.
//!
//! A pooler makes up the process id by which a query is cancelled. The driver shows that id only
//! in a request to cancel, so one is written to memory.

use std::future::{Ready, ready};
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_postgres::Client;
use tokio_postgres::tls::{ChannelBinding, TlsConnect, TlsStream};

pub async fn is_pooled(client: &Client, backend: i32) -> bool {
    let mut request = Vec::new();
    client.cancel_token().cancel_query_raw(Memory(&mut request), Unencrypted).await.ok();
    request.rchunks(4).nth(1) != Some(&backend.to_be_bytes())
}

struct Memory<'a>(&'a mut Vec<u8>);

struct Unencrypted;

impl<'a> TlsConnect<Memory<'a>> for Unencrypted {
    type Stream = Memory<'a>;
    type Error = io::Error;
    type Future = Ready<io::Result<Memory<'a>>>;

    fn connect(self, memory: Memory<'a>) -> Self::Future {
        ready(Ok(memory))
    }
}

impl TlsStream for Memory<'_> {
    fn channel_binding(&self) -> ChannelBinding {
        ChannelBinding::none()
    }
}

impl AsyncRead for Memory<'_> {
    /// Agrees to TLS.
    fn poll_read(self: Pin<&mut Self>, _: &mut Context, answer: &mut ReadBuf) -> Poll<io::Result<()>> {
        answer.put_slice(b"S");
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Memory<'_> {
    fn poll_write(mut self: Pin<&mut Self>, _: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Poll::Ready(io::Write::write(self.0, bytes))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
