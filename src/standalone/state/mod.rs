//! The state: one SQLite database that one loop and any number of other commands use at once.

mod backup;
mod deletion;
mod edit;
mod error;
mod history;
mod read;
mod replace;
mod store;
#[cfg(test)]
mod tests;

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::Write as _;
use std::os::unix::fs::{DirBuilderExt as _, MetadataExt as _};
use std::path::{Path, PathBuf};
use std::time::Duration;

use ibmcloud_provider::Time;
use rusqlite::{Connection, OpenFlags, TransactionBehavior};
use url::Url;

pub(crate) use backup::{Backup, back_up};
pub(crate) use deletion::{Deletion, FollowUp, Target};
pub(crate) use edit::Edit;
pub use error::{Fault, StateError};
pub use history::PastEvent;
pub(super) use replace::LockedDir;
pub(super) use store::{Store, StoreEvent};

use super::fleet::Fleet;

const DATABASE: &str = "state.db";
/// A database is built under this name, so that a crash never leaves one that looks damaged.
const DRAFT: &str = "draft.db";
const LOCK: &str = "loop.lock";
/// "vsic", so that another program's database is not taken for a state.
const APPLICATION_ID: i64 = 0x7673_6963;
/// "vsib".
const BACKUP_ID: i64 = 0x7673_6962;
const VERSION: i64 = 1;
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Access {
    Write,
    Read,
    /// Without locks, for a state that nobody has open in a directory that cannot be written. SQLite's readers
    /// coordinate with writers through two files that only exist while it is open, and that they would have to make.
    Snapshot,
}

/// An open state. Its calls block.
#[derive(Debug)]
pub struct State {
    connection: Connection,
    path: PathBuf,
    inode: u64,
    access: Access,
    /// The kernel releases it with the process, so a crash leaves nothing to clean up.
    _lock: Option<File>,
}

impl State {
    /// Opens the state in `dir` for reading alone. [`Fault::Absent`] if there is none.
    pub fn read_only(dir: &Path) -> Result<Self, StateError> {
        match Self::connect(dir, Access::Read, None) {
            Err(StateError { fault: Fault::Denied(_), .. }) => Self::connect(dir, Access::Snapshot, None),
            state => state,
        }
    }

    /// Opens the state in `dir` for a change beside the loop.
    pub(crate) fn open(dir: &Path) -> Result<Self, StateError> {
        Self::connect(dir, Access::Write, None)
    }

    /// Opens the state in `dir` as its one loop, and makes it if there is none.
    pub(crate) fn claim(dir: &Path) -> Result<Self, StateError> {
        let prepare = || {
            DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
            let lock = lock(dir)?;
            if matches!(inode(dir), Err(Fault::Absent)) {
                create(dir)?;
            }
            Ok(lock)
        };
        let lock = prepare().map_err(|fault: Fault| fault.at(&dir.join(DATABASE)))?;
        Self::connect(dir, Access::Write, Some(lock))
    }

    fn connect(dir: &Path, access: Access, lock: Option<File>) -> Result<Self, StateError> {
        let path = dir.join(DATABASE);
        let connect = || {
            let inode = inode(dir)?;
            // Absolute, because SQLite takes a name that begins with `file:` for a URI.
            let absolute = std::path::absolute(&path)?;
            // Without the log, which would be the old state's, and be written into the backup.
            if open_alone(&absolute).is_ok_and(|file| pragma(&file, "application_id") == Ok(BACKUP_ID)) {
                return Err(Fault::Backup);
            }
            let connection = open(&absolute, access)?;
            connection.busy_timeout(BUSY_TIMEOUT)?;
            verify(&connection)?;
            // The intent to create must outlast a power cut, or the VSI could be left without an owner.
            connection.pragma_update(None, "synchronous", "FULL")?;
            Ok(Self { connection, path: path.clone(), inode, access, _lock: lock })
        };
        connect().map_err(|fault: Fault| fault.at(&path))
    }

    /// Whether a loop is running on this state.
    pub(crate) fn has_loop(&self) -> bool {
        let lock = File::open(self.path.with_file_name(LOCK));
        lock.is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// The fleet at one moment.
    pub(crate) fn fleet(&self) -> Result<Fleet, StateError> {
        self.fleet_after(&Fleet::default())
    }

    /// The fleet at one moment. It shares with `earlier` the Machines that have not changed.
    pub(crate) fn fleet_after(&self, earlier: &Fleet) -> Result<Fleet, StateError> {
        self.read(|connection| read::fleet(connection, earlier))
    }

    /// A number that changes when another process has written.
    pub(super) fn foreign_writes(&self) -> Result<i64, StateError> {
        self.read(|connection| Ok(pragma(connection, "data_version")?))
    }

    fn read<T>(&self, work: impl FnOnce(&Connection) -> Result<T, Fault>) -> Result<T, StateError> {
        // A snapshot would never notice a loop that has started since.
        let dir = self.path.parent().filter(|_| self.access == Access::Snapshot);
        let reopened = dir.map(Self::read_only).transpose()?;
        let read = || {
            self.check_in_place()?;
            work(&*reopened.as_ref().unwrap_or(self).connection.unchecked_transaction()?)
        };
        read().map_err(|fault| fault.at(&self.path))
    }

    /// Makes all the changes of `work` or none. They are on disk when it returns.
    pub(crate) fn edit<T>(&mut self, now: Time, work: impl FnOnce(&Edit) -> Result<T, Fault>) -> Result<T, StateError> {
        let edit = || {
            self.check_in_place()?;
            let transaction = self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let value = work(&Edit::new(&transaction, now))?;
            transaction.commit()?;
            Ok(value)
        };
        edit().map_err(|fault: Fault| fault.at(&self.path))
    }

    /// Writes to an unlinked file would succeed, and be lost.
    fn check_in_place(&self) -> Result<(), Fault> {
        if fs::metadata(&self.path).is_ok_and(|file| file.ino() == self.inode) { Ok(()) } else { Err(Fault::Removed) }
    }
}

fn open(path: &Path, access: Access) -> Result<Connection, Fault> {
    let read = OpenFlags::SQLITE_OPEN_READ_ONLY;
    Ok(match access {
        Access::Write => Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?,
        Access::Read => Connection::open_with_flags(path, read)?,
        // `immutable` would ignore the log that a crash has left. In exclusive mode its index is kept in memory.
        Access::Snapshot if has_log(path) => {
            let connection = Connection::open_with_flags_and_vfs(path, read, "unix-none")?;
            connection.pragma_update(None, "locking_mode", "EXCLUSIVE")?;
            connection
        }
        Access::Snapshot => open_alone(path)?,
    })
}

/// Opens a database without locks, and without its log.
fn open_alone(path: &Path) -> Result<Connection, Fault> {
    let uri = Url::from_file_path(path).map_err(|()| Fault::Other("its path cannot be a URI".into()))?;
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    Ok(Connection::open_with_flags(format!("{uri}?immutable=1"), flags)?)
}

fn log_of(database: &Path) -> PathBuf {
    let mut name = database.as_os_str().to_owned();
    name.push("-wal");
    name.into()
}

fn has_log(database: &Path) -> bool {
    fs::metadata(log_of(database)).is_ok_and(|log| log.len() > 0)
}

/// Looks at the file before SQLite does, which would take an empty one for a new database and discard its log.
fn inode(dir: &Path) -> Result<u64, Fault> {
    match fs::metadata(dir.join(DATABASE)) {
        Ok(file) if file.len() == 0 => {
            Err(Fault::Damaged("the file is empty, as after a restore that was cut short".into()))
        }
        Ok(file) => Ok(file.ino()),
        Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(error.into()),
        Err(_) if has_log(&dir.join(DATABASE)) => {
            Err(Fault::Damaged("the file is gone, and its write-ahead log is left".into()))
        }
        Err(_) => Err(Fault::Absent),
    }
}

fn lock(dir: &Path) -> Result<File, Fault> {
    let path = dir.join(LOCK);
    let mut file = File::options().create(true).write(true).truncate(false).open(&path)?;
    // `has_loop` holds the lock for an instant, which must not turn a loop away.
    for _ in 0..10 {
        match file.try_lock() {
            Ok(()) => {
                file.set_len(0)?;
                write!(file, "{}", std::process::id())?;
                return Ok(file);
            }
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(50)),
            Err(TryLockError::Error(error)) => return Err(error.into()),
        }
    }
    let process = fs::read_to_string(&path).ok().and_then(|text| text.parse::<u32>().ok());
    Err(Fault::InUse(process.map(|id| format!(" (process {id})")).unwrap_or_default()))
}

fn create(dir: &Path) -> Result<(), Fault> {
    let draft = std::path::absolute(dir.join(DRAFT))?;
    File::create(&draft)?;
    let connection = Connection::open(&draft)?;
    connection.execute_batch(&format!(
        "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
         PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {VERSION};
         {}
         PRAGMA journal_mode = WAL;",
        include_str!("schema.sql")
    ))?;
    connection.close().map_err(|(_, error)| error)?;
    File::open(&draft)?.sync_all()?;
    fs::rename(&draft, dir.join(DATABASE))?;
    Ok(File::open(dir)?.sync_all()?)
}

fn verify(connection: &Connection) -> Result<(), Fault> {
    match (pragma(connection, "application_id")?, pragma(connection, "user_version")?) {
        (APPLICATION_ID, VERSION) => {}
        (APPLICATION_ID, newer) if newer > VERSION => return Err(Fault::Newer(newer)),
        _ => return Err(Fault::Damaged("it is not a database of vsictl's".into())),
    }
    let finding: String = connection.query_row("PRAGMA integrity_check(1)", [], |row| row.get(0))?;
    if finding == "ok" { Ok(()) } else { Err(Fault::Damaged(finding.replace('\n', " "))) }
}

fn pragma(connection: &Connection, name: &str) -> rusqlite::Result<i64> {
    connection.pragma_query_value(None, name, |row| row.get(0))
}
