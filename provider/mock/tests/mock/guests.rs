//! Guests, their rules and their port, and the clocks that drive them.

use std::{net::TcpStream, sync::Arc, time::Duration};

use chrono::{TimeDelta, Utc};
use mock_ibmcloud::{Change, Clock, ExistingInstance, Guest, GuestRule, Settings};
use parking_lot::Mutex;

use crate::fixture::{Reply, World, eventually, secs};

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
