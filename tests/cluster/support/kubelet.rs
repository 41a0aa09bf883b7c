//! The parts of kubelet, nodelink and the other controllers that a bare API server lacks.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use ibmcloud_provider::machine::{Machine, Phase};
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair};
use serde_json::{Value, json};

use super::objects::merged;
use super::{BUDGET, CSR, MACHINE, NODE, POD, World, name_of, until};

impl World {
    /// Registers a ready Node, with `changes` merged into it.
    pub async fn add_node(&self, name: &str, changes: Value) -> Value {
        let node = json!({"metadata": {"name": name}, "status": {"conditions": [{"type": "Ready", "status": "True"}]}});
        self.api.create(NODE, merged(node, changes)).await
    }

    /// Waits for a Machine's VSI to boot, and registers its Node without linking it.
    pub async fn register(&self, name: &str) -> Value {
        until("the guest has booted", async || self.cloud.instance(name).is_ok_and(|vsi| vsi.ready)).await;
        let vsi = self.cloud.instance(name).unwrap();
        let has_id = |machine: &Machine| machine.spec.provider_id.as_ref().is_some_and(|id| id.ends_with(&vsi.id));
        // The approver lets no kubelet in before its Machine has addresses.
        let has_address = |machine: &Machine| machine.status.internal_ip() == Some(&vsi.address.to_string());
        let provider_id = self.machine_where(name, |m| has_id(m) && has_address(m)).await.spec.provider_id;
        let addresses = json!([{"type": "InternalIP", "address": vsi.address}]);
        self.add_node(name, json!({"spec": {"providerID": provider_id}, "status": {"addresses": addresses}})).await
    }

    /// Sets a Machine's `nodeRef`, as nodelink does.
    pub async fn link(&self, machine: &str, node: &Value) {
        let node_ref = json!({"kind": "Node", "name": name_of(node), "uid": node["metadata"]["uid"]});
        self.api.patch_status(MACHINE, machine, json!({"nodeRef": node_ref})).await;
    }

    /// Registers and links a Machine's Node, and waits for the Machine to be `Running`.
    pub async fn join(&self, name: &str) -> Machine {
        self.link(name, &self.register(name).await).await;
        self.machine_in(name, Phase::Running).await
    }

    /// Removes a Machine behind a stopped controller's back, and creates it anew without its status, as Velero would.
    pub async fn restore(&self, name: &str) {
        self.restore_from(self.api.get(MACHINE, name).await.unwrap()).await;
    }

    pub async fn restore_from(&self, backup: Value) {
        self.api.patch(MACHINE, name_of(&backup), json!({"metadata": {"finalizers": null}})).await;
        self.api.delete(MACHINE, name_of(&backup)).await;
        let assigned = json!({"metadata": {"uid": null, "resourceVersion": null}, "status": null});
        self.api.create(MACHINE, merged(backup, assigned)).await;
    }

    /// Asks for a Node's first certificate, as a kubelet that has just booted does.
    pub async fn request_certificate(&self, node: &str) -> Value {
        self.request_certificate_as("system:serviceaccount:openshift-machine-config-operator:node-bootstrapper", node)
            .await
    }

    pub async fn request_certificate_as(&self, user: &str, node: &str) -> Value {
        let mut params = CertificateParams::default();
        params.distinguished_name = DistinguishedName::new();
        params.distinguished_name.push(DnType::OrganizationName, "system:nodes");
        params.distinguished_name.push(DnType::CommonName, format!("system:node:{node}"));
        let pem = params.serialize_request(&KeyPair::generate().unwrap()).unwrap().pem().unwrap();
        let spec = json!({
            "request": BASE64_STANDARD.encode(pem),
            "signerName": "kubernetes.io/kube-apiserver-client-kubelet",
            "usages": ["digital signature", "client auth"],
        });
        self.api.create_as(user, CSR, json!({"metadata": {"generateName": "csr-"}, "spec": spec})).await
    }

    /// Runs a ready pod labelled `app: NAME` on a Node, with `changes` merged into it.
    pub async fn add_pod(&self, name: &str, node: &str, changes: Value) {
        let pod = json!({
            "metadata": {"name": name, "labels": {"app": name}},
            "spec": {"nodeName": node, "containers": [{"name": "main", "image": "none"}]},
            "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
        });
        self.api.create(POD, merged(pod, changes)).await;
    }

    pub async fn is_evicted(&self, pod: &str) -> bool {
        self.api.get(POD, pod).await.is_none_or(|pod| !pod["metadata"]["deletionTimestamp"].is_null())
    }

    pub async fn is_cordoned(&self, node: &str) -> bool {
        self.api.get(NODE, node).await.expect("the Node exists")["spec"]["unschedulable"] == true
    }

    /// Waits for a pod's eviction, and then stops it as its kubelet would.
    pub async fn stop_once_evicted(&self, pod: &str) {
        until(&format!("pod {pod} is evicted"), async || self.is_evicted(pod).await).await;
        self.api.delete(POD, pod).await;
    }

    /// Adds a disruption budget called `name` that forbids evicting `pod`.
    pub async fn protect(&self, pod: &str, name: &str) {
        let spec = json!({"minAvailable": 1, "selector": {"matchLabels": {"app": pod}}});
        let status = json!({"observedGeneration": 1, "disruptionsAllowed": 0, "currentHealthy": 1, "desiredHealthy": 1, "expectedPods": 1});
        self.api.create(BUDGET, json!({"metadata": {"name": name}, "spec": spec, "status": status})).await;
    }
}
