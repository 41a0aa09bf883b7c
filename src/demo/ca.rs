//! The two CAs of the incident `wrong-ca`. Both are good until 2199, and their keys are gone.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use super::mock_setup::IGNITION_SOURCE;

pub(super) const WRONG: &str = "\
-----BEGIN CERTIFICATE-----
MIIBGzCBzqADAgECAhQJ+XIrwVPjPk+rAh5/TsAyeuREtDAFBgMrZXAwEzERMA8G
A1UEAwwId3JvbmctY2EwIBcNMjAwMTAxMDAwMDAwWhgPMjE5OTEyMzEwMDAwMDBa
MBMxETAPBgNVBAMMCHdyb25nLWNhMCowBQYDK2VwAyEAq9wnVBbztZE8BJ9ypwTH
iwqawgL7v8s5JwPiIZICUPyjMjAwMA8GA1UdEwEB/wQFMAMBAf8wHQYDVR0OBBYE
FOUvcR9Je356/82+YoEHXPv6SJcqMAUGAytlcANBAI7oVs6d63GIAqMlsYWxadRA
bNeG+HBTH/krcxVfu3HXAjM9IKSesZx4rBfg1Lg8zmOW0TQ8H6v7ToU6O0JC+ww=
-----END CERTIFICATE-----
";

pub(super) const RIGHT: &str = "\
-----BEGIN CERTIFICATE-----
MIIBGzCBzqADAgECAhRsc7JUc6WZWCSkAm+u1DWURMQOizAFBgMrZXAwEzERMA8G
A1UEAwwIcmlnaHQtY2EwIBcNMjAwMTAxMDAwMDAwWhgPMjE5OTEyMzEwMDAwMDBa
MBMxETAPBgNVBAMMCHJpZ2h0LWNhMCowBQYDK2VwAyEAkY77+YAB4kNaidbUCzfQ
OsYfzY39k8+HEVx4wLY+BAOjMjAwMA8GA1UdEwEB/wQFMAMBAf8wHQYDVR0OBBYE
FJQcS5DohFd7Zby0xXjoT9m1FXlgMAUGAytlcANBAIVFJuEntngCSkYWI4VkBxex
1Tsll2W9URBheXF5b51l+/zw5VUXuflrEe/OGIUm+hpcGwArdUFiudqXN7I6cAY=
-----END CERTIFICATE-----
";

/// A pointer config that trusts `ca`.
pub(super) fn user_data(ca: &str) -> String {
    let authority = json!({"source": format!("data:text/plain;charset=utf-8;base64,{}", STANDARD.encode(ca))});
    let (config, tls) =
        (json!({"merge": [{"source": IGNITION_SOURCE}]}), json!({"certificateAuthorities": [authority]}));
    json!({"ignition": {"version": "3.2.0", "config": config, "security": {"tls": tls}}}).to_string()
}
