//! Why the state cannot be used, in words that say what to do.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use rusqlite::ErrorCode;

use super::VERSION;

/// A failure of the state, with the file's name.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("the state {} {fault}", path.display())]
pub struct StateError {
    pub path: PathBuf,
    pub fault: Fault,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("does not exist; `vsictl reconcile` or `vsictl restore` makes it, and --state names another directory")]
    Absent,
    #[error("is in use by another `vsictl reconcile`{0}, or by a restore; only one loop may run on a state")]
    InUse(String),
    #[error(
        "is damaged ({0}). `vsictl restore BACKUP -f MANIFESTS` replaces it, and also takes a plain copy of a state. \
         With neither, move its directory away and run `vsictl reconcile --adopt` to take the VSIs over again"
    )]
    Damaged(String),
    #[error("is a backup that was copied into place. Give that file to `vsictl restore BACKUP -f MANIFESTS`")]
    Backup,
    #[error("was written by a newer vsictl: its schema version is {0}, and this release reads {VERSION}")]
    Newer(i64),
    #[error("is locked by another program")]
    Locked,
    #[error("cannot be written: its disk is full")]
    Full,
    #[error("cannot be used ({0}): this user may lack the permission, or its disk may be read-only")]
    Denied(String),
    #[error("was removed or replaced while in use")]
    Removed,
    #[error("cannot be used: {0}")]
    Other(String),
}

impl Fault {
    pub(super) fn at(self, path: &Path) -> StateError {
        StateError { path: path.into(), fault: self }
    }
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => Self::Locked,
            Some(ErrorCode::DiskFull) => Self::Full,
            Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen) => Self::Denied(error.to_string()),
            // Our statements are fixed, so one that does not fit the file means that the file is wrong.
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown) | None => {
                Self::Damaged(error.to_string())
            }
            Some(_) => Self::Other(error.to_string()),
        }
    }
}

impl From<serde_json::Error> for Fault {
    fn from(error: serde_json::Error) -> Self {
        Self::Damaged(format!("a stored object cannot be read: {error}"))
    }
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        match error.kind() {
            ErrorKind::StorageFull => Self::Full,
            ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => Self::Denied(error.to_string()),
            _ => Self::Other(error.to_string()),
        }
    }
}
