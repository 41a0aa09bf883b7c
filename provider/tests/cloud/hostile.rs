use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use chrono::TimeDelta;
use ibmcloud_provider::Clock;
use ibmcloud_provider::cloud::ErrorKind::{NeedsPerson, OutcomeUnknown, RetryLater};
use ibmcloud_provider::cloud::InstanceStatus;
use mock_ibmcloud::{Fault, Route};
use serde_json::json;
use tokio::net::TcpSocket;

use crate::server::{Server, instance, reply};
use crate::world::{FRESH, World, assert_says, secs};

#[tokio::test]
async fn no_broken_reply_reads_as_gone() {
    let truncated = "HTTP/1.1 200 OK\r\ncontent-length: 500\r\n\r\n{\"id\":".to_owned();
    for (answer, kind, text) in [
        (reply(404, &[], "<html>Ray ID 123</html>"), NeedsPerson, "HTTP 404, without an error from IBM"),
        (reply(404, &[], json!({"errors": []})), NeedsPerson, "HTTP 404"),
        (reply(404, &[], ""), NeedsPerson, "HTTP 404"),
        (reply(502, &[], "<html>Ray ID 123</html>"), RetryLater, "HTTP 502"),
        (reply(200, &[], "<html>Sign in</html>"), RetryLater, "not what IBM Cloud sends"),
        (reply(200, &[], "{}"), RetryLater, "not what IBM Cloud sends"),
        (reply(200, &[], "[".repeat(100_000)), RetryLater, "not what IBM Cloud sends"),
        (reply(200, &[], instance("another", "vpc", "running")), RetryLater, "not what IBM Cloud sends"),
        (reply(200, &[], " ".repeat(9 << 20)), RetryLater, "too large"),
        (truncated, RetryLater, "the connection broke"),
        ("not HTTP\r\n\r\n".into(), RetryLater, "the connection broke"),
    ] {
        let server = Server::always(answer).await;
        let world = World::new().vpc_at(&server.url);
        let error = world.patiently(world.instance("a", FRESH)).await.unwrap_err();
        assert_eq!(error.kind, kind, "{error}");
        assert_says(&error, &format!("cannot get instance at {}: ", server.url));
        assert_says(&error, text);
        assert!(server.requests().len() <= 4 && !error.message.contains("Ray"), "{error}");
    }
}

#[tokio::test]
async fn a_read_rides_out_a_brief_failure() {
    let world = World::new();
    world.mock.inject(Fault::status(Route::GetVpc, 503).times(1)).unwrap();
    world.patiently(world.cloud().read_vpc(&world.vpc)).await.unwrap();
    assert_eq!(world.mock.count(Route::GetVpc), 2);
}

#[tokio::test]
async fn a_server_that_never_answers_is_given_up_on() {
    let server = Server::start(|_| None).await;
    let world = World::new().vpc_at(&server.url).with(|ibm| ibm.timeout(Duration::from_millis(1500)));
    let cloud = world.cloud();
    // On a busy machine the token itself can miss so short a timeout.
    while world.patiently(cloud.account()).await.is_err() {}

    let (read, delete) = futures::join!(cloud.read_vpc("a"), cloud.delete(&world.vpc, "a"));

    assert_eq!((read.as_ref().unwrap_err().kind, delete.unwrap_err().kind), (RetryLater, OutcomeUnknown));
    assert_says(&read.unwrap_err(), "no answer in time");
}

#[tokio::test]
async fn a_refused_connection_leaves_no_doubt() {
    // Bound but not listening, so the port is ours and refuses.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    let world = World::new().vpc_at(&url);

    let error = world.cloud().delete(&world.vpc, "a").await.unwrap_err();

    assert_eq!(error.kind, RetryLater);
    assert_says(&error, &format!("cannot delete instance at {url}: no connection: Connection refused"));
}

#[tokio::test]
async fn pages_that_never_end_are_an_error_and_not_a_short_list() {
    let repeats: fn(usize) -> String = |_| "/v1/instances?start=same".into();
    for (link, calls) in [(repeats, 2), (|n| format!("/v1/instances?start={n}"), 200), (|_| "/v1/instances".into(), 1)]
    {
        let served = AtomicUsize::new(0);
        let page = move || json!({"instances": [], "next": {"href": link(served.fetch_add(1, Ordering::Relaxed))}});
        let server = Server::start(move |_| Some(reply(200, &[], page()))).await;
        let world = World::new().vpc_at(&server.url);
        assert_says(&world.cloud().instances(&world.vpc, FRESH).await.unwrap_err(), "do not come to an end");
        assert_eq!(server.requests().len(), calls);
    }
}

#[tokio::test]
async fn one_unreadable_item_does_not_fail_a_listing_and_its_text_stays_text() {
    let world = World::new();
    let mut odd = instance("a", &world.vpc, "hibernating");
    odd["name"] = json!("a\u{1b}[2J\nb");
    odd["zone"] = json!(7);
    odd["lifecycle_state"] = json!("suspended");
    odd["lifecycle_reasons"] = json!([{"code": "new", "message": "x\u{7}y"}]);
    odd["primary_network_interface"] = json!({"primary_ip": {"address": "soon"}});
    let items = json!({"instances": [null, {"id": 1}, instance("a/b", &world.vpc, "running"), odd]});
    let world = world.vpc_at(&Server::always(reply(200, &[], items)).await.url);

    let [odd] = world.cloud().instances(&world.vpc, FRESH).await.unwrap().try_into().unwrap();

    assert_eq!((&*odd.name, &*odd.reasons[0].message, odd.suspended, odd.address), ("a [2J b", "x y", true, None));
    assert_eq!(odd.status, InstanceStatus::Other("hibernating".into()));
    assert_eq!(world.named("b", FRESH).await.unwrap_err().kind, RetryLater, "it may be one of the unreadable");
}

#[tokio::test]
async fn a_name_or_an_id_cannot_change_the_request() {
    let server = Server::always(reply(200, &[], json!({"instances": []}))).await;
    let world = World::new().vpc_at(&server.url);
    for id in ["", ".", "..", ".\t."] {
        assert_eq!(world.cloud().delete(&world.vpc, id).await.unwrap_err().kind, NeedsPerson);
    }
    world.cloud().delete(&world.vpc, "../vpcs/a?b#%2e").await.unwrap();
    world.named("a&vpc.id=b", FRESH).await.unwrap();

    let [delete, search] = server.requests().try_into().unwrap();
    assert!(
        delete.starts_with("DELETE /v1/instances/..%2Fvpcs%2Fa%3Fb%23%252e?version=2026-09-01&generation=2 "),
        "{delete}"
    );
    assert!(search.contains("&name=a%26vpc.id%3Db&"), "{search}");
}

#[tokio::test]
async fn skew_is_what_the_date_header_cannot_explain() {
    for (offset, skew) in [(0, 0), (-1, 0), (-2, -2), (1, 1), (600, 600), (-600, -600)] {
        let world = World::new();
        let date = (world.clock.now() + TimeDelta::seconds(offset)).format("%a, %d %b %Y %T GMT").to_string();
        let world = world.vpc_at(&Server::always(reply(200, &[("date", &date)], json!({"id": "a"}))).await.url);
        world.cloud().read_vpc("a").await.unwrap();
        assert_eq!(world.cloud().skew(), TimeDelta::seconds(skew));
    }
    let world = World::new();
    world.mock.advance(secs(90));
    world.cloud().read_vpc(&world.vpc).await.unwrap();
    assert_eq!(world.cloud().skew(), TimeDelta::seconds(90));
}
