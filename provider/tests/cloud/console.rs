use ibmcloud_provider::cloud::{CloudError, ErrorKind};
use mock_ibmcloud::{Change, Console};

use crate::world::World;

/// All that a console prints until it hangs up.
async fn listen(world: &World, console: Console, text: &str) -> Result<Vec<u8>, CloudError> {
    let id = world.existing(1).remove(0);
    world.mock.configure(|settings| settings.console = console);
    world.mock.change(&id, Change::ConsoleText(text.into())).unwrap();
    let (mut console, mut heard) = (world.cloud().open_console(&id, false).await?, Vec::new());
    while let Some(bytes) = console.read().await? {
        heard.extend(bytes);
    }
    console.close().await;
    let used = world.mock.instance(&id).unwrap().console;
    assert!(!used.forced && !used.got_input);
    Ok(heard)
}

#[tokio::test]
async fn all_that_the_guest_prints_is_heard() {
    let text = "x".repeat(200_000) + "the end";
    assert_eq!(listen(&World::new(), Console::Brief, &text).await.unwrap(), text.as_bytes());
}

#[tokio::test]
async fn a_forbidden_console_and_a_busy_one_are_told_apart() {
    for (console, kind) in [(Console::Forbidden, ErrorKind::Denied), (Console::Busy, ErrorKind::Conflict)] {
        assert_eq!(listen(&World::new(), console, "").await.unwrap_err().kind, kind);
    }
}

#[tokio::test]
async fn only_force_takes_a_console_from_whoever_has_it() {
    let world = World::new();
    let (id, cloud) = (world.existing(1).remove(0), world.cloud());
    world.mock.configure(|settings| settings.console = Console::Silent);
    let mut first = cloud.open_console(&id, false).await.unwrap();

    assert_eq!(cloud.open_console(&id, false).await.err().unwrap().kind, ErrorKind::Conflict);
    let _second = cloud.open_console(&id, true).await.unwrap();
    assert!(!matches!(first.read().await, Ok(Some(_))));
}
