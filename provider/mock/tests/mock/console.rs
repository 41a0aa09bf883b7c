//! The serial console.

use futures::{SinkExt, StreamExt};
use mock_ibmcloud::{Change, Console, ExistingInstance, Guest};
use serde_json::json;
use tokio::net::TcpStream;
use tokio_tungstenite::{
    WebSocketStream, client_async,
    tungstenite::{Error, Message},
};

use crate::fixture::{Reply, World, eventually, secs};

type Socket = WebSocketStream<TcpStream>;

async fn stuck_guest(console: Console) -> World {
    let world = World::new().await;
    world.cloud.configure(|settings| settings.console = console);
    world.cloud.add_instance(ExistingInstance::new("a").id("a").guest(Guest::Stuck)).unwrap();
    world
}

async fn token(world: &World, force: bool) -> Reply {
    world.post("instances/a/console_access_token", json!({"console_type": "serial", "force": force})).await
}

/// The console, or the status with which it was refused.
async fn open(token: &Reply) -> Result<Socket, u16> {
    let href = token.body["href"].as_str().unwrap();
    match client_async(href, TcpStream::connect(href.split('/').nth(2).unwrap()).await.unwrap()).await {
        Ok((socket, _)) => Ok(socket),
        Err(Error::Http(response)) => Err(response.status().as_u16()),
        Err(error) => panic!("{error}"),
    }
}

/// Reads until the text is enough, or the console closes.
async fn read(socket: &mut Socket, enough: impl Fn(&str) -> bool) -> String {
    let mut text = String::new();
    while !enough(&text) {
        match tokio::time::timeout(secs(60), socket.next()).await.expect("the console fell silent") {
            Some(Ok(Message::Binary(bytes))) => text += &String::from_utf8_lossy(&bytes),
            _ => break,
        }
    }
    text
}

#[tokio::test]
async fn the_console_follows_a_stuck_guest_until_it_ignites() {
    let world = stuck_guest(Console::Open).await;
    let mut socket = open(&token(&world, false).await).await.unwrap();
    let stuck = read(&mut socket, |text| text.contains("no limit")).await;
    assert!(stuck.contains("Ignition finished successfully") && stuck.contains("GET error: "), "{stuck}");
    assert!(!stuck.contains("files passed"));
    world.cloud.ignite("a").unwrap();
    assert!(read(&mut socket, |text| text.contains("login:")).await.contains("files passed"));
    let used = world.cloud.instance("a").unwrap().console;
    assert_eq!((used.opened, used.forced, used.got_input), (1, false, false));

    socket.send(Message::text("root\n")).await.unwrap();
    eventually(async || world.cloud.instance("a").unwrap().console.got_input).await;
}

#[tokio::test]
async fn a_token_opens_the_console_once_and_force_throws_others_off() {
    let world = stuck_guest(Console::Open).await;
    let first = token(&world, false).await;
    let mut socket = open(&first).await.unwrap();
    read(&mut socket, |text| text.contains("no limit")).await;
    assert_eq!(open(&first).await.err(), Some(401));
    assert_eq!(open(&token(&world, false).await).await.err(), Some(409));
    let _forced = open(&token(&world, true).await).await.unwrap();
    read(&mut socket, |_| false).await;
    assert!(world.cloud.instance("a").unwrap().console.forced);
    assert!(world.cloud.calls().iter().all(|call| !call.path.contains("access_token=")));
}

#[tokio::test]
async fn the_console_can_be_forbidden_busy_silent_brief_or_endless() {
    assert_eq!(token(&stuck_guest(Console::Forbidden).await, false).await.error(), (403, "not_authorized"));
    let busy = stuck_guest(Console::Busy).await;
    assert_eq!(open(&token(&busy, false).await).await.err(), Some(409));

    let silent = stuck_guest(Console::Silent).await;
    let mut socket = open(&token(&silent, false).await).await.unwrap();
    socket.send(Message::Ping(Default::default())).await.unwrap();
    assert!(socket.next().await.unwrap().unwrap().is_pong(), "nothing comes before the pong");

    let brief = stuck_guest(Console::Brief).await;
    brief.cloud.change("a", Change::ConsoleText("hello".into())).unwrap();
    assert_eq!(read(&mut open(&token(&brief, false).await).await.unwrap(), |_| false).await, "hello");

    let flood = stuck_guest(Console::Flood).await;
    let mut socket = open(&token(&flood, false).await).await.unwrap();
    assert!(read(&mut socket, |text| text.len() > 1 << 20).await.len() > 1 << 20);
    assert_eq!(flood.get("vpcs").await.status, 200);
}
