//! From a page to the cause beside the Go provider: `explain` without a name, `status`, `--console` and `hold`.

use ibmcloud_provider::machine::names::annotation;

use super::*;

/// Each group's cause, with the names in it.
fn groups(user: &User) -> Value {
    let names =
        |group: &Value| group["machines"].as_array().unwrap().iter().map(|it| it["name"].clone()).collect::<Value>();
    user.report("explain")["groups"].as_array().unwrap().iter().map(|it| json!([it["cause"], names(it)])).collect()
}

/// The columns BOOT, HEALTH and VSI of a Machine.
#[track_caller]
fn columns(status: &Finished, name: &str) -> String {
    let row = status.stdout.lines().find(|line| line.starts_with(&format!("{name} "))).unwrap();
    row.split_whitespace().skip(2).take(3).collect::<Vec<_>>().join(" ")
}

async fn mixed_fleet(world: &World) {
    for name in ["fine", "stopped", "nodeless"] {
        joined_elsewhere(world, name).await;
    }
    world.cloud.change("stopped", Change::Status("stopped".into())).unwrap();
    world.api.delete(NODE, "nodeless").await;
    for (name, minutes) in [("young", 2), ("stuck-a", 16), ("stuck-b", 200), ("waiting", 11)] {
        provisioned_by_go(world, name, Guest::Stuck, minutes).await;
    }
    world.request_certificate("waiting").await;
    world.add_machine("refused").await;
    let failed = json!({"type": "MachineCreated", "status": "False", "reason": "MachineCreationFailed", "message": "over quota"});
    let status = json!({"phase": "Provisioning", "providerStatus": {"conditions": [failed]}});
    world.api.patch_status(MACHINE, "refused", status).await;
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn the_fleet_is_grouped_by_cause_with_the_worst_first_and_status_has_the_verdicts() {
    let world = World::new().await;
    let user = User::new(&world, "reader");
    user.run("explain").exits(0).prints("There are no Machines");
    mixed_fleet(&world).await;

    let expected = json!([
        ["InstanceStopped", ["stopped"]],
        ["NodeMissing", ["nodeless"]],
        ["NoSignOfBoot", ["stuck-b", "stuck-a"]],
        ["CreateFailing", ["refused"]],
        ["AwaitingCertificateApproval", ["waiting"]],
        ["Booting", ["young"]],
    ]);
    assert_eq!(groups(&user), expected);
    let printed = user.run("explain").exits(0).prints("7 of 8 Machines need a look").prints("over quota");
    printed.prints("explain stuck-b").prints("--console").prints("Go provider, in ");

    let status = user.run("status").exits(0).explains("what this provider would say").prints("asked for a certificate");
    assert_eq!(columns(&status, "fine"), "Joined OK running");
    assert_eq!(columns(&status, "stopped"), "Joined InstanceStopped stopped");
    assert_eq!(columns(&status, "waiting"), "AwaitingCertificateApproval - running");
    assert_eq!(columns(&status, "stuck-b"), "ApprovalWindowClosed - running");
    let calls = world.cloud.calls().len();
    assert_eq!(user.report("status young")["items"][0]["status"]["conditions"], Value::Null, "JSON is as stored");
    assert_eq!((world.cloud.calls().len(), world.cloud.count(Route::ConsoleToken)), (calls, 0));
    user.has_changed_nothing();
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn without_a_key_or_secrets_the_machines_nodes_and_requests_still_give_verdicts() {
    let world = World::new().await;
    mixed_fleet(&world).await;
    let onlooker = User::without_secrets(&world).await;
    let expected = json!([
        ["NodeMissing", ["nodeless"]],
        ["NoSignOfBoot", ["stuck-b", "stuck-a"]],
        ["CreateFailing", ["refused"]],
        ["Booting", ["waiting", "young"]],
    ]);
    assert_eq!(groups(&onlooker), expected);
    onlooker.run("explain").prints("IBMCLOUD_API_KEY is not set").prints("CSRs: this user may not list them");
    let explained =
        onlooker.run("explain stuck-a --console").exits(0).prints("overdue, and nothing shows that it booted");
    explained.prints("The console as it is now: IBMCLOUD_API_KEY is not set").prints("The Go provider deletes");
    assert_eq!(world.cloud.calls().len(), 0);

    world.cloud.revoke_api_key(world.cloud.api_key()).unwrap();
    let reader = User::new(&world, "reader");
    let status = reader.run("status").exits(0).explains("IBM Cloud could not be asked");
    assert_eq!(columns(&status, "waiting"), "AwaitingCertificateApproval - running");
    assert_eq!(columns(&status, "fine"), "Joined OK running");
    assert_eq!(reader.report("explain waiting")["verdict"], "AwaitingCertificateApproval");
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn a_vsi_that_is_gone_before_the_go_provider_has_noticed_is_down() {
    let world = World::new().await;
    joined_under_go(&world, "lost").await;
    let user = User::new(&world, "reader");
    let mut watch = user.start("watch --poll-interval 1s");
    watch.until(|| world.cloud.count(Route::ListInstances) + world.cloud.count(Route::GetInstance) > 0);
    world.cloud.change("lost", Change::Vanish).unwrap();

    assert_eq!(groups(&user), json!([["InstanceMissing", ["lost"]]]));
    assert_eq!(columns(&user.run("status"), "lost"), "Joined InstanceMissing -");
    user.run("explain lost").prints("lost: InstanceMissing").prints("The Go provider marks the Machine as Failed");
    watch.until_says(1, "InstanceMissing");
    watch.stop().exits(0).prints("The Go provider marks the Machine as Failed");
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn a_guest_that_has_booted_and_not_joined_is_worth_a_listen() {
    let world = World::new().await;
    provisioned_by_go(&world, "a", Guest::NeverJoins, 11).await;
    let explained = User::new(&world, "reader").report("explain a");
    assert_eq!(explained["verdict"], "IgnitedButNotJoined");
    assert!(explained["advice"][0].as_str().unwrap().ends_with("--console`"), "{explained:#}");
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn one_listen_names_the_cause_which_is_then_remembered_and_frees_the_console() {
    let world = World::new().await;
    world.cloud.configure(|settings| settings.console = Console::Replay);
    provisioned_by_go(&world, "stuck", Guest::Plays(Scene::TlsUnknownAuthority), 16).await;
    let user = User::new(&world, "reader");
    assert_eq!(user.report("explain stuck")["diagnosis"], Value::Null);

    for line in ["explain stuck --console", "explain --console stuck"] {
        let heard = user.report(line);
        assert_eq!([&heard["verdict"], &heard["diagnosis"]["cause"]], ["ReplacementHeld", "tls-unknown-authority"]);
        assert!(heard["evidence"][0]["console"].as_str().unwrap().contains("x509"), "{heard:#}");
    }
    assert_eq!(groups(&user), json!([["tls-unknown-authority", ["stuck"]]]));
    assert_eq!(world.cloud.count(Route::ConsoleToken), 2);
    user.run("explain");
    user.run("explain stuck");

    world.cloud.configure(|settings| settings.console = Console::Forbidden);
    user.run("explain stuck --console").exits(0).prints("lacks the Console Administrator role").prints("tls-unknown");
    user.run("explain --console").exits(2);
    user.has_changed_nothing();
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn explain_draws_every_clock_that_runs_against_a_machine() {
    let world = World::apart(&[]).await;
    world.add_autoscaler(json!({"maxNodeProvisionTime": "20m"})).await;
    let set = objects::merged(objects::autoscaled_set("workers"), json!({"spec": {"replicas": 1}}));
    let set = world.api.create(MACHINE_SET, set).await;
    world.api.create(HEALTH_CHECK, json!({"metadata": {"name": "eager"}, "spec": {"selector": {}}})).await;
    provisioned_by_go(&world, "a", Guest::Stuck, 11).await;
    let born = world.machine("a").await.metadata.creation_timestamp.unwrap();
    world.api.patch(MACHINE, "a", objects::owned_by(&set)).await;
    world.api.patch_status(MACHINE, "a", json!({"lastUpdated": born + Duration::from_mins(2)})).await;
    let user = User::new(&world, "reader");

    let clocks = user.report("explain a --boot-deadline 18m")["clocks"].as_array().unwrap().clone();
    let minute = |clock: &Value| {
        (clock["until"].as_str().unwrap().parse::<chrono::DateTime<Utc>>().unwrap() - born).num_minutes()
    };
    assert_eq!(
        clocks.iter().map(|clock| json!([clock["name"], minute(clock)])).collect::<Value>(),
        json!([
            ["health-check", 12],
            ["go-provider", 15],
            ["boot-deadline", 18],
            ["autoscaler", 20],
            ["approver", 120]
        ])
    );
    user.run("explain a").prints("\nClocks\n").prints("==X").prints("MachineHealthCheck eager may delete the Machine");
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn a_hold_that_the_go_provider_would_ignore_fails_and_is_not_set() {
    let world = World::new().await;
    provisioned_by_go(&world, "theirs", Guest::Stuck, 5).await;
    world.add_machine("new").await;
    let user = User::new(&world, "admin");
    let is_held = async |name| world.machine(name).await.metadata.annotations.contains_key(annotation::HOLD_UNTIL);

    user.run("hold theirs --for 1h").exits(1).explains("ignores holds");
    user.run("hold new --for 1h").exits(0);
    assert_eq!([is_held("theirs").await, is_held("new").await], [false, true]);
    user.run("hold theirs --release").exits(0);
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn another_platforms_machines_are_judged_by_their_nodes_and_requests() {
    let world = World::new().await;
    for (name, node) in [("fine", "ip-1"), ("waiting", "ip-2"), ("stuck", "ip-3")] {
        let spec = json!({"providerID": format!("aws:///us-east-1a/i-{name}"), "providerSpec": {"value": {"kind": "AWSMachineProviderConfig"}}});
        world.api.create(MACHINE, json!({"metadata": {"name": name}, "spec": spec})).await;
        world.backdate(name, Utc::now() - Duration::from_mins(20));
        let addresses = json!([{"type": "InternalDNS", "address": format!("{node}.ec2.internal")}]);
        world.patch_in_etcd(MACHINE, name, json!({"status": {"phase": "Provisioned", "addresses": addresses}}));
    }
    world.link("fine", &world.add_node("ip-1.ec2.internal", json!({})).await).await;
    world.request_certificate("ip-2.ec2.internal").await;
    let aws = |id: Value| json!({"providerID": id, "providerSpec": {"value": {"kind": "AWSMachineProviderConfig"}}});
    world.api.create(MACHINE, json!({"metadata": {"name": "unlinked"}, "spec": aws(json!("aws:///a/i-U"))})).await;
    world.add_node("ip-4.ec2.internal", json!({"spec": {"providerID": "aws:///a/i-U"}})).await;
    world.api.create(MACHINE, json!({"metadata": {"name": "refused"}, "spec": aws(Value::Null)})).await;
    let refusal = json!({"type": "MachineCreation", "status": "False", "message": "InsufficientInstanceCapacity"});
    world.api.patch_status(MACHINE, "refused", json!({"providerStatus": {"conditions": [refusal]}})).await;
    let user = User::new(&world, "reader");

    let expected = json!([
        ["CreateFailing", ["refused"]],
        ["NoSignOfBoot", ["stuck"]],
        ["AwaitingCertificateApproval", ["waiting"]],
        ["NodeNotLinked", ["unlinked"]],
    ]);
    assert_eq!(groups(&user), expected);
    user.run("explain").prints("InsufficientInstanceCapacity");
    assert_eq!(columns(&user.run("status"), "fine"), "Joined OK -");
    assert_eq!(user.report("explain stuck")["managedBy"], "other-provider");
    for line in ["explain", "explain stuck", "explain waiting", "plan"] {
        let printed = user.run(line).exits(0).stdout;
        assert!(["VSI", "IBM", "Go provider"].iter().all(|word| !printed.contains(word)), "{line}");
    }
    assert_eq!(world.cloud.calls().len(), 0);
}
