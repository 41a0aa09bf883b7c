//! What a guest's ports can answer, and what that shows.

use serde::{Deserialize, Serialize};

/// How one port of a guest met the probe.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Answer {
    /// An SSH greeting. RHCOS has no sshd before Ignition has finished.
    Ssh,
    /// A TLS reply, as a kubelet gives.
    Tls,
    /// The network is up, and nothing listens.
    Refused,
    /// Nothing came back. A bare accept is no better, as a sidecar proxy accepts everything.
    #[serde(other)]
    Silent,
}

/// One port and its answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PortAnswer {
    /// The port.
    pub port: u16,
    /// What it did.
    pub answer: Answer,
}

/// What one probe of a guest found, port by port.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Answers(pub Vec<PortAnswer>);

impl Answer {
    /// The answer that the first bytes from a port amount to, if any.
    pub(crate) fn in_reply(bytes: &[u8]) -> Option<Self> {
        const ALERT: u8 = 21;
        const HANDSHAKE: u8 = 22;
        const SERVER_HELLO: u8 = 2;
        match bytes {
            // An echo of our own hello is a handshake too.
            [ALERT, 3, ..] | [HANDSHAKE, 3, _, _, _, SERVER_HELLO, ..] => Some(Self::Tls),
            // RFC 4253 allows other lines before the greeting.
            _ => bytes.split(|byte| *byte == b'\n').any(|line| line.starts_with(b"SSH-")).then_some(Self::Ssh),
        }
    }
}

impl Answers {
    /// Whether any port gave `answer`.
    pub fn has(&self, answer: Answer) -> bool {
        self.0.iter().any(|port| port.answer == answer)
    }

    /// Whether the guest itself spoke.
    pub fn shows_boot(&self) -> bool {
        self.has(Answer::Ssh) || self.has(Answer::Tls)
    }

    /// Whether the way to the guest is open.
    pub fn shows_reach(&self) -> bool {
        self.shows_boot() || self.has(Answer::Refused)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_greeting_or_a_servers_tls_record_is_an_answer() {
        for (bytes, answer) in [
            (&b"SSH-2.0-OpenSSH_8.7\r\n"[..], Some(Answer::Ssh)),
            (b"Authorised users only\r\nSSH-2.0-", Some(Answer::Ssh)),
            (&[22, 3, 3, 0, 90, 2], Some(Answer::Tls)),
            (&[21, 3, 3, 0, 2, 2, 40], Some(Answer::Tls)),
            (&[22, 3, 1, 0, 90, 1], None),
            (b"HTTP/1.1 503 no SSH-server upstream\r\n", None),
            (b"", None),
        ] {
            assert_eq!(Answer::in_reply(bytes), answer, "{bytes:?}");
        }
    }
}
