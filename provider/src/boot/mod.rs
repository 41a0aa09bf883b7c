//! What a guest shows of its boot, and what its user data will make it do. Nothing here does I/O.

pub(crate) mod console;
pub(crate) mod evidence;
mod probe;
mod user_data;

pub(crate) use console::hide_user_data;
pub use console::{Cause, ConsoleLog, Diagnosis, Stage};
pub use probe::{Answer, Answers, PortAnswer};
pub use user_data::{Finding as UserDataFinding, UserData};
