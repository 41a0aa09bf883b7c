//! Fills in a script with what is true of one VSI.

use std::{net::Ipv4Addr, time::Duration};

use axum::http::Uri;
use serde_json::Value;

use super::Piece;
use crate::{
    clock::{Time, earlier},
    instance::Vsi,
};

const DEFAULT_SOURCE: &str = "https://api-int.example.test:22623/config/worker";
const IMAGE: &str =
    "registry.example.test/ocp/release@sha256:5d1c0a7e93b24f68a0c4e7d2915b3f8c6e0a4d7b2c9f1e835a6b0d4c7e2f9a13";
const DAY: Duration = Duration::from_secs(86_400);

pub(crate) struct Facts {
    name: String,
    address: Ipv4Addr,
    created_at: Time,
    source: String,
    host: String,
    port: u16,
    proxy: String,
}

impl Facts {
    pub(crate) fn of(vsi: &Vsi) -> Self {
        let stub = vsi.build.request["user_data"].as_str().and_then(|text| serde_json::from_str::<Value>(text).ok());
        let text = |pointer: &str| stub.as_ref()?.pointer(pointer)?.as_str();
        let source =
            ["replace", "merge/0", "append/0"].iter().find_map(|at| text(&format!("/ignition/config/{at}/source")));
        let source = source.unwrap_or(DEFAULT_SOURCE);
        let proxy = text("/ignition/proxy/httpsProxy").or(text("/ignition/proxy/httpProxy"));
        let host = |url: &str| Some(url.parse::<Uri>().ok()?.host()?.to_owned());
        let usual_port = if source.starts_with("http:") { 80 } else { 443 };
        Self {
            name: vsi.name.clone(),
            address: vsi.address,
            created_at: vsi.timeline.created_at(),
            source: source.into(),
            host: host(source).unwrap_or_else(|| "api-int.example.test".into()),
            port: source.parse::<Uri>().ok().and_then(|url| url.port_u16()).unwrap_or(usual_port),
            proxy: proxy.and_then(host).unwrap_or_else(|| "proxy.example.test".into()),
        }
    }

    /// The text of a piece, as a serial line carries it.
    pub(crate) fn render(&self, piece: &Piece) -> String {
        let mut text = String::new();
        // Scripts have no braces but those around words, so every second part is a word.
        for (index, part) in piece.template.split(['{', '}']).enumerate() {
            text += &if index % 2 == 0 { part.replace('\n', "\r\n") } else { self.word(part, piece) };
        }
        text
    }

    fn word(&self, word: &str, piece: &Piece) -> String {
        let uptime = (piece.at - piece.up).to_std().unwrap_or_default();
        let seconds = uptime.as_secs();
        let banner_time = |time: Time| time.format("%Y/%m/%d %H:%M:%S UTC");
        let iso_time = |time: Time| time.format("%Y-%m-%dT%H:%M:%S").to_string();
        match word {
            "t" => format!("[{seconds:5}.{:06}]", uptime.subsec_micros()),
            "elapsed" if seconds < 60 => format!("{seconds}s"),
            "elapsed" => format!("{}min {}s", seconds / 60, seconds % 60),
            "clock" => iso_time(piece.at),
            "epoch" => piece.at.timestamp().to_string(),
            "klog" => piece.at.format("%m%d %H:%M:%S%.6f").to_string(),
            "expiry" => iso_time(earlier(self.created_at, 9 * DAY)),
            "long ago" => banner_time(earlier(self.created_at, 200 * DAY)).to_string(),
            "ran" => match piece.ignited_before {
                Some(time) => format!("{} (at least 1 boot ago)", banner_time(time)),
                None => format!("{} (this boot)", banner_time(piece.at)),
            },
            "attempt" => piece.attempt.to_string(),
            "name" => self.name.clone(),
            "address" => self.address.to_string(),
            "source" => self.source.clone(),
            "host" => self.host.clone(),
            "port" => self.port.to_string(),
            "proxy" => self.proxy.clone(),
            "image" => IMAGE.into(),
            unknown => format!("{{{unknown}}}"),
        }
    }
}
