//! A loopback server that answers with whatever bytes a test likes.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpListener;

pub struct Server {
    pub url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    /// Hangs up after each answer. For `None` it keeps the connection open in silence.
    pub async fn start(answer: impl Fn(&str) -> Option<String> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (requests, answer) = (Arc::new(Mutex::new(Vec::new())), Arc::new(answer));
        let log = requests.clone();
        tokio::spawn(async move {
            loop {
                let (mut stream, _) = listener.accept().await.unwrap();
                let (log, answer) = (log.clone(), answer.clone());
                tokio::spawn(async move {
                    let request = read_request(&mut stream).await;
                    log.lock().push(request.clone());
                    match answer(&request) {
                        Some(bytes) => hang_up_after(stream, &bytes).await,
                        None => std::future::pending().await,
                    }
                });
            }
        });
        Self { url, requests }
    }

    pub async fn always(answer: String) -> Self {
        Self::start(move |_| Some(answer.clone())).await
    }

    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().clone()
    }
}

/// The head and the body, or as much as came.
pub async fn read_request(stream: &mut (impl AsyncRead + Unpin)) -> String {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        let Ok(byte) = stream.read_u8().await else { return head };
        head.push(byte.into());
    }
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")).map_or(0, |n| n.parse().unwrap());
    stream.take(length).read_to_string(&mut head).await.unwrap();
    head
}

/// The client may have gone, which is what some tests are about.
pub async fn hang_up_after(mut stream: impl AsyncWrite + Unpin, bytes: &str) {
    let _ = stream.write_all(bytes.as_bytes()).await;
    let _ = stream.shutdown().await;
}

pub fn reply(status: u16, headers: &[(&str, &str)], body: impl ToString) -> String {
    let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let body = body.to_string();
    format!("HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\n{headers}\r\n{body}", body.len())
}

pub fn instance(id: &str, vpc_id: &str, status: &str) -> Value {
    json!({"id": id, "name": id, "status": status, "created_at": "2027-01-01T00:00:00Z", "vpc": {"id": vpc_id}})
}
