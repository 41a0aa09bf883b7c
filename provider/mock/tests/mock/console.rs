//! The serial console.

use futures::{SinkExt, StreamExt};
use mock_ibmcloud::{Change, Console, ExistingInstance, Guest, GuestRule, Scene};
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

/// All that is due by now, and whether the console is still open.
async fn heard(world: &World, socket: &mut Socket) -> (String, bool) {
    let (mut text, mut flush) = (String::new(), std::pin::pin!(world.cloud.flush_consoles()));
    loop {
        tokio::select! {
            biased;
            message = socket.next() => match message {
                Some(Ok(Message::Binary(bytes))) => text += &String::from_utf8_lossy(&bytes),
                Some(Ok(Message::Ping(_))) => {}
                _ => return (text, false),
            },
            () = &mut flush => return (text, true),
        }
    }
}

async fn connect(world: &World) -> Socket {
    open(&token(world, false).await).await.unwrap()
}

/// Creates a VSI, and opens its console at the moment at which it runs.
async fn from_the_start(world: &World, name: &str, guest: Guest) -> Socket {
    world.cloud.add_guest_rule(GuestRule::new(guest).times(1));
    let stub = json!({"ignition": {"config": {"merge": [{"source": "https://mcs.test:22623/config/worker"}]}}});
    let vsi = world.post("instances", world.prototype(name, json!({"user_data": stub.to_string()}))).await;
    let path = format!("instances/{}/console_access_token", vsi.body["id"].as_str().unwrap());
    let token = async || world.post(&path, json!({"console_type": "serial"})).await;
    world.cloud.advance(secs(2));
    assert_eq!(token().await.status, 409, "it is only starting");
    world.cloud.advance(secs(1));
    open(&token().await).await.unwrap()
}

#[tokio::test]
async fn a_healthy_guest_switches_root_as_it_ignites_and_then_falls_silent() {
    for (guest, takes) in [(Guest::Healthy, 5), (Guest::IgnitesAfter(secs(3)), 3), (Guest::IgnitesAfter(secs(62)), 62)]
    {
        let world = World::new().await;
        let mut socket = from_the_start(&world, "a", guest).await;
        assert_eq!(heard(&world, &mut socket).await.0, "");
        world.cloud.advance(secs(takes) - secs(1) / 1000);
        let before = heard(&world, &mut socket).await.0;
        assert!(before.contains("Stage: fetch\r\n") && !before.contains("Switching root"), "{before}");
        assert!(!world.cloud.instance("a").unwrap().ignited);

        world.cloud.advance(secs(1) / 1000);
        let after = heard(&world, &mut socket).await.0;
        assert!(after.contains("Switching root") && after.ends_with("a login: "), "{after}");
        assert_eq!((before + &after).matches("files passed").count(), 1);
        assert!(world.cloud.instance("a").unwrap().ignited);

        world.cloud.advance(secs(599));
        assert_eq!(heard(&world, &mut socket).await, (String::new(), true));
        world.cloud.advance(secs(1));
        assert_eq!(heard(&world, &mut socket).await, (String::new(), false), "it has been idle for too long");
    }
}

#[tokio::test]
async fn each_scene_shows_its_cause_and_can_be_mended() {
    for scene in Scene::ALL {
        let (mention, repeats) = match scene {
            Scene::NoNetwork => ("network is unreachable", true),
            Scene::Dns => ("lookup mcs.test on 192.0.2.53:53: no such host", true),
            Scene::Refused => (":22623: connect: connection refused", true),
            Scene::Timeout => (":22623: i/o timeout", true),
            Scene::HttpError => ("GET result: Internal Server Error", true),
            Scene::TlsUnknownAuthority => ("unknown authority", true),
            Scene::TlsExpired => ("has expired", true),
            Scene::TlsName => (", not mcs.test", true),
            Scene::Proxy => ("proxyconnect", true),
            Scene::ImagePull => ("pinging container registry", true),
            Scene::OsUpdate => ("error running rpm-ostree", true),
            Scene::Waiting => ("A start job is running", true),
            Scene::ConfigInvalid => ("Ignition failed: unsupported config version", false),
            Scene::DiskMissing => ("Timed out waiting for device", false),
            Scene::DiskError => ("Input/output error", false),
            Scene::Emergency => ("Entering emergency mode", false),
            Scene::KernelPanic => ("end Kernel panic", false),
            Scene::Bootloader => ("grub rescue>", false),
            Scene::NoConfig => ("no config provided by user", false),
            Scene::PreBooted => ("2 boots ago", false),
            _ => ("cloud-init[", false),
        };
        let world = World::new().await;
        let mut socket = from_the_start(&world, "a", Guest::Plays(scene)).await;
        world.cloud.advance(secs(60));
        let text = heard(&world, &mut socket).await.0;
        assert!(text.contains(mention) && !text.contains(['{', '}']), "{scene:?}: {text}");
        assert_eq!(text.matches(mention).count() > 1, repeats, "{scene:?}: {text}");
        let vsi = world.cloud.instance("a").unwrap();
        assert_eq!((vsi.ignited, vsi.ready), (matches!(scene, Scene::ImagePull | Scene::OsUpdate), false));
        assert_eq!(vsi.greets, vsi.ignited || matches!(scene, Scene::NoConfig | Scene::PreBooted | Scene::OtherOs));

        world.cloud.ignite("a").unwrap();
        let text = heard(&world, &mut socket).await.0;
        assert!(text.ends_with("was applied\r\na login: ") && !text.contains(mention), "{scene:?}: {text}");
        assert!(world.cloud.instance("a").unwrap().ready);
    }
}

#[tokio::test]
async fn a_late_reader_gets_only_what_is_new() {
    let world = stuck_guest(Console::Open).await;
    world.cloud.advance(secs(60));
    let mut socket = connect(&world).await;
    assert_eq!(heard(&world, &mut socket).await.0, "");
    world.cloud.advance(secs(5));
    assert_eq!(heard(&world, &mut socket).await.0.matches("attempt #").count(), 1);

    world.cloud.change("a", Change::ConsoleText("hello".into())).unwrap();
    assert_eq!(heard(&world, &mut socket).await.0, "hello");
    let mut next = open(&token(&world, true).await).await.unwrap();
    assert_eq!(read(&mut next, |text| !text.is_empty()).await, "hello");
}

#[tokio::test]
async fn a_jump_of_hours_brings_the_last_retries_before_the_session_limit() {
    let world = stuck_guest(Console::Open).await;
    let mut socket = connect(&world).await;
    world.cloud.advance(secs(5 * 3600));
    let text = read(&mut socket, |_| false).await;
    assert!(text.contains("attempt #721\r") && !text.contains("attempt #722"), "{text}");
    assert_eq!(text.matches("attempt #").count(), 50);
    assert!(!world.cloud.instance("a").unwrap().console.open);
}

#[tokio::test]
async fn a_connection_survives_a_reboot_but_not_a_stop() {
    let world = World::new().await;
    world.cloud.add_instance(ExistingInstance::new("a").id("a")).unwrap();
    let mut socket = connect(&world).await;
    world.post("instances/a/actions", json!({"type": "reboot"})).await;
    world.cloud.advance(secs(7));
    let text = read(&mut socket, |text| text.contains("login:")).await;
    assert!(text.contains("at least 1 boot ago") && !text.contains("ignition["), "{text}");
    world.cloud.change("a", Change::Stop).unwrap();
    assert_eq!(read(&mut socket, |_| false).await, "");
}

#[tokio::test]
async fn a_person_can_take_the_console_and_give_it_back() {
    let world = stuck_guest(Console::Open).await;
    let mut socket = connect(&world).await;
    assert!(world.cloud.instance("a").unwrap().console.open);
    world.cloud.change("a", Change::TakeConsole).unwrap();
    assert_eq!(read(&mut socket, |_| false).await, "");
    assert!(!world.cloud.instance("a").unwrap().console.open);
    assert_eq!(open(&token(&world, false).await).await.err(), Some(409));
    world.cloud.configure(|settings| settings.busy_at_token = true);
    assert_eq!(token(&world, false).await.status, 409);
    world.cloud.change("a", Change::ReleaseConsole).unwrap();
    connect(&world).await;
}

#[tokio::test]
async fn a_replaying_console_follows_a_stuck_guest_until_it_ignites() {
    let world = stuck_guest(Console::Replay).await;
    let mut socket = connect(&world).await;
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
