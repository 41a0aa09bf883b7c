//! Machines and MachineSets as the Machine API stores them, and what this provider reads from and writes on them.

mod api_key;
mod claim;
mod duration;
mod finding;
mod health;
mod lenient;
mod loss;
mod member;
pub mod names;
mod object;
mod outdated;
mod protections;
mod provider_id;
mod record;
mod recovery;
mod restart;
mod restored;
mod settings;
mod spec;
mod state;
mod status;
mod verdict;

pub use api_key::{API_KEY_ENTRIES, ApiKeyError, read_api_key};
pub use claim::Claim;
pub use duration::{DurationError, format_duration, parse_duration};
pub use finding::{Finding, Note};
pub use health::Unhealthy;
pub use lenient::Problem;
pub use loss::Loss;
pub use member::{PoolId, PoolMember};
pub use object::{
    Hook, LifecycleHooks, Machine, MachineKey, MachineSet, MachineSetSpec, MachineSpec, MachineTemplate, Metadata,
    OwnerReference, RawProviderSpec,
};
pub use protections::sets_protection;
pub use provider_id::ProviderId;
pub use record::{
    BootSign, ConsoleNote, Deletion, Location, Record, RecordError, RecordedVsi, Replacement, SignSource,
};
pub(crate) use record::{CreateIntent, Tagging};
pub use restart::{Restart, RestartStage};
pub use settings::{OnExhausted, Recovery, ReplacementMode, Settings};
pub(crate) use spec::rules::is_dns_label;
pub use spec::rules::vsi_name_problem;
pub use spec::{BootVolume, DataVolume, Membership, MetadataService, NetworkInterface, ProviderSpec, SpecReading, Tag};
pub use state::{Invalid, MachineState, TeardownStage};
pub use status::{Address, Condition, MachineStatus, NodeRef, Phase, ProviderCondition, ProviderStatus, ReplaceStage};
pub use verdict::Verdict;
