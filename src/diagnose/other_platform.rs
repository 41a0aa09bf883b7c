//! Judges a Machine of another platform by its Nodes and CSRs alone. The engine cannot: there a Node is not named
//! after its Machine, and the status has other fields.

use std::time::Duration;

use ibmcloud_provider::lifecycle::{GuestEvidence, GuestQuery, Host as _, HostError};
use ibmcloud_provider::machine::names::annotation;
use ibmcloud_provider::machine::{Machine, Unhealthy, Verdict};
use ibmcloud_provider::{Time, later, stamp};

use super::inspector::Inspector;
use crate::health::Trouble;

/// Whether `machine` is of another platform. No provider reads the spec's kind, so it may be missing.
pub(crate) fn owns(machine: &Machine) -> bool {
    let (id, spec) = (machine.spec.provider_id.as_deref(), &machine.spec.provider_spec.value);
    let by_id = id.filter(|id| !id.is_empty()).map(|id| !id.starts_with("ibm://"));
    let kind = spec["kind"].as_str().filter(|kind| !kind.is_empty());
    let by_kind = kind.map(|kind| !kind.to_lowercase().starts_with("ibmcloud"));
    let by_fields = spec.is_object() && ["vpc", "profile"].iter().all(|field| spec.get(field).is_none());
    !machine.metadata.annotations.contains_key(annotation::RECORD) && by_id.or(by_kind).unwrap_or(by_fields)
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Finding {
    Deleting,
    /// With its provider's message.
    Failed(String),
    /// This and the next three name the Node.
    Joined(String),
    NodeMissing(String),
    NodeNotLinked(String),
    Requested(String),
    /// With its provider's message, if a create fails.
    NoInstance(Option<String>),
    /// This and the next have the deadline.
    Waiting(Time),
    Overdue(Time),
    /// It is overdue, and the Nodes cannot be read.
    Unseen(HostError),
}

impl Finding {
    pub(crate) fn judge(inspector: &Inspector, machine: &Machine, guest: &Result<GuestEvidence, HostError>) -> Self {
        Self::at(machine, guest, inspector.engine.options().settings.boot_deadline, inspector.clock.now())
    }

    fn at(machine: &Machine, guest: &Result<GuestEvidence, HostError>, allowed: Duration, now: Time) -> Self {
        let born = machine.metadata.creation_timestamp.unwrap_or(now);
        let deadline = later(born, allowed);
        let nodes = guest.as_ref().map_or(&[][..], |guest| &guest.nodes);
        // Names and addresses are used again, so what is older than the Machine is another's.
        let own = nodes.iter().find(|node| match node.provider_id.as_ref().filter(|id| !id.is_empty()) {
            Some(id) => machine.spec.provider_id.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(id)),
            None => node.created_at >= born,
        });
        let request = guest.iter().flat_map(|guest| &guest.requests).find(|request| request.created_at >= born);
        match (&machine.status.node_ref, own, request, guest) {
            _ if machine.is_deleting() => Self::Deleting,
            _ if machine.has_failed() => Self::Failed(machine.status.error_message.clone().unwrap_or_default()),
            (Some(link), _, _, Ok(_)) if nodes.iter().all(|node| node.name != link.name) => {
                Self::NodeMissing(link.name.clone())
            }
            (Some(link), ..) => Self::Joined(link.name.clone()),
            (None, Some(node), ..) => Self::NodeNotLinked(node.name.clone()),
            (None, None, Some(request), _) => Self::Requested(request.node.clone()),
            _ if machine.spec.provider_id.is_none() && machine.status.addresses.is_empty() => {
                let mut conditions = machine.status.provider_status.conditions.iter();
                Self::NoInstance(conditions.find(|it| it.status == "False").map(|it| it.message.clone()))
            }
            _ if now < deadline => Self::Waiting(deadline),
            (.., Err(error)) => Self::Unseen(error.clone()),
            (.., Ok(_)) => Self::Overdue(deadline),
        }
    }

    pub(crate) fn verdict(&self) -> Option<Verdict> {
        Some(match self {
            Self::Deleting | Self::Failed(_) | Self::NoInstance(_) => return None,
            Self::Joined(_) | Self::NodeMissing(_) => Verdict::Joined,
            Self::NodeNotLinked(_) => Verdict::NodeNotLinked,
            Self::Requested(_) => Verdict::AwaitingCertificateApproval,
            Self::Waiting(_) => Verdict::Booting,
            Self::Overdue(_) => Verdict::ReplacementDisabled,
            Self::Unseen(_) => Verdict::EvidenceUnavailable,
        })
    }

    pub(crate) fn health(&self) -> Option<Trouble> {
        matches!(self, Self::NodeMissing(_)).then_some(Trouble::Unhealthy(Unhealthy::NodeMissing))
    }

    pub(crate) fn message(&self) -> String {
        match self {
            Self::Deleting => "The Machine is being deleted.".into(),
            Self::Failed(message) => format!("Its provider has given it up. {message}").trim_end().into(),
            Self::Joined(node) => format!("It has joined as Node {node}."),
            Self::NodeMissing(node) => format!("It had joined, and its Node {node} has gone."),
            Self::NodeNotLinked(node) => format!("Node {node} has registered, and the Machine does not refer to it."),
            Self::Requested(node) => format!("The kubelet asked for a certificate as {node}, so Ignition ran."),
            Self::NoInstance(why) => {
                format!("It shows no instance. {}", why.as_deref().unwrap_or_default()).trim_end().into()
            }
            Self::Waiting(deadline) => format!("No Node or CSR so far. It is overdue from {}.", stamp(*deadline)),
            Self::Overdue(deadline) => format!("No Node or CSR was seen, and one was due by {}.", stamp(*deadline)),
            Self::Unseen(error) => format!("It has no Node, and whether it has booted cannot be told: {error}."),
        }
    }
}

/// The Nodes and CSRs under each name that the approver would accept, and with the Machine's address or providerID.
pub(crate) async fn guest(inspector: &Inspector, machine: &Machine) -> Result<GuestEvidence, HostError> {
    let names = machine.status.addresses.iter().filter(|it| ["InternalDNS", "Hostname"].contains(&it.kind.as_str()));
    let address = machine.status.internal_ip().and_then(|ip| ip.parse().ok());
    let id = machine.spec.provider_id.as_ref().map(|id| id.to_lowercase());
    let (mut all, mut named) = (GuestEvidence::default(), machine.clone());
    for name in names.map(|it| it.address.as_str()).chain([machine.name()]) {
        named.metadata.name = name.into();
        let seen =
            inspector.host.guest_evidence(&GuestQuery::new(&named, id.as_deref().as_slice(), address, false)).await?;
        all.requests_forbidden |= seen.requests_forbidden;
        all.nodes.extend(seen.nodes);
        all.requests.extend(seen.requests);
    }
    Ok(all)
}

#[cfg(test)]
mod tests {
    use ibmcloud_provider::lifecycle::{CertificateRequest, Node};
    use serde_json::{Value, json};

    use super::*;

    fn at(minute: u64) -> Time {
        later("2027-01-01T03:00:00Z".parse().unwrap(), Duration::from_mins(minute))
    }

    #[test]
    fn the_provider_id_tells_the_platform_and_before_that_the_kind_does() {
        let owned = |id: Value, kind: Value| {
            let spec = json!({"providerID": id, "providerSpec": {"value": {"kind": kind, "vpc": "v"}}});
            owns(&serde_json::from_value(json!({"spec": spec})).unwrap())
        };
        assert!(owned(json!("aws:///us-east-1a/i-1"), Value::Null) && owned(json!("ibmpowervs://a"), Value::Null));
        assert!(owned(Value::Null, json!("AWSMachineProviderConfig")));
        assert!(!owned(Value::Null, json!("IBMCloudMachineProviderSpec")) && !owned(Value::Null, Value::Null));
        assert!(owns(
            &serde_json::from_value(json!({"spec": {"providerSpec": {"value": {"hostSelector": {}}}}})).unwrap()
        ));
        assert!(!owned(json!("ibm://account///cluster/id"), json!("Misspelt")));
    }

    #[test]
    fn only_a_node_or_a_request_of_this_very_machine_counts() {
        let stored = json!({"metadata": {"creationTimestamp": at(10)}, "spec": {"providerID": "aws:///a/i-1"}});
        let machine: Machine = serde_json::from_value(stored).unwrap();
        let judge = |guest, minute| Finding::at(&machine, &guest, Duration::from_mins(15), at(minute));
        let with_node = |id: Option<&str>, minute| {
            let (mut guest, mut node) = (GuestEvidence::default(), Node::default());
            (node.name, node.provider_id, node.created_at) = ("n".into(), id.map(String::from), at(minute));
            guest.nodes.push(node);
            judge(Ok(guest), 30)
        };
        let with_request = |minute| {
            let (mut guest, mut request) = (GuestEvidence::default(), CertificateRequest::default());
            (request.node, request.created_at) = ("n".into(), at(minute));
            guest.requests.push(request);
            judge(Ok(guest), 30)
        };
        let (unlinked, overdue) = (Finding::NodeNotLinked("n".into()), Finding::Overdue(at(25)));
        assert_eq!([with_node(Some("aws:///a/i-1"), 12), with_node(None, 12)], [unlinked.clone(), unlinked]);
        assert_eq!(with_request(12), Finding::Requested("n".into()));
        for finding in [with_node(Some("aws:///a/i-2"), 12), with_node(None, 5), with_request(5)] {
            assert_eq!(finding, overdue);
        }
        let hidden = HostError::Unavailable("no Nodes".into());
        assert_eq!(judge(Err(hidden.clone()), 20), Finding::Waiting(at(25)));
        assert_eq!(judge(Err(hidden.clone()), 30), Finding::Unseen(hidden));
    }
}
