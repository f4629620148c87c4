//! A service that a manager runs, and the calls of that manager's client.

use super::{Escaped, Port, Process, shell_word};
use crate::programs::{
    clients::{Client, Entry, Route, Words},
    kinds::file_name,
    managers::{MANAGERS, Manager},
};
use std::{ffi::OsString, fmt, str::FromStr, sync::Arc};

/// The value of `--service`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServiceName {
    /// The `Client::key` of the only kind of manager that is meant.
    pub manager: Option<&'static str>,
    pub name: String,
}

/// One running manager, and the way to it.
#[derive(Clone, Debug)]
pub struct Instance {
    pub name: &'static str,
    pub client: &'static Client,
    pub process: Arc<Process>,
    pub route: Route,
}

/// A service, as its manager knows it.
#[derive(Debug)]
pub struct Managed {
    pub manager: Instance,
    pub name: String,
    /// One for each of its main processes.
    pub entries: Vec<Entry>,
    /// For a restart of one that its manager listens for: all ports of that manager. Nothing shows which are its own.
    pub ports_of_manager: Vec<Port>,
}

/// One run of a client.
#[derive(Clone, Debug)]
pub struct Call {
    pub words: Vec<OsString>,
    pub variables: Vec<(&'static str, String)>,
    /// Whether it is the user's own, and may name a file of the working directory.
    pub needs_directory: bool,
    /// Those of the manager.
    pub user: u32,
    pub group: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Stop,
    Restart,
}

impl FromStr for ServiceName {
    type Err = &'static str;

    /// supervisord's own names have a colon too, so only a known manager counts as one.
    fn from_str(text: &str) -> Result<ServiceName, Self::Err> {
        let text = text.trim();
        let with_key = |client: &Client| {
            Some((
                Some(client.key),
                text.strip_prefix(client.key)?.strip_prefix(':')?,
            ))
        };
        let (manager, name) = clients().find_map(with_key).unwrap_or((None, text));
        if name.is_empty() {
            return Err("the name is empty; is a variable unset?");
        }
        Ok(ServiceName {
            manager,
            name: name.into(),
        })
    }
}

/// As one word of a command.
impl fmt::Display for ServiceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let prefix = self.manager.map_or(String::new(), |key| format!("{key}:"));
        f.write_str(&shell_word((prefix + &self.name).as_bytes()))
    }
}

pub(super) fn clients() -> impl Iterator<Item = &'static Client> {
    MANAGERS
        .iter()
        .filter_map(|manager: &Manager| manager.client.as_ref())
}

impl Instance {
    /// The options of the route come between the program and the other words.
    pub fn call<'a>(&self, words: impl IntoIterator<Item = &'a str>) -> Call {
        let mut words = Vec::from_iter(words.into_iter().map(OsString::from));
        let settings = self
            .route
            .settings
            .iter()
            .flat_map(|(option, path)| [option.into(), path.into()]);
        words.splice(
            1..1,
            self.route
                .options
                .iter()
                .map(OsString::from)
                .chain(settings),
        );
        self.run(words)
    }

    /// Runs any program as the manager's user.
    pub fn run(&self, words: Vec<OsString>) -> Call {
        Call {
            words,
            needs_directory: false,
            variables: self.route.variables.clone(),
            user: self.process.status.uid,
            group: self.process.status.gid,
        }
    }
}

impl fmt::Display for Instance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.name, self.process.pid)
    }
}

impl Managed {
    pub fn ids(&self) -> Vec<&str> {
        self.entries.iter().map(|entry| entry.id.as_str()).collect()
    }

    /// All that it may be called in what a client writes.
    pub fn names(&self) -> Vec<&str> {
        let names = self.entries.iter().flat_map(|entry| &entry.names);
        names.map(String::as_str).collect()
    }

    /// One for each of these commands of its client.
    pub fn calls(&self, commands: &[Words]) -> Vec<Call> {
        let operands = match &self.entries[..] {
            [
                Entry {
                    group: Some(group), ..
                },
                _,
                ..,
            ] => vec![group.as_str()],
            _ => self.ids(),
        };
        let call = |words: &Words| self.manager.call(words.iter().chain(&operands).copied());
        commands.iter().map(call).collect()
    }

    pub fn service_name(&self) -> ServiceName {
        ServiceName {
            manager: Some(self.manager.client.key),
            name: self.name.clone(),
        }
    }

    /// It completes "see", and is already escaped.
    pub fn log(&self) -> String {
        let id = shell_word(self.entries[0].id.as_bytes());
        (self.manager.client.log)(&self.manager.route, &id)
    }
}

impl fmt::Display for Managed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Escaped::of(&self.name).fmt(f)
    }
}

impl Call {
    pub fn program(&self) -> Escaped<'_> {
        Escaped(file_name(self.words[0].as_encoded_bytes()))
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Action::Stop => "stop",
            Action::Restart => "restart",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_of_supervisord_is_no_manager() {
        let name: ServiceName = " web:orders\n".parse().unwrap();
        assert_eq!((name.manager, name.name.as_str()), (None, "web:orders"));
        assert!("pm2:".parse::<ServiceName>().is_err());
    }
}
