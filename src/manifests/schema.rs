//! The fields that each kind may have.

/// What a value must be.
pub(super) enum Shape {
    Text,
    Time,
    Replicas,
    /// One of these words, or empty.
    OneOf(&'static [&'static str]),
    /// Taken as it is.
    Any,
    /// Allowed, and of no use to us.
    Dropped,
    /// Left to `ProviderSpec::read`.
    ProviderSpec,
    TextMap,
    List(&'static Shape),
    Object(Fields),
    /// An object of which we know only some fields.
    Part(Fields),
}

pub(super) type Fields = &'static [(&'static str, Shape)];

use Shape::{Any, Dropped, List, Object, OneOf, Part, ProviderSpec, Replicas, Text, TextMap, Time};

const OWNER: Shape = Object(&[
    ("apiVersion", Text),
    ("kind", Text),
    ("name", Text),
    ("uid", Text),
    ("controller", Any),
    ("blockOwnerDeletion", Any),
]);

const METADATA: Shape = Object(&[
    ("name", Text),
    ("namespace", Text),
    ("labels", TextMap),
    ("annotations", TextMap),
    ("uid", Text),
    ("resourceVersion", Text),
    ("creationTimestamp", Time),
    ("deletionTimestamp", Time),
    ("finalizers", List(&Text)),
    ("ownerReferences", List(&OWNER)),
    ("generateName", Text),
    ("generation", Dropped),
    ("deletionGracePeriodSeconds", Dropped),
    ("managedFields", Dropped),
    ("selfLink", Dropped),
]);

const HOOKS: Shape = List(&Object(&[("name", Text), ("owner", Text)]));

const MACHINE_SPEC: Shape = Object(&[
    ("metadata", METADATA),
    ("providerSpec", Object(&[("value", ProviderSpec)])),
    ("providerID", Text),
    ("lifecycleHooks", Object(&[("preDrain", HOOKS), ("preTerminate", HOOKS)])),
    ("taints", List(&Object(&[("key", Text), ("value", Text), ("effect", Text), ("timeAdded", Time)]))),
    ("authoritativeAPI", Text),
]);

pub(super) const MACHINE: Shape =
    Object(&[("apiVersion", Text), ("kind", Text), ("metadata", METADATA), ("spec", MACHINE_SPEC), ("status", Any)]);

const SET_SPEC: Shape = Object(&[
    ("replicas", Replicas),
    ("selector", Object(&[("matchLabels", TextMap), ("matchExpressions", Any)])),
    ("template", Object(&[("metadata", METADATA), ("spec", MACHINE_SPEC)])),
    ("deletePolicy", OneOf(&["Random", "Newest", "Oldest"])),
    ("minReadySeconds", Any),
    ("authoritativeAPI", Text),
]);

pub(super) const MACHINE_SET: Shape =
    Object(&[("apiVersion", Text), ("kind", Text), ("metadata", METADATA), ("spec", SET_SPEC), ("status", Dropped)]);

/// A Secret's values never pass through here, so that no diagnostic can quote them.
pub(super) const SECRET: Shape = Part(&[("data", Dropped), ("stringData", Dropped)]);

const SERVICE_ENDPOINTS: Shape = List(&Object(&[("name", Text), ("url", Text)]));
const PLATFORM: Shape = Part(&[("ibmcloud", Part(&[("serviceEndpoints", SERVICE_ENDPOINTS)]))]);

pub(super) const INFRASTRUCTURE: Shape = Object(&[
    ("apiVersion", Text),
    ("kind", Text),
    ("metadata", Dropped),
    ("status", Part(&[("platformStatus", PLATFORM), ("platform", Dropped)])),
    ("spec", Part(&[("platformSpec", PLATFORM)])),
]);
