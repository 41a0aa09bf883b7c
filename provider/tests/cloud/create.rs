use ibmcloud_provider::cloud::ErrorKind::*;
use ibmcloud_provider::cloud::{IbmCloud, InstanceStatus, NewInstance};
use mock_ibmcloud::{Fault, Guest, GuestRule, Kind, Network, Resource, Route};
use serde_json::{Value, json};

use crate::world::{FRESH, World, assert_says, secs, spec};

const ROOT_KEY: &str = "crn:v1:bluemix:public:kms:us-south:a/1:2:key:3";

async fn request(world: &World, name: &str, changes: Value) -> Value {
    world.create_from(name, &spec(changes)).await.unwrap();
    Value::clone(&world.mock.instance(name).unwrap().request)
}

#[tokio::test]
async fn a_spec_without_new_fields_sends_the_go_providers_request() {
    let world = World::new();
    world.mock.stock(Network::new("rg", "vpc").dedicated_host("host", "us-south-1")).unwrap();
    let id = |kind, name| json!({"id": world.id(kind, name)});
    let mut expected = json!({
        "name": "a", "profile": {"name": "bx2-4x16"}, "zone": {"name": "us-south-1"}, "user_data": "{\"ignition\":{}}",
        "image": id(Kind::Image, "rhcos"), "vpc": id(Kind::Vpc, "vpc"), "resource_group": id(Kind::ResourceGroup, "rg"),
        "primary_network_interface": {
            "subnet": id(Kind::Subnet, "workers"), "security_groups": [id(Kind::SecurityGroup, "nodes")],
        },
    });
    assert_eq!(request(&world, "a", json!({"bootVolume": {"encryptionKey": ""}})).await, expected);

    expected["name"] = json!("b");
    expected["placement_target"] = id(Kind::DedicatedHost, "host");
    expected["boot_volume_attachment"] = json!({"volume": {"profile": {"name": "general-purpose"}, "capacity": 120, "encryption_key": {"crn": ROOT_KEY}}});
    let changes = json!({"dedicatedHost": "host", "bootVolume": {"sizeGiB": 120, "encryptionKey": ROOT_KEY}});
    assert_eq!(request(&world, "b", changes).await, expected);
}

#[tokio::test]
async fn each_new_field_reaches_the_request() {
    let world = World::new();
    world.mock.stock(Network::new("rg", "vpc").key("mine").placement_group("spread")).unwrap();
    let key = world.id(Kind::Key, "mine");
    let changes = json!({
        "profile": "bx3dc-4x20", "sshKeys": ["mine", key], "placementGroup": "spread", "secureBoot": false,
        "confidentialComputeMode": "tdx", "metadataService": {"enabled": true, "protocol": "https", "responseHopLimit": 2},
        "bootVolume": {"profile": "sdp", "iops": 3000, "bandwidth": 1000},
        "dataVolumes": [{"sizeGiB": 50}, {"sizeGiB": 100, "profile": "custom", "iops": 1000, "encryptionKey": ROOT_KEY}],
    });

    let sent = request(&world, "a", changes).await;

    let attached = |volume| json!({"delete_volume_on_instance_delete": true, "volume": volume});
    let expected = json!({
        "keys": [{"id": key}], "placement_target": {"id": world.id(Kind::PlacementGroup, "spread")},
        "enable_secure_boot": false, "confidential_compute_mode": "tdx",
        "metadata_service": {"enabled": true, "protocol": "https", "response_hop_limit": 2},
        "boot_volume_attachment": {"volume": {"profile": {"name": "sdp"}, "iops": 3000, "bandwidth": 1000}},
        "volume_attachments": [
            attached(json!({"profile": {"name": "general-purpose"}, "capacity": 50})),
            attached(json!({"profile": {"name": "custom"}, "capacity": 100, "iops": 1000, "encryption_key": {"crn": ROOT_KEY}})),
        ],
    });
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(&sent[field], value, "{field}");
    }
}

#[tokio::test]
async fn an_id_or_a_crn_serves_wherever_a_name_does() {
    let world = World::new();
    let mut by_name = request(&world, "a", json!({})).await;
    for (name, by_crn) in [("b", false), ("c", true)] {
        let of = |kind, name| world.mock.resource(kind, name).map(|it| if by_crn { it.crn } else { it.id }).unwrap();
        let changes = json!({
            "vpc": of(Kind::Vpc, "vpc"), "resourceGroup": of(Kind::ResourceGroup, "rg"), "image": of(Kind::Image, "rhcos"),
            "primaryNetworkInterface": {"subnet": of(Kind::Subnet, "workers"), "securityGroups": [of(Kind::SecurityGroup, "nodes")]},
        });
        by_name["name"] = json!(name);
        assert_eq!(request(&world, name, changes).await, by_name);
    }
}

#[tokio::test]
async fn a_private_image_comes_before_a_public_one() {
    let world = World::new();
    let private = world.id(Kind::Image, "rhcos");
    let public = world.mock.stock([Resource::public_image("rhcos"), Resource::public_image("ibm-ubuntu")]).unwrap();
    assert_eq!(request(&world, "a", json!({})).await["image"]["id"], private);
    assert_eq!(request(&world, "b", json!({"image": "ibm-ubuntu"})).await["image"]["id"], public[1].id);
}

#[tokio::test]
async fn a_vsi_is_created_in_the_callers_vpc_or_not_at_all() {
    let world = World::new();
    world.mock.stock(Network::new("net", "shared").subnet("workers", "us-south-1").security_group("nodes")).unwrap();
    let spec = spec(json!({"vpc": "shared", "networkResourceGroup": "net"}));
    assert_eq!(world.create_from("a", &spec).await.unwrap_err().field.as_deref(), Some("vpc"));

    let shared = world.id(Kind::Vpc, "shared");
    assert_eq!(world.cloud().create(NewInstance::new("a", &shared, &spec, None)).await.unwrap().vpc_id, shared);
}

#[tokio::test]
async fn a_new_vsi_has_no_address_yet_and_a_failed_one_says_why() {
    let world = World::new();
    world.mock.add_guest_rule(GuestRule::new(Guest::NoCapacity));
    let new = world.create("a").await.unwrap();
    assert_eq!((&new.status, new.address, new.created_at), (&InstanceStatus::Pending, None, world.mock.now()));
    assert_eq!(
        (&*new.zone, &*new.profile, &new.crn),
        ("us-south-1", "bx2-4x16", &world.mock.instance("a").unwrap().crn)
    );

    world.advance(secs(60));

    let failed = world.instance(&new.id, FRESH).await.unwrap().unwrap();
    assert_eq!((failed.status, &*failed.reasons[0].code), (InstanceStatus::Failed, "cannot_start_capacity"));
}

#[tokio::test]
async fn each_refusal_of_a_create_says_what_to_do_and_is_not_repeated() {
    let error = |status, code, message| Fault::error(Route::CreateInstance, status, code, message);
    let wrapped = r#"failed: {"errors":[{"code":"validation_unique_failed","message":"taken"}],"trace":"t"} sorry"#;
    let world = World::new();
    for (fault, kind) in [
        (error(400, "validation_unique_failed", "no"), NameTaken),
        (error(409, "instance_name_exists", "no"), NameTaken),
        (error(400, "bad_field", wrapped), NameTaken),
        (error(400, "bad_field", "the volume service says over_quota"), NeedsPerson),
        (error(400, "bad_field", "no"), NeedsPerson),
        (error(400, "zone_inconsistency", "no"), NeedsPerson),
        (error(400, "over_quota", "no"), NeedsPerson),
        (error(400, "invalid_version", "no"), NeedsPerson),
        (error(400, "never_heard_of_it", "no"), NeedsPerson),
        (error(400, "not_found", "no"), Missing),
        (error(403, "not_authorized", "no"), Denied),
        (error(500, "bad_field", "no"), OutcomeUnknown),
        (Fault::raw(Route::CreateInstance, 400, "<html>bad_field</html>"), NeedsPerson),
        (Fault::raw(Route::CreateInstance, 504, "<html>"), OutcomeUnknown),
        (Fault::raw(Route::CreateInstance, 201, "{\"id\":"), OutcomeUnknown),
        (Fault::lose_reply(Route::CreateInstance), OutcomeUnknown),
        (error(429, "rate_limit_exceeded", "no").retry_after("45"), RetryLater),
    ] {
        world.mock.reset_calls();
        world.mock.inject(fault.clone().times(1)).unwrap();
        assert_eq!(world.create("a").await.unwrap_err().kind, kind, "{fault:?}");
        assert_eq!(world.mock.count(Route::CreateInstance), 1);
    }
}

#[tokio::test]
async fn an_error_has_ibms_words_and_differs_only_in_its_trace() {
    let world = World::new();
    let spec = spec(json!({"confidentialComputeMode": "sgx"}));
    let first = world.create_from("a", &spec).await.unwrap_err();
    assert_says(&first, "providerSpec.confidentialComputeMode: cannot create instance at http://127.0.0.1");
    assert_says(&first, "The profile does not offer this mode (bad_field) [trace ");
    assert_eq!(first.trace, world.mock.calls().pop().map(|call| call.request_id));

    let mut second = world.create_from("a", &spec).await.unwrap_err();
    assert_ne!(first, second);
    second.trace.clone_from(&first.trace);
    assert_eq!(first, second);
}

#[tokio::test]
async fn each_refusal_of_a_delete_says_what_to_do_and_is_not_repeated() {
    let world = World::new();
    let id = world.existing(1).remove(0);
    for (fault, kind) in [
        (Fault::error(Route::DeleteInstance, 400, "instance_delete_conflict", "no"), Conflict),
        (Fault::status(Route::DeleteInstance, 409), Conflict),
        (Fault::status(Route::DeleteInstance, 403), Denied),
        (Fault::status(Route::DeleteInstance, 404), Missing),
        (Fault::status(Route::DeleteInstance, 503), OutcomeUnknown),
        (Fault::raw(Route::DeleteInstance, 404, "<html>"), NeedsPerson),
        (Fault::raw(Route::DeleteInstance, 200, "<html>"), OutcomeUnknown),
        (Fault::lose_reply(Route::DeleteInstance), OutcomeUnknown),
    ] {
        world.mock.reset_calls();
        world.mock.inject(fault.clone().times(1)).unwrap();
        assert_eq!(world.cloud().delete(&world.vpc, &id).await.unwrap_err().kind, kind, "{fault:?}");
        assert_eq!(world.mock.count(Route::DeleteInstance), 1);
    }
}

#[tokio::test]
async fn a_read_only_client_refuses_each_change_before_any_request() {
    let world = World::new().with(IbmCloud::read_only);
    let (cloud, tags) = (world.cloud(), ["a:b".to_owned()].into());

    assert_eq!(world.create("a").await.unwrap_err().kind, Denied);
    assert_eq!(cloud.delete("vpc", "id").await.unwrap_err().kind, Denied);
    assert_eq!(cloud.retag("crn", &tags, &tags).await.unwrap_err().kind, Denied);
    assert_eq!(world.mock.calls(), []);
}

#[tokio::test]
async fn a_client_that_is_read_only_already_keeps_its_token() {
    let world = World::new().with(IbmCloud::read_only);
    world.cloud().account().await.unwrap();

    let world = world.with(IbmCloud::read_only);
    world.cloud().account().await.unwrap();

    assert_eq!(world.calls(), 1);
}
