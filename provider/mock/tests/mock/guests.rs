//! Guests, their rules and their port, and the clocks that drive them.

use std::{
    io::{Read, Write},
    net::{Ipv4Addr, TcpStream},
    sync::Arc,
    time::Duration,
};

use chrono::{TimeDelta, Utc};
use mock_ibmcloud::{Change, Clock, ExistingInstance, Guest, GuestRule, MockCloud, Scene, Settings};
use parking_lot::Mutex;

use crate::fixture::{Reply, World, eventually, secs};

#[tokio::test]
async fn a_rule_for_an_image_fits_only_its_vsis() {
    let world = World::new().await;
    world.cloud.add_guest_rule(GuestRule::new(Guest::StaysPending).of_image("another"));
    world.cloud.add_guest_rule(GuestRule::new(Guest::NoCapacity).of_image("rhcos"));
    world.create("a").await;
    world.cloud.advance(secs(60));
    assert_eq!(world.cloud.instance("a").unwrap().status, "failed");
}

#[tokio::test]
async fn rules_choose_guests_by_name_zone_and_count() {
    let world = World::new().await;
    world.cloud.add_guest_rule(GuestRule::new(Guest::StaysPending).in_zone("us-south-2"));
    world.cloud.add_guest_rule(GuestRule::new(Guest::Stuck).named("w-*").first_of_each_name());
    for guest in [Guest::NoCapacity, Guest::StaysPending, Guest::NeverJoins, Guest::IgnitesAfter(secs(61))] {
        world.cloud.add_guest_rule(GuestRule::new(guest).named("x-*").times(1));
    }
    let expected = [
        ("w-1", "running", false, false),
        ("w-2", "running", false, false),
        ("x-1", "failed", false, false),
        ("x-2", "pending", false, false),
        ("x-3", "running", true, false),
        ("x-4", "running", false, false),
        ("x-5", "running", true, true),
    ];
    for (name, ..) in expected {
        world.create(name).await;
    }
    world.cloud.advance(secs(60));
    let all = world.cloud.instances();
    assert_eq!(all.iter().map(|vsi| (&*vsi.name, &*vsi.status, vsi.ignited, vsi.ready)).collect::<Vec<_>>(), expected);

    world.cloud.change("w-1", Change::Vanish).unwrap();
    world.create("w-1").await;
    world.cloud.ignite("w-2").unwrap();
    world.cloud.advance(secs(60));
    assert!(["w-1", "w-2", "x-4"].iter().all(|name| world.cloud.instance(name).unwrap().ready));
}

#[tokio::test]
async fn a_vsi_can_be_born_old() {
    let world = World::new().await;
    world.cloud.add_guest_rule(GuestRule::new(Guest::Stuck).aged(secs(900)));
    assert_eq!(Reply::to(world.create_request("a")).await.body["created_at"], "2026-03-01T09:45:00Z");
    let (vsi, now) = (world.cloud.instance("a").unwrap(), world.cloud.now());
    assert_eq!((&*vsi.status, vsi.ignited, vsi.created_at, vsi.appeared_at), ("running", false, now - secs(900), now));
}

#[tokio::test]
async fn an_existing_vsi_has_ignited_unless_it_has_yet_to_run() {
    let world = World::new().await;
    for (status, ignited) in [("pending", false), ("starting", false), ("running", true), ("stopped", true)] {
        let vsi = world.cloud.add_instance(ExistingInstance::new(status).status(status)).unwrap();
        assert_eq!((&*vsi.status, vsi.ignited), (status, ignited));
    }
}

#[tokio::test]
async fn an_address_is_reused_only_on_request() {
    let world = World::new().await;
    let add = |name| world.cloud.add_instance(ExistingInstance::new(name)).unwrap().address;
    let freed = add("a");
    world.cloud.change("a", Change::Vanish).unwrap();
    assert_ne!(add("b"), freed);
    world.cloud.configure(|settings| settings.reuse_addresses = true);
    assert_eq!(add("c"), freed);
}

#[tokio::test]
async fn a_guest_answers_only_while_it_is_ready() {
    let world = World::new().await;
    let port = world.cloud.open_guest_port(0).unwrap();
    let id = world.create("a").await;
    world.cloud.advance(secs(7));
    let address = world.cloud.instance("a").unwrap().address;
    assert!(TcpStream::connect((address, port)).is_err());
    world.cloud.advance(secs(1));
    assert_eq!(Reply::to(world.http.get(format!("http://{address}:{port}/healthz"))).await.status, 200);

    world.cloud.configure(|settings| settings.guests_reachable = false);
    eventually(async || TcpStream::connect((address, port)).is_err()).await;
    world.cloud.configure(|settings| settings.guests_reachable = true);
    eventually(async || TcpStream::connect((address, port)).is_ok()).await;
    world.delete(&id).await;
    eventually(async || TcpStream::connect((address, port)).is_err()).await;
}

/// What a guest answers to `input`. `None` if it refuses the connection.
fn answer(address: Ipv4Addr, port: u16, input: &[u8]) -> Option<String> {
    let (mut stream, mut text) = (TcpStream::connect((address, port)).ok()?, String::new());
    stream.set_read_timeout(Some(secs(60))).unwrap();
    stream.write_all(input).unwrap();
    stream.read_to_string(&mut text).unwrap();
    Some(text)
}

#[tokio::test]
async fn a_guest_greets_once_its_real_root_is_up() {
    let world = World::new().await;
    let guests = [
        (Guest::Healthy, true),
        (Guest::NeverJoins, true),
        (Guest::Plays(Scene::NoConfig), true),
        (Guest::Plays(Scene::Emergency), false),
        (Guest::Stuck, false),
    ];
    for (index, (guest, greets)) in guests.into_iter().enumerate() {
        world.cloud.add_guest_rule(GuestRule::new(guest).times(1));
        let id = world.create(&format!("vsi-{index}")).await;
        world.cloud.advance(secs(7));
        let (address, port) = (world.cloud.instance(&id).unwrap().address, world.cloud.ssh_port());
        assert_eq!(answer(address, port, b""), None);
        world.cloud.advance(secs(1));
        assert_eq!(answer(address, port, b"").map(|text| text.starts_with("SSH-2.0-")), greets.then_some(true));
    }
}

#[tokio::test]
async fn the_guest_port_greets_a_client_that_does_not_speak_http() {
    let world = World::new().await;
    let port = world.cloud.open_guest_port(0).unwrap();
    let address = world.cloud.add_instance(ExistingInstance::new("a")).unwrap().address;
    for input in [&b""[..], b"SSH-2.0-client\r\n", b"\x16\x03\x01"] {
        assert!(answer(address, port, input).unwrap().starts_with("SSH-2.0-"));
    }
}

#[tokio::test]
async fn guests_can_be_silent_or_unreachable() {
    let (world, guests) = (World::new().await, [("a", Guest::Healthy), ("b", Guest::Stuck)]);
    let vsis = guests.map(|(name, guest)| world.cloud.add_instance(ExistingInstance::new(name).guest(guest)).unwrap());
    let addresses = vsis.map(|vsi| (vsi.address, world.cloud.ssh_port()));
    world.cloud.configure(|settings| settings.guests_silent = true);
    for address in addresses {
        let mut stream = TcpStream::connect(address).unwrap();
        stream.shutdown(std::net::Shutdown::Write).unwrap();
        assert_eq!(stream.read(&mut [0]).unwrap(), 0);
    }
    world.cloud.configure(|settings| settings.guests_reachable = false);
    eventually(async || addresses.iter().all(|address| TcpStream::connect(address).is_err())).await;
}

#[tokio::test]
async fn two_mocks_on_one_ssh_port_do_not_share_addresses() {
    let one = World::new().await.cloud;
    let two = MockCloud::builder().ssh_port(one.ssh_port()).start().unwrap();
    two.stock(mock_ibmcloud::Network::new("rg", "net").subnet("sub", "us-south-1")).unwrap();
    let address = |cloud: &MockCloud| cloud.add_instance(ExistingInstance::new("a")).unwrap().address;
    assert_eq!(two.info().ssh_port, one.ssh_port());
    assert_ne!(address(&one), address(&two));
    assert!(one.open_guest_port(one.ssh_port()).is_err());
}

#[tokio::test]
async fn two_mocks_on_one_guest_port_do_not_share_addresses() {
    let (one, two) = (World::new().await, World::new().await);
    let port = two.cloud.open_guest_port(one.cloud.open_guest_port(0).unwrap()).unwrap();
    let up = one.cloud.add_instance(ExistingInstance::new("a")).unwrap();
    let stuck = two.cloud.add_instance(ExistingInstance::new("a").guest(Guest::Stuck)).unwrap();
    assert!(TcpStream::connect((up.address, port)).is_ok());
    assert!(TcpStream::connect((stuck.address, port)).is_err());
}

#[tokio::test]
async fn the_guest_port_follows_an_outside_clock_unprompted() {
    let time = Arc::new(Mutex::new(Utc::now()));
    let shared = time.clone();
    let world = World::on(Clock::external(Arc::new(move || *shared.lock()))).await;
    let port = world.cloud.open_guest_port(0).unwrap();
    world.create("a").await;
    *time.lock() += secs(3);
    let address = world.cloud.instance("a").unwrap().address;
    *time.lock() += secs(5);
    eventually(async || TcpStream::connect((address, port)).is_ok()).await;
    assert_eq!(world.cloud.now(), *time.lock());
}

#[test]
fn a_clock_can_be_offset_and_sped_up() {
    let start = Utc::now();
    let time = Arc::new(Mutex::new(start));
    let shared = time.clone();
    let cloud =
        mock_ibmcloud::MockCloud::builder().clock(Clock::external(Arc::new(move || *shared.lock()))).start().unwrap();
    cloud.set_time(start - TimeDelta::hours(1));
    cloud.set_speed(150.0);
    *time.lock() += secs(6);
    assert_eq!(cloud.now(), start - secs(45 * 60));
}

#[tokio::test]
async fn absurd_durations_break_nothing() {
    let mut world = World::new().await;
    world.cloud.configure(Settings::instant);
    let id = world.create("a").await;
    world.cloud.age("a", Duration::MAX).unwrap();
    world.cloud.configure(|settings| settings.token_lifetime = Duration::MAX);
    world.renew_token().await;
    assert_eq!(world.read(&id).await.body["created_at"], "1970-01-01T00:00:00Z");
    world.cloud.advance(Duration::MAX);
    assert_eq!(world.read(&id).await.headers["date"], "Fri, 31 Dec 9999 23:59:59 GMT");
}
