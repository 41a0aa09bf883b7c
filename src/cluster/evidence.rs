//! Evidence in Secrets. They have no owner, so that they outlive the Machine.

use std::cmp::Reverse;

use ibmcloud_provider::Time;
use ibmcloud_provider::lifecycle::{Evidence, HostError};
use ibmcloud_provider::machine::Metadata;
use serde_json::json;

use super::api::{Cluster, Collection};
use super::cache::Head;
use super::inputs::{Secret, secrets_in};

/// Both the label and the type of the Secrets. Only one that has both is ever deleted.
const MARK: &str = "ibmcloud-provider/evidence";
const MACHINE: &str = "ibmcloud-provider/machine";
/// An annotation, so that pruning need not read the consoles.
const EXPIRES: &str = "ibmcloud-provider/expires";
const KEY: &str = "evidence.json";

fn evidence_in(namespace: Option<&str>) -> Collection {
    secrets_in(namespace).with_labels(MARK).with_fields(&format!("type={MARK}"))
}

fn secret_name(instance_id: &str) -> String {
    let id = instance_id.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    format!("ibmcloud-evidence-{}", id.trim_end_matches('-'))
}

impl Cluster {
    /// The evidence that is kept, oldest first.
    pub async fn evidence(&self, namespace: Option<&str>) -> Result<Vec<Evidence>, HostError> {
        let secrets = self.list::<Secret>(&evidence_in(namespace)).await.map_err(|e| e.cannot("list the evidence"))?;
        let read = |secret: &Secret| serde_json::from_str::<Evidence>(&secret.text(KEY)?).ok();
        let mut kept: Vec<_> = secrets.iter().filter_map(read).collect();
        if kept.len() < secrets.len() {
            tracing::warn!(count = secrets.len() - kept.len(), "ignoring evidence Secrets that cannot be read");
        }
        kept.sort_by_key(|evidence| evidence.taken_at);
        Ok(kept)
    }

    pub(super) async fn keep_evidence(&self, evidence: &Evidence) -> Result<(), HostError> {
        let (secrets, name) = (secrets_in(Some(&evidence.namespace)), secret_name(&evidence.instance_id));
        let secret = json!({
            "metadata": {
                "name": name,
                "labels": {MARK: "true"},
                "annotations": {MACHINE: evidence.machine, EXPIRES: evidence.expires_at()},
            },
            "type": MARK,
            "stringData": {KEY: json!(evidence).to_string()},
        });
        let kept = match self.create(&secrets, &secret).await {
            // A Secret's type cannot change, so this cannot overwrite someone else's.
            Err(error) if error.code() == Some(409) => self.patch(&secrets, &name, None, &secret).await.map(drop),
            other => other,
        };
        kept.map_err(|error| error.cannot(format_args!("write Secret {}/{name}", evidence.namespace)))
    }

    /// Deletes the evidence that has expired, and the oldest beyond the cap.
    pub(super) async fn prune_evidence(&self, namespace: Option<&str>, now: Time) -> Result<(), HostError> {
        let found = self.list::<Head<Metadata>>(&evidence_in(namespace).metadata_only()).await;
        let found = found.map_err(|error| error.cannot("list the evidence"))?;
        // Whoever removes the annotation wants to keep that piece.
        let dated = |secret: Metadata| Some((secret.annotations.get(EXPIRES)?.parse::<Time>().ok()?, secret));
        let mut secrets: Vec<_> = found.into_iter().filter_map(|head| dated(head.metadata)).collect();
        secrets.sort_by_key(|(expires, _)| Reverse(*expires));
        let kept = secrets.iter().take(Evidence::CAP).take_while(|(expires, _)| *expires > now).count();
        for (_, Metadata { namespace, name, uid, .. }) in secrets.into_iter().skip(kept) {
            let deleted = self.delete(&secrets_in(Some(&namespace)), &name, &uid.unwrap_or_default()).await;
            deleted.map_err(|error| error.cannot(format_args!("delete Secret {namespace}/{name}")))?;
        }
        Ok(())
    }
}
