//! The `--boot-check` flag.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr};
use std::str::FromStr;

use ibmcloud_provider::lifecycle::Joining;
use url::Url;

/// The value of `--boot-check`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) enum BootCheck {
    /// The guest answers the probe, or its console shows that it booted.
    #[default]
    Auto,
    /// A VSI that has run counts as joined.
    None,
    /// The VSI's address accepts a connection on this port.
    Tcp(u16),
    /// This URL, with `{ip}` and `{name}` filled in, answers with a 2xx status.
    Http(String),
    /// A Node appears in a cluster.
    Nodes,
}

impl BootCheck {
    /// What the engine is to count as joined.
    pub(crate) fn joining(&self) -> Joining {
        match self {
            Self::Auto => Joining::SignOfBoot,
            Self::None => Joining::Unwatched,
            Self::Tcp(_) | Self::Http(_) => Joining::Probe,
            Self::Nodes => Joining::NodeAppears,
        }
    }
}

pub(super) fn fill(template: &str, name: &str, address: IpAddr) -> String {
    let address = if address.is_ipv6() { format!("[{address}]") } else { address.to_string() };
    template.replace("{ip}", &address).replace("{name}", name)
}

impl FromStr for BootCheck {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once(':') {
            None if text == "auto" => Ok(Self::Auto),
            None if text == "none" => Ok(Self::None),
            None if text == "nodes" => Ok(Self::Nodes),
            Some(("tcp", port)) => {
                let port = port.parse().ok().filter(|port| *port != 0);
                port.map(Self::Tcp).ok_or_else(|| "the port must be a number from 1 to 65535".into())
            }
            Some(("http" | "https", _)) => {
                let sample = fill(text, "name", Ipv4Addr::LOCALHOST.into());
                // One URL for all would pass or fail them all, and a failed check deletes a server.
                if sample == text || sample.contains(['{', '}']) {
                    return Err("the URL must contain {ip} or {name}, and no other placeholder".into());
                }
                Url::parse(&sample).map_err(|error| format!("it is not a URL: {error}"))?;
                Ok(Self::Http(text.into()))
            }
            _ => Err("must be auto, tcp:PORT, a URL such as http://{ip}:8080/healthz, nodes or none".into()),
        }
    }
}

/// A URL is shown without its user, password and query, which may be secret.
impl fmt::Display for BootCheck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("auto"),
            Self::None => f.write_str("none"),
            Self::Nodes => f.write_str("nodes"),
            Self::Tcp(port) => write!(f, "tcp:{port}"),
            Self::Http(url) => {
                let url = url.split(['?', '#']).next().unwrap_or(url);
                match (url.split_once("//"), url.rsplit_once('@')) {
                    (Some((scheme, _)), Some((_, rest))) => write!(f, "{scheme}//{rest}"),
                    _ => f.write_str(url),
                }
            }
        }
    }
}
