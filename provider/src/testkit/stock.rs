//! Fits a mock cloud to a providerSpec.

use mock_ibmcloud::{Kind, MockCloud, Profile, Resource};

use crate::machine::ProviderSpec;

/// Gives `cloud` every resource and the profile that `spec` refers to, be it by name, id or CRN.
pub fn stock(cloud: &MockCloud, spec: &ProviderSpec) -> mock_ibmcloud::Result<()> {
    stock_profile(cloud, spec);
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
