use ibmcloud_provider::cloud::ErrorKind::{self, Missing, NeedsPerson};
use mock_ibmcloud::{Fault, Kind, Network, Resource, Route};
use serde_json::{Value, json};

use crate::world::{FRESH, World, assert_says, passes, secs, spec};

fn subnet(name: &str) -> Value {
    json!({"primaryNetworkInterface": {"subnet": name}})
}

#[tokio::test]
async fn different_specs_share_one_look_up_of_each_kind() {
    let world = World::new();
    world.mock.stock(Resource::subnet("more", "vpc", "us-south-1")).unwrap();
    let (cloud, specs) = (world.cloud(), [spec(json!({})), spec(subnet("more"))]);

    let obstacles = passes(specs.iter().cycle().take(200).map(|spec| cloud.obstacles(spec, secs(60)))).await;

    assert_eq!(obstacles.concat(), []);
    let counts = world.mock.counts();
    assert_eq!((counts.total, counts.by_route.len()), (7, 7), "{counts:?}");
    assert_eq!(cloud.obstacles(&specs[0], FRESH).await, []);
    assert_eq!(world.calls(), 7 + 6, "all but the token is read afresh, once");
}

#[tokio::test]
async fn a_name_is_found_on_the_last_page() {
    let world = World::new();
    world.mock.fill(Resource::new(Kind::Vpc, "other").in_group("rg"), 250).unwrap();
    assert_eq!(world.cloud().find_vpc(&spec(json!({}))).await.unwrap(), world.vpc);
    assert_eq!(world.mock.count(Route::ListVpcs), 3);
}

#[tokio::test]
async fn each_obstacle_names_its_field_and_its_cause() {
    let world = World::new();
    let image = |name| Resource::new(Kind::Image, name).in_group("rg");
    world.mock.stock(Network::new("net", "shared").subnet("theirs", "us-south-1")).unwrap();
    world
        .mock
        .stock(Network::new("rg", "vpc").subnet("far", "us-south-2").dedicated_host("host", "us-south-2"))
        .unwrap();
    let full = Resource::subnet("full", "vpc", "us-south-1").addresses(0);
    world.mock.stock([image("new").status("pending"), image("z").architecture("s390x"), full]).unwrap();
    let groups = json!({"primaryNetworkInterface": {"subnet": "workers", "securityGroups": ["nodes", "node"]}});
    let cases: [(Value, ErrorKind, &str); 15] = [
        (
            json!({"image": "rhcso"}),
            Missing,
            r#"image: image "rhcso" was not found in us-south; the nearest name is "rhcos""#,
        ),
        (json!({"image": "new"}), Missing, r#"image: image "new" cannot be used while it is pending"#),
        (json!({"image": "z"}), NeedsPerson, r#"image: image "z" is for s390x, but profile bx2-4x16 is amd64"#),
        (
            json!({"profile": "bx2-4x61"}),
            Missing,
            r#"profile: instance profile "bx2-4x61" was not found in this region; the"#,
        ),
        (json!({"bootVolume": {"sizeGiB": 1}}), NeedsPerson, "bootVolume.sizeGiB: image \"rhcos\" needs at least"),
        (json!({"resourceGroup": "nope"}), Missing, "resourceGroup: resource group \"nope\" was not found"),
        (json!({"vpc": "nope"}), Missing, "vpc: VPC \"nope\" was not found"),
        (json!({"vpc": "shared"}), Missing, r#"vpc: VPC "shared" is in resource group "net", not in "rg""#),
        (subnet("theirs"), Missing, r#"primaryNetworkInterface.subnet: subnet "theirs" was not found in VPC vpc"#),
        (subnet("far"), NeedsPerson, r#"primaryNetworkInterface.subnet: subnet "far" is in zone us-south-2, not in"#),
        (subnet("full"), Missing, r#"primaryNetworkInterface.subnet: subnet "full" has no free address"#),
        (groups, Missing, r#"primaryNetworkInterface.securityGroups: security group "node" was not found"#),
        (
            json!({"dedicatedHost": "host"}),
            NeedsPerson,
            r#"dedicatedHost: dedicated host "host" is in zone us-south-2"#,
        ),
        (json!({"placementGroup": "nope"}), Missing, "placementGroup: placement group \"nope\" was not found"),
        (json!({"sshKeys": ["nope"]}), Missing, "sshKeys: SSH key \"nope\" was not found"),
    ];
    for (changes, kind, text) in cases {
        let spec = spec(changes);
        let obstacles = world.cloud().obstacles(&spec, secs(60)).await;
        assert_eq!(obstacles.iter().map(|obstacle| obstacle.kind).collect::<Vec<_>>(), [kind], "{text}: {obstacles:?}");
        assert_says(&obstacles[0], &format!("providerSpec.{text}"));
        assert_eq!(world.create_from("a", &spec).await.unwrap_err(), obstacles[0]);
    }
    assert_eq!(world.mock.count(Route::CreateInstance), 0);
}

#[tokio::test]
async fn all_obstacles_are_reported_at_once() {
    let spec = spec(json!({"image": "a", "sshKeys": ["b", "c"], "primaryNetworkInterface": {"subnet": "d"}}));
    assert_eq!(World::new().cloud().obstacles(&spec, FRESH).await.len(), 4);
}

#[tokio::test]
async fn a_miss_is_remembered_for_five_seconds_and_a_hit_for_minutes() {
    let world = World::new();
    let late = spec(json!({"image": "late"}));
    assert_eq!(world.create_from("a", &late).await.unwrap_err().kind, Missing);
    world.mock.stock(Resource::new(Kind::Image, "late").in_group("rg")).unwrap();
    world.mock.reset_calls();
    assert_eq!(world.create_from("a", &late).await.unwrap_err().kind, Missing);
    assert_eq!(world.calls(), 0);

    world.advance(secs(6));
    world.create_from("a", &late).await.unwrap();
    world.advance(secs(240));
    world.create_from("b", &late).await.unwrap();

    assert_eq!((world.mock.count(Route::ListImages), world.calls()), (1, 3));
}

#[tokio::test]
async fn an_image_that_was_made_anew_is_looked_up_again() {
    let world = World::new();
    world.create("a").await.unwrap();
    world.mock.remove(Kind::Image, "rhcos").unwrap();
    world.mock.stock(Resource::new(Kind::Image, "rhcos").in_group("rg")).unwrap();

    assert_eq!(world.create("b").await.unwrap_err().kind, Missing);
    world.create("b").await.unwrap();
}

#[tokio::test]
async fn a_failed_look_up_is_shared_by_those_who_waited_and_is_not_absence() {
    let world = World::new();
    let (cloud, spec) = (world.cloud(), spec(json!({})));
    world.mock.inject(Fault::status(Route::ListVpcs, 404).times(1)).unwrap();

    for result in passes((0..32).map(|_| cloud.find_vpc(&spec))).await {
        assert_eq!(result.unwrap_err().kind, ErrorKind::NeedsPerson);
    }

    assert_eq!(world.mock.count(Route::ListVpcs), 1);
    assert_eq!(cloud.find_vpc(&spec).await.unwrap(), world.vpc);
}

#[tokio::test]
async fn a_caller_that_is_dropped_does_not_wedge_the_others() {
    for route in [Route::Token, Route::ListVpcs] {
        let world = World::new();
        let (cloud, spec) = (world.cloud(), spec(json!({})));
        let hold = world.mock.inject(Fault::hold(route).times(1)).unwrap();
        let first = async {
            tokio::select! { biased; _ = cloud.find_vpc(&spec) => panic!("its reply is held"), () = world.mock.reached(hold) => {} }
        };
        assert_eq!(futures::join!(first, cloud.find_vpc(&spec)).1.unwrap(), world.vpc);
    }
}

#[tokio::test]
async fn a_vpc_is_found_without_sight_of_its_resource_group() {
    let world = World::new();
    assert_eq!(world.cloud().find_vpc(&spec(json!({"resourceGroup": "unseen"}))).await.unwrap(), world.vpc);
}

#[tokio::test]
async fn a_profile_that_exists_is_never_called_unknown() {
    for fault in [
        Fault::raw(Route::GetProfile, 404, "<html>"),
        Fault::status(Route::GetProfile, 404),
        Fault::status(Route::AnyVpc, 404),
    ] {
        let world = World::new();
        world.mock.inject(fault).unwrap();
        let error = world.cloud().profile("bx2-4x16").await.unwrap_err();
        assert_ne!(error.kind, Missing, "{error}");
    }
}

#[tokio::test]
async fn a_profile_is_read_in_each_of_its_shapes() {
    let world = World::new();
    for (name, sizes, maker, architecture) in [
        ("bz2-1x4", (Some(1), Some(4), Some(0)), None, "s390x"),
        ("bxf-2x8", (Some(2), Some(8), Some(0)), None, "amd64"),
        ("gx3d-160x1792x8gaudi3", (Some(160), Some(1792), Some(8)), Some("intel"), "amd64"),
        ("hx4da-248x1408", (None, Some(1408), Some(0)), None, "amd64"),
    ] {
        let profile = world.cloud().profile(name).await.unwrap();
        assert_eq!((profile.vcpus, profile.memory_gib, profile.gpus), sizes);
        assert_eq!((profile.gpu_manufacturer.as_deref(), profile.architecture.as_deref()), (maker, Some(architecture)));
    }
}
