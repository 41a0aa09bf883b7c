//! What makes a Machine outdated, and where that shows.

use std::fs;

use ibmcloud_provider::boot::UserData;
use serde_json::{Value, json};

use crate::inspecting::{inspect, report};
use crate::support::objects::secret;
use crate::support::{Site, in_pools, machine, set, with};

const SCRIPT: &str = "#!/bin/sh\necho root:hunter2 | chpasswd";

fn use_script(site: &Site, text: &str) {
    site.write("user-data.yaml", [secret("user-data", "userData", text)]);
}

/// The fields of each Machine in `status -o json`.
fn stored(site: &Site) -> Value {
    report(site, "status")["items"].as_array().unwrap().iter().map(|item| item["status"]["outdated"].clone()).collect()
}

fn planned(site: &Site) -> Value {
    report(site, "plan -f files")["outdated"].as_array().unwrap().iter().map(|it| it["fields"].clone()).collect()
}

#[test]
fn an_edit_outdates_by_what_reaches_a_new_vsi_and_rolls_nothing() {
    let site = Site::new([set("web", 2)]);
    site.settle("");
    site.declare([in_pools(with(set("web", 2), "fallbackProfiles", json!(["bx2-2x8"])), &["blue"])]);
    assert_eq!(planned(&site), json!([]));

    site.declare([with(with(set("web", 2), "image", "rhcos-next"), "tags", json!([{ "name": "a" }]))]);
    inspect(&site, "plan -f files").prints("2 outdated, 0 unchanged").prints("`vsictl rollout web`");
    assert_eq!((stored(&site), planned(&site)), (json!([null, null]), json!([["image", "tags"], ["image", "tags"]])));
    site.settle("");

    assert_eq!((stored(&site), site.created_and_deleted()), (planned(&site), (2, 0)));
    site.run("status").prints("outdated: image, tags");
    site.run(&format!("explain {}", site.vsis()[0])).prints("It is outdated (image, tags)");
}

#[test]
fn changed_user_data_counts_until_it_is_put_back_and_no_guess_at_it_can_be_tested() {
    let site = Site::new([set("web", 1), machine("bastion")]);
    use_script(&site, SCRIPT);
    site.settle("");
    let unkeyed = UserData::fingerprint(&SCRIPT.into(), &Default::default());
    let given = site.machine("bastion").record().unwrap().user_data.unwrap();
    assert!(given.len() == 16 && !given.starts_with(&unkeyed), "{given}");

    use_script(&site, "#!/bin/sh\ntrue");
    assert_eq!(planned(&site), json!([["userData"], ["userData"]]));
    site.run("rollout web").exits(0);
    site.settle("");
    assert_eq!((stored(&site), site.created_and_deleted()), (json!([["userData"], null]), (3, 1)));

    use_script(&site, SCRIPT);
    assert_eq!(planned(&site), json!([["userData"]]));
    fs::remove_file(site.path("files/user-data.yaml")).unwrap();
    site.settle("");
    assert_eq!(stored(&site), json!([["userData"], null]), "a missing Secret changes nothing");
}

#[test]
fn an_adopted_vsi_goes_by_its_own_image_and_by_later_user_data() {
    let site = Site::new([set("web", 1)]);
    site.settle("");
    site.lose_state();
    site.declare([with(set("web", 1), "image", "rhcos-next")]);
    assert_eq!(report(&site, "plan -f files --adopt")["outdated"][0]["fields"], json!(["image"]));
    site.settle("--adopt");
    assert_eq!(stored(&site), json!([["image"]]));

    let id = site.cloud.resource(mock_ibmcloud::Kind::Image, "rhcos").unwrap().id;
    site.declare([with(set("web", 1), "image", id)]);
    assert_eq!(planned(&site), json!([]));

    use_script(&site, SCRIPT);
    site.settle("");
    assert_eq!(stored(&site), json!([["userData"]]));
}
