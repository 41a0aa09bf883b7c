//! Fits a mock cloud to manifests, and manifests to a mock cloud.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use ibmcloud_provider::machine::ProviderSpec;
use ibmcloud_provider::machine::names::secret_key::{API_KEY, USER_DATA};
use mock_ibmcloud::{Info, Kind, MockCloud, Profile, Resource};
use secrecy::ExposeSecret as _;
use serde_json::{Value, json};

use crate::manifests::Manifests;

/// Marks a file as ours to overwrite.
const HEADER: &str = "# Written by vsictl mock-cloud, which overwrites it.\n";

/// A pointer config like a cluster's, so that a stuck machine counts as replaceable.
const IGNITION_STUB: &str = r#"{"ignition":{"version":"3.2.0","config":{"merge":[{"source":"https://api-int.mock.invalid:22623/config/worker"}]}}}"#;

/// Gives `cloud` every resource and profile that the manifests name, and lets it accept the API keys that they hold.
pub fn stock(cloud: &MockCloud, manifests: &Manifests) -> mock_ibmcloud::Result<()> {
    for declared in &manifests.declared {
        let spec = &declared.spec;
        stock_resources(cloud, spec)?;
        stock_profile(cloud, spec);
        if let Ok(key) = manifests.api_key(&declared.key.namespace, spec.credentials_secret.as_deref(), None) {
            cloud.add_api_key(key.value.expose_secret());
        }
    }
    Ok(())
}

fn stock_resources(cloud: &MockCloud, spec: &ProviderSpec) -> mock_ibmcloud::Result<()> {
    let add = |kind: Kind, reference: &str, place: &dyn Fn(Resource) -> Resource| {
        let resource = match id_of(reference) {
            Some(id) if reference.starts_with("crn:") => Resource::new(kind, id).id(id).crn(reference),
            Some(id) if cloud.resource(kind, id).is_ok() => return Ok(()),
            Some(id) => Resource::new(kind, id).id(id),
            None => Resource::new(kind, reference),
        };
        cloud.stock(place(resource)).map(drop)
    };
    // What is known only by its id has that as its name too.
    let [group, network_group, vpc] =
        [&spec.resource_group, spec.network_group(), &spec.vpc].map(|reference| id_of(reference).unwrap_or(reference));
    let interface = &spec.primary_network_interface;

    add(Kind::ResourceGroup, &spec.resource_group, &|it| it)?;
    add(Kind::ResourceGroup, spec.network_group(), &|it| it)?;
    add(Kind::Vpc, &spec.vpc, &|it| it.in_group(network_group))?;
    add(Kind::Subnet, &interface.subnet, &|it| it.in_group(network_group).in_vpc(vpc).in_zone(&spec.zone))?;
    add(Kind::Image, &spec.image, &|it| it.in_group(group))?;
    for name in &interface.security_groups {
        add(Kind::SecurityGroup, name, &|it| it.in_group(group).in_vpc(vpc))?;
    }
    for name in &spec.ssh_keys {
        add(Kind::Key, name, &|it| it.in_group(group))?;
    }
    if let Some(name) = &spec.dedicated_host {
        add(Kind::DedicatedHost, name, &|it| it.in_group(group).in_zone(&spec.zone))?;
    }
    spec.placement_group.iter().try_for_each(|name| add(Kind::PlacementGroup, name, &|it| it.in_group(group)))
}

/// The id in a CRN, or the reference itself if it has the form of one: 32 hex digits, or a prefix and a UUID.
fn id_of(reference: &str) -> Option<&str> {
    let is_hex = |part: &str, digits: usize| part.len() == digits && part.chars().all(|c| c.is_ascii_hexdigit());
    let uuid_parts = reference.rsplit(['-', '_']).zip([12, 4, 4, 4, 8]).filter(|(part, digits)| is_hex(part, *digits));
    let is_id = reference.starts_with("crn:") || is_hex(reference, 32) || uuid_parts.count() == 5;
    reference.rsplit(':').next().filter(|_| is_id)
}

/// A profile that the mock does not know gets the size in its name, and offers whatever is asked of it.
fn stock_profile(cloud: &MockCloud, spec: &ProviderSpec) {
    if cloud.profiles().iter().all(|profile| profile.name != spec.profile) {
        let mut sizes = spec.profile.rsplit('-').next().unwrap_or_default().split('x').map(str::parse::<u32>);
        let mut size = |default| sizes.next().and_then(Result::ok).unwrap_or(default);
        let mut profile = Profile::new(&spec.profile, size(4), size(16));
        profile.secure_boot = true;
        profile.confidential_compute_modes = vec!["sgx".into(), "tdx".into()];
        cloud.add_profile(profile);
    }
}

/// An Infrastructure that overrides all four endpoints with the mock's.
pub fn infrastructure(info: &Info) -> Value {
    let endpoints = json!(info.endpoints);
    let overrides = endpoints.as_object().into_iter().flatten().map(|(name, url)| json!({"name": name, "url": url}));
    json!({
        "apiVersion": "config.openshift.io/v1",
        "kind": "Infrastructure",
        "metadata": {"name": "cluster"},
        "status": {"platformStatus": {"type": "IBMCloud", "ibmcloud": {"serviceEndpoints": Value::from_iter(overrides)}}},
    })
}

/// A stand-in for each Secret that the manifests name, and for whose namespace and name `is_lacking` holds.
pub(crate) fn stand_in_secrets(
    info: &Info,
    manifests: &Manifests,
    is_lacking: impl Fn(&str, &str) -> bool,
) -> Vec<Value> {
    let mut secrets: BTreeMap<_, BTreeMap<_, _>> = BTreeMap::new();
    for declared in &manifests.declared {
        let (namespace, spec) = (&declared.key.namespace, &declared.spec);
        for (name, key, value) in
            [(&spec.credentials_secret, API_KEY, &*info.api_key), (&spec.user_data_secret, USER_DATA, IGNITION_STUB)]
        {
            if let Some(name) = name.as_ref().filter(|name| is_lacking(namespace, name)) {
                secrets.entry((namespace, name)).or_default().insert(key, value);
            }
        }
    }
    let secret = |((namespace, name), values)| {
        let metadata = json!({"name": name, "namespace": namespace});
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": values})
    };
    secrets.into_iter().map(secret).collect()
}

/// Writes the endpoints and the missing Secrets to a file for `-f`.
pub(crate) fn write_manifest(path: &Path, info: &Info, manifests: &Manifests) -> anyhow::Result<()> {
    match fs::metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        found => anyhow::ensure!(
            found?.is_file() && fs::read(path).map(|old| old.is_empty() || old.starts_with(HEADER.as_bytes()))?,
            "it exists, and was not written by vsictl mock-cloud"
        ),
    }
    // The last run's file may be in a directory that was just read.
    let is_target = |file: &str| fs::canonicalize(path).is_ok_and(|path| fs::canonicalize(file).ok() == Some(path));
    let is_lacking =
        |namespace: &str, name: &str| manifests.secret_origin(namespace, name).is_none_or(|at| is_target(&at.file));
    let mut documents = vec![infrastructure(info)];
    documents.extend(stand_in_secrets(info, manifests, is_lacking));
    let documents = documents.iter().map(serde_saphyr::to_string).collect::<Result<Vec<_>, _>>()?;

    // A running loop must never see half of it.
    let draft = path.with_added_extension(format!("{}.tmp", std::process::id()));
    fs::write(&draft, format!("{HEADER}{}", documents.join("---\n")))?;
    Ok(fs::rename(&draft, path)?)
}
