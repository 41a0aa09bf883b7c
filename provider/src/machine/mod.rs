//! Machines and MachineSets as the Machine API stores them, and what this provider reads from and writes on them.

mod api_key;
mod duration;
mod lenient;
pub mod names;
mod object;
mod protections;
mod provider_id;
mod record;
mod settings;
mod spec;
mod spec_rules;
mod status;
mod verdict;

pub use api_key::{API_KEY_ENTRIES, ApiKeyError, read_api_key};
pub use duration::{DurationError, format_duration, parse_duration};
pub use lenient::Problem;
pub use object::{
    Hook, LifecycleHooks, Machine, MachineKey, MachineSet, MachineSetSpec, MachineSpec, MachineTemplate, Metadata,
    OwnerReference, RawProviderSpec,
};
pub use protections::sets_protection;
pub use provider_id::ProviderId;
pub use record::{BootSign, ConsoleNote, Deletion, Record, RecordError, RecordedVsi, Replacement};
pub(crate) use record::{Intent, Location, Tagging};
pub use settings::{OnExhausted, ReplacementMode, Settings};
pub use spec::{BootVolume, DataVolume, MetadataService, NetworkInterface, ProviderSpec, SpecReading, Tag};
pub(crate) use spec_rules::is_dns_label;
pub use spec_rules::vsi_name_problem;
pub use status::{Address, Condition, MachineStatus, NodeRef, Phase, ProviderCondition, ProviderStatus};
pub use verdict::Verdict;
