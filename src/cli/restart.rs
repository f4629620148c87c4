//! The arguments of `restart`: who starts the new release, and what makes it ready.

use super::{definitions::RestartArgs, requests::Order};
use crate::model::{
    Accepted, Check, ClientCommand, Identity, Launch, Outcome, Plan, Query, Readiness, Restart,
    Selector, Successor,
};
use anyhow::{Result, bail, ensure};
use std::{path::PathBuf, slice, time::Duration};

/// A drain gets this long under `--overlap` and `--hold-connections`, unless `--drain` is given.
const USUAL_DRAIN: Duration = Duration::from_secs(30);

impl RestartArgs {
    /// A COMMAND that calls a manager's client may be meant for a managed service, or may start one
    /// that gracestop stops. Where the options allow both, the second order is for the latter.
    pub fn validate(self) -> Result<(Order, Option<Order>)> {
        let Some(command) = ClientCommand::new(&self.command) else {
            let asks_manager = self.command.is_empty();
            return Ok((self.order(asks_manager)?, None));
        };
        let through_manager = self.clone().order(true);
        if command.is_a_restart() || self.stop.selectors.service.is_some() || self.log.is_none() {
            return Ok((through_manager?, None));
        }
        let by_itself = self.order(false)?;
        Ok(match through_manager {
            Ok(order) => (order, Some(by_itself)),
            Err(_) => (by_itself, None),
        })
    }

    fn order(mut self, asks_manager: bool) -> Result<Order> {
        if self.overlap || self.hold_connections {
            self.stop.drain.get_or_insert(USUAL_DRAIN);
        }
        let mut launch = if asks_manager {
            self.check_for_a_manager().map(|()| None)?
        } else {
            Some(self.launch()?)
        };
        let (mut stop, mut query, output) = self.stop.validate_parts(asks_manager)?;

        let mut readiness = self.checks.validate(self.ready_timeout)?;
        if let Some(text) = self.ready_log {
            readiness.checks.push(Check::Log(text.into_encoded_bytes()));
        }
        readiness.min_uptime = self.min_uptime;
        readiness.check_timeout = stop.stopping.hook_timeout;
        if readiness.has_no_check() {
            readiness.ports = query.endpoints().to_vec();
        }

        query.successor = match &launch {
            None => Successor::Manager(ClientCommand::new(&self.command)),
            Some(Launch { user: Some(_), .. }) => Successor::AsChosenUser,
            Some(launch) => Successor::AsCaller(
                [launch.pidfile.as_slice(), slice::from_ref(&launch.log)].concat(),
            ),
        };
        query.overlaps = self.overlap;
        query.checked_ports = readiness.all_ports().collect();
        if let Some(launch) = &mut launch {
            // One COMMAND does not replace three instances.
            query.most_roots.get_or_insert(1);
            if self.overlap {
                launch.saved_files = [launch.pidfile.as_slice(), query.pidfiles()].concat();
            }
        }
        stop.ok.push(Accepted::Outcome(Outcome::Absent));

        let restart = Restart {
            stop,
            holds_connections: self.hold_connections,
            overlaps: self.overlap,
            identities: identities(launch.as_ref(), &query, &readiness),
            launch,
            log: self.log,
            pidfile: self.write_pidfile,
            readiness,
            rollback: self.rollback,
        };
        Ok((Plan::Restart(Box::new(restart)), query, output))
    }

    fn launch(&self) -> Result<Launch> {
        ensure!(
            !self.command[0].is_empty(),
            "COMMAND is empty; is a variable unset?"
        );
        let Some(log) = self.log.clone() else {
            bail!("COMMAND needs a file for its output; add --log FILE, or --log /dev/null");
        };
        ensure!(
            self.write_pidfile.as_ref().map(absolute) != Some(absolute(&log)),
            "--log and --write-pidfile name the same file"
        );
        let user = self.as_user.as_ref();
        Ok(Launch {
            program: self.command[0].clone(),
            args: self.command[1..].to_vec(),
            directory: self.chdir.clone(),
            log,
            pidfile: self.write_pidfile.clone(),
            saved_files: Vec::new(),
            user: user.map(|user| user.to_string_lossy().trim().into()),
            kept_variables: self.keep_env.concat(),
            runner: None,
        })
    }

    fn check_for_a_manager(&self) -> Result<()> {
        // Below a `run`, it is gracestop that stops the old release.
        if !self.overlap {
            self.stop.stopping.check_for_a_manager()?;
        }
        let options = [
            ("--chdir", self.chdir.is_some()),
            ("--as", self.as_user.is_some()),
            ("--keep-env", !self.keep_env.is_empty()),
            (
                "--write-pidfile",
                self.write_pidfile.is_some() && !self.overlap,
            ),
        ];
        match options.iter().find(|(_, is_given)| *is_given) {
            Some((option, _)) => bail!(
                "{option} is for a COMMAND that gracestop starts; add -- COMMAND, or leave it to the manager"
            ),
            None => Ok(()),
        }
    }
}

/// Two restarts are of one service if they agree in any of these.
fn identities(launch: Option<&Launch>, query: &Query, readiness: &Readiness) -> Vec<Identity> {
    let mut texts = vec![fingerprint(query)];
    if let Some(launch) = launch {
        let directory = absolute(&launch.directory.clone().unwrap_or(".".into()));
        let log = absolute(&launch.log);
        let start = (&launch.program, &launch.args, directory, log);
        texts.push(format!("{start:?}"));
        if let Some(pidfile) = &launch.pidfile {
            texts.push(format!("{:?}", absolute(pidfile)));
        }
    }

    let ports = readiness.ports.iter().chain(query.endpoints());
    let ports = ports.copied().map(Identity::Port);
    texts.into_iter().map(Identity::Text).chain(ports).collect()
}

/// The selectors as text that is the same whenever and wherever the same service is meant.
fn fingerprint(query: &Query) -> String {
    let mut selectors = query.selectors.clone();
    for selector in &mut selectors {
        if let Selector::Pidfiles(paths) | Selector::Exes(paths) | Selector::Dirs(paths) = selector
        {
            *paths = paths.iter().map(absolute).collect();
        }
    }
    format!("{selectors:?} {:?}", query.exclude)
}

fn absolute(path: &PathBuf) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| path.clone())
}
