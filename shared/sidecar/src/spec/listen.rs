//! The address that a server listens on.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::str::FromStr;

/// `PORT`, `:PORT` or `IP:PORT`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Listen {
    /// `None` is every address, of whichever families the pod has.
    pub ip: Option<IpAddr>,
    pub port: u16,
}

impl FromStr for Listen {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let port_after = |prefix: &str| text.strip_prefix(prefix)?.parse::<u16>().ok();
        if let Some(port) = port_after("").or_else(|| port_after(":")) {
            Ok(Self { ip: None, port })
        } else if let Some(port) = port_after("localhost:") {
            Ok(Self { ip: Some(Ipv4Addr::LOCALHOST.into()), port })
        } else {
            let address = text.parse::<SocketAddr>();
            let address =
                address.map_err(|_| format!("{text:?} is not PORT, :PORT, IP:PORT or [IPv6]:PORT"))?;
            Ok(Self { ip: Some(address.ip()), port: address.port() })
        }
    }
}
