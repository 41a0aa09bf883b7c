//! The wire contract, with no fault injected.

use mock_ibmcloud::{Change, ExistingInstance, Kind, Network, Reason, Resource, Route, Settings};
use serde_json::{Value, json};

use crate::fixture::{Reply, World, ZONE, secs};

fn state(vsi: &Value) -> (&str, &str) {
    (vsi["status"].as_str().unwrap(), vsi["primary_network_interface"]["primary_ip"]["address"].as_str().unwrap())
}

#[tokio::test]
async fn a_vsi_moves_through_its_states_as_the_clock_does() {
    let world = World::new().await;
    let (start, id) = (world.cloud.now(), world.create("a").await);
    for (wait, expected) in
        [(0, ("pending", "0.0.0.0")), (1, ("starting", "127.10.0.4")), (2, ("running", "127.10.0.4"))]
    {
        world.cloud.advance(secs(wait));
        assert_eq!(state(&world.read(&id).await.body), expected);
    }
    assert_eq!(world.delete(&id).await.status, 204);
    assert_eq!(world.delete(&id).await.error(), (409, "instance_delete_conflict"));
    assert_eq!(Reply::to(world.create_request("a")).await.error(), (400, "validation_unique_failed"));
    world.cloud.advance(secs(60));
    let gone = world.read(&id).await;
    assert_eq!(gone.error(), (404, "not_found"));
    assert_eq!(gone.headers["date"], "Sun, 01 Mar 2026 10:01:03 GMT");
    assert_eq!(gone.headers["x-request-id"], gone.body["trace"].as_str().unwrap());

    world.create("a").await;
    let [old, new] = world.cloud.history().try_into().unwrap();
    assert_eq!((old.status.as_str(), old.ignited, old.ignited_when_deleted), ("gone", false, false));
    assert_eq!((old.delete_accepted_at, old.gone_at), (Some(start + secs(3)), Some(start + secs(5))));
    assert_eq!((new.appeared_at, &new.request["name"]), (start + secs(63), &json!("a")));
}

#[tokio::test]
async fn the_reply_to_a_create_has_no_address_even_when_nothing_takes_time() {
    let world = World::new().await;
    world.cloud.configure(Settings::instant);
    assert_eq!(state(&Reply::to(world.create_request("a")).await.body), ("pending", "0.0.0.0"));
    assert_eq!(state(&world.get("instances").await.body["instances"][0]), ("running", "127.10.0.4"));
}

#[tokio::test]
async fn tokens_expire_on_the_mock_clock_and_keys_can_be_rotated() {
    let mut world = World::new().await;
    world.cloud.configure(|settings| settings.token_lifetime = secs(900));
    world.renew_token().await;
    world.cloud.add_api_key("next");
    world.cloud.revoke_api_key(world.cloud.api_key()).unwrap();
    assert_eq!(world.log_in(world.cloud.api_key()).await.error(), (400, "BXNIM0415E"));
    assert_eq!(world.log_in("next").await.body["expires_in"], 900);
    world.cloud.advance(secs(899));
    assert_eq!(world.get("vpcs").await.status, 200);
    world.cloud.advance(secs(1));
    assert_eq!(world.get("vpcs").await.error(), (401, "token_invalid"));
}

#[tokio::test]
async fn the_version_is_checked_and_shapes_profiles() {
    let world = World::new().await;
    let url = |query| format!("{}/instance/profiles/bx2-4x16?{query}", world.cloud.endpoints().vpc);
    let get = |query| Reply::to(world.http.get(url(query)).bearer_auth(&world.token));
    for (query, code) in [
        ("generation=2", "missing_version"),
        ("version=soon&generation=2", "invalid_version"),
        ("version=9000-01-01&generation=2", "invalid_version_range"),
        ("version=2026-09-01", "missing_generation_parameter"),
    ] {
        assert_eq!(get(query).await.error(), (400, code));
    }
    assert_eq!(get("version=2026-09-01&generation=2").await.body["vcpu_count"]["type"], "enum");
    assert_eq!(get("version=2025-01-01&generation=2").await.body["vcpu_count"], json!({"type": "fixed", "value": 4}));
    assert_eq!(Reply::to(world.http.get(url(""))).await.error(), (401, "token_missing"));
}

#[tokio::test]
async fn a_create_that_ibm_would_refuse_is_refused() {
    let world = World::new().await;
    let elsewhere = Network::new("rg", "other").security_group("alien").dedicated_host("far", "us-south-2");
    world.cloud.stock(elsewhere.dedicated_host("near", ZONE)).unwrap();
    world.cloud.stock(Resource::new(Kind::Image, "soon").status("pending")).unwrap();
    world.cloud.stock(Resource::new(Kind::Image, "z").architecture("s390x")).unwrap();
    world.cloud.stock(Resource::subnet("full", "net", ZONE).addresses(0)).unwrap();
    let id = |kind, name| world.by_id(kind, name);
    let (subnet, alien, host) =
        (id(Kind::Subnet, "sub"), id(Kind::SecurityGroup, "alien"), id(Kind::DedicatedHost, "near"));
    let boot = |volume: Value| json!({"boot_volume_attachment": {"volume": volume}});
    let tiered = json!({"name": "general-purpose"});
    for (more, code) in [
        (json!({"name": "a.b"}), "validation_invalid_name"),
        (json!({"name": "1a"}), "validation_invalid_name"),
        (json!({"image": {"name": "rhcos"}}), "validation_enum"),
        (json!({"image": {"id": "none"}}), "not_found"),
        (json!({"image": id(Kind::Image, "soon")}), "invalid_state"),
        (json!({"image": id(Kind::Image, "z")}), "bad_field"),
        (json!({"profile": {"name": "none"}}), "not_found"),
        (json!({"keys": [{"crn": "none"}]}), "not_found"),
        (json!({"zone": {"name": "us-south-2"}}), "zone_inconsistency"),
        (json!({"vpc": id(Kind::Vpc, "other")}), "bad_field"),
        (
            json!({"primary_network_interface": {"subnet": subnet, "security_groups": [alien]}}),
            "security_group_not_in_vpc",
        ),
        (json!({"primary_network_interface": {"subnet": id(Kind::Subnet, "full")}}), "subnet_out_of_ip_addresses"),
        (json!({"tags": ["a"]}), "bad_field"),
        (json!({"user_data": null}), "bad_field"),
        (json!({"user_data": "x".repeat(65_537)}), "http_request_size_exceeded"),
        (boot(json!({"capacity": 120})), "validation_required_field"),
        (boot(json!({"profile": tiered, "capacity": 251})), "bad_field"),
        (boot(json!({"profile": tiered, "iops": 3000})), "volume_profile_iops_invalid"),
        (json!({"volume_attachments": [{"volume": {"profile": tiered}}]}), "validation_required_field"),
        (json!({"volume_attachments": vec![json!({"volume": {"profile": tiered, "capacity": 10}}); 13]}), "bad_field"),
        (json!({"metadata_service": {"response_hop_limit": 65}}), "bad_field"),
        (json!({"confidential_compute_mode": "tdx"}), "bad_field"),
        (json!({"enable_secure_boot": true}), "bad_field"),
        (json!({"placement_target": id(Kind::DedicatedHost, "far")}), "zone_inconsistency"),
        (json!({"placement_target": host, "profile": {"name": "nxf-1x1"}}), "bad_field"),
        (json!({"placement_target": host, "reservation_affinity": {"policy": "automatic"}}), "bad_field"),
    ] {
        let reply = world.post("instances", world.prototype("a", more.clone())).await;
        assert_eq!(reply.error().1, code, "{more:.200} got {reply:?}");
    }
    assert_eq!(world.cloud.history(), []);
}

#[tokio::test]
async fn a_vsi_too_many_for_its_placement_group_fails() {
    let world = World::new().await;
    world.cloud.stock(Resource::new(Kind::PlacementGroup, "pg").strategy("power_spread")).unwrap();
    for name in ["a", "b", "c", "d", "e"] {
        let placed = json!({"placement_target": world.by_id(Kind::PlacementGroup, "pg")});
        assert_eq!(world.post("instances", world.prototype(name, placed)).await.status, 201);
    }
    world.cloud.advance(secs(3));
    assert_eq!([world.status("d"), world.status("e")], ["running", "failed"]);
}

#[tokio::test]
async fn stocking_is_idempotent_and_fillers_come_first() {
    let world = World::new().await;
    let before = world.cloud.resources();
    world.cloud.stock(Network::new("rg", "net").subnet("sub", ZONE).image("rhcos")).unwrap();
    world.cloud.fill(Resource::new(Kind::Vpc, "filler").in_group("rg"), 50).unwrap();
    assert_eq!(world.cloud.resources(), before);

    let first = world.get("vpcs?name=net").await;
    assert_eq!((first.names("vpcs").len(), &first.body["total_count"]), (50, &json!(51)), "VPCs have no name filter");
    let last = world.get(first.body["next"]["href"].as_str().unwrap().rsplit('/').next().unwrap()).await;
    assert_eq!((last.names("vpcs"), last.body.get("next")), (vec!["net"], None));

    world.cloud.set_status(Kind::Image, "rhcos", "pending").unwrap();
    assert_eq!(world.get("images?name=rhcos").await.body["images"][0]["status"], "pending");
    world.cloud.remove(Kind::Image, "rhcos").unwrap();
    assert_eq!(world.get("images?name=rhcos").await.body["total_count"], 0);
}

#[tokio::test]
async fn a_thousand_vsis_are_each_listed_once_though_some_vanish_between_pages() {
    let world = World::new().await;
    for number in 0..1000 {
        world.cloud.add_instance(ExistingInstance::new(&format!("w-{number}"))).unwrap();
    }
    let (mut seen, mut next) = (Vec::new(), Some("instances?limit=100".to_string()));
    while let Some(path) = next {
        let page = world.get(&path).await;
        seen.extend(page.names("instances").into_iter().map(String::from));
        world.cloud.change(seen.last().unwrap(), Change::Vanish).unwrap();
        next = page.body["next"]["href"].as_str().and_then(|href| href.rsplit('/').next()).map(String::from);
    }
    assert_eq!(seen, (0..1000).map(|number| format!("w-{number}")).collect::<Vec<_>>());
    assert_eq!(world.cloud.count(Route::AnyVpc), 10);
}

#[tokio::test]
async fn existing_vsis_and_outside_changes_show_in_the_api() {
    let world = World::new().await;
    world.cloud.stock(Resource::subnet("sub2", "other", ZONE)).unwrap();
    world.cloud.add_instance(ExistingInstance::new("stranger").in_vpc("other")).unwrap();
    let old = ExistingInstance::new("old").id("0717_1").status("stopped").created_at(world.cloud.now() - secs(3600));
    world.cloud.add_instance(old).unwrap();
    assert_eq!(world.get("instances?vpc.name=net").await.names("instances"), ["old"]);

    let suspended = Reason::new("resource_suspended_by_provider", "unpaid");
    for (change, field, value) in [
        (Change::Age(secs(60)), "created_at", "2026-03-01T08:59:00Z"),
        (Change::Rename("new".into()), "name", "new"),
        (Change::Start, "status", "starting"),
        (Change::Status("hibernating".into()), "status", "hibernating"),
        (Change::StatusBecause("stopped".into(), suspended), "lifecycle_state", "suspended"),
    ] {
        world.cloud.change("0717_1", change).unwrap();
        assert_eq!(world.read("0717_1").await.body[field], value);
    }
    assert_eq!(world.delete("0717_1").await.error(), (409, "invalid_state"));
}
