//! The serial console: its token, its WebSocket, and what a guest prints.

use std::time::Duration;

use axum::extract::ws::{Message, WebSocket};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::broadcast::Receiver;

use super::{
    Answer, ApiError, Reply, Request,
    instances::{conflict, missing},
    reply::require,
};
use crate::{
    Console, Guest, MockCloud,
    clock::{Time, later, stamp},
    cloud::Flush,
    instance::Vsi,
    inventory::uuid,
    state::State,
};

const TOKEN_LIFETIME: Duration = Duration::from_secs(180);
/// How often, in real time, an open console checks for new output.
const TICK: Duration = Duration::from_millis(20);
/// Frames are cut without regard to lines or characters, as a serial line's are.
const FRAME: usize = 200;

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
    let vsi = state.vsi_mut(&request.id).ok_or_else(|| missing(request))?;
    vsi.console.used.forced |= force;
    if mode == Console::Forbidden {
        return Err(ApiError::new(403, "not_authorized", "The credential may not use the console."));
    }
    require(console_type == "serial", "validation_enum", "console_type", "Only the serial console is served.")?;
    check_power(vsi, now)?;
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
        "running" | "starting" | "restarting" => Ok(()),
        status => Err(conflict("invalid_state", status)),
    }
}

pub(super) fn admit(state: &mut State, request: &Request) -> Answer {
    let (now, mode) = (state.now, state.settings.console);
    let vsi = state.vsi_mut(&request.id).ok_or_else(|| missing(request))?;
    require(request.is_websocket, "bad_field", "upgrade", "The console is a WebSocket.")?;
    let token = vsi.console.token.take_if(|(token, ..)| request.query("access_token") == Some(token));
    let Some((.., force)) = token.filter(|(_, expiry, _)| *expiry > now) else {
        return Err(ApiError::new(401, "token_invalid", "The console token is wrong, used or expired."));
    };
    check_power(vsi, now)?;
    if !force && (mode == Console::Busy || vsi.console.holder.is_some()) {
        return Err(ApiError::new(409, "invalid_state", "Someone else is connected to the console."));
    }
    vsi.console.used.opened += 1;
    Ok(Reply::Console)
}

pub(super) async fn stream(cloud: MockCloud, id: String, mut socket: WebSocket, mut flushes: Receiver<Flush>) {
    let own = cloud.with(|state| {
        let console = &mut state.vsi_mut(&id)?.console;
        Some(*console.holder.insert(console.used.opened))
    });
    // A flush that is pending when the console ends is done only once the client has seen it close.
    let (mut shown, mut pending) = (None, Vec::new());
    let printing = async {
        loop {
            let (mode, (key, text)) = cloud.with(|state| {
                let vsi = state.fleet.get(&id).filter(|vsi| vsi.console.holder == own)?;
                check_power(vsi, state.now).ok()?;
                Some((state.settings.console, screen(vsi, state.now, shown.is_none())))
            })?;
            let (text, frame, wait) = match mode {
                Console::Silent => (String::new(), FRAME, TICK),
                Console::Flood => (text.repeat(16_384 / text.len().max(1) + 1), 16_384, Duration::ZERO),
                _ if shown.as_ref() == Some(&key) => (String::new(), FRAME, TICK),
                _ => (text, FRAME, TICK),
            };
            shown = Some(key);
            for frame in text.as_bytes().chunks(frame) {
                socket.send(Message::binary(frame.to_vec())).await.ok()?;
            }
            if mode == Console::Brief {
                return None;
            }
            if !pending.is_empty() {
                // A client answers a ping only after it has read all that came before.
                socket.send(Message::Ping(Default::default())).await.ok()?;
                while !matches!(receive(&cloud, &id, &mut socket).await?, Message::Pong(_)) {}
                pending.clear();
            }
            tokio::select! {
                Ok(flush) = flushes.recv() => pending.push(flush),
                received = tokio::time::timeout(wait, receive(&cloud, &id, &mut socket)) => if let Ok(None) = received {
                    return None;
                },
            }
        }
    };
    let _: Option<()> = printing.await;
    cloud.with(|state| state.vsi_mut(&id)?.console.holder.take_if(|holder| Some(*holder) == own));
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
        cloud.with(|state| state.vsi_mut(id).map(|vsi| vsi.console.used.got_input = true));
    }
    Some(message)
}

/// What a console shows. It prints again when this changes.
#[derive(PartialEq)]
enum Screen {
    Given(String),
    Ignited,
    Attempt(i64),
}

fn screen(vsi: &Vsi, now: Time, is_first: bool) -> (Screen, String) {
    if let Some(text) = &vsi.console.text {
        return (Screen::Given(text.clone()), text.clone());
    }
    let uptime = (now - vsi.timeline.created_at()).num_seconds().max(0);
    let ignition = |lines: &[&str]| -> String {
        lines.iter().map(|line| format!("[{uptime:5}.000000] ignition[812]: {line}\r\n")).collect()
    };
    // A stuck guest, too, has reported success: for the stage before the one in which it hangs.
    let mut text = match is_first {
        true => ignition(&["Stage: fetch-offline", "Ignition finished successfully", "Stage: fetch"]),
        false => String::new(),
    };
    if vsi.timeline.has_ignited(now) {
        text += &ignition(&["GET result: OK", "fetch: fetch passed", "files: files passed"]);
        text +=
            &format!("Ignition: ran on {} (this boot)\r\n", vsi.timeline.created_at().format("%Y/%m/%d %H:%M:%S UTC"));
        text += &format!("Ignition: user-provided config was applied\r\n{} login: ", vsi.name);
        return (Screen::Ignited, text);
    }
    let source = ignition_source(vsi).unwrap_or_else(|| "https://api-int.example.test:22623/config/worker".into());
    let attempt = if vsi.timeline.guest == Guest::Healthy { 1 } else { uptime / 5 + 1 };
    text += &ignition(&[&format!("GET {source}: attempt #{attempt}")]);
    if vsi.timeline.guest != Guest::Healthy {
        text += &ignition(&[&format!("GET error: Get \"{source}\": dial tcp: connect: network is unreachable")]);
        text += &format!(
            "[\x1b[0;31m*\x1b[0m     ] A start job is running for Ignition (fetch) ({uptime}s / no limit)\r\n"
        );
    }
    (Screen::Attempt(attempt), text)
}

fn ignition_source(vsi: &Vsi) -> Option<String> {
    let stub: Value = serde_json::from_str(vsi.build.request["user_data"].as_str()?).ok()?;
    let source = |at| stub.pointer(&format!("/ignition/config/{at}/source"))?.as_str();
    ["replace", "merge/0", "append/0"].into_iter().find_map(source).map(String::from)
}
