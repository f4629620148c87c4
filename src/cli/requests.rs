//! The checks that duration several arguments, and the conversion to what the verbs take.

use super::definitions::{
    Accepted, ListArgs, OutputArgs, RunArgs, SelectorArgs, Shell, StopArgs, StoppingArgs,
};
use crate::{
    engine::Hooks,
    model::{Escaped, Outcome, Schedule, Signal, Step},
    report::{Format, Output, Volume},
    select::{Containers, Criteria, Pattern, Style},
    verbs::{Run, Selectors, Stop, Stopping},
};
use std::{ffi::OsString, io::IsTerminal};

impl SelectorArgs {
    pub fn validate(self) -> Result<Selectors, String> {
        if self.pattern.is_none()
            && self.pid.is_empty()
            && self.pidfile.is_empty()
            && self.port.is_empty()
            && self.name.is_empty()
        {
            return Err("say which processes: a PATTERN, --pid, --pidfile, --port or --name\n\n\
                        For example: gracestop stop shop.jar"
                .into());
        }
        let style = Style { regex: self.regex, word: self.word, ignore_case: self.ignore_case };
        let pattern =
            self.pattern.map(|text| Pattern::new(text.into_encoded_bytes(), style)).transpose().map_err(
                |cause| {
                    format!(
                        "cannot use the pattern: {}\n\nA regex is written like: -E 'shop-[0-9]+\\.jar'",
                        Escaped::of(&cause)
                    )
                },
            )?;
        let trimmed = |value: &OsString| value.as_encoded_bytes().trim_ascii().to_vec();
        Ok(Selectors {
            criteria: Criteria {
                pattern,
                pids: self.pid.concat(),
                pidfiles: self.pidfile.into_iter().map(Into::into).collect(),
                ports: self.port,
                names: self.name.iter().map(trimmed).collect(),
                containers: match (self.containers, self.no_containers) {
                    (true, _) => Containers::Match,
                    (_, true) => Containers::Ignore,
                    _ => Containers::Spare,
                },
                most_roots: self.max,
                ..Criteria::default()
            },
            users: self.user.iter().map(|user| user.to_string_lossy().trim().into()).collect(),
            dirs: self.cwd.into_iter().map(Into::into).collect(),
            children: !self.no_children,
            commands: false,
            exclude: self.exclude.into_iter().map(OsString::into_encoded_bytes).collect(),
        })
    }
}

impl StoppingArgs {
    fn validate(self) -> Result<Stopping, String> {
        if self.signal == Signal::KILL && self.no_kill {
            return Err("-s KILL contradicts --no-kill; use another signal, such as -s TERM".into());
        }
        let graceful =
            (self.signal != Signal::KILL).then_some(Step { signal: self.signal, wait: self.timeout });
        let from_flags =
            Schedule { steps: Vec::from_iter(graceful), kill: (!self.no_kill).then_some(self.kill_wait) };
        Ok(Stopping {
            schedule: self.schedule.unwrap_or(from_flags),
            signal_all: self.signal_all,
            thread_dump: self.thread_dump,
            hooks: Hooks {
                pre_stop: self.pre_stop,
                before_kill: self.before_kill,
                timeout: self.hook_timeout,
            },
            poll_interval: self.polling.poll_interval,
        })
    }
}

impl OutputArgs {
    pub fn validate(&self, json: bool) -> Output {
        let volume = match (self.quiet, self.verbose) {
            (true, _) => Volume::Quiet,
            (_, true) => Volume::Verbose,
            _ => Volume::Normal,
        };
        Output {
            format: if json { Format::Json } else { Format::Nothing },
            show_args: self.show_args,
            volume,
            live: true,
        }
    }
}

impl StopArgs {
    pub fn validate(self) -> Result<(Stop, Output), String> {
        if self.confirm && !self.dry_run && !std::io::stdin().is_terminal() {
            return Err("--confirm needs a terminal on stdin; in a script, look first with --dry-run".into());
        }
        let outcome = |accepted: &Accepted| match accepted {
            Accepted::Absent => Outcome::Absent,
            Accepted::Forced => Outcome::Forced,
            Accepted::Respawned => Outcome::Respawned,
        };
        let request = Stop {
            selectors: Selectors { commands: self.confirm, ..self.selectors.validate()? },
            stopping: self.stopping.validate()?,
            ok: self.ok.iter().map(outcome).collect(),
            settle: self.settle.unwrap_or_default(),
            dry_run: self.dry_run,
            confirm: self.confirm,
        };
        Ok((request, self.output.validate(self.json)))
    }
}

impl ListArgs {
    pub fn output(&self) -> Output {
        let format = match (self.json, self.only_pids) {
            (true, _) => Format::Json,
            (_, true) => Format::Pids,
            _ => Format::Table,
        };
        Output {
            format,
            show_args: self.output.show_args || format != Format::Pids,
            ..self.output.validate(false)
        }
    }
}

impl RunArgs {
    pub fn validate(mut self) -> Result<(Run, Output), String> {
        let program = self.command.remove(0);
        let request =
            Run { program, args: self.command, limit: self.limit, stopping: self.stopping.validate()? };
        // The command shares the terminal, and would write into a line that is being redrawn.
        Ok((request, Output { live: false, ..self.output.validate(false) }))
    }
}

impl Shell {
    pub fn generator(self) -> clap_complete::Shell {
        match self {
            Shell::Bash => clap_complete::Shell::Bash,
            Shell::Zsh => clap_complete::Shell::Zsh,
            Shell::Fish => clap_complete::Shell::Fish,
        }
    }
}
