//! Go's rules for the proxy variables. Neither reqwest nor kube reads `NO_PROXY` as the Go provider does.

use std::net::IpAddr;

use ipnet::IpNet;
use url::{Host, Url};

use super::{CloudError, ErrorKind};

/// The proxy that `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY` choose for `server`, read as Go reads them.
pub fn proxy_from_environment(server: &Url) -> Result<Option<Url>, CloudError> {
    choose(server, |name| std::env::var(name).ok())
}

fn choose(server: &Url, variable: impl Fn(&str) -> Option<String>) -> Result<Option<Url>, CloudError> {
    let read = |name: &str| [name, &name.to_lowercase()].into_iter().filter_map(&variable).find(|v| !v.is_empty());
    let name = if server.scheme() == "http" { "HTTP_PROXY" } else { "HTTPS_PROXY" };
    let host = server.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let port = server.port_or_known_default().unwrap_or_default();
    let exemptions = read("NO_PROXY").unwrap_or_default().to_lowercase();
    let direct = is_loopback(server) || exemptions.split(',').any(|entry| exempts(entry.trim(), host, port));
    let Some(proxy) = read(name).filter(|_| !direct) else { return Ok(None) };
    let proxy = if proxy.contains("://") { proxy } else { format!("http://{proxy}") };
    // The value may hold a password, so the error does not repeat it.
    proxy.parse().map(Some).map_err(|_| CloudError::new(ErrorKind::NeedsPerson, format!("{name} is not a URL")))
}

pub(super) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        None => false,
    }
}

fn exempts(entry: &str, host: &str, port: u16) -> bool {
    let address = host.parse::<IpAddr>().ok();
    if let Ok(network) = entry.parse::<IpNet>() {
        return address.is_some_and(|address| network.contains(&address));
    }
    let (name, only_port) = match entry.rsplit_once(':') {
        Some((name, port)) if entry.parse::<IpAddr>().is_err() => (name.trim_matches(['[', ']']), Some(port)),
        _ => (entry, None),
    };
    let same_host = match (address, name.strip_prefix("*.").or(name.strip_prefix('.'))) {
        (Some(address), _) => name.parse() == Ok(address),
        (None, Some(domain)) => host.ends_with(&format!(".{domain}")),
        (None, None) => !name.is_empty() && (host == name || host.ends_with(&format!(".{name}"))),
    };
    entry == "*" || (same_host && only_port.is_none_or(|only| only.parse() == Ok(port)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proxy(server: &str, variables: &[(&str, &str)]) -> Option<String> {
        let read = |name: &str| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string());
        choose(&server.parse().unwrap(), read).unwrap().map(String::from)
    }

    #[test]
    fn no_proxy_is_read_as_go_reads_it() {
        for (server, no_proxy, direct) in [
            ("https://172.30.0.1", ".cluster.local,172.30.0.0/16", true),
            ("https://172.31.0.1", ".cluster.local,172.30.0.0/16", false),
            ("https://172.30.0.1", "a.example, ,*,", true),
            ("https://172.30.0.1", ".0.1", false),
            ("https://172.30.0.1", "172.30.0.1:443", true),
            ("https://[fd02::1]", "fd02::/112", true),
            ("https://[fd02::1]", "fd02:0::1", true),
            ("https://[fd02::1]:6443", "[fd02::1]:6443", true),
            ("https://API.c.example:6443", "c.Example", true),
            ("https://api.c.example:6443", "*.example", true),
            ("https://api.c.example:6443", "api.c.example:443", false),
            ("https://c.example", ".c.example", false),
            ("https://abc.example", "c.example,", false),
            ("https://127.0.0.2:6443", "", true),
            ("https://[::1]:6443", "", true),
            ("https://localhost", "", true),
        ] {
            let chosen = proxy(server, &[("HTTPS_PROXY", "http://proxy.example"), ("NO_PROXY", no_proxy)]);
            assert_eq!(chosen.is_none(), direct, "{server} with NO_PROXY={no_proxy}");
        }
    }

    #[test]
    fn a_proxy_that_cannot_be_read_is_neither_bypassed_nor_quoted() {
        let read = |name: &str| (name == "HTTPS_PROXY").then(|| "http://me:hunter2@proxy.example:port".to_owned());
        assert_eq!(
            choose(&"https://api.example".parse().unwrap(), read).unwrap_err().message,
            "HTTPS_PROXY is not a URL"
        );
    }

    #[test]
    fn the_scheme_picks_the_variable() {
        let variables = [("HTTPS_PROXY", ""), ("https_proxy", "secure.example:3128")];
        assert_eq!(proxy("https://api.example", &variables).as_deref(), Some("http://secure.example:3128/"));
        assert_eq!(proxy("http://api.example", &variables), None);
    }
}
