//! What `status`, `explain` and `plan` make of a gather.

use std::io::ErrorKind;
use std::net::TcpListener;

use serde_json::json;

use crate::support::*;

#[test]
fn it_is_judged_as_of_the_time_of_gathering() {
    let files = Files::root().gathered();
    files.run("status").is_as_gathered().says(&["fresh", " 4m "]);
    files.run("explain fresh").exits(0).says(&["Go provider", "2024-08-17T10:13:00Z", "in 11m"]);
    assert_eq!(files.run("explain -o json").exits(0).json()["time"], at("10:02"));
}

#[test]
fn without_a_timestamp_the_newest_time_serves() {
    let events = list([yaml(&event("Machine", "fresh", "10:04", "Update", "Updated"))]);
    let run = Files::root().without("timestamp").with(EVENTS, events).run("status");
    run.is_as_gathered().says(&["as of 2024-08-17T10:04:00Z", "no timestamp"]);
}

#[test]
fn an_overdue_machine_is_in_the_triage_and_the_plan() {
    let files = Files::root().object(MACHINES, &machine("stuck", "09:40"));
    let triage = files.run("explain -o json").exits(0).json();
    let groups = triage["groups"].as_array().unwrap().iter();
    let names: Vec<_> = groups.map(|group| group["machines"][0]["name"].as_str().unwrap()).collect();
    assert_eq!(names, ["stuck", "waiting", "fresh"], "{triage:#}");
    files.run("plan").says(&["machine/stuck"]).never_says("machine/healthy");
}

#[test]
fn neither_the_cloud_nor_a_guest_is_called() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let address = listener.local_addr().unwrap();
    let folder = Files::root().object(MACHINES, &with_address(machine("stuck", "09:40"), "127.0.0.1")).write();
    let probing = |command| format!("{command} --probe-ports {}", address.port());
    for arguments in [probing("explain"), probing("explain stuck"), probing("plan")] {
        let mut command = Run::command(folder.path(), &arguments);
        command.env("IBMCLOUD_API_KEY", "a-key").env("HTTPS_PROXY", format!("http://{address}"));
        Run::of(&mut command).says(&["stuck"]);
    }
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn the_timeline_has_the_events_and_what_the_log_adds() {
    let line = |time, text| format!("{} {text}\n", at(time));
    let failure =
        |trace| format!("W0817 09:00:00.1 1 controller.go:426] waiting: failed to create machine: quota, {trace}");
    let previous = line("09:50", failure("a1b2c3")) + &line("09:51", failure("d4e5f6"));
    let current = [
        line("09:52", "I0817 09:52:00.1 1 controller.go:436] waiting: created instance, requeuing".into()),
        line("09:53", "I0817 09:53:00.1 1 controller.go:385] waiting: has no node yet, requeuing".into()),
        line("09:54", "E0817 09:54:00.1 1 controller.go:359] waiting: error updating machine: in the event too".into()),
        line("09:59", "W0817 09:59:00.1 1 reconciler.go:279] gone: attempting to replace stuck machine".into()),
    ];
    let events = [
        event("Machine", "waiting", "09:54", "FailedUpdate", "in the event too"),
        event("Pod", "waiting", "09:54", "BackOff", "not about a Machine"),
    ];
    let files = Files::root().with(EVENTS, list(events.iter().map(yaml)));
    let files =
        files.with(&format!("{LOGS}/previous.log"), previous).with(&format!("{LOGS}/current.log"), current.concat());

    let report = files.run("explain waiting -o json").exits(0).json();
    let messages = report["timeline"].as_array().unwrap().iter().map(|entry| entry["message"].as_str().unwrap());
    let told: Vec<_> = messages.filter(|message| message.contains(": ")).collect();
    let folded = "Log: failed to create machine: quota, a1b2c3 (2 times, the last at 2024-08-17T09:51:00Z)";
    assert_eq!(told, [folded, "Log: created instance, requeuing", "FailedUpdate: in the event too"]);
    files.run("explain gone").exits(0).says(&["attempting to replace stuck machine"]);
}

#[test]
fn the_health_checks_and_the_autoscaler_count() {
    let template = json!({"spec": {"providerSpec": machine("any", "09:00")["spec"]["providerSpec"]}});
    let annotations = json!({"machine.openshift.io/cluster-api-autoscaler-node-group-max-size": "5"});
    let set = json!({"metadata": {"name": "workers", "annotations": annotations}, "spec": {"template": template}});
    let check = json!({"metadata": {"name": "hasty"}, "spec": {"nodeStartupTimeout": "7m"}});
    let autoscaler = json!({"metadata": {"name": "default"}, "spec": {"maxNodeProvisionTime": "21m"}});
    let folder = |plural| MACHINES.replace("/machines", plural);
    let files = Files::root().object(&folder("/machinesets"), &set).object(&folder("/machinehealthchecks"), &check);

    files.run("plan").says(&["hasty", "7m"]).says(&["after 15m (its default, assumed"]);
    let files = files.object("cluster-scoped-resources/autoscaling.openshift.io/clusterautoscalers", &autoscaler);
    files.run("plan").says(&["machineset/workers", "after 21m"]);
}

#[test]
fn the_lease_says_which_provider_is_in_charge() {
    let renewer = json!({"manager": "ibmcloud-provider", "fieldsV1": {"f:spec": {"f:renewTime": {}}}});
    let lease = json!({
        "metadata": {"name": "machine-api-provider-ibmcloud-leader", "managedFields": [renewer]},
        "spec": {"renewTime": at("10:01"), "leaseDurationSeconds": 137},
    });
    let manager = |files: Files| files.run("explain fresh -o json").exits(0).json()["managedBy"].clone();
    assert_eq!(manager(Files::root()), "go-provider");
    assert_eq!(
        manager(Files::root().object("namespaces/openshift-machine-api/coordination.k8s.io/leases", &lease)),
        "controller"
    );
}

#[test]
fn machines_of_another_platform_are_judged_by_their_nodes_and_csrs() {
    let aws = Files::root().map_text(|text| {
        let text = text.replace("IBMCloudMachineProviderSpec", "AWSMachineProviderConfig");
        text.replace("ibmcloudproviderconfig.", "machine.").replace("ibm://account///demo", "aws:///us-east-1a").into()
    });
    let run = aws.run("status");
    run.exits(0).says(&["healthy", "Joined", "OK"]).says(&["waiting", "AwaitingCertificateApproval"]);
}

#[test]
fn a_selector_and_the_inventories_work_on_it() {
    let mut chosen = with_address(joined("healthy"), "127.10.0.4");
    chosen["metadata"]["labels"]["tier"] = json!("web");
    let files = Files::root().object(MACHINES, &chosen);
    assert_eq!(files.run("status -l tier=web").verdicts(), ["healthy Joined OK"]);
    files.run("status healthy -l !tier").exits(0).says(&["no Machine is selected"]);
    let inventory = files.run("status -l tier -o ansible").exits(0).json();
    assert_eq!(inventory["all"]["hosts"]["healthy"]["ansible_host"], "127.10.0.4");
    assert_eq!(files.run("status -l !tier -o prometheus-sd").exits(0).json(), json!([]));
}
