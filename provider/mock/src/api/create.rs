//! Creating a VSI: the rules that depend on what the account holds.

use std::sync::Arc;

use super::{
    Answer, ApiError, Reply, Request,
    prototype::{Identity, Prototype, check_name, holds_null},
    reply::require,
    wire,
};
use crate::{
    Guest, Kind, Profile, Reason, Resource, Stocked,
    clock::later,
    instance::Build,
    inventory::{Item, uuid},
    state::State,
};

pub(super) fn create(state: &mut State, request: &Request) -> Answer {
    let prototype: Prototype = request.body()?;
    let json = request.json.clone().unwrap_or_default();
    if holds_null(&json) {
        return Err(ApiError::bad("bad_field", "No field may be null."));
    }
    let name = prototype.name.clone().unwrap_or_else(|| format!("vsi-{}", uuid()));
    check_free_name(state, &name)?;
    check_volume_names(state, &prototype)?;
    let build = resolve(state, &prototype, Arc::new(json))?;

    let (mut guest, age) = state.guest_rules.choose(&name, &build);
    if build.placement.as_ref().is_some_and(|target| is_full(state, target)) {
        guest = Guest::Fails(Reason::new("cannot_start_placement_group", "The placement group is full."));
    }
    let mut vsi = state.new_vsi(&name, None, build, guest).ok_or_else(out_of_addresses)?;
    let (now, settings) = (state.now, &state.settings);
    vsi.listed_from = later(now, settings.list_lag);
    // Whatever the timings, the reply shows a pending VSI without an address.
    vsi.timeline.created_at = crate::clock::earlier(now, age);
    let body = wire::instance(&state.base, &mut vsi, now).to_string();
    vsi.timeline.created_at = now;
    vsi.start(later(now, settings.pending), settings, &mut state.shortages);
    vsi.timeline.age(age);
    state.admit(vsi);
    Ok(Reply::Json(201, body))
}

pub(super) fn check_free_name(state: &State, name: &str) -> Result<(), ApiError> {
    check_name(name)?;
    let message = format!("The name '{name}' is already in use.");
    require(state.fleet.named(name).is_none(), "validation_unique_failed", "name", &message)
}

fn check_volume_names(state: &State, prototype: &Prototype) -> Result<(), ApiError> {
    prototype.volume_names().try_for_each(|name| {
        let mut in_use = state.fleet.live.iter().flat_map(|vsi| {
            let data = vsi.build.request["volume_attachments"].as_array().into_iter().flatten();
            data.chain([&vsi.build.request["boot_volume_attachment"]]).map(|attachment| &attachment["volume"]["name"])
        });
        let free = prototype.volume_names().filter(|own| *own == name).count() == 1 && !in_use.any(|used| used == name);
        require(free, "volume_name_duplicate", "volume.name", &format!("The volume name '{name}' is already in use."))
    })
}

fn resolve(state: &mut State, prototype: &Prototype, request: Arc<serde_json::Value>) -> Result<Build, ApiError> {
    let group = match &prototype.resource_group {
        Some(identity) => find(state, Kind::ResourceGroup, identity, "resource_group")?.is.clone(),
        None => {
            let default = Resource::new(Kind::ResourceGroup, "default");
            let stocked = state.inventory.stock(default, &state.settings.account, state.now);
            stocked.map_err(|error| ApiError::new(500, "internal_error", error.to_string()))?
        }
    };
    let zone = &prototype.zone.name;
    let name = prototype.profile.as_ref().map_or("bx2-2x8", |profile| &profile.name);
    let profile = offered_profile(state, name, zone)?;
    prototype.check(profile)?;
    let (subnet, vpc) = network(state, prototype)?;
    for key in &prototype.keys {
        find(state, Kind::Key, key, "keys")?;
    }
    Ok(Build {
        zone: zone.clone(),
        image: Some(image(state, prototype, profile)?),
        placement: prototype
            .placement_target
            .as_ref()
            .map(|to| placement(state, prototype, profile, to))
            .transpose()?,
        profile: profile.clone(),
        volume_bandwidth: prototype.total_volume_bandwidth.unwrap_or(profile.usual_volume_bandwidth()),
        group,
        vpc,
        subnet,
        request,
    })
}

pub(super) fn offered_profile<'a>(state: &'a State, name: &str, zone: &str) -> Result<&'a Profile, ApiError> {
    let profile = state.profile(name).map_err(|_| ApiError::not_found("instance profile", name).at("profile"))?;
    require(profile.is_offered_in(zone), "bad_field", "profile", "The profile is not offered in this zone.")?;
    Ok(profile)
}

/// The subnet and its VPC.
fn network(state: &State, prototype: &Prototype) -> Result<(Stocked, Stocked), ApiError> {
    let (field, interface) = ("primary_network_interface.subnet", prototype.interface()?);
    let subnet = find(state, Kind::Subnet, &interface.subnet, field)?;
    let vpc = subnet.vpc.as_ref().and_then(|vpc| state.inventory.get(Kind::Vpc, &vpc.id));
    let vpc = &vpc.ok_or_else(|| ApiError::not_found("VPC of the subnet", &subnet.is.id).at("vpc"))?.is;
    if let Some(named) = &prototype.vpc {
        require(find(state, Kind::Vpc, named, "vpc")?.is == *vpc, "bad_field", "vpc", "The subnet is in another VPC.")?;
    }
    require(subnet.zone() == prototype.zone.name, "zone_inconsistency", "zone", "The subnet is in another zone.")?;
    usable(subnet, subnet.status() == "available", field)?;
    for identity in &interface.security_groups {
        let field = "primary_network_interface.security_groups";
        let fits = find(state, Kind::SecurityGroup, identity, field)?.vpc.as_ref() == Some(vpc);
        require(fits, "security_group_not_in_vpc", field, "The security group is in another VPC.")?;
    }
    if wire::free_addresses(state, subnet) == 0 {
        return Err(out_of_addresses());
    }
    Ok((subnet.is.clone(), vpc.clone()))
}

fn out_of_addresses() -> ApiError {
    ApiError::bad("subnet_out_of_ip_addresses", "The subnet has no free address.")
}

fn image(state: &State, prototype: &Prototype, profile: &Profile) -> Result<Stocked, ApiError> {
    let image = find(state, Kind::Image, &prototype.image, "image")?;
    let is_usable = match image.status() {
        "partially_available" => image.zone() == prototype.zone.name,
        status => matches!(status, "available" | "deprecated"),
    };
    usable(image, is_usable, "image")?;
    let fits = image.spec.architecture.as_ref().is_none_or(|own| *own == profile.architecture);
    require(fits, "bad_field", "image", "The image and the profile have different architectures.")?;
    Ok(image.is.clone())
}

fn placement(state: &State, prototype: &Prototype, profile: &Profile, to: &Identity) -> Result<Stocked, ApiError> {
    let field = "placement_target";
    if let Ok(group) = find(state, Kind::PlacementGroup, to, field) {
        usable(group, group.status() == "stable", field)?;
        return Ok(group.is.clone());
    }
    let host = find(state, Kind::DedicatedHost, to, field)?;
    require(host.zone() == prototype.zone.name, "zone_inconsistency", field, "The host is in another zone.")?;
    let fits = wire::fits_host(profile, host.spec.family.as_deref());
    require(fits, "bad_field", field, "A dedicated host needs a profile of its family with at least 2 vCPUs.")?;
    require(!prototype.is_spot(), "bad_field", field, "A spot instance cannot be on a dedicated host.")?;
    usable(host, host.status() == "available", field)?;
    Ok(host.is.clone())
}

fn is_full(state: &State, target: &Stocked) -> bool {
    state.inventory.get(Kind::PlacementGroup, &target.id).is_some_and(|group| {
        let room = if group.spec.strategy.as_deref() == Some("power_spread") { 4 } else { 12 };
        let members = state.fleet.live.iter().filter(|vsi| vsi.build.placement.as_ref() == Some(target));
        members.filter(|vsi| vsi.timeline.phase(state.now).status != "failed").count() >= room
    })
}

fn usable(item: &Item, is_usable: bool, field: &'static str) -> Result<(), ApiError> {
    let message = || format!("'{}' is {}.", item.is.name, item.status());
    if is_usable { Ok(()) } else { Err(ApiError::new(409, "invalid_state", message()).at(field)) }
}

fn find<'a>(state: &'a State, kind: Kind, identity: &Identity, field: &'static str) -> Result<&'a Item, ApiError> {
    let by_id = kind != Kind::ResourceGroup || matches!(identity, Identity::Id(_));
    require(by_id, "bad_field", field, "A resource group goes by its id.")?;
    let found = state.inventory.list(kind).map(|(_, item)| item).find(|item| match identity {
        Identity::Id(id) => item.is.id == *id,
        Identity::Crn(crn) => item.is.crn == *crn,
        Identity::Href(href) => wire::href(&state.base, &item.is) == *href,
        Identity::Fingerprint(print) => kind == Kind::Key && wire::fingerprint(&item.is) == *print,
    });
    let (Identity::Id(given) | Identity::Crn(given) | Identity::Href(given) | Identity::Fingerprint(given)) = identity;
    found.ok_or_else(|| ApiError::not_found(kind.resource_type(), given).at(field))
}
