//! Finding the one gather in whatever was sent.

use std::os::unix::fs::symlink;

use serde_json::json;

use crate::support::*;

#[test]
fn a_directory_is_read_from_its_root_or_from_any_folder_above() {
    let folder = Files::root().gathered().under("case 01/unpacked").write();
    for path in ["", "case 01", &format!("case 01/unpacked/{RUN}"), &format!("case 01/unpacked/{ROOT}/")] {
        Run::on(&folder.path().join(path), "status").is_as_gathered().says(&["as of 2024-08-17T10:02:00Z"]);
    }
    Run::on(&folder.path().join(format!("case 01/unpacked/{ROOT}/namespaces")), "status")
        .exits(1)
        .says(&["Name the directory that has `namespaces` in it"]);
}

#[test]
fn an_archive_is_read_however_it_was_packed() {
    let tar = Files::root().gathered().tar();
    let members = tar.chunks(1000).flat_map(gzip).collect();
    let padded = [gzip(&tar), vec![0; 5000]].concat();
    let joined = ["namespaces", "cluster"].map(|part| gzip(&Files::root().without(part).gathered().tar())).concat();
    let inspect = gzip(&Files::root().under("inspect.local.77").tar());
    for archive in [gzip(&tar), tar, members, padded, joined, inspect, gzip(&Files::root().tar())] {
        Run::on_archive(&archive, "status").is_as_gathered();
    }
}

#[test]
fn what_is_no_gather_is_refused_with_the_cause() {
    for (content, cause) in [
        (b"PK\x03\x04 and so on".to_vec(), "zip format"),
        (b"\xfd7zXZ\0 and so on".to_vec(), "xz format"),
        (Vec::new(), "not a directory, a .tar.gz or a .tar"),
        (gzip(&b"kind: Machine\n".repeat(100)), "not a directory, a .tar.gz or a .tar"),
        (Files::default().with("case/inner.tar.gz", "").tar(), "holds the archive case/inner.tar.gz"),
    ] {
        Run::on_archive(&content, "status").exits(1).says(&["case.tar.gz", cause]);
    }
    Run::on(&Files::default().write().path().join("absent"), "status").exits(1).says(&["absent", "No such file"]);
}

#[test]
fn without_machines_it_says_what_to_gather() {
    let inspected = Files::root().without(MACHINES).with(EVENTS, list([])).under("inspect.local.77");
    inspected.run("status").exits(1).says(&[
        "no Machines",
        "inspect ns/openshift-machine-api",
        "clusteroperator/machine-api",
    ]);
    Files::root().run("status -n other").exits(1).says(&["no Machines of namespace other"]);
}

#[test]
fn of_an_object_that_two_images_gathered_the_newer_counts() {
    let mut newer = joined("waiting");
    newer["metadata"]["resourceVersion"] = json!("1000");
    let events = list([yaml(&event("Machine", "waiting", "09:56", "FailedUpdate", "told once"))]);
    let second = Files::root().object(MACHINES, &newer).object(NODES, &node("waiting")).with(EVENTS, events.clone());
    for image in ["a-image", "z-node/z-image"] {
        let files = Files::root().with(EVENTS, events.clone()).gathered().and(second.clone().under(image).under(RUN));
        assert_eq!(files.run("status").verdicts(), [VERDICTS[0], VERDICTS[1], "waiting Joined OK"]);
        assert_eq!(files.run("explain waiting").stdout.matches("told once").count(), 1);
    }
}

#[test]
fn two_gathers_are_not_blended() {
    let changed = |old: &str, new: &str| Files::root().map_text(|text| text.replace(old, new).into());
    for (other, path, fact) in [
        (Files::root(), "must-gather.local.9/image", "cluster demo"),
        (Files::root(), "inspect.local.9", "cluster demo"),
        (changed("2024-08-17", "2024-08-19"), &format!("{RUN}/image"), "2024-08-19T10:00:00Z"),
        (changed("demo", "prod"), &format!("{RUN}/image"), "cluster prod"),
    ] {
        let files = Files::root().gathered().and(other.under(path));
        files.run("status").exits(1).says(&["more than one gather", ROOT, path, fact]);
    }
}

#[test]
fn the_nodes_of_another_gather_are_left_out() {
    let other = Files::default().with("timestamp", STAMPS).object(NODES, &node("fresh")).under("inspect.local.9");
    let run = Files::root().gathered().and(other).run("status");
    assert_eq!(run.says(&["left out", "inspect.local.9"]).verdicts(), VERDICTS);
}

#[test]
fn links_are_not_followed_and_macos_files_are_passed_over() {
    let folder = Files::root().with(&format!("{MACHINES}/._fresh.yaml"), b"\0\x05\x16\x07".to_vec()).gathered().write();
    symlink(RUN, folder.path().join("latest")).unwrap();
    symlink("..", folder.path().join(ROOT).join("loop")).unwrap();
    Run::on(folder.path(), "status").is_as_gathered();
    Run::on(&folder.path().join("latest"), "status").is_as_gathered();

    symlink("fresh.yaml", folder.path().join(ROOT).join(MACHINES).join("linked.yaml")).unwrap();
    Run::on(folder.path(), "status").exits(0).says(&["skipped", "linked.yaml", "a link"]);
}

#[test]
fn lists_and_files_saved_on_windows_read_alike() {
    let machines = [joined("healthy"), machine("fresh", "09:58"), machine("waiting", "09:50")];
    let listed = Files::root().without(MACHINES).without(NODES);
    let listed = listed.with(&format!("{MACHINES}.yaml"), list(machines.iter().map(yaml)));
    let listed = listed.with(&format!("{NODES}/all.yaml"), json!({"items": [node("healthy")]}).to_string());
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    listed.run("status").is_as_gathered();
    listed.clone().map_text(|text| windows(text).into()).run("status").is_as_gathered();
    listed
        .map_text(|text| windows(text).encode_utf16().flat_map(u16::to_le_bytes).collect())
        .run("status")
        .is_as_gathered();
}
