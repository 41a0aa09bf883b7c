//! The keys and types of Ignition's spec 3, and the minor version that brought each.

use Shape::{Flag, List, Number, Object, Text};

pub(super) enum Shape {
    Text,
    Flag,
    Number,
    List(&'static Shape),
    Object(&'static [Field]),
}

pub(super) struct Field {
    pub name: &'static str,
    pub since: u32,
    /// `None` for a key that Ignition does not read, but that the checks need to see.
    pub shape: Option<&'static Shape>,
}

const fn field(name: &'static str, shape: &'static Shape) -> Field {
    since(0, name, shape)
}

const fn since(since: u32, name: &'static str, shape: &'static Shape) -> Field {
    Field { name, since, shape: Some(shape) }
}

const fn unread(name: &'static str) -> Field {
    Field { name, since: 0, shape: None }
}

/// What Ignition reads first, to choose a spec.
pub(super) const VERSION_ONLY: Shape = Object(&[field("ignition", &Object(&[field("version", &Text)]))]);

pub(super) const CONFIG: Shape = Object(&[
    field("ignition", &IGNITION),
    since(3, "kernelArguments", &KERNEL_ARGUMENTS),
    field("passwd", &PASSWD),
    field("storage", &STORAGE),
    field("systemd", &SYSTEMD),
]);

const TEXTS: Shape = List(&Text);

const IGNITION: Shape = Object(&[
    field("version", &Text),
    field("config", &REFERENCES),
    since(1, "proxy", &PROXY),
    field("security", &SECURITY),
    field("timeouts", &TIMEOUTS),
]);
const REFERENCES: Shape = Object(&[field("merge", &List(&REFERENCE)), field("replace", &REFERENCE), unread("append")]);
const PROXY: Shape = Object(&[field("httpProxy", &Text), field("httpsProxy", &Text), field("noProxy", &TEXTS)]);
const SECURITY: Shape = Object(&[field("tls", &TLS)]);
const TLS: Shape = Object(&[field("certificateAuthorities", &List(&REFERENCE))]);
const TIMEOUTS: Shape = Object(&[field("httpResponseHeaders", &Number), field("httpTotal", &Number)]);

const REFERENCE: Shape = Object(&[
    field("source", &Text),
    field("verification", &VERIFICATION),
    since(1, "compression", &Text),
    since(1, "httpHeaders", &List(&HEADER)),
]);
const CONTENTS: Shape = Object(&[
    field("source", &Text),
    field("verification", &VERIFICATION),
    field("compression", &Text),
    since(1, "httpHeaders", &List(&HEADER)),
]);
const VERIFICATION: Shape = Object(&[field("hash", &Text)]);
const HEADER: Shape = Object(&[field("name", &Text), field("value", &Text)]);

const KERNEL_ARGUMENTS: Shape = Object(&[field("shouldExist", &TEXTS), field("shouldNotExist", &TEXTS)]);

const PASSWD: Shape = Object(&[field("users", &List(&USER)), field("groups", &List(&GROUP))]);
const USER: Shape = Object(&[
    field("name", &Text),
    field("gecos", &Text),
    field("groups", &TEXTS),
    field("homeDir", &Text),
    field("noCreateHome", &Flag),
    field("noLogInit", &Flag),
    field("noUserGroup", &Flag),
    field("passwordHash", &Text),
    field("primaryGroup", &Text),
    field("shell", &Text),
    since(2, "shouldExist", &Flag),
    field("sshAuthorizedKeys", &TEXTS),
    field("system", &Flag),
    field("uid", &Number),
]);
const GROUP: Shape = Object(&[
    field("name", &Text),
    field("gid", &Number),
    field("passwordHash", &Text),
    since(2, "shouldExist", &Flag),
    field("system", &Flag),
]);

const STORAGE: Shape = Object(&[
    field("directories", &List(&DIRECTORY)),
    field("disks", &List(&DISK)),
    field("files", &List(&FILE)),
    field("filesystems", &List(&FILESYSTEM)),
    field("links", &List(&LINK)),
    since(2, "luks", &List(&LUKS)),
    field("raid", &List(&RAID)),
]);
const OWNER: Shape = Object(&[field("id", &Number), field("name", &Text)]);
const DIRECTORY: Shape = Object(&[
    field("path", &Text),
    field("overwrite", &Flag),
    field("user", &OWNER),
    field("group", &OWNER),
    field("mode", &Number),
]);
const FILE: Shape = Object(&[
    field("path", &Text),
    field("overwrite", &Flag),
    field("user", &OWNER),
    field("group", &OWNER),
    field("mode", &Number),
    field("contents", &CONTENTS),
    field("append", &List(&CONTENTS)),
]);
const LINK: Shape = Object(&[
    field("path", &Text),
    field("overwrite", &Flag),
    field("user", &OWNER),
    field("group", &OWNER),
    field("hard", &Flag),
    field("target", &Text),
]);
const DISK: Shape =
    Object(&[field("device", &Text), field("partitions", &List(&PARTITION)), field("wipeTable", &Flag)]);
const PARTITION: Shape = Object(&[
    field("guid", &Text),
    field("label", &Text),
    field("number", &Number),
    since(2, "resize", &Flag),
    field("shouldExist", &Flag),
    field("sizeMiB", &Number),
    field("startMiB", &Number),
    field("typeGuid", &Text),
    field("wipePartitionEntry", &Flag),
]);
const FILESYSTEM: Shape = Object(&[
    field("device", &Text),
    field("format", &Text),
    field("label", &Text),
    since(1, "mountOptions", &TEXTS),
    field("options", &TEXTS),
    field("path", &Text),
    field("uuid", &Text),
    field("wipeFilesystem", &Flag),
]);
const RAID: Shape = Object(&[
    field("name", &Text),
    field("devices", &TEXTS),
    field("level", &Text),
    field("options", &TEXTS),
    field("spares", &Number),
]);
const LUKS: Shape = Object(&[
    field("name", &Text),
    since(5, "cex", &CEX),
    field("clevis", &CLEVIS),
    field("device", &Text),
    since(4, "discard", &Flag),
    field("keyFile", &CONTENTS),
    field("label", &Text),
    since(4, "openOptions", &TEXTS),
    field("options", &TEXTS),
    field("uuid", &Text),
    field("wipeVolume", &Flag),
]);
const CEX: Shape = Object(&[field("enabled", &Flag)]);
const CLEVIS: Shape =
    Object(&[field("custom", &PIN), field("tang", &List(&TANG)), field("threshold", &Number), field("tpm2", &Flag)]);
const PIN: Shape = Object(&[field("config", &Text), field("needsNetwork", &Flag), field("pin", &Text)]);
const TANG: Shape = Object(&[field("url", &Text), field("thumbprint", &Text), since(4, "advertisement", &Text)]);

const SYSTEMD: Shape = Object(&[field("units", &List(&UNIT))]);
const UNIT: Shape = Object(&[
    field("name", &Text),
    field("contents", &Text),
    field("dropins", &List(&DROPIN)),
    field("enabled", &Flag),
    field("mask", &Flag),
]);
const DROPIN: Shape = Object(&[field("name", &Text), field("contents", &Text)]);
