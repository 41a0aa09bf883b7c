//! Edits behind the API server's back, for what it lets no client write.

use std::process::Command;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use ibmcloud_provider::Time;
use serde_json::{Value, json};

use super::{Kind, MACHINE, NAMESPACE, World, objects, stamp};

impl World {
    /// Merges `changes` into a stored object of the Machine API. Nothing else may be writing it.
    pub fn patch_in_etcd(&self, kind: Kind, name: &str, changes: Value) {
        let key = BASE64_STANDARD.encode(format!("/registry/machine.openshift.io/{}/{NAMESPACE}/{name}", kind.plural));
        let found = self.ask_etcd("range", json!({"key": key}));
        let stored = BASE64_STANDARD.decode(found["kvs"][0]["value"].as_str().unwrap()).unwrap();
        let changed = objects::merged(serde_json::from_slice(&stored).unwrap(), changes);
        self.ask_etcd("put", json!({"key": key, "value": BASE64_STANDARD.encode(changed.to_string())}));
    }

    /// Makes a Machine a little older than the VSI that was created for it at `vsi_created`.
    pub fn backdate(&self, name: &str, vsi_created: Time) {
        let created = stamp(vsi_created - Duration::from_secs(5));
        self.patch_in_etcd(MACHINE, name, json!({"metadata": {"creationTimestamp": created}}));
    }

    fn ask_etcd(&self, call: &str, body: Value) -> Value {
        let mut curl = Command::new("curl");
        curl.args(["--silent", "--fail", "--noproxy", "*", "--unix-socket"]).arg(self.server.etcd_socket());
        let output = curl.args(["--data", &body.to_string(), &format!("http://localhost/v3/kv/{call}")]).output();
        serde_json::from_slice(&output.unwrap().stdout).unwrap()
    }
}
