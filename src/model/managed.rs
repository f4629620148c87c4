//! A service that a manager runs, and the calls of that manager's client.

use super::{ClientCommand, Escaped, Port, Process, shell_word};
use crate::programs::{
    clients::{LogClues, ManagerClient, Route, ServiceEntry, Words},
    kinds::file_name,
    managers::clients,
};
use std::{ffi::OsString, fmt, str::FromStr, sync::Arc};

/// The value of `--service`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServiceName {
    /// The `ManagerClient::key` of the only kind of manager that is meant.
    pub manager: Option<&'static str>,
    pub name: String,
}

/// One running manager, and the way to it.
#[derive(Clone, Debug)]
pub struct Instance {
    pub name: &'static str,
    pub client: &'static ManagerClient,
    pub process: Arc<Process>,
    pub route: Route,
}

/// A service, as its manager knows it.
#[derive(Debug)]
pub struct Managed {
    pub manager: Instance,
    pub name: String,
    /// There is one entry for each of the service's main processes.
    pub entries: Vec<ServiceEntry>,
    /// If the manager listens for a service that is to be restarted, these are all its ports. Nothing shows which are the service's.
    pub ports_of_manager: Vec<Port>,
}

/// One run of a client.
#[derive(Clone, Debug)]
pub struct Call {
    pub words: Vec<OsString>,
    pub variables: Vec<(&'static str, String)>,
    pub inherits: Inheritance,
    /// The client runs as the user and the group of its manager.
    pub user: u32,
    pub group: u32,
}

/// What a client gets of the caller's surroundings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Inheritance {
    /// The caller has not asked for this manager, and gracestop has only come across it.
    Nothing,
    /// The caller has asked to go through the manager, so the client comes from the caller's PATH.
    Variables,
    /// The call also has words of the caller's, which may name a file in the working directory.
    VariablesAndDirectory,
}

/// A service of systemd.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Unit {
    pub name: Vec<u8>,
    /// The user, if the unit belongs to a user's own systemd.
    pub user: Option<u32>,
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
        let with_key = |client: &ManagerClient| {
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

/// The name is shown as one word of a command.
impl fmt::Display for ServiceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let prefix = self.manager.map_or(String::new(), |key| format!("{key}:"));
        f.write_str(&shell_word((prefix + &self.name).as_bytes()))
    }
}

impl Instance {
    /// The options of the route come between the program and the other words.
    pub fn call<'a>(&self, words: impl IntoIterator<Item = &'a str>) -> Call {
        let mut words = words.into_iter().map(OsString::from);
        let mut all = Vec::from_iter(words.next());
        all.extend(self.route.options.iter().map(OsString::from));
        if let Some((option, path)) = &self.route.settings {
            all.extend([option.into(), path.into()]);
        }
        all.extend(words);
        self.run(all)
    }

    /// Runs any program as the manager's user.
    pub fn run(&self, words: Vec<OsString>) -> Call {
        Call {
            words,
            inherits: Inheritance::Variables,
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

    /// All that the service may be called in what a client writes.
    pub fn names(&self) -> Vec<&str> {
        let names = self.entries.iter().flat_map(|entry| &entry.names);
        names.map(String::as_str).collect()
    }

    /// Makes one call about this service of each of these commands of its client.
    pub fn calls(&self, commands: &[Words]) -> Vec<Call> {
        let operands = match &self.entries[0].group {
            Some(group) if self.entries.len() > 1 => vec![group.as_str()],
            _ => self.ids(),
        };
        let call = |words: &Words| self.manager.call(words.iter().chain(&operands).copied());
        commands.iter().map(call).collect()
    }

    /// Whether its manager listens for it, and hands it each connection.
    pub fn has_no_listener(&self) -> bool {
        self.entries.iter().any(|entry| entry.has_no_listener)
    }

    pub fn service_name(&self) -> ServiceName {
        ServiceName {
            manager: Some(self.manager.client.key),
            name: self.name.clone(),
        }
    }

    /// Where the service's output can be read. The text completes "see", and is already escaped.
    pub fn log(&self, has_stderr: bool) -> String {
        let client = self.manager.client;
        let call = self.manager.call([client.program()]);
        let variables = call
            .variables
            .iter()
            .map(|(name, value)| format!("{name}={}", shell_word(value.as_bytes())));
        let words = call
            .words
            .iter()
            .map(|it| shell_word(it.as_encoded_bytes()));
        (client.log)(&LogClues {
            client: Vec::from_iter(variables.chain(words)).join(" "),
            id: shell_word(self.entries[0].id.as_bytes()),
            is_of_a_user: self.manager.route.user.is_some(),
            has_stderr,
        })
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

impl ClientCommand {
    /// Whether the command is like `systemctl restart shop`, with no other word.
    pub fn is_plain_restart_of(&self, service: &Managed) -> bool {
        let client = service.manager.client;
        let [program, verb, name] = &self.words[..] else {
            return false;
        };
        let is_its_name = |known: &String| name == known.as_str();
        program == client.program()
            && verb == client.restart_verbs[0]
            && service
                .entries
                .iter()
                .all(|it| it.names.iter().any(is_its_name))
    }

    pub fn call(&self, manager: &Instance) -> Call {
        Call {
            inherits: Inheritance::VariablesAndDirectory,
            ..manager.run(self.words.clone())
        }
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
