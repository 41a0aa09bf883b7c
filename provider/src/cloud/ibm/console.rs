//! Listens to a VSI's serial console.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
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
use crate::cloud::{CloudError, Console, ErrorKind};

const MAX_MESSAGE: usize = 1 << 20;
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

/// Both fields are secrets.
#[derive(Deserialize)]
struct Grant {
    access_token: String,
    href: String,
}

pub(super) struct Connection {
    vpc: Arc<Session>,
    socket: WebSocketStream<Upgraded>,
    has_printed: bool,
}

fn open_call() -> Call<'static> {
    Call::new(Action::Console, "open_console", &[])
}

pub(super) async fn connect(vpc: &Arc<Session>, id: &str, force: bool) -> Result<Connection, CloudError> {
    let body = json!({ "console_type": "serial", "force": force });
    let call = Call::new(Action::Console, "get_console_token", &["instances", id, "console_access_token"]).body(&body);
    let grant: Grant = vpc.json(&call).await?;

    let (service, call) = (&vpc.service, open_call());
    let url = grant.url(&service.base).ok_or_else(|| {
        service.error(&call, ErrorKind::NeedsPerson, "its address is neither at this endpoint nor at IBM over wss")
    })?;
    let timeout = Action::Console.timeout(service.transport.timeout);
    let socket = tokio::time::timeout(timeout, open(service, &call, url, &grant)).await.unwrap_or_else(|_| {
        service.report(&call, Err(&TransportError::TimedOut));
        Err(service.transport_error(&call, &TransportError::TimedOut))
    })?;
    Ok(Connection { vpc: vpc.clone(), socket, has_printed: false })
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
        .read_buffer_size(2 << 10)
        .max_write_buffer_size(MAX_MESSAGE)
        .max_message_size(Some(MAX_MESSAGE))
        .max_frame_size(Some(MAX_MESSAGE));
    Ok(WebSocketStream::from_raw_socket(stream, Role::Client, Some(config)).await)
}

#[async_trait]
impl Console for Connection {
    async fn read(&mut self) -> Result<Option<Vec<u8>>, CloudError> {
        let (kind, why) = loop {
            match self.socket.next().await {
                Some(Ok(message @ (Message::Binary(_) | Message::Text(_)))) => {
                    self.has_printed = true;
                    return Ok(Some(message.into_data().into()));
                }
                Some(Ok(Message::Close(Some(close)))) if !self.has_printed && close.code != CloseCode::Normal => {
                    break (ErrorKind::Conflict, "it was closed before any output, as when someone else is connected");
                }
                Some(Err(_)) if !self.has_printed => {
                    break (ErrorKind::RetryLater, "the connection broke before any output");
                }
                Some(Ok(Message::Close(_)) | Err(_)) | None => return Ok(None),
                Some(Ok(_)) => {}
            }
        };
        Err(self.vpc.service.error(&open_call(), kind, why))
    }

    async fn close(&mut self) {
        let _ = tokio::time::timeout(CLOSE_TIMEOUT, self.socket.close(None)).await;
    }
}
