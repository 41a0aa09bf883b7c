//! Which Nodes are drained and deleted with a Machine, and what is waited for in between.

use ibmcloud_provider::lifecycle::{Drain, Joining, Node};
use ibmcloud_provider::machine::{Hook, NodeRef, Phase, Verdict};
use mock_ibmcloud::{Change, Fault, Guest, GuestRule, Route};
use serde_json::json;

use crate::world::*;

impl World {
    async fn booting(joining: Joining) -> Self {
        let mut world = Self::with(|options| options.joining = joining).and_first_guest(Guest::Stuck).await;
        world.advance(minutes(2)).await;
        world
    }

    fn drained(&self) -> Vec<String> {
        let mut drained = self.host.script.lock().drained.clone();
        drained.sort();
        drained.dedup();
        drained
    }

    fn attach_volumes(&mut self, attached: bool) {
        self.edit_guest_evidence("a", |guest_evidence| {
            guest_evidence.nodes.iter_mut().for_each(|node| node.has_volumes_attached = attached)
        });
    }
}

#[derive(Debug, Clone, Copy)]
enum Id {
    Own,
    Absent,
    Anothers,
    OtherPlatform,
}

#[tokio::test]
async fn a_node_is_drained_and_deleted_exactly_if_it_is_the_machines() {
    let (newer, older, linked, unlinked) = (false, true, true, false);
    for (name, id, is_older, is_linked, ours) in [
        ("a", Id::Own, newer, unlinked, true),
        ("other", Id::Own, older, unlinked, true),
        ("a", Id::Absent, newer, unlinked, true),
        ("A.corp.test", Id::Absent, newer, unlinked, true),
        ("other", Id::Absent, newer, linked, true),
        ("a", Id::Absent, older, linked, true),
        ("a", Id::Absent, older, unlinked, false),
        ("other", Id::Absent, older, linked, false),
        ("other", Id::Absent, newer, unlinked, false),
        ("a", Id::Anothers, newer, linked, false),
        ("a", Id::OtherPlatform, newer, linked, false),
    ] {
        for joining in [Joining::NodeLink, Joining::Probe] {
            let mut world = World::booting(joining).await;
            let mut node = match id {
                Id::Own => world.node(name, Some(&world.vsis("a")[0].id)),
                Id::Anothers => world.node(name, Some("0717_other")),
                Id::Absent | Id::OtherPlatform => world.node(name, None),
            };
            node.provider_id = node.provider_id.or(matches!(id, Id::OtherPlatform).then(|| "aws:///i-1".into()));
            node.created_at -= minutes(if is_older { 10 } else { 0 });
            world.register("a", node);
            if is_linked {
                world.link("a", name);
            }
            world.advance(seconds(1)).await;
            world.delete("a");
            world.advance(minutes(1)).await;

            let case = format!("{joining:?} {name} {id:?} older: {is_older}, linked: {is_linked}");
            let seen = (world.exists("a"), world.drained() == [name], world.nodes("a").is_empty());
            assert_eq!(seen, (false, ours, ours), "{case}");
        }
    }
}

#[tokio::test]
async fn a_restored_machine_that_is_deleted_before_it_is_linked_has_its_hook_and_its_drain() {
    for (keeps_record, cloud_away) in [(true, false), (false, false), (false, true)] {
        let mut world = World::joined().await;
        world.guests_join = false;
        let mut backup = world.machine("a");
        backup.spec.lifecycle_hooks.pre_drain.push(Hook::default());
        backup.metadata.annotations.retain(|_, _| keeps_record);
        world.restore(backup).await;
        world.host.script.lock().drain = Some(Drain::Blocked("a budget".into()));
        if cloud_away {
            world.cloud.inject(Fault::status(Route::AnyVpc, 503)).unwrap();
        }
        world.delete("a");
        world.advance(minutes(1)).await;
        world.cloud.clear_faults();
        world.advance(minutes(1)).await;
        assert_eq!(world.wait_reason("a"), Reason::PreDrainHooks(vec![Hook::default()]));

        world.edit("a", |machine| machine.spec.lifecycle_hooks.pre_drain.clear());
        world.advance(minutes(1)).await;
        assert_eq!((world.drained(), world.cloud.count(Route::DeleteInstance)), (vec!["a".into()], 0));

        world.host.script.lock().drain = None;
        world.advance(minutes(1)).await;
        assert_eq!((world.exists("a"), world.nodes("a")), (false, vec![]));
        let events = world.host.memory.events(&key("a"));
        assert!(events.iter().any(|event| event.message == r#"Node "a" drained"#), "{events:?}");
    }
}

#[tokio::test]
async fn a_pre_drain_hook_holds_only_a_machine_that_has_a_node() {
    for has_node in [true, false] {
        let mut world = World::booting(Joining::NodeLink).await;
        world.edit("a", |machine| machine.spec.lifecycle_hooks.pre_drain.push(Hook::default()));
        if has_node {
            world.register("a", world.node("a", None));
        }
        world.delete("a");
        world.advance(minutes(1)).await;

        assert_eq!((world.exists("a"), world.live_ids().len()), (has_node, has_node.into()));
    }
}

#[tokio::test]
async fn a_node_that_was_known_only_by_its_link_is_drained_though_the_link_is_lost() {
    let mut world = World::booting(Joining::NodeLink).await;
    world.register("a", world.node("other", None));
    world.link("a", "other");
    world.advance(seconds(1)).await;
    world.register("a", world.node("stranger", None));
    world.edit("a", |machine| machine.status.node_ref = None);
    world.delete("a");
    world.advance(minutes(1)).await;

    assert_eq!((world.drained(), world.nodes("a")), (vec!["other".into()], vec!["stranger".into()]));
}

#[tokio::test]
async fn a_node_that_registers_while_a_hook_holds_the_vsi_is_drained_after_all() {
    let mut world = World::booting(Joining::NodeLink).await;
    world.edit("a", |machine| machine.spec.lifecycle_hooks.pre_terminate.push(Hook::default()));
    world.delete("a");
    world.advance(minutes(1)).await;
    assert!(world.condition("a", "Drained").unwrap().is_true());
    world.register("a", world.node("a", None));
    world.advance(minutes(5)).await;

    assert_eq!(world.host.script.lock().drained, ["a"], "once");
}

#[tokio::test]
async fn a_drained_condition_on_a_machine_that_is_not_being_deleted_skips_no_drain() {
    let mut world = World::joined().await;
    let drained = json!({"type": "Drained", "status": "True", "lastTransitionTime": world.now()});
    world.edit("a", |machine| machine.status.conditions.push(serde_json::from_value(drained).unwrap()));
    world.advance(seconds(1)).await;
    world.delete("a");
    world.advance(minutes(1)).await;

    assert_eq!(world.drained(), ["a"]);
}

#[tokio::test]
async fn each_node_of_one_vsi_is_drained() {
    let mut world = World::joined().await;
    world.register("a", world.node("a.corp.test", None));
    world.delete("a");
    world.advance(minutes(1)).await;

    assert_eq!((world.drained(), world.nodes("a")), (vec!["a".into(), "a.corp.test".into()], vec![]));
}

#[tokio::test]
async fn a_node_that_takes_the_name_after_the_vsi_has_gone_is_left_alone() {
    let mut world = World::joined().await;
    world.cloud.change("a", Change::Vanish).unwrap();
    world.advance(minutes(5)).await;
    assert_eq!(world.phase("a"), Some(Phase::Failed));
    let namesake = world.node("a", None);
    world.edit_guest_evidence("a", |guest_evidence| guest_evidence.nodes = vec![namesake]);
    world.delete("a");
    world.advance(minutes(1)).await;

    assert_eq!((world.exists("a"), world.drained(), world.nodes("a")), (false, vec![], vec!["a".into()]));
}

#[tokio::test]
async fn a_link_is_to_one_node_and_not_to_whichever_has_its_name() {
    for (uid, ours) in [("linked", true), ("later", false)] {
        let mut world = World::booting(Joining::NodeLink).await;
        let mut node: Node = world.node("other", None);
        node.uid = uid.into();
        world.register("a", node);
        let link: NodeRef = serde_json::from_value(json!({"name": "other", "uid": "linked"})).unwrap();
        world.edit("a", |machine| machine.status.node_ref = Some(link));
        world.delete("a");
        world.advance(minutes(1)).await;

        assert_eq!((!world.drained().is_empty(), world.nodes("a").is_empty()), (ours, ours));
    }
}

#[tokio::test]
async fn a_predecessors_node_without_a_provider_id_makes_way_for_the_successor() {
    let mut world = World::new();
    world.cloud.configure(|settings| settings.deletion = seconds(20));
    world.cloud.add_guest_rule(GuestRule::new(Guest::Stuck));
    world.add("a");
    world.advance(minutes(15) + seconds(5)).await;
    world.register("a", world.node("a", None));
    world.advance(minutes(1)).await;

    assert_eq!((world.vsis("a").len(), world.verdict("a"), world.nodes("a")), (2, Some(Verdict::Booting), vec![]));
}

#[tokio::test]
async fn a_node_that_registers_between_the_old_vsi_and_its_successor_is_left_alone() {
    for is_deleted in [false, true] {
        let mut world = World::with_first_guest(Guest::Stuck).await;
        world.guests_join = false;
        world.cloud.inject(Fault::error(Route::CreateInstance, 400, "over_quota", "No more")).unwrap();
        world.advance(minutes(17)).await;
        assert_eq!(world.cloud.instances(), []);
        world.register("a", world.node("a", None));
        world.advance(minutes(1)).await;

        if is_deleted {
            world.delete("a");
        }
        world.cloud.clear_faults();
        world.advance(minutes(10)).await;

        assert_eq!((world.exists("a"), world.vsis("a").len()), (!is_deleted, if is_deleted { 1 } else { 2 }));
        assert_eq!(world.nodes("a"), ["a"]);
        assert_eq!(world.host.script.lock().drained, [""; 0]);
    }
}

#[tokio::test]
async fn the_vsi_outlives_its_volumes_detach_for_up_to_two_minutes() {
    for detached in [true, false] {
        let mut world = World::joined().await;
        world.attach_volumes(true);
        world.delete("a");
        world.advance(seconds(50)).await;
        assert_eq!(world.wait_reason("a"), Reason::Detaching { node: Ok("a".into()), until: time("00:03:00") });
        world.assert_quiet_for(seconds(50)).await;
        assert_eq!(world.cloud.count(Route::DeleteInstance), 0);

        world.attach_volumes(!detached);
        world.advance(seconds(if detached { 0 } else { 20 })).await;
        assert_eq!(world.cloud.count(Route::DeleteInstance), 1);
    }
}

#[tokio::test]
async fn volumes_are_not_waited_for_where_nothing_was_drained() {
    let mut world = World::joined().await;
    world.attach_volumes(true);
    let excluded = "machine.openshift.io/exclude-node-draining";
    world.edit("a", |machine| drop(machine.metadata.annotations.insert(excluded.into(), String::new())));
    world.delete("a");
    world.advance(seconds(5)).await;

    assert!(!world.exists("a"));
}

#[tokio::test]
async fn a_node_that_takes_the_name_while_a_hook_holds_a_machine_without_a_vsi_is_left_alone() {
    for change in [Change::Vanish, Change::Delete] {
        let mut world = World::booting(Joining::NodeLink).await;
        world.cloud.configure(|settings| settings.deletion = minutes(3));
        world.edit("a", |machine| machine.spec.lifecycle_hooks.pre_terminate.push(Hook::default()));
        world.delete("a");
        world.cloud.change("a", change).unwrap();
        world.advance(minutes(8)).await;
        world.register("a", world.node("a", None));
        world.advance(minutes(3)).await;
        world.edit("a", |machine| machine.spec.lifecycle_hooks.pre_terminate.clear());
        world.advance(minutes(1)).await;

        assert_eq!((world.exists("a"), world.drained(), world.nodes("a")), (false, vec![], vec!["a".into()]));
    }
}

#[tokio::test]
async fn a_restored_machine_whose_vsi_has_gone_removes_only_a_node_that_its_backup_knew() {
    for knew_it in [true, false] {
        let mut world = World::stuck_for(minutes(2)).await;
        let early = world.machine("a");
        world.register("a", world.node("a", None));
        world.advance(minutes(1)).await;
        world.cloud.change("a", Change::Vanish).unwrap();
        world.restore(if knew_it { world.machine("a") } else { early }).await;
        world.advance(minutes(1)).await;
        world.delete("a");
        world.advance(minutes(1)).await;

        assert_eq!((world.exists("a"), world.nodes("a").is_empty()), (false, knew_it));
    }
}

#[tokio::test]
async fn a_replacements_refused_delete_does_not_skip_the_wait_for_volumes() {
    let mut world = World::booting(Joining::NodeLink).await;
    world.cloud.inject(Fault::status(Route::DeleteInstance, 403)).unwrap();
    world.advance(minutes(14)).await;
    world.register("a", world.node("a", None));
    world.attach_volumes(true);
    world.advance(minutes(1)).await;
    world.cloud.clear_faults();
    world.delete("a");
    world.advance(minutes(1)).await;

    assert_matches!(world.wait_reason("a"), Reason::Detaching { node: Ok(node), .. } if node == "a");
}
