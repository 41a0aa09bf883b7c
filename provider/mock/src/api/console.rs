//! The serial console: its token and its WebSocket.

use std::time::Duration;

use axum::{
    extract::ws::{Message, WebSocket, WebSocketUpgrade},
    response::Response,
};
use futures::SinkExt;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::broadcast::Receiver;

use super::{
    Answer, ApiError, Reply, Request,
    instances::{conflict, missing},
    reply::require,
};
use crate::{
    Console, MockCloud,
    clock::{Time, later, stamp},
    cloud::Flush,
    instance::Vsi,
    inventory::uuid,
    session::{Output, Session, Then},
    state::State,
};

const TOKEN_LIFETIME: Duration = Duration::from_secs(180);
/// Frames are cut without regard to lines or characters, as a serial line's are.
const FRAME: usize = 200;
/// Clients send only pongs, and the usual buffer would take 128 MiB for 1,000 consoles.
const READ_BUFFER: usize = 1024;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TokenRequest {
    console_type: String,
    #[serde(default)]
    force: bool,
}

pub(super) fn token(state: &mut State, request: &Request) -> Answer {
    let TokenRequest { console_type, force } = request.body()?;
    let (now, mode, base) = (state.now, state.settings.console, state.base.replacen("http", "ws", 1));
    let busy_at_token = state.settings.busy_at_token;
    let vsi = state.fleet.get_mut(&request.id).ok_or_else(|| missing(request))?;
    vsi.console.used.forced |= force;
    if mode == Console::Forbidden {
        return Err(ApiError::new(403, "not_authorized", "The credential may not use the console."));
    }
    require(console_type == "serial", "validation_enum", "console_type", "Only the serial console is served.")?;
    check_power(vsi, now)?;
    if busy_at_token && !force {
        check_free(vsi, mode)?;
    }
    let (token, expiry) = (uuid(), later(now, TOKEN_LIFETIME));
    let (id, version) = (&request.id, request.query("version").unwrap_or_default());
    vsi.console.token = Some((token.clone(), expiry, force));
    Reply::ok(&json!({
        "href": format!("{base}/v1/instances/{id}/console?access_token={token}&version={version}&generation=2"),
        "access_token": token, "console_type": console_type, "force": force,
        "created_at": stamp(now), "expires_at": stamp(expiry),
    }))
}

fn check_power(vsi: &Vsi, now: Time) -> Result<(), ApiError> {
    match vsi.timeline.phase(now).status.as_str() {
        "running" | "restarting" => Ok(()),
        status => Err(conflict("invalid_state", status)),
    }
}

fn check_free(vsi: &Vsi, mode: Console) -> Result<(), ApiError> {
    if mode == Console::Busy || vsi.console.person || vsi.console.holder.is_some() {
        return Err(ApiError::new(409, "invalid_state", "Someone else is connected to the console."));
    }
    Ok(())
}

pub(super) fn admit(state: &mut State, request: &Request) -> Answer {
    let (now, mode) = (state.now, state.settings.console);
    let vsi = state.fleet.get_mut(&request.id).ok_or_else(|| missing(request))?;
    require(request.is_websocket, "bad_field", "upgrade", "The console is a WebSocket.")?;
    let token = vsi.console.token.take_if(|(token, ..)| request.query("access_token") == Some(token));
    let Some((.., force)) = token.filter(|(_, expiry, _)| *expiry > now) else {
        return Err(ApiError::new(401, "token_invalid", "The console token is wrong, used or expired."));
    };
    check_power(vsi, now)?;
    if !force {
        check_free(vsi, mode)?;
    }
    vsi.console.used.opened += 1;
    Ok(Reply::Console)
}

pub(super) fn connect(cloud: MockCloud, id: String, upgrade: WebSocketUpgrade) -> Response {
    // Both start before the reply is sent, because the client may move the clock as soon as it has that.
    let (session, flushes) = (Session::open(&cloud, &id), cloud.shared.flushes.subscribe());
    upgrade.read_buffer_size(READ_BUFFER).on_upgrade(|socket| stream(cloud, id, session, socket, flushes))
}

async fn stream(
    cloud: MockCloud,
    id: String,
    session: Option<Session>,
    mut socket: WebSocket,
    mut flushes: Receiver<Flush>,
) {
    // A flush that is pending when the console ends is done only once the client has seen it close.
    let mut pending = Vec::new();
    let printing = async {
        let mut session = session?;
        loop {
            let Output { text, then } = session.poll();
            for frame in text.as_bytes().chunks(if then == Then::Flood { usize::MAX } else { FRAME }) {
                socket.feed(Message::binary(frame.to_vec())).await.ok()?;
            }
            socket.flush().await.ok()?;
            if then == Then::Close {
                return None;
            }
            if !pending.is_empty() {
                // A client answers a ping only after it has read all that came before.
                socket.send(Message::Ping(Default::default())).await.ok()?;
                while !matches!(receive(&cloud, &id, &mut socket).await?, Message::Pong(_)) {}
                pending.clear();
            }
            tokio::select! {
                flush = flushes.recv() => pending.extend(flush.ok()),
                received = receive(&cloud, &id, &mut socket) => drop(received?),
                () = session.wake.notified() => {}
                () = tokio::task::yield_now(), if then == Then::Flood => {}
            }
        }
    };
    let _: Option<()> = printing.await;
    // Input that is still on its way must be noticed, too.
    drop(socket.send(Message::Close(None)).await);
    drop(
        tokio::time::timeout(Duration::from_secs(5), async {
            while receive(&cloud, &id, &mut socket).await.is_some() {}
        })
        .await,
    );
}

/// The next message. `None` once the client has gone.
async fn receive(cloud: &MockCloud, id: &str, socket: &mut WebSocket) -> Option<Message> {
    let message = socket.recv().await?.ok().filter(|message| !matches!(message, Message::Close(_)))?;
    if matches!(message, Message::Text(_) | Message::Binary(_)) {
        cloud.with(|state| state.fleet.get_mut(id).map(|vsi| vsi.console.used.got_input = true));
    }
    Some(message)
}
