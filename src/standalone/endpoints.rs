//! Keeps a state from being pointed at another cloud by accident.

use ibmcloud_provider::cloud::Endpoints;

use super::Fleet;

/// The overrides under the names that an Infrastructure gives them.
pub(super) fn named(endpoints: &Endpoints) -> [(&'static str, Option<&str>); 4] {
    let Endpoints { iam, vpc, resource_manager, global_tagging, .. } = endpoints;
    [("IAM", iam), ("VPC", vpc), ("ResourceManager", resource_manager), ("GlobalTagging", global_tagging)]
        .map(|(service, url)| (service, url.as_deref()))
}

/// Why `fleet` may not be run against `wanted` without the user's word.
///
/// A lost override would send the key to IBM's public endpoint. Another VPC endpoint may not know the fleet's VSIs.
pub(super) fn endpoint_objection(fleet: &Fleet, wanted: &Endpoints) -> Option<String> {
    let pairs = named(fleet.endpoints.as_ref()?).into_iter().zip(named(wanted));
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
