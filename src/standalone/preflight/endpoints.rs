//! Keeps a state from being pointed at another cloud or cluster by accident.

use ibmcloud_provider::cloud::Endpoints;

use crate::cluster::Nodes;
use crate::standalone::fleet::{Fleet, named_endpoints};

/// Why `fleet` may not be run against `wanted` without `--accept-endpoints`.
///
/// A lost override would send the key to IBM's public endpoint. Another VPC endpoint may not know the fleet's VSIs.
pub(crate) fn endpoint_mismatch(fleet: &Fleet, wanted: &Endpoints) -> Option<String> {
    let pairs = named_endpoints(fleet.endpoints.as_ref()?).into_iter().zip(named_endpoints(wanted));
    let shown = |url: Option<&str>| url.map_or("IBM's public endpoint", |url| url.trim_end_matches('/')).to_owned();
    let changes: Vec<String> = pairs
        .filter(|((service, _), (_, new))| new.is_none() || (*service == "VPC" && !fleet.machines.is_empty()))
        .filter(|((_, old), (_, new))| shown(*old) != shown(*new))
        .map(|((service, old), (_, new))| format!("{service}: {} before, {} now", shown(old), shown(new)))
        .collect();
    (!changes.is_empty()).then(|| {
        format!(
            "the manifests give other endpoints than this state was run against:\n{}\n\
             Restore the Infrastructure manifest, or start with --accept-endpoints if these reach the same cloud.",
            changes.join("\n")
        )
    })
}

/// Why `fleet` may not be run with the cluster of `nodes`, or with none, without `--accept-endpoints`.
///
/// In another cluster every Node is absent, so live nodes would go undrained and healthy guests would look stuck.
pub(crate) fn cluster_mismatch(fleet: &Fleet, nodes: Option<&Nodes>, is_accepted: bool) -> Option<String> {
    let wanted = nodes.map(Nodes::server);
    let is_free = is_accepted || fleet.machines.is_empty();
    let bound = fleet.cluster.as_deref().filter(|bound| Some(*bound) != wanted && !is_free)?;
    let now = wanted.map_or("no --kubeconfig is given".into(), |server| format!("the kubeconfig now names {server}"));
    Some(format!(
        "this state's Nodes are in the cluster at {bound}, and {now}. \
         Give the right --kubeconfig and --context, or start with --accept-endpoints if that is meant."
    ))
}
