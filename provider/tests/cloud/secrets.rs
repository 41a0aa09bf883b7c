use std::io;
use std::sync::Arc;

use ibmcloud_provider::cloud::{ErrorKind, NewInstance};
use mock_ibmcloud::{Fault, Route};
use parking_lot::Mutex;
use serde_json::json;

use crate::server::{Server, reply};
use crate::world::{FRESH, World, assert_says, spec};

const KEY: &str = "MARKER-key/with+signs-0123456789";
const TOKEN: &str = "MARKER-token-0123456789";

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn echo(request: &str) -> String {
    let secrets: Vec<_> = request.split(['\n', '&', '?']).filter(|part| part.contains("MARKER")).collect();
    reply(
        400,
        &[],
        json!({"errors": [{"code": "echo", "message": format!("you sent {secrets:?}")}], "trace": secrets[0]}),
    )
}

#[tokio::test]
async fn a_server_that_quotes_our_secrets_gets_none_into_an_error_or_a_log() {
    let log = Log::default();
    let writer = log.clone();
    // For the whole binary: a subscriber for this thread alone can miss events that another test met first.
    tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE).with_writer(move || writer.clone()).init();

    let mut world = World::new();
    world
        .mock
        .inject(Fault::error(Route::CreateInstance, 400, "bad_field", r#"no: "{\"pw\":\"MARKER-user-d"#))
        .unwrap();
    let (spec, user_data) = (spec(json!({})), r#"{"pw":"MARKER-user-data"}"#.into());
    let new = NewInstance::new("a", &world.vpc, &spec, Some(&user_data));
    let mut errors = vec![world.cloud().create(new).await.unwrap_err()];
    let mut printed = format!("{new:?}");

    let echoing = Server::start(|request| Some(echo(request))).await;
    world.access.api_key = KEY.into();
    world.access.endpoints.iam = Some(echoing.url.clone());
    errors.push(world.cloud().account().await.unwrap_err());

    world.access.endpoints.iam = Some(Server::always(reply(200, &[], json!({"access_token": TOKEN}))).await.url);
    let server = Server::start(|request| {
        let host = request.lines().find_map(|line| line.strip_prefix("host: ")).unwrap();
        let grant = json!({"access_token": "MARKER-console-0123", "href": format!("ws://{host}/console")});
        Some(if request.starts_with("POST") { reply(200, &[], grant) } else { echo(request) })
    });
    let world = world.vpc_at(&server.await.url);
    errors.push(world.instance("a", FRESH).await.unwrap_err());
    errors.push(world.cloud().open_console("a", false).await.err().unwrap());

    errors.iter().for_each(|error| assert_says(error, "redacted"));
    printed += &format!("{errors:?} {:?} {:?} {}", world.access, world.ibm, String::from_utf8_lossy(&log.0.lock()));
    assert!(printed.contains("called IBM Cloud") && !printed.contains("MARKER"), "{errors:?}");
}

#[tokio::test]
async fn no_credential_follows_a_redirect() {
    let elsewhere = Server::always(reply(200, &[], "{}")).await;
    for status in [301, 302, 307, 308] {
        let server = Server::always(reply(status, &[("location", &elsewhere.url)], "")).await;
        let mut world = World::new().vpc_at(&server.url);
        let read = world.instance("a", FRESH).await.unwrap_err();
        world.access.endpoints.iam = Some(server.url.clone());
        for error in [read, world.cloud().account().await.unwrap_err()] {
            assert_eq!(error.kind, ErrorKind::NeedsPerson);
            assert_says(&error, "redirect");
        }
    }
    assert_eq!(elsewhere.requests(), [""; 0]);
}

#[tokio::test]
async fn a_next_link_gives_only_its_page_token() {
    let elsewhere = Server::always(reply(200, &[], "{}")).await;
    let first = json!({"instances": [], "next": {"href": format!("{}/x?start=two&vpc.id=theirs", elsewhere.url)}});
    let page =
        move |request: &str| if request.contains("start=two") { json!({"instances": []}) } else { first.clone() };
    let server = Server::start(move |request| Some(reply(200, &[], page(request)))).await;
    let world = World::new().vpc_at(&server.url);

    world.cloud().instances("ours", FRESH).await.unwrap();

    assert!(server.requests()[1].contains("&vpc.id=ours&limit=100&start=two "));
    assert_eq!(elsewhere.requests(), [""; 0]);
}

#[tokio::test]
async fn a_console_href_cannot_lead_to_another_server() {
    let elsewhere = Server::always(reply(200, &[], "{}")).await;
    let grant = json!({"access_token": "t", "href": elsewhere.url.replace("http", "ws")});
    let world = World::new().vpc_at(&Server::always(reply(200, &[], grant)).await.url);

    assert_eq!(world.cloud().open_console("a", false).await.err().unwrap().kind, ErrorKind::NeedsPerson);
    assert_eq!(elsewhere.requests(), [""; 0]);
}
