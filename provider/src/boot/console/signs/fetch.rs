//! Go's errors for an HTTP request, as Ignition prints them.

use crate::boot::Cause;
use crate::boot::console::line::has;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(in crate::boot::console) enum FetchError {
    /// With no resolver configured, Go asks the loopback address.
    NoResolver,
    /// A status that a proxy gives for a server that it cannot reach, and a load balancer too.
    Gateway,
    /// It may be this VSI's own.
    Own(Cause),
    /// It would meet any VSI.
    Lasting(Cause),
}

/// What `error` says. None if it was cut short, or is unknown.
pub(super) fn error(error: &str) -> Option<FetchError> {
    use FetchError::{Lasting, NoResolver, Own};
    // A URL may hold any word.
    let reason = error.split_once("://").map_or(Some(error), |(_, rest)| Some(rest.split_once(' ')?.1))?;
    let says = |marks: &[&str]| has(reason, marks);
    let silent = says(&["i/o timeout", "timed out", "handshake timeout", "timeout awaiting", "deadline exceeded"]);
    let no_route = says(&["no route to host", "host is down"]);
    Some(if says(&[" on [::1]:53", " on 127.0.0.1:53"]) && !says(&["no such host"]) {
        NoResolver
    } else if says(&["network is unreachable", "network is down", "cannot assign requested address"]) {
        Own(Cause::NoNetwork)
    } else if says(&["proxyconnect", "socks connect"]) {
        let refuses = says(&["no such host", "misbehaving", "refused", "reset", "EOF", "tls:", "x509:"]);
        (silent || no_route).then_some(Own(Cause::Proxy)).or(refuses.then_some(Lasting(Cause::Proxy)))?
    } else if no_route {
        Own(Cause::NoNetwork)
    } else if says(&["lookup "]) {
        let unanswered = silent || says(&["emporary failure", "try again"]);
        let answered = says(&["no such host", "misbehaving", "refused", "not known", "no answer", "lame referral"]);
        unanswered.then_some(Own(Cause::Dns)).or(answered.then_some(Lasting(Cause::Dns)))?
    } else if says(&["has expired or is not yet valid"]) {
        Lasting(Cause::TlsExpired)
    } else if says(&["is valid for", "not valid for any names", "IP SANs", "legacy Common Name", "unrecognized name"]) {
        Lasting(Cause::TlsName)
    } else if says(&["x509: "]) {
        Lasting(Cause::TlsUnknownAuthority)
    } else if silent {
        Own(Cause::Timeout)
    } else if says(&["connection refused", "connection reset", "broken pipe"]) || reason.ends_with("EOF") {
        // A load balancer with no healthy member accepts, and hangs up.
        Lasting(Cause::Refused)
    } else if says(&["HTTP response to HTTPS client", "malformed HTTP", "redirects", "look like a TLS", "error: tls:"])
    {
        Lasting(Cause::HttpError)
    } else if error.contains("://") && REFUSED_TUNNEL.iter().any(|status| reason.starts_with(status)) {
        Lasting(Cause::Proxy)
    } else {
        return None;
    })
}

/// Go reports a proxy's answer to CONNECT as the bare text of its status.
const REFUSED_TUNNEL: [&str; 13] = [
    "Proxy ",
    "Forbidden",
    "Unauthorized",
    "Bad ",
    "Service Unavailable",
    "Gateway Time",
    "Not ",
    "Method Not",
    "Internal Server",
    "Too Many",
    "Access ",
    "authenticationrequired",
    "URLBlocked",
];

/// What the text of a status says. None for a success.
pub(super) fn status(text: &str) -> Option<FetchError> {
    match text {
        "OK" | "No Content" | "Created" | "Accepted" | "Partial Content" => None,
        "Proxy Authentication Required" => Some(FetchError::Lasting(Cause::Proxy)),
        "Bad Gateway" | "Gateway Timeout" => Some(FetchError::Gateway),
        _ => Some(FetchError::Lasting(Cause::HttpError)),
    }
}
