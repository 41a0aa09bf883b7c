//! Listens to a VSI's serial console.

use std::collections::VecDeque;
use std::time::Duration;

use futures::StreamExt;
use reqwest::header::{CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_VERSION, UPGRADE};
use reqwest::{StatusCode, Upgraded};
use serde::Deserialize;
use serde_json::json;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use url::Url;

use super::call::{Action, Call};
use super::service::{Service, VPC_VERSION};
use super::session::Session;
use super::transport::{Reply, TransportError};
use super::{errors, urls};
use crate::cloud::{CloudError, ErrorKind};

const TAIL: usize = 64 << 10;
const MAX_MESSAGE: usize = 1 << 20;
/// Far more than a serial line carries during a sample.
const MAX_TOTAL: usize = 16 << 20;

/// Both fields are secrets.
#[derive(Deserialize)]
struct Grant {
    access_token: String,
    href: String,
}

pub(super) async fn sample(vpc: &Session, id: &str, listen: Duration) -> Result<Vec<u8>, CloudError> {
    // `force` would disconnect a person who is debugging this very machine.
    let body = json!({ "console_type": "serial", "force": false });
    let call = Call::new(Action::Console, "get_console_token", &["instances", id, "console_access_token"]).body(&body);
    let grant: Grant = vpc.json(&call).await?;

    let (service, call) = (&vpc.service, Call::new(Action::Console, "open_console", &[]));
    let url = grant.url(&service.base).ok_or_else(|| {
        service.error(&call, ErrorKind::NeedsPerson, "its address is neither at this endpoint nor at IBM over wss")
    })?;
    let timeout = Action::Console.timeout(service.transport.timeout);
    let mut socket = tokio::time::timeout(timeout, open(service, &call, url, &grant)).await.unwrap_or_else(|_| {
        service.report(&call, Err(&TransportError::TimedOut));
        Err(service.transport_error(&call, &TransportError::TimedOut))
    })?;
    let tail = record(&mut socket, service.clock().sleep(listen)).await;
    // A close frame frees the one serial connection at once. The sample does not depend on it.
    let _ = tokio::time::timeout(timeout / 15, socket.close(None)).await;
    tail.map_err(|(kind, why)| service.error(&call, kind, why))
}

impl Grant {
    fn url(&self, vpc: &Url) -> Option<Url> {
        let mut url = urls::console(&self.href, vpc)?;
        for (name, value) in VPC_VERSION.into_iter().chain([("access_token", self.access_token.as_str())]) {
            if urls::parameter(&url, name).is_none() {
                url.query_pairs_mut().append_pair(name, value);
            }
        }
        Some(url)
    }
}

/// The upgrade goes through reqwest, so that the proxy and the trusted roots apply.
async fn open(
    service: &Service,
    call: &Call<'_>,
    url: Url,
    grant: &Grant,
) -> Result<WebSocketStream<Upgraded>, CloudError> {
    let key = generate_key();
    let request = service.transport.http(&url)?.get(url);
    let request = request.header(CONNECTION, "Upgrade").header(UPGRADE, "websocket");
    let result = request.header(SEC_WEBSOCKET_VERSION, "13").header(SEC_WEBSOCKET_KEY, &key).send().await;
    let result = result.map_err(TransportError::from);
    service.report(call, result.as_ref().map(reqwest::Response::status));
    let response = result.map_err(|why| service.transport_error(call, &why))?;
    if response.status() != StatusCode::SWITCHING_PROTOCOLS {
        let reply = Reply::read(response).await;
        return Err(errors::from_reply(call, &service.context(call), &reply, &[&grant.access_token, &grant.href]));
    }
    if response.headers().get(SEC_WEBSOCKET_ACCEPT).is_none_or(|accept| *accept != derive_accept_key(key.as_bytes())) {
        return Err(service.transport_error(call, &TransportError::Unreadable));
    }
    let stream = response.upgrade().await.map_err(|error| service.transport_error(call, &error.into()))?;
    let config = WebSocketConfig::default()
        .read_buffer_size(8 << 10)
        .max_write_buffer_size(MAX_MESSAGE)
        .max_message_size(Some(MAX_MESSAGE))
        .max_frame_size(Some(MAX_MESSAGE));
    Ok(WebSocketStream::from_raw_socket(stream, Role::Client, Some(config)).await)
}

/// The last bytes before `end`. A connection that fails before any output is an error, and not a silent console.
async fn record(
    socket: &mut WebSocketStream<Upgraded>,
    end: impl Future<Output = ()>,
) -> Result<Vec<u8>, (ErrorKind, &'static str)> {
    let (mut tail, mut total) = (VecDeque::new(), 0);
    let mut messages = std::pin::pin!(socket.take_until(end));
    while let Some(message) = messages.next().await {
        match message {
            Ok(message @ (Message::Binary(_) | Message::Text(_))) => {
                total += message.len();
                tail.extend(message.into_data());
                tail.drain(..tail.len().saturating_sub(TAIL));
            }
            Ok(Message::Close(Some(close))) if total == 0 && close.code != CloseCode::Normal => {
                return Err((ErrorKind::Conflict, "it was closed at once, as when someone else is connected"));
            }
            Err(_) if total == 0 => return Err((ErrorKind::RetryLater, "the connection broke before any output")),
            Ok(Message::Close(_)) | Err(_) => break,
            Ok(_) => {}
        }
        if total > MAX_TOTAL {
            break;
        }
    }
    Ok(tail.into())
}
