//! A command whose standard input and standard error are a terminal.

use std::fs::File;
use std::io::{Read as _, Write as _};
use std::process::{Child, Command, Stdio};

use rustix::io::{FdFlags, fcntl_setfd};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

pub struct Terminal {
    child: Child,
    user: File,
}

impl Terminal {
    pub fn run(mut command: Command) -> Self {
        let user = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        // So that a test which fails hangs up on the command.
        fcntl_setfd(&user, FdFlags::CLOEXEC).unwrap();
        grantpt(&user).and_then(|()| unlockpt(&user)).unwrap();
        let name = ptsname(&user, Vec::new()).unwrap().into_string().unwrap();
        let line = File::options().read(true).write(true).open(name).unwrap();
        let child = command.stdin(line.try_clone().unwrap()).stderr(line).stdout(Stdio::null()).spawn().unwrap();
        Self { child, user: user.into() }
    }

    /// What it shows up to its question, or to its end if it asks none.
    pub fn shown(&mut self) -> String {
        let (mut shown, mut byte) = (Vec::new(), [0]);
        while !shown.ends_with(b"[y/N] ") && self.user.read_exact(&mut byte).is_ok() {
            shown.extend(byte);
        }
        String::from_utf8(shown).unwrap()
    }

    /// Types `keys`, and returns the exit code.
    pub fn answer(mut self, keys: &str) -> Option<i32> {
        self.user.write_all(keys.as_bytes()).unwrap();
        self.child.wait().unwrap().code()
    }
}
