//! A service that a manager runs, and the calls of that manager's client.

use super::{Escaped, Process, shell_word};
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

/// A COMMAND that asks a manager's client for a restart.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClientCommand {
    pub service: ServiceName,
    /// All its words, if they say more than which service is meant. It is then run as it is.
    pub words: Option<Vec<OsString>>,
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
}

/// One run of a client.
#[derive(Clone, Debug)]
pub struct Call {
    pub words: Vec<OsString>,
    pub variables: Vec<(&'static str, String)>,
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

impl ClientCommand {
    /// `None` for any other command.
    pub fn parse(words: &[OsString]) -> Option<ClientCommand> {
        let program = file_name(words.first()?.as_encoded_bytes());
        let client = clients().find(|client| client.program().as_bytes() == program)?;
        let verb = words
            .iter()
            .position(|word| client.restart_verbs.iter().any(|verb| word == verb))?;
        let mut operands = words[verb + 1..].iter().filter_map(|word| word.to_str());
        let name = operands.find(|word| !word.starts_with('-'))?;

        let is_plain =
            words.len() == 3 && words[0] == client.program() && words[1] == client.restart_verbs[0];
        Some(ClientCommand {
            service: ServiceName {
                manager: Some(client.key),
                name: name.into(),
            },
            words: (!is_plain).then(|| words.to_vec()),
        })
    }
}

fn clients() -> impl Iterator<Item = &'static Client> {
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
        self.call_as_it_is(words)
    }

    pub fn call_as_it_is(&self, words: Vec<OsString>) -> Call {
        Call {
            words,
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

    pub fn calls(&self, action: Action) -> Vec<Call> {
        let all = match action {
            Action::Stop => self.manager.client.stop,
            Action::Restart => self.manager.client.restart,
        };
        let with_ids = |words: &Words| self.manager.call(words.iter().copied().chain(self.ids()));
        all.iter().map(with_ids).collect()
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

/// What a client has written when it failed.
pub struct Complaint<'a>(pub &'a [u8]);

impl Complaint<'_> {
    /// No client has an exit code for that.
    pub fn is_about_rights(&self) -> bool {
        let text = String::from_utf8_lossy(self.0).to_lowercase();
        ["denied", "authentication"]
            .iter()
            .any(|word| text.contains(word))
    }
}

/// Its last lines, as one.
impl fmt::Display for Complaint<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = String::from_utf8_lossy(self.0);
        let lines = Vec::from_iter(text.lines().map(str::trim).filter(|line| !line.is_empty()));
        match &lines[lines.len().saturating_sub(2)..] {
            [] => f.write_str("it wrote nothing"),
            last => write!(
                f,
                "it wrote \"{}\"",
                Escaped::of(&format!("{:.300}", last.join(" ")))
            ),
        }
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

    fn parse(line: &str) -> Option<(String, bool)> {
        let command = ClientCommand::parse(&Vec::from_iter(line.split(' ').map(OsString::from)))?;
        Some((command.service.to_string(), command.words.is_some()))
    }

    #[test]
    fn only_a_restart_through_a_client_is_recognised() {
        assert_eq!(
            parse("systemctl restart shop"),
            Some(("systemd:shop".into(), false))
        );
        assert_eq!(
            parse("supervisorctl -c a.conf restart web:shop"),
            Some(("supervisord:web:shop".into(), true))
        );
        assert_eq!(
            parse("pm2 restart --update-env shop"),
            Some(("pm2:shop".into(), true))
        );
        assert_eq!(
            parse("s6-svc -r /run/shop"),
            Some(("s6:/run/shop".into(), false))
        );
        for other in [
            "systemctl start shop",
            "systemctl restart",
            "./shop restart shop",
            "pm2 reload shop",
        ] {
            assert_eq!(parse(other), None);
        }
    }

    #[test]
    fn a_group_of_supervisord_is_no_manager() {
        let name: ServiceName = " web:orders\n".parse().unwrap();
        assert_eq!((name.manager, name.name.as_str()), (None, "web:orders"));
        assert!("pm2:".parse::<ServiceName>().is_err());
    }
}
