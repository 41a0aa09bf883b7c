//! The parts of IBM's replies that we read. New fields and values reach every API version, so nothing else is checked.

use std::net::IpAddr;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::Time;
use crate::cloud::{Image, Instance, InstanceStatus, Profile, StatusReason};
use crate::text::printable;

/// Ten times what we ask for. More would let a listing outgrow its bound on memory.
const MAX_PAGE_ITEMS: usize = 1000;

/// Whether `text` can go into a providerID, a status and a URL unchanged.
pub(super) fn is_id(text: &str) -> bool {
    (1..=128).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'/')
}

/// A field that reads as absent if it has an unexpected shape.
#[derive(Debug, Clone, Default)]
pub(super) struct Lenient<T>(pub(super) T);

impl<'de, T: DeserializeOwned + Default> Deserialize<'de> for Lenient<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(serde_json::from_str(<&RawValue>::deserialize(deserializer)?.get()).unwrap_or_default()))
    }
}

/// A string from the cloud, fit to store and to print.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Text(pub(super) String);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(printable(&Lenient::<String>::deserialize(deserializer)?.0, 300)))
    }
}

impl std::ops::Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

pub(super) struct Page<T> {
    pub(super) items: Vec<T>,
    pub(super) unreadable: usize,
    pub(super) total: Option<usize>,
    pub(super) next: Option<String>,
}

impl<T: DeserializeOwned> Page<T> {
    pub(super) fn read(body: &[u8]) -> Option<Self> {
        #[derive(Deserialize)]
        struct Collection<'a> {
            #[serde(borrow, alias = "instances", alias = "vpcs", alias = "subnets", alias = "security_groups")]
            #[serde(alias = "images", alias = "keys", alias = "dedicated_hosts", alias = "placement_groups")]
            #[serde(alias = "profiles", alias = "resources", alias = "load_balancers", alias = "members")]
            items: Vec<&'a RawValue>,
            #[serde(default)]
            total_count: Lenient<Option<usize>>,
            next: Option<Link>,
        }
        #[derive(Deserialize)]
        struct Link {
            href: String,
        }
        let page: Collection<'_> = serde_json::from_slice(body).ok()?;
        if page.items.len() > MAX_PAGE_ITEMS {
            return None;
        }
        let items: Vec<T> = page.items.iter().filter_map(|item| serde_json::from_str(item.get()).ok()).collect();
        let unreadable = page.items.len() - items.len();
        Some(Self { items, unreadable, total: page.total_count.0, next: page.next.map(|link| link.href) })
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Reference {
    pub(super) id: Text,
    pub(super) name: Text,
}

/// Anything that a spec can name. Each kind has only some of these fields.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Resource {
    pub(super) id: Text,
    pub(super) crn: Text,
    pub(super) name: Text,
    pub(super) status: Text,
    pub(super) state: Text,
    pub(super) lifecycle_state: Text,
    pub(super) resource_group: Lenient<Reference>,
    pub(super) zone: Lenient<Reference>,
    pub(super) zones: Lenient<Vec<Reference>>,
    pub(super) available_ipv4_address_count: Lenient<Option<u64>>,
    pub(super) operating_system: Lenient<OperatingSystem>,
    pub(super) minimum_provisioned_size: Lenient<Option<u32>>,
    pub(super) instance_placement_enabled: Lenient<Option<bool>>,
    pub(super) supported_instance_profiles: Lenient<Vec<Reference>>,
    pub(super) provisioning_status: Text,
    pub(super) profile: Lenient<Family>,
    pub(super) subnets: Lenient<Vec<Reference>>,
    pub(super) pools: Lenient<Vec<Resource>>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Family {
    pub(super) family: Text,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct OperatingSystem {
    pub(super) architecture: Text,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct WireProfile {
    pub(super) name: String,
    pub(super) zones: Lenient<Vec<Reference>>,
    vcpu_count: Lenient<Property<u32>>,
    memory: Lenient<Property<u32>>,
    gpu_count: Option<Lenient<Property<u32>>>,
    gpu_manufacturer: Lenient<Property<Text>>,
    vcpu_architecture: Lenient<Property<Text>>,
    availability_class: Lenient<Property<Text>>,
    bandwidth: Lenient<Property<u32>>,
}

/// `fixed` has a value, `enum` and `range` mostly a default, and `dependent` nothing.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Property<T: Default> {
    value: Option<T>,
    default: Option<T>,
    values: Vec<T>,
}

impl<T: Clone + Default> Property<T> {
    fn get(&self) -> Option<T> {
        let only = self.values.first().filter(|_| self.values.len() == 1);
        self.value.as_ref().or(self.default.as_ref()).or(only).cloned()
    }
}

impl WireProfile {
    /// In Mbps.
    pub(super) fn bandwidth(&self) -> Option<u32> {
        self.bandwidth.0.get()
    }

    /// A profile that names no class is left for the cloud to judge.
    pub(super) fn offers(&self, class: &str) -> bool {
        let Property { value, values, .. } = &self.availability_class.0;
        let mut offered = value.iter().chain(values).peekable();
        offered.peek().is_none() || offered.any(|it| &**it == class)
    }

    pub(super) fn capacity(&self) -> Profile {
        let text = |property: &Property<Text>| property.get().map(|text| text.0).filter(|text| !text.is_empty());
        Profile {
            vcpus: self.vcpu_count.0.get(),
            memory_gib: self.memory.0.get(),
            gpus: self.gpu_count.as_ref().map_or(Some(0), |count| count.0.get()),
            gpu_manufacturer: text(&self.gpu_manufacturer.0),
            architecture: text(&self.vcpu_architecture.0),
        }
    }
}

/// An instance that has every field that a decision needs.
#[derive(Deserialize)]
#[serde(try_from = "RawInstance")]
pub(super) struct WireInstance(pub(super) Instance);

#[derive(Deserialize)]
struct RawInstance {
    id: String,
    name: Text,
    status: String,
    created_at: Time,
    vpc: Reference,
    #[serde(default)]
    crn: Text,
    #[serde(default)]
    lifecycle_state: Text,
    #[serde(default)]
    zone: Lenient<Reference>,
    #[serde(default)]
    profile: Lenient<Reference>,
    #[serde(default)]
    image: Lenient<Reference>,
    #[serde(default)]
    status_reasons: Lenient<Vec<Reason>>,
    #[serde(default)]
    lifecycle_reasons: Lenient<Vec<Reason>>,
    #[serde(default)]
    primary_network_interface: Lenient<Option<Interface>>,
    #[serde(default)]
    availability: Lenient<Availability>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Availability {
    class: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reason {
    code: Text,
    message: Text,
}

#[derive(Deserialize)]
struct Interface {
    primary_ip: ReservedIp,
}

#[derive(Deserialize)]
struct ReservedIp {
    address: IpAddr,
}

impl TryFrom<RawInstance> for WireInstance {
    type Error = &'static str;

    fn try_from(raw: RawInstance) -> Result<Self, Self::Error> {
        if !is_id(&raw.id) || raw.name.is_empty() || raw.vpc.id.is_empty() {
            return Err("an instance needs an id, a name and a VPC");
        }
        let reasons = raw.status_reasons.0.into_iter().chain(raw.lifecycle_reasons.0).take(8);
        let mut reasons: Vec<_> =
            reasons.map(|reason| StatusReason { code: reason.code.0, message: reason.message.0 }).collect();
        reasons.dedup();
        let address = raw.primary_network_interface.0.map(|interface| interface.primary_ip.address);
        Ok(Self(Instance {
            id: raw.id,
            name: raw.name.0,
            crn: raw.crn.0,
            vpc_id: raw.vpc.id.0,
            zone: raw.zone.0.name.0,
            profile: raw.profile.0.name.0,
            image: Some(Image { id: raw.image.0.id.0, name: raw.image.0.name.0 }).filter(|image| !image.id.is_empty()),
            created_at: raw.created_at,
            status: InstanceStatus::from(raw.status.as_str()),
            reasons,
            suspended: &*raw.lifecycle_state == "suspended",
            spot: &*raw.availability.0.class == "spot",
            address: address.filter(|address| !address.is_unspecified()),
        }))
    }
}
