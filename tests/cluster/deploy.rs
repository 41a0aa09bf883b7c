//! The files in `deploy/`.

mod monitoring;
mod pod;

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use machine_api_provider_ibmcloud::controller::Flags;
use serde_json::{Value, json};

use crate::support::*;

fn deploy(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("deploy").join(path)
}

fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success() && !stderr.contains("Warning"), "{command:?}\n{stdout}{stderr}");
    stdout
}

fn kubectl_path() -> PathBuf {
    Path::new(&env::var_os("KUBEBUILDER_ASSETS").unwrap()).join("kubectl")
}

/// Runs kubectl in `deploy/`, as the administrator.
fn kubectl(world: &World, arguments: &str) -> String {
    let (mut command, kubeconfig) = (Command::new(kubectl_path()), world.kubeconfig("admin"));
    command.env("KUBECONFIG", &kubeconfig).env("KUBECACHEDIR", kubeconfig.with_file_name("kubectl-cache"));
    succeed(command.current_dir(deploy("")).args(arguments.split(' ')))
}

/// The objects of one kind in a kustomization.
fn rendered(folder: &str, kind: &str) -> Vec<Value> {
    let all = succeed(Command::new(kubectl_path()).arg("kustomize").arg(deploy(folder)));
    serde_saphyr::from_multiple::<Value>(&all).unwrap().into_iter().filter(|object| object["kind"] == kind).collect()
}

/// A server of its own, which knows the kinds of OpenShift's monitoring.
async fn monitored_world() -> World {
    let world = World::apart(&[]).await;
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    for (kind, plural) in [("PrometheusRule", "prometheusrules"), ("ServiceMonitor", "servicemonitors")] {
        let definition = json!({"metadata": {"name": format!("{plural}.monitoring.coreos.com")}, "spec": {
            "group": "monitoring.coreos.com",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        }});
        world.api.create(CRD, definition).await;
    }
    kubectl(&world, "wait --for condition=Established crd --all");
    world
}

#[tokio::test]
#[ignore = "needs kube-apiserver: run hack/test"]
async fn every_kustomization_applies_and_the_csr_role_grants_reading() {
    let world = monitored_world().await;
    // The API server then warns of a pod that OpenShift's restricted profile would refuse.
    kubectl(&world, "label namespace openshift-machine-api pod-security.kubernetes.io/warn=restricted");

    let folders = std::fs::read_dir(deploy("")).unwrap().map(|entry| entry.unwrap());
    for folder in folders.filter(|folder| folder.path().join("kustomization.yaml").exists()) {
        kubectl(&world, &format!("apply --validate=strict -k {}", folder.file_name().display()));
    }

    let controller = Api::new(world.connect("controller").client());
    until("the controller may read CSRs", async || controller.may_list(CSR).await).await;
    let arguments = kubectl(&world, "get deployments -o jsonpath={.items[0].spec.template.spec.containers[0].args}");
    Flags::parse(&serde_json::from_str::<Vec<String>>(&arguments).unwrap()).unwrap();
}

#[test]
#[ignore = "needs kubectl: run hack/test"]
fn each_service_monitor_leads_to_its_pods_metrics() {
    for folder in ["controller", "watch"] {
        let [monitor, service, deployment] =
            ["ServiceMonitor", "Service", "Deployment"].map(|kind| rendered(folder, kind).remove(0));
        let (pod, port) = (&deployment["spec"]["template"], &service["spec"]["ports"][0]);
        for object in [&monitor, &service] {
            assert_eq!(object["metadata"]["namespace"], deployment["metadata"]["namespace"]);
        }
        assert_eq!(monitor["spec"]["selector"]["matchLabels"], service["metadata"]["labels"]);
        assert_eq!(monitor["spec"]["endpoints"][0]["port"], port["name"]);
        assert_eq!(service["spec"]["selector"], pod["metadata"]["labels"]);
        let served = json!({"name": port["targetPort"], "containerPort": 8081});
        assert!(pod["spec"]["containers"][0]["ports"].as_array().unwrap().contains(&served));
    }
}
