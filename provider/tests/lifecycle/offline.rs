//! Previews that may not ask the cloud, of Machines as the Go provider left them.

use ibmcloud_provider::lifecycle::Decision;
use ibmcloud_provider::machine::{Unhealthy, Verdict};
use serde_json::{Value, json};

use crate::takeover::{ID, provider_id};
use crate::world::*;

/// Adds `a`, whose status was written just now, and previews it `age` minutes later.
async fn preview(
    published: bool,
    stage: Option<&str>,
    age: u64,
    change: impl FnOnce(&mut World, &mut Value),
) -> Decision {
    let mut world = World::new();
    let mut status = world.go_status(stage);
    change(&mut world, &mut status);
    world.add_from_go(provider_id(ID).filter(|_| published), status);
    world.edit_spec("a", "tags", json!([{"name": "team"}]));
    world.edit_spec("a", "loadBalancerPoolMembers", json!([{"loadBalancer": "lb", "pool": {"name": "p"}, "port": 80}]));
    world.skip(minutes(age));
    let decision = world.engine().preview_offline(&world.host, &world.machine("a")).await;
    assert_eq!((world.cloud.calls().len(), decision.action()), (0, None));
    decision
}

#[tokio::test]
async fn each_stage_of_a_life_has_its_verdict() {
    use Verdict::*;
    for (published, stage, age, expected) in [
        (true, None, 14, Booting),
        (true, None, 16, ReplacementBlocked),
        (true, None, 110, ApprovalWindowClosed),
        (false, None, 16, Replacing),
        (false, Some("Requested"), 1, Replacing),
        (false, Some("InProgress"), 1, Replacing),
        (false, Some("Failed"), 1, Replacing),
        (true, Some("Completed"), 14, Booting),
        (true, Some("Completed"), 16, ReplacementExhausted),
    ] {
        let verdict = preview(published, stage, age, |_, _| {}).await.machine.verdict();
        assert_eq!(verdict, Some(expected), "{published} {stage:?} {age}");
    }
}

#[tokio::test]
async fn a_request_counts_and_what_was_not_read_is_not_made_up() {
    let waiting = preview(true, None, 16, |world, _| world.ask_for_certificate("a", "a")).await.machine;
    assert_eq!(waiting.verdict(), Some(Verdict::AwaitingCertificateApproval));
    assert!(waiting.status.conditions.iter().all(|it| !it.message.contains("not asked")), "{:#?}", waiting.status);

    let stopped =
        preview(true, None, 1, |_, status| status["providerStatus"]["instanceState"] = json!("stopped")).await;
    assert_eq!(stopped.machine.unhealthy(), Some(Unhealthy::InstanceStopped));
    let said = stopped.message("InstanceRunning");
    assert!(said.contains("reason unknown") && !said.contains("Someone"), "{said}");
}
