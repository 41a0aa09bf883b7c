//! Machines as the Go provider leaves them at each stage, carried to their right end.

use std::time::Duration;
use std::{env, fs};

use chrono::{SubsecRound as _, Utc};
use ibmcloud_provider::machine::names::provider_condition::{COMPLETED, IN_PROGRESS, REPLACEMENT, REQUESTED};
use ibmcloud_provider::machine::names::{FINALIZER, annotation};
use ibmcloud_provider::machine::{Machine, Phase, Verdict};
use mock_ibmcloud::{Change, ExistingInstance, Guest, Network, Route};
use serde_json::{Value, json};

use crate::support::*;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Stage {
    Provisioning,
    Provisioned,
    /// A replacement has begun, and only the missing providerID shows it.
    IdsCleared,
    Requested,
    InProgress,
    /// The successor runs, and the Go provider will not refresh its address.
    Completed,
    Running,
    Deleting,
}

use Stage::*;

impl Stage {
    fn of(machine: &Machine) -> Self {
        let replacement = machine.status.provider_status.condition(REPLACEMENT).map(|found| found.reason.as_str());
        match (machine.status.phase.unwrap(), replacement) {
            (Phase::Provisioning, _) => Provisioning,
            (Phase::Running, _) => Running,
            (Phase::Deleting, _) => Deleting,
            (_, Some(REQUESTED)) => Requested,
            (_, Some(IN_PROGRESS)) => InProgress,
            (_, Some(_)) => Completed,
            (_, None) if machine.spec.provider_id.is_none() => IdsCleared,
            (_, None) => Provisioned,
        }
    }

    fn machine(self) -> Value {
        let then = Utc::now().trunc_subsecs(0) - Duration::from_secs(30);
        let (phase, state, address, replacement) = match self {
            Provisioning => ("Provisioning", "pending", Some("0.0.0.0"), None),
            Provisioned => ("Provisioned", "running", Some("10.0.0.4"), None),
            IdsCleared => ("Provisioned", "running", None, None),
            Requested => ("Provisioned", "running", None, Some(REQUESTED)),
            InProgress => ("Provisioned", "running", None, Some(IN_PROGRESS)),
            Completed => ("Provisioned", "pending", Some("0.0.0.0"), Some(COMPLETED)),
            Running => ("Running", "running", Some("10.0.0.4"), Some(COMPLETED)),
            Deleting => ("Deleting", "running", Some("10.0.0.4"), None),
        };
        let holds =
            |kind, reason| json!({"type": kind, "status": "True", "reason": reason, "lastTransitionTime": then});
        let created = holds("MachineCreated", "MachineCreationSucceeded");
        let conditions: Vec<_> = [created].into_iter().chain(replacement.map(|why| holds(REPLACEMENT, why))).collect();
        let addresses = |ip| json!([{"type": "InternalDNS", "address": "a"}, {"type": "InternalIP", "address": ip}]);
        let stored = json!({
            "metadata": {"finalizers": [FINALIZER], "annotations": {annotation::INSTANCE_STATE: state}},
            "spec": {"providerID": address.map(|_| "ibm://account///test/0717_go")},
            "status": {
                "phase": phase,
                "addresses": address.map(addresses),
                "nodeRef": matches!(self, Running | Deleting).then(|| json!({"kind": "Node", "name": "a"})),
                "providerStatus": {"instanceId": "0717_go", "instanceState": state, "conditions": conditions},
            },
        });
        objects::merged(objects::machine("a"), stored)
    }
}

/// Gives the cloud what the Machine refers to, and the VSI that goes with its stage.
fn stock(world: &World, machine: &Machine) {
    let (spec, stage) = (machine.spec.provider().spec, Stage::of(machine));
    let nic = &spec.primary_network_interface;
    let network = Network::new(&spec.resource_group, &spec.vpc).subnet(&nic.subnet, &spec.zone).image(&spec.image);
    if let Some(id) = machine.spec.provider_id.as_deref().and_then(ibmcloud_provider::machine::ProviderId::parse) {
        world.cloud.configure(|settings| settings.account = id.account.into());
    }
    world.cloud.stock(nic.security_groups.iter().fold(network, |network, name| network.security_group(name))).unwrap();

    let id = machine.status.provider_status.instance_id.as_deref().unwrap();
    let vsi = ExistingInstance::new(machine.name()).id(id).in_subnet(&nic.subnet).image(&spec.image);
    let stuck = vsi.clone().guest(Guest::Stuck).created_at(Utc::now() - Duration::from_mins(16));
    let vsi = match stage {
        InProgress => return,
        Provisioning => vsi.status("pending"),
        Provisioned | Running => vsi,
        IdsCleared | Completed => stuck,
        // These stay until the test says that they are gone.
        Requested | Deleting => stuck.status("deleting"),
    };
    world.cloud.configure(|settings| settings.deletion = Duration::from_hours(1));
    world.cloud.add_instance(vsi).unwrap();
    world.cloud.configure(|settings| settings.deletion = Duration::ZERO);
}

async fn take_over(stored: Value) {
    let world = World::new().await;
    let before: Machine = serde_json::from_value(stored.clone()).unwrap();
    let (name, stage) = (before.name(), Stage::of(&before));
    println!("taking over {name} at {stage:?}");
    stock(&world, &before);
    let assigned =
        json!({"uid": null, "resourceVersion": null, "deletionTimestamp": null, "deletionGracePeriodSeconds": null});
    world.api.create(MACHINE, objects::merged(stored, json!({"metadata": assigned}))).await;
    world.backdate(name, Utc::now() - Duration::from_mins(17));
    if let Some(node) = &before.status.node_ref {
        world.add_node(&node.name, json!({"spec": {"providerID": before.spec.provider_id}})).await;
    }
    if stage == Deleting {
        world.api.delete(MACHINE, name).await;
    }

    let _controller = world.start(&["--poll-interval=1s"]);
    let seen = async |verdict| world.machine_where(name, |machine| machine.verdict() == Some(verdict)).await;
    match stage {
        Provisioning => {
            seen(Verdict::Booting).await;
            world.cloud.ignite(name).unwrap();
        }
        Requested | Deleting => {
            world.machine_where(name, |machine| machine.status.condition("InstanceDeleted").is_some()).await;
            world.cloud.change(name, Change::Vanish).unwrap();
        }
        Completed => {
            seen(Verdict::ReplacementExhausted).await;
            world.cloud.ignite(name).unwrap();
        }
        Provisioned | IdsCleared | InProgress | Running => {}
    }

    let calls = || (world.cloud.count(Route::DeleteInstance), world.cloud.count(Route::CreateInstance));
    if stage == Deleting {
        world.gone(MACHINE, name).await;
        assert_eq!((world.api.get(NODE, name).await, calls()), (None, (0, 0)));
        return;
    }
    if stage != Running {
        world.join(name).await;
    }
    seen(Verdict::Joined).await;
    let runs = |machine: &Machine| machine.status.provider_status.instance_state.as_deref() == Some("running");
    let after = world.machine_where(name, runs).await;
    let succeeded = matches!(stage, IdsCleared | Requested | InProgress);
    assert_eq!(calls(), (usize::from(stage == IdsCleared), usize::from(succeeded)));
    let (vsi, status) = (world.cloud.instance(name).unwrap(), &after.status.provider_status);
    assert_eq!(after.status.internal_ip(), Some(vsi.address.to_string().as_str()));
    assert_eq!(status.instance_id, Some(vsi.id));
    let replaced = succeeded || before.status.provider_status.condition(REPLACEMENT).is_some();
    assert_eq!(status.condition(REPLACEMENT).map(|found| found.reason.as_str()), replaced.then_some(COMPLETED));
    assert_eq!(after.spec.provider_spec, before.spec.provider_spec);
}

/// `GO_PROVIDER_MACHINES` may name a folder of further Machines, saved from a cluster that runs the Go provider.
#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn each_stage_ends_with_no_extra_vsi_and_no_second_replacement() {
    for stage in [Provisioning, Provisioned, IdsCleared, Requested, InProgress, Completed, Running, Deleting] {
        take_over(stage.machine()).await;
    }
    if let Some(folder) = env::var_os("GO_PROVIDER_MACHINES").filter(|folder| !folder.is_empty()) {
        let files: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
        assert!(!files.is_empty(), "GO_PROVIDER_MACHINES names an empty folder");
        for file in files {
            take_over(serde_saphyr::from_str(&fs::read_to_string(file).unwrap()).unwrap()).await;
        }
    }
}
