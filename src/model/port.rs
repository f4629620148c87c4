use super::Inode;
use std::{fmt, str::FromStr};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Protocol {
    Tcp,
    Udp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Port {
    pub number: u16,
    pub protocol: Protocol,
}

/// A socket and its local port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Socket {
    pub inode: Inode,
    pub port: Port,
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
        })
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.number, self.protocol)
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
