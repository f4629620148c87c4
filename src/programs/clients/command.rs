//! A COMMAND that calls a manager's client. It is run as it is, and judged by what then happens, so
//! nothing here has to understand its arguments.

use super::ManagerClient;
use crate::programs::{
    kinds::{LAUNCHERS, SHELLS, file_name, is_among},
    managers::clients,
};
use std::ffi::OsString;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClientCommand {
    pub words: Vec<OsString>,
}

impl ClientCommand {
    /// Returns `None` for any other command.
    pub fn new(words: &[OsString]) -> Option<ClientCommand> {
        let words = words.to_vec();
        Some(ClientCommand { words }).filter(|it| it.manager().is_some())
    }

    /// The key of a client that it calls.
    pub fn manager(&self) -> Option<&'static str> {
        Some(clients().find(|client| self.calls(client))?.key)
    }

    /// Whether the command is that client, or has a shell or `sudo` run it.
    pub fn calls(&self, client: &ManagerClient) -> bool {
        let is_client = |word: &str| file_name(word.as_bytes()) == client.program().as_bytes();
        let runs_others = is_among(SHELLS, self.program()) || is_among(LAUNCHERS, self.program());
        self.is(client) || runs_others && self.parts().any(is_client)
    }

    /// Whether the command asks for a restart and nothing else, so that the service starts as it is now set
    /// up.
    pub fn is_a_restart(&self) -> bool {
        let restarts =
            |client: &ManagerClient| self.parts().any(|it| client.restart_verbs.contains(&it));
        clients().any(|client| self.is(client) && restarts(client))
    }

    pub fn says_start(&self) -> bool {
        self.parts().any(|part| part == "start")
    }

    /// Whether the command may end before the service has, although its client mostly waits.
    pub fn only_signals(&self) -> bool {
        let words = ["--no-block", "kill", "signal", "sendSignal"];
        self.parts().any(|part| words.contains(&part))
    }

    /// The words that could name a service, the last first.
    pub fn operands(&self) -> Vec<&str> {
        let mut operands = Vec::from_iter(self.parts().skip(1).filter(|it| !it.starts_with('-')));
        operands.reverse();
        operands
    }

    fn is(&self, client: &ManagerClient) -> bool {
        self.program() == client.program().as_bytes()
    }

    fn program(&self) -> &[u8] {
        file_name(self.words.first().map_or(&[], |it| it.as_encoded_bytes()))
    }

    /// The words of COMMAND, and those of a shell command among them.
    fn parts(&self) -> impl Iterator<Item = &str> {
        let is_script = is_among(SHELLS, self.program());
        let ends_a_word =
            move |it: char| is_script && (it.is_whitespace() || ";&|()'\"".contains(it));
        let words = self.words.iter().filter_map(|word| word.to_str());
        words
            .flat_map(move |word| word.split(ends_a_word))
            .filter(|it| !it.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether the line is a restart, if it calls a client.
    fn is_a_restart(line: &str) -> Option<bool> {
        let words = Vec::from_iter(shlex::split(line)?.into_iter().map(OsString::from));
        Some(ClientCommand::new(&words)?.is_a_restart())
    }

    #[test]
    fn a_client_is_recognised_whatever_its_arguments() {
        for (line, expected) in [
            ("systemctl -H other restart shop", Some(true)),
            (
                "/usr/bin/pm2 restart ecosystem.config.js --update-env",
                Some(true),
            ),
            ("s6-svc -r /run/shop", Some(true)),
            ("pm2 reload shop", Some(false)),
            ("sudo systemctl restart shop", Some(false)),
            ("sh -c 'cd /srv&&supervisorctl update'", Some(false)),
            ("./shop restart pm2", None),
            ("sh -c './shop --pm2'", None),
            ("", None),
        ] {
            assert_eq!(is_a_restart(line), expected, "{line}");
        }
    }
}
