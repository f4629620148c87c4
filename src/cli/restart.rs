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
    /// With no COMMAND, or one that calls a manager's client, only the matches show whether a manager is to
    /// restart them. Where the options allow both, the second order is for a service that gracestop stops.
    pub fn validate(self) -> Result<(Order, Option<Order>)> {
        let may_be_unmanaged = match ClientCommand::new(&self.command) {
            Some(command) => !command.is_a_restart() && self.log.is_some(),
            None if self.command.is_empty() => true,
            None => return Ok((self.order(false)?, None)),
        };
        let through_manager = self.clone().order(true);
        if !may_be_unmanaged || self.stop.selectors.service.is_some() {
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
            Some(_) if self.command.is_empty() => Successor::AsStarted,
            Some(Launch { user: Some(_), .. }) => Successor::AsChosenUser,
            Some(launch) => Successor::AsCaller(
                [launch.pidfile.as_slice(), slice::from_ref(&launch.log)].concat(),
            ),
        };
        query.overlaps = self.overlap;
        query.checked_ports = readiness.all_ports().collect();
        if let Some(launch) = &mut launch {
            if !self.command.is_empty() {
                // One COMMAND does not replace three instances.
                query.most_roots.get_or_insert(1);
            }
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
            self.log.is_none()
                || self.write_pidfile.as_ref().map(absolute) != self.log.as_ref().map(absolute),
            "--log and --write-pidfile name the same file"
        );
        let user = self.as_user.as_ref();
        let mut launch = Launch {
            directory: self.chdir.clone(),
            log: self.log.clone().unwrap_or_default(),
            pidfile: self.write_pidfile.clone(),
            user: user.map(|user| user.to_string_lossy().trim().into()),
            kept_variables: self.keep_env.concat(),
            ..Launch::default()
        };
        let Some((program, args)) = self.command.split_first() else {
            ensure!(
                self.as_user.is_none() && self.keep_env.is_empty(),
                "--as and --keep-env are for a COMMAND; without one, the service keeps its user and its variables"
            );
            return Ok(launch);
        };
        ensure!(
            !program.is_empty(),
            "COMMAND is empty; is a variable unset?"
        );
        ensure!(
            self.log.is_some(),
            "COMMAND needs a file for its output; add --log FILE, or --log /dev/null"
        );
        (launch.program, launch.args) = (program.clone(), args.to_vec());
        Ok(launch)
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
        if query.successor != Successor::AsStarted {
            texts.push(format!("{start:?}"));
        }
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
