//! Ports, addresses and sockets. All of them can be copied and compared cheaply.

use crate::model::{Inode, text::Escaped};

use std::{
    collections::BTreeSet,
    fmt,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    path::Path,
    str::FromStr,
    sync::Mutex,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Protocol {
    Tcp,
    Udp,
    /// The number of its port is 0.
    Unix(&'static Path),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Port {
    pub number: u16,
    pub protocol: Protocol,
}

/// A port on one address, or on any.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Endpoint {
    pub address: Option<IpAddr>,
    pub port: Port,
    /// The address was given as `localhost`, so `::1` will do as well.
    pub is_localhost: bool,
}

/// A socket and its local side.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Socket {
    /// The inode is 0 for a socket that no process has open.
    pub inode: Inode,
    /// An IPv4 address is never in its IPv6 form.
    pub address: IpAddr,
    pub port: Port,
    /// The peer's port is 0 for a listener.
    pub peer_port: u16,
    /// Whether the socket is of the IPv6 family. Java's sockets are, even on an IPv4 address.
    pub is_v6: bool,
    /// Whether a socket on `::` turns IPv4 away.
    pub v6_only: bool,
}

impl From<Port> for Endpoint {
    fn from(port: Port) -> Endpoint {
        Endpoint {
            address: None,
            port,
            is_localhost: false,
        }
    }
}

impl Endpoint {
    pub fn is_served_by(self, sockets: &[Socket]) -> bool {
        sockets.iter().any(|socket| socket.serves(self))
    }

    /// The addresses of this endpoint at which the listener can be reached. `None` stands for any.
    pub fn addresses_at(self, listener: &Socket) -> impl Iterator<Item = Option<IpAddr>> {
        let localhost = Some(Ipv6Addr::LOCALHOST.into());
        let also = self.is_localhost.then_some(localhost);
        let all = [self.address].into_iter().chain(also);
        all.filter(move |address| {
            listener.port == self.port && address.is_none_or(|it| listener.takes(it))
        })
    }
}

impl Port {
    pub fn tcp(number: u16) -> Port {
        let protocol = Protocol::Tcp;
        Port { number, protocol }
    }

    /// Each path is kept once, and for good, so that a port can be copied.
    pub fn unix(path: &Path) -> Port {
        static PATHS: Mutex<BTreeSet<&Path>> = Mutex::new(BTreeSet::new());
        let mut paths = PATHS.lock().expect("nothing panics under this lock");
        let known = paths.get(path).copied();
        let path = known.unwrap_or_else(|| Box::leak(path.into()));
        paths.insert(path);
        Port {
            number: 0,
            protocol: Protocol::Unix(path),
        }
    }

    pub fn path(self) -> Option<&'static Path> {
        match self.protocol {
            Protocol::Unix(path) => Some(path),
            Protocol::Tcp | Protocol::Udp => None,
        }
    }
}

impl Socket {
    /// A listener on every IPv4 address, which no process has open.
    pub const fn at(port: Port) -> Socket {
        Socket {
            inode: 0,
            address: IpAddr::V4(Ipv4Addr::UNSPECIFIED),
            port,
            peer_port: 0,
            is_v6: false,
            v6_only: false,
        }
    }

    /// The same listener as a client reaches it at `address`, if that is given.
    pub fn at_address(self, address: Option<IpAddr>) -> Socket {
        let address = address.unwrap_or(self.address);
        Socket { address, ..self }
    }

    /// The socket's address as `bind` takes it.
    pub fn bound_address(&self) -> SocketAddr {
        match self.address {
            IpAddr::V4(address) if self.is_v6 => {
                (address.to_ipv6_mapped(), self.port.number).into()
            }
            address => (address, self.port.number).into(),
        }
    }

    /// Whether the kernel would take the two for listeners on one address.
    pub fn can_share_with(&self, other: &Socket) -> bool {
        let is_dual_stack = |it: &Socket| it.address == Ipv6Addr::UNSPECIFIED && !it.v6_only;
        self.port == other.port
            && self.bound_address() == other.bound_address()
            && is_dual_stack(self) == is_dual_stack(other)
    }

    /// Puts in words all that `can_share_with` compares.
    pub fn describe_address(&self) -> String {
        let is_v6_only = self.address == Ipv6Addr::UNSPECIFIED && self.v6_only;
        let only = if is_v6_only { " (IPv6 only)" } else { "" };
        format!("{}{only}", self.bound_address())
    }

    pub fn is_tcp(&self) -> bool {
        self.port.protocol == Protocol::Tcp
    }

    pub fn is_unix(&self) -> bool {
        self.port.path().is_some()
    }

    /// Whether what is sent to the endpoint could reach this socket.
    pub fn serves(&self, endpoint: Endpoint) -> bool {
        endpoint.addresses_at(self).next().is_some()
    }

    fn takes(&self, address: IpAddr) -> bool {
        match self.address {
            own if !own.is_unspecified() => own == address,
            IpAddr::V4(_) => address.is_ipv4(),
            IpAddr::V6(_) => address.is_ipv6() || !self.v6_only,
        }
    }

    /// Whether what is sent to the other socket's address could reach this one.
    pub fn covers(&self, other: &Socket) -> bool {
        self.serves(other.endpoint())
    }

    pub fn overlaps(&self, other: &Socket) -> bool {
        self.covers(other) || other.covers(self)
    }

    pub fn endpoint(&self) -> Endpoint {
        Endpoint {
            address: Some(self.address),
            ..self.port.into()
        }
    }
}

impl FromStr for Endpoint {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Endpoint, Self::Err> {
        const FORM: &str =
            "an address is localhost, or in numbers, such as 127.0.0.1:8080 or [::1]:8080";
        let (host, port) = text.trim().rsplit_once(':').unwrap_or(("", text));
        let bracketed = host
            .strip_prefix('[')
            .and_then(|host| host.strip_suffix(']'));
        let is_localhost = host.eq_ignore_ascii_case("localhost");
        let address = match (host, bracketed) {
            _ if is_localhost => Some(Ipv4Addr::LOCALHOST.into()),
            ("" | "*", _) => None,
            (_, Some(inner)) => Some(inner.parse::<Ipv6Addr>().map_err(|_| FORM)?.to_canonical()),
            (_, None) => Some(IpAddr::V4(host.parse().map_err(|_| FORM)?)),
        };
        let port = port.parse()?;
        Ok(Endpoint {
            address,
            port,
            is_localhost,
        })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.address {
            _ if self.is_localhost => write!(f, "localhost:{}", self.port),
            _ if self.port.path().is_some() => self.port.fmt(f),
            Some(IpAddr::V4(address)) => write!(f, "{address}:{}", self.port),
            Some(IpAddr::V6(address)) => write!(f, "[{address}]:{}", self.port),
            None => self.port.fmt(f),
        }
    }
}

impl FromStr for Port {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Port, Self::Err> {
        const FORM: &str = "a port is 1 to 65535, such as 8080, 8080/tcp or 53/udp";
        let text = text.trim().to_ascii_lowercase();
        let (number, protocol) = match text.split_once('/') {
            None => (text.as_str(), Protocol::Tcp),
            Some((number, "tcp")) => (number, Protocol::Tcp),
            Some((number, "udp")) => (number, Protocol::Udp),
            Some(_) => return Err(FORM),
        };
        let number = number.parse().ok().filter(|&n| n > 0).ok_or(FORM)?;
        Ok(Port { number, protocol })
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Protocol::Tcp => "tcp",
            Protocol::Udp => "udp",
            Protocol::Unix(_) => "unix",
        })
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path() {
            Some(path) => write!(f, "unix:{}", Escaped::of(path)),
            None => write!(f, "{}/{}", self.number, self.protocol),
        }
    }
}

impl serde::Serialize for Port {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    const SUFFIXES: [(&str, Option<Protocol>); 6] = [
        ("", Some(Protocol::Tcp)),
        ("/tcp", Some(Protocol::Tcp)),
        ("/UDP", Some(Protocol::Udp)),
        ("/", None),
        ("/sctp", None),
        ("x", None),
    ];

    #[test]
    fn spellings_of_an_endpoint() {
        let cases = [
            ("80", "80/tcp"),
            (":80", "80/tcp"),
            (" *:53/udp\r", "53/udp"),
            ("127.0.0.1:80", "127.0.0.1:80/tcp"),
            ("[::1]:80", "[::1]:80/tcp"),
            ("[::ffff:10.0.0.1]:80", "10.0.0.1:80/tcp"),
        ];
        for (text, shown) in cases {
            assert_eq!(text.parse::<Endpoint>().unwrap().to_string(), shown);
        }
        for text in [
            "",
            ":",
            "example.org:80",
            "::1:80",
            "[::1]",
            "[1.2.3.4]:80",
            "1.2.3:80",
            "1.2.3.4",
            "1.2.3.4:",
        ] {
            assert!(text.parse::<Endpoint>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::model::seeded(512))]

        #[test]
        fn only_a_number_in_range_with_a_known_protocol_is_a_port(
            number in prop_oneof![0..3u32, 65_534..65_538u32, 0..100_000u32],
            (suffix, protocol) in prop::sample::select(&SUFFIXES[..]),
        ) {
            let in_range = u16::try_from(number).ok().filter(|&number| number > 0);
            let expected = in_range
                .zip(protocol)
                .map(|(number, protocol)| Port { number, protocol });
            prop_assert_eq!(format!(" {number}{suffix}\r").parse().ok(), expected);
            if let Some(port) = expected {
                prop_assert_eq!(port.to_string().parse(), Ok(port));
            }
        }
    }
}
