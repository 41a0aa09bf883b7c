//! The alerts and the dashboard, mostly against what the built binary serves.

use std::collections::BTreeSet;
use std::os::unix::fs::symlink;
use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use chrono::Utc;
use mock_ibmcloud::{Change, Console, Guest, GuestRule, Scene};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::pod::join_under_go;
use super::{deploy, kubectl_path, rendered, succeed};
use crate::common::words;
use crate::inspecting::provisioned_by_go;
use crate::support::*;

const VSICTL: &str = env!("CARGO_BIN_EXE_vsictl");

fn promtool_passes(rules: &str, tests: &str) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("plain-rules.yaml"), rules).unwrap();
    fs::write(folder.path().join("test.yaml"), tests).unwrap();
    let promtool = env::var_os("PROMTOOL").expect("PROMTOOL names the program");
    succeed(Command::new(promtool).args(["test", "rules"]).arg(folder.path().join("test.yaml")));
}

/// The rules as the manual says to get them for a plain Prometheus.
fn plain_rules() -> String {
    succeed(Command::new("sed").arg("1,/^spec:/d").arg(deploy("alerts/rules.yaml")))
}

/// The rules of this name as `deploy/watch` applies them.
fn watch_rules(name: &str) -> Value {
    let mut rules = rendered("watch", "PrometheusRule").into_iter().find(|it| it["metadata"]["name"] == name).unwrap();
    assert_eq!(rules["metadata"]["namespace"], "vsictl-watch");
    rules["spec"].take()
}

/// An hour of scrapes like this one, as promtool's input. Counters go on rising, and its clock starts at the scrape.
///
/// As in a cluster, the target's `namespace`, if it has one, displaces the series' own.
fn scraped(text: &str, namespace: Option<&str>) -> Vec<Value> {
    let series = |line: &str| {
        let (series, value) = line.rsplit_once(' ').unwrap();
        let (name, labels) = series.split_once('{').unwrap_or((series, "}"));
        let labels = match namespace {
            Some(own) => format!(r#"namespace="{own}",{}"#, labels.replace(",namespace=", ",exported_namespace=")),
            None => labels.into(),
        };
        let value: f64 = value.parse().unwrap();
        let values = match name.rsplit_once('_').unwrap().1 {
            _ if name.ends_with("timestamp_seconds") => format!("{}+0x60", value - Utc::now().timestamp() as f64),
            "total" | "bucket" | "count" | "sum" => format!("0+{value}x60"),
            _ => format!("{value}+0x60"),
        };
        json!({"series": format!(r#"{name}{{job="j",{labels}"#), "values": values})
    };
    text.lines().filter(|line| !line.starts_with('#')).map(series).collect()
}

/// Fails unless the series fire exactly one alert that a Machine has not joined, with these labels and this description.
fn assert_pages(rules: &str, series: Vec<Value>, labels: Value, description: &str) {
    let summary = "Machine stuck has not joined by its boot deadline (ReplacementDisabled).";
    let labels =
        objects::merged(json!({"severity": "warning", "name": "stuck", "reason": "ReplacementDisabled"}), labels);
    let alert = json!({"exp_labels": labels, "exp_annotations": {"summary": summary, "description": description}});
    let check = json!({"eval_time": "10m", "alertname": "IBMCloudMachineNotJoined", "exp_alerts": [alert]});
    let test = json!({"interval": "1m", "input_series": series, "alert_rule_test": [check]});
    promtool_passes(rules, &json!({"rule_files": ["plain-rules.yaml"], "tests": [test]}).to_string());
}

/// What each command in `text` prints in the shell of someone who is logged in to the cluster. kubectl stands in for oc.
fn pasted(world: &World, text: &str) -> Vec<String> {
    let home = TempDir::new().unwrap();
    for (name, program) in [("oc", kubectl_path()), ("vsictl", VSICTL.into()), ("kubectl-vsi", VSICTL.into())] {
        symlink(program, home.path().join(name)).unwrap();
    }
    let run = |line: &str| {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", line]).current_dir(&home).env_clear().env("PATH", home.path()).env("HOME", home.path());
        succeed(shell.env("KUBECONFIG", world.kubeconfig("reader")))
    };
    text.split('`').skip(1).step_by(2).map(run).collect()
}

fn start_watch(world: &World, home: &TempDir) -> Controller {
    let line = "watch -v --poll-interval 1s --metrics-bind-address 127.0.0.1:0";
    world.start_program(VSICTL, |command| {
        command.args(words(line, &world.cloud)).arg("--kubeconfig").arg(world.kubeconfig("reader"));
        command.env("HOME", home.path())
    })
}

/// A pasted command has no flags, so the Machine itself keeps its probe to the mock's port.
fn never_replaced(world: &World) -> Value {
    objects::merged(setting("replacement", "disabled"), setting("probe-ports", world.cloud.ssh_port().to_string()))
}

#[test]
#[ignore = "needs promtool and kubectl: run hack/test"]
fn the_alerts_page_when_they_should_and_only_then() {
    promtool_passes(&plain_rules(), &fs::read_to_string(deploy("alerts/rules.test.yaml")).unwrap());
    let tests = fs::read_to_string(deploy("watch/rules.test.yaml")).unwrap();
    promtool_passes(&watch_rules("vsictl-watch").to_string(), &tests);
}

#[tokio::test]
#[ignore = "needs kube-apiserver and promtool: run hack/test"]
async fn under_user_workload_monitoring_an_alert_gives_commands_that_work() {
    let (world, home) = (World::new().await, TempDir::new().unwrap());
    provisioned_by_go(&world, "stuck", Guest::Stuck, 16).await;
    world.api.patch(MACHINE, "stuck", never_replaced(&world)).await;
    let watch = start_watch(&world, &home);
    watch.shows(r#"ibmcloud_provider_machines{reason="ReplacementDisabled"} 1"#).await;

    let rules = watch_rules("ibmcloud-provider");
    let all = rules["groups"][0]["rules"].as_array().unwrap();
    assert!(all.iter().all(|rule| rule["annotations"]["description"] == all[0]["annotations"]["description"]));
    let series = scraped(&watch.get("metrics", "/metrics").await, Some("vsictl-watch"));
    let text = "For the cause and the next step, run `oc vsi explain stuck -n openshift-machine-api`. Without that plugin, \
                run `oc -n openshift-machine-api describe machines.machine.openshift.io stuck`.";
    assert_pages(
        &rules.to_string(),
        series,
        json!({"namespace": "vsictl-watch", "exported_namespace": NAMESPACE}),
        text,
    );

    let printed = pasted(&world, text);
    assert!(printed[0].contains("stuck: ReplacementDisabled") && printed[1].contains("Provisioned"), "{printed:#?}");
}

#[tokio::test]
#[ignore = "needs kube-apiserver and promtool: run hack/test"]
async fn for_a_standalone_loop_an_alert_gives_a_command_that_finds_the_state() {
    let (world, site) = (World::new().await, TempDir::new().unwrap());
    world.cloud.add_guest_rule(GuestRule::new(Guest::Stuck).aged(Duration::from_mins(16)));
    let kind = json!({"apiVersion": MACHINE.api_version, "kind": MACHINE.kind});
    let mut items = vec![objects::merged(objects::merged(objects::machine("stuck"), kind), never_replaced(&world))];
    for (kind, name) in [(SECRET, "ibmcloud-credentials"), (SECRET, "worker-user-data"), (INFRASTRUCTURE, "cluster")] {
        items.push(world.api.get(kind, name).await.unwrap());
    }
    fs::write(site.path().join("fleet.json"), json!({"kind": "List", "items": items}).to_string()).unwrap();
    let line = "reconcile -v -f fleet.json --poll-interval 1s --metrics-bind-address 127.0.0.1:0";
    let fleet = world.start_program(VSICTL, |command| {
        command.args(words(line, &world.cloud)).args(["--state", "Ann's $tate"]).current_dir(&site)
    });
    fleet.shows(r#"ibmcloud_provider_machines{reason="ReplacementDisabled"} 1"#).await;

    let site = site.path().canonicalize().unwrap().display().to_string();
    let text = format!(
        "For the cause and the next step, run `vsictl explain stuck -n {NAMESPACE} --state '{site}/Ann'\\''s $tate'` \
         on the loop's host, as its user."
    );
    let labels = json!({"namespace": NAMESPACE, "state_dir": format!("{site}/Ann's $tate")});
    assert_pages(&plain_rules(), scraped(&fleet.get("metrics", "/metrics").await, None), labels, &text);
    assert!(pasted(&world, &text)[0].contains("stuck: ReplacementDisabled"));
}

/// The pieces of `text` that lie between `open` and `close`.
fn enclosed<'a>(text: &'a str, open: &'a str, close: &'a str) -> impl Iterator<Item = &'a str> {
    text.split(open).skip(1).map(move |rest| rest.split_once(close).unwrap().0)
}

fn identifiers(text: &str) -> impl Iterator<Item = &str> {
    let unquoted = text.split('"').step_by(2);
    unquoted.flat_map(|part| part.split(|c: char| !c.is_alphanumeric() && c != '_')).filter(|word| !word.is_empty())
}

#[tokio::test]
#[ignore = "needs kube-apiserver and promtool: run hack/test"]
async fn each_query_of_the_dashboard_finds_data_and_labels_in_what_the_watcher_serves() {
    let (world, home) = (World::new().await, TempDir::new().unwrap());
    world.cloud.configure(|settings| settings.console = Console::Replay);
    provisioned_by_go(&world, "stuck", Guest::Plays(Scene::Dns), 16).await;
    provisioned_by_go(&world, "late", Guest::NeverJoins, 3).await;
    let watch = start_watch(&world, &home);
    watch.logs("machine/late ").await;
    let replaced = json!({"type": "MachineReplacement", "status": "True", "reason": "MachineReplacementCompleted"});
    world.api.patch_status(MACHINE, "late", json!({"providerStatus": {"conditions": [replaced]}})).await;
    join_under_go(&world, "late").await;
    watch.shows("ibmcloud_provider_time_to_join_seconds_count 1").await;
    world.cloud.change("late", Change::Status("stopped".into())).unwrap();
    for series in [
        r#"unhealthy_machines{cause="InstanceStopped"} 1"#,
        r#"boot_causes{cause="dns"} 1"#,
        r#"replacements_total{stage="started"} 1"#,
        r#"replacements_total{stage="joined"} 1"#,
    ] {
        watch.shows(&format!("ibmcloud_provider_{series}")).await;
    }
    let series = scraped(&watch.get("metrics", "/metrics").await, Some("vsictl-watch"));
    let labels_of = |metric: &str| -> BTreeSet<&str> {
        let own = series.iter().filter_map(|it| it["series"].as_str()?.strip_prefix(metric)?.strip_prefix('{'));
        own.flat_map(identifiers).collect()
    };

    let file = rendered("dashboard", "ConfigMap").remove(0)["data"]["dashboard.json"].take();
    let dashboard: Value = serde_json::from_str(file.as_str().unwrap()).unwrap();
    let jobs = dashboard["templating"]["list"][1]["query"].as_str().unwrap();
    assert!(labels_of(enclosed(jobs, "label_values(", ", job)").next().unwrap()).contains("job"));
    let mut checks = Vec::new();
    for panel in dashboard["panels"].as_array().unwrap().iter().filter(|panel| panel["type"] != "row") {
        // OpenShift's console draws none of Grafana's newer types.
        assert!(["graph", "singlestat", "table"].contains(&panel["type"].as_str().unwrap()), "{panel}");
        for target in panel["targets"].as_array().unwrap() {
            let query = target["expr"].as_str().unwrap().replace("$job", "j");
            let [metric] = identifiers(&query).filter(|word| word.starts_with("ibmcloud_")).collect::<Vec<_>>()[..]
            else {
                panic!("{query} does not use exactly one of our metrics")
            };
            let (served, used) = (labels_of(metric), enclosed(&query, "{", "}").chain(enclosed(&query, "by (", ")")));
            assert!(used.flat_map(identifiers).all(|label| served.contains(label)), "{query}: it has {served:?}");

            let one = json!([{"labels": "{}", "value": 1}]);
            checks.push(json!({"eval_time": "1h", "expr": format!("group(({query}) > -Inf)"), "exp_samples": one}));
            let columns = panel["styles"].as_array().into_iter().flatten().filter(|style| style["type"] != "hidden");
            let legend = enclosed(target["legendFormat"].as_str().unwrap_or_default(), "{{", "}}");
            for label in legend.chain(columns.map(|style| style["pattern"].as_str().unwrap())) {
                let expr = format!(r#"group by (has) (label_replace({query}, "has", "it", "{label}", ".+"))"#);
                let samples = json!([{"labels": r#"{has="it"}"#, "value": 1}]);
                checks.push(json!({"eval_time": "1h", "expr": expr, "exp_samples": samples}));
            }
        }
    }
    assert!(checks.len() > 20);
    let test = json!({"interval": "1m", "input_series": series, "promql_expr_test": checks});
    promtool_passes("", &json!({"tests": [test]}).to_string());
}
