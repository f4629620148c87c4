//! What makes a service ready, and what a look at it has found.

use crate::model::{Endpoint, Pid, Port, Problem, Process, Socket, Spared};
use std::{ffi::OsString, ops::RangeInclusive, sync::Arc, time::Duration};

#[derive(Clone, Debug, Default)]
pub struct Readiness {
    pub ports: Vec<Endpoint>,
    /// The checks are tried in this order, once the ports are open.
    pub checks: Vec<Check>,
    /// The service must have some TCP port, whichever that is.
    pub needs_any_port: bool,
    /// A Unix socket will do for that, since the old release had nothing else.
    pub counts_unix_sockets: bool,
    /// Whether a look is to list all the service's listeners.
    pub lists_listeners: bool,
    /// The listeners of an old release that still runs.
    pub ignored: Vec<Socket>,
    /// An old release still runs that had no listener. It may only have been starting.
    pub is_beside_a_portless: bool,
    /// The ports of this host that a command among `checks` has connected to.
    pub called_ports: Vec<Endpoint>,
    pub timeout: Duration,
    /// Each try at one of `checks` gets this long.
    pub check_timeout: Duration,
    /// How long it must stay alive once the checks hold.
    pub min_uptime: Duration,
    /// There is no selector, so no process has to live, and anyone may have taken the ports.
    pub is_for_anyone: bool,
}

/// A check that the service may take its time to answer.
#[derive(Clone, Debug)]
pub enum Check {
    Url(Url),
    Command(OsString),
    /// The text of `--ready-log`.
    Log(Vec<u8>),
}

#[derive(Clone, Debug)]
pub struct Url {
    pub text: String,
    /// The URL without its user, password and query, which may be secret.
    pub shown: String,
    pub port: Port,
    pub statuses: Statuses,
}

/// The statuses of an answer that count as ready.
#[derive(Clone, Debug)]
pub struct Statuses(Vec<RangeInclusive<u16>>);

impl Statuses {
    pub fn has(&self, status: u16) -> bool {
        self.0.iter().any(|range| range.contains(&status))
    }
}

impl Default for Statuses {
    fn default() -> Statuses {
        Statuses(vec![200..=299])
    }
}

impl std::str::FromStr for Statuses {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Statuses, Self::Err> {
        let status = |text: &str| match text.trim().parse() {
            Ok(status @ 100..=599) => Some(status),
            _ => None,
        };
        let range = |text: &str| {
            let (first, last) = text.split_once('-').unwrap_or((text, text));
            Some(status(first)?..=status(last)?).filter(|range| !range.is_empty())
        };
        let ranges = Option::from_iter(text.split(',').map(range));
        ranges
            .map(Statuses)
            .ok_or("list statuses from 100 to 599, such as 200-399,401")
    }
}

/// One GET.
#[derive(Clone, Debug)]
pub struct Fetch {
    pub url: String,
    pub timeout: Duration,
    /// If these are given, a URL that leads to none of them is passed over.
    pub only_at: Option<Vec<Socket>>,
}

/// The service that is to become ready, at one moment.
#[derive(Debug, Default)]
pub struct ServiceLook {
    /// The service's live processes.
    pub members: Vec<Member>,
    pub spared: Vec<Spared>,
    /// Why there may be more.
    pub doubt: Option<Problem>,
    /// There is one state for each of `Readiness::ports`.
    pub ports: Vec<PortState>,
    /// All the service's listeners, under `Readiness::lists_listeners`.
    pub listeners: Vec<Socket>,
    /// Another process that has opened a listener beside one of `Readiness::ignored`.
    pub intruder: Option<Arc<Process>>,
    /// A port that the old release has opened under `Readiness::is_beside_a_portless`.
    pub late_port: Option<Port>,
    /// Another process that has taken one of `Readiness::called_ports`.
    pub callee: Option<(Port, Arc<Process>)>,
    /// The manager is still clearing up after the old release.
    pub is_finishing: bool,
}

#[derive(Clone, Debug)]
pub struct Member {
    pub process: Arc<Process>,
    /// The highest member at or above it.
    pub root: Pid,
    /// Whether the selectors hold for it.
    pub matched: bool,
}

#[derive(Clone, Debug)]
pub enum PortState {
    Closed,
    /// The service listens there, itself or through a manager. The address is that of the check, if
    /// that has one.
    Open(Socket),
    /// Another process listens there, which goes by this name.
    Stranger(String),
    /// The next look may tell.
    Unread(Problem),
    /// No look will tell.
    Unknowable(Problem),
}

impl Readiness {
    pub fn has_no_check(&self) -> bool {
        self.ports.is_empty() && self.checks.is_empty()
    }

    pub fn urls(&self) -> impl Iterator<Item = &Url> {
        self.checks.iter().filter_map(|check| match check {
            Check::Url(url) => Some(url),
            _ => None,
        })
    }

    /// The ports that are checked, with those of the URLs.
    pub fn all_ports(&self) -> impl Iterator<Item = Port> {
        let of_urls = self.urls().map(|url| url.port);
        self.ports.iter().map(|it| it.port).chain(of_urls)
    }
}

impl ServiceLook {
    /// The listeners of those of `ports` that are open.
    pub fn open_ports(&self) -> impl Iterator<Item = Socket> {
        self.ports.iter().filter_map(|state| match *state {
            PortState::Open(listener) => Some(listener),
            _ => None,
        })
    }

    pub fn roots(&self) -> impl Iterator<Item = &Member> {
        let members = self.members.iter();
        members.filter(|member| member.root == member.process.pid)
    }
}
