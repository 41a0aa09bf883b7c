use ibmcloud_provider::Clock;
use ibmcloud_provider::cloud::{CloudError, ErrorKind};
use mock_ibmcloud::{Change, Console};

use crate::world::{World, secs};

async fn sample(world: &World, console: Console, text: &str) -> Result<Vec<u8>, CloudError> {
    let id = world.existing(1).remove(0);
    world.mock.configure(|settings| settings.console = console);
    world.mock.change(&id, Change::ConsoleText(text.into())).unwrap();
    let cloud = world.cloud();
    let listening = cloud.console(&id, secs(2));
    let stays_open = matches!(console, Console::Silent | Console::Flood);
    let heard = if stays_open { world.patiently(listening).await } else { listening.await };
    let used = world.mock.instance(&id).unwrap().console;
    assert!(!used.forced && !used.got_input);
    heard
}

#[tokio::test]
async fn what_the_guest_prints_is_heard() {
    let heard = sample(&World::new(), Console::Brief, "GET error: no such host").await.unwrap();
    assert!(String::from_utf8(heard).unwrap().contains("GET error: no such host"));
}

#[tokio::test]
async fn only_the_tail_is_kept() {
    let heard = sample(&World::new(), Console::Brief, &("x".repeat(200_000) + "the end")).await.unwrap();
    assert_eq!(heard.len(), 64 << 10);
    assert!(heard.trim_ascii_end().ends_with(b"xthe end"));
}

#[tokio::test]
async fn a_flood_comes_to_an_end() {
    assert!(sample(&World::new(), Console::Flood, "").await.unwrap().len() <= 64 << 10);
}

#[tokio::test]
async fn a_silent_console_is_listened_to_for_the_whole_time() {
    let world = World::new();
    let began = world.clock.now();
    assert_eq!(sample(&world, Console::Silent, "").await.unwrap(), b"");
    assert!(world.clock.now() >= began + secs(2));
}

#[tokio::test]
async fn a_forbidden_console_and_a_busy_one_are_told_apart() {
    for (console, kind) in [(Console::Forbidden, ErrorKind::Denied), (Console::Busy, ErrorKind::Conflict)] {
        assert_eq!(sample(&World::new(), console, "").await.unwrap_err().kind, kind);
    }
}
