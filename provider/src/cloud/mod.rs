//! IBM Cloud, as the rest of the provider sees it, and the client that reaches the real one.

mod api;
mod endpoints;
mod error;
mod ibm;
mod model;
mod pool;
mod proxy;

pub use api::{Access, Cloud, Connector, Console, NewInstance};
pub use endpoints::Endpoints;
pub use error::{CloudError, ErrorKind};
pub use ibm::IbmCloud;
pub use model::{Image, Instance, InstanceStatus, Profile, StatusReason};
pub use pool::{Member, MemberStatus, Pool, PoolState};
pub use proxy::proxy_from_environment;
