//! An HTTP server that keeps what it is sent.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Instant;

use serde_json::Value;

#[derive(Debug, Clone)]
pub struct Request {
    pub path: String,
    pub headers: HashMap<String, String>,
    pub body: String,
    pub at: Instant,
}

impl Request {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

pub struct Receiver {
    pub port: u16,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Receiver {
    pub fn start() -> Self {
        Self::answering(|_, _| "200 OK".into())
    }

    /// `answer` also gets how many came before, and gives a status and any headers. With none, it never answers.
    pub fn answering(answer: impl Fn(&Request, usize) -> String + Send + Sync + 'static) -> Self {
        let (listener, answer) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(answer));
        let receiver = Self { port: listener.local_addr().unwrap().port(), requests: Arc::default() };
        let requests = receiver.requests.clone();
        thread::spawn(move || {
            for stream in listener.incoming() {
                let (mut stream, requests, answer) =
                    (BufReader::new(stream.unwrap()), requests.clone(), answer.clone());
                thread::spawn(move || {
                    while let Some(request) = read(&mut stream) {
                        let mut all = requests.lock().unwrap();
                        let before = all.len();
                        all.push(request.clone());
                        drop(all);
                        let status = answer(&request, before);
                        if !status.is_empty() {
                            stream
                                .get_mut()
                                .write_all(format!("HTTP/1.1 {status}\r\ncontent-length: 0\r\n\r\n").as_bytes())
                                .ok();
                        }
                    }
                });
            }
        });
        receiver
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/hook", self.port)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    pub fn count(&self) -> usize {
        self.requests.lock().unwrap().len()
    }

    /// A part of each body, as JSON, in order of arrival.
    pub fn each(&self, pointer: &str) -> Vec<String> {
        self.requests().iter().map(|it| it.json().pointer(pointer).unwrap_or(&Value::Null).to_string()).collect()
    }
}

fn read(stream: &mut BufReader<TcpStream>) -> Option<Request> {
    let mut lines = stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let path = lines.next()?.split(' ').nth(1)?.into();
    let header = |line: String| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()));
    let headers: HashMap<_, _> = lines.filter_map(header).collect();
    let mut body = vec![0; headers.get("content-length")?.parse().ok()?];
    stream.read_exact(&mut body).ok()?;
    Some(Request { path, headers, body: String::from_utf8(body).unwrap(), at: Instant::now() })
}
