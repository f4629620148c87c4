//! The checks that span several arguments, and the conversion to an `Order`.

use super::definitions::{
    ListArgs, OutputArgs, RunArgs, SelectorArgs, StopArgs, StoppingArgs, WaitArgs,
};
use crate::model::{
    Consent, Containers, Escaped, Format, Output, Pattern, Plan, Purpose, Query, Readiness, Role,
    Run, Schedule, ScheduleOptions, Selector, Signal, Step, Stop, Stopping, Style, Volume,
    duration::FOREVER,
};
use anyhow::{Context, Result, anyhow, bail, ensure};
use std::{ffi::OsString, io::IsTerminal, time::Duration};

const NO_SELECTOR: &str = "say which processes: a PATTERN, --pid, --pidfile, --port, --service, --name, --exe, \
                           --env or --parent\n\nFor example: gracestop stop shop.jar";
/// systemd sends its KILL after 90 s.
const TIME_FOR_A_MANAGER: Duration = Duration::from_secs(120);
const DRAIN_IDLE: Duration = Duration::from_millis(500);
const READY_TIMEOUT: Duration = Duration::from_secs(120);

/// What to do, to which processes, and what to show of it.
pub type Order = (Plan, Query, Output);

impl StopArgs {
    pub fn validate(self) -> Result<Order> {
        let asks_manager = self.selectors.service.is_some();
        if asks_manager {
            self.stopping.check_for_a_manager()?;
        }
        let (stop, query, output) = self.validate_parts(asks_manager)?;
        Ok((Plan::Stop(stop), query, output))
    }

    pub(super) fn validate_parts(self, asks_manager: bool) -> Result<(Stop, Query, Output)> {
        let consent = if self.dry_run {
            Consent::DryRun
        } else if self.confirm {
            Consent::Ask
        } else {
            Consent::Given
        };
        ensure!(
            consent != Consent::Ask || std::io::stdin().is_terminal(),
            "--confirm needs a terminal on stdin; in a script, look first with --dry-run"
        );
        ensure!(
            self.drain_idle.is_none() || self.drain.is_some(),
            "--drain-idle is for a drain; add its limit, as in --drain 30s"
        );
        let output = self.output.with_format(json_if(self.json));
        let purpose = if self.dry_run {
            Purpose::Show
        } else {
            Purpose::Stop
        };
        let shows_commands = output.show_args || self.confirm;
        let mut query = self.selectors.validate(purpose, shows_commands)?;
        query.asks_manager = asks_manager;
        let mut stopping = self.stopping.validate()?;
        if asks_manager {
            // The manager sends the signals, and gracestop only waits.
            let signal = Signal::NONE;
            let wait = stopping.options.timeout.unwrap_or(TIME_FOR_A_MANAGER);
            stopping.schedule = Schedule {
                steps: vec![Step { signal, wait }],
                kill: None,
            };
        }
        let stop = Stop {
            stopping,
            consent,
            drain: self.drain,
            drain_idle: self.drain_idle.unwrap_or(DRAIN_IDLE),
            settle: self.settle,
            ok: self.ok,
            requires_grace: self.require_graceful,
        };
        Ok((stop, query, output))
    }
}

impl ListArgs {
    pub fn validate(self) -> Result<Order> {
        let format = if self.json {
            Format::Json
        } else if self.only_pids {
            Format::Pids
        } else {
            Format::Table
        };
        let mut output = self.output.with_format(format);
        output.show_args |= format != Format::Pids;
        let query = self.selectors.validate(Purpose::Show, output.show_args)?;
        let explain = self.explain;
        Ok((Plan::List { explain }, query, output))
    }
}

impl WaitArgs {
    pub fn validate(self) -> Result<Order> {
        let output = self.output.with_format(json_if(self.json));
        if self.checks.is_empty() {
            let query = self.selectors.validate(Purpose::Wait, output.show_args)?;
            let plan = Plan::Wait {
                timeout: self.timeout.unwrap_or(FOREVER),
                poll_interval: self.polling.poll_interval,
            };
            return Ok((plan, query, output));
        }

        let query = self
            .selectors
            .validate_even_if_empty(Purpose::Wait, output.show_args)?;
        let timeout = self.timeout.unwrap_or(READY_TIMEOUT);
        let readiness = Readiness {
            is_for_anyone: query.selectors.is_empty(),
            check_timeout: self.hook_timeout,
            ..self.checks.validate(timeout)?
        };
        Ok((Plan::WaitUntilReady(readiness), query, output))
    }
}

impl RunArgs {
    pub fn validate(mut self) -> Result<Order> {
        // The command shares the terminal, and would write into a line that is being redrawn.
        let mut output = self.output.with_format(Format::Nothing);
        output.live = false;
        let query = Query {
            children: true,
            purpose: Purpose::Run,
            shows_commands: output.show_args,
            ..Query::default()
        };
        let program = self.command.remove(0);
        let has_own_signal = self.stopping.signal.is_some() || self.stopping.schedule.is_some();
        let plan = Plan::Run(Run {
            stopping: self.stopping.validate()?,
            program,
            args: self.command,
            directory: self.chdir,
            limit: self.limit,
            ok_statuses: self.ok_status,
            preserves_status: self.preserve_status,
            passes_int_on: std::process::id() == 1 && !has_own_signal,
        });
        Ok((plan, query, output))
    }
}

fn json_if(json: bool) -> Format {
    if json { Format::Json } else { Format::Nothing }
}

impl SelectorArgs {
    fn validate(self, purpose: Purpose, shows_commands: bool) -> Result<Query> {
        let query = self.validate_even_if_empty(purpose, shows_commands)?;
        ensure!(!query.selectors.is_empty(), NO_SELECTOR);
        Ok(query)
    }

    fn validate_even_if_empty(self, purpose: Purpose, shows_commands: bool) -> Result<Query> {
        let style = Style {
            regex: self.regex,
            word: self.word,
            ignore_case: self.ignore_case,
        };
        let text = self.pattern.or(self.dashed_pattern);
        let pattern = text.map(|text| pattern(text, style)).transpose()?;
        let variables = Result::from_iter(self.env.into_iter().map(variable));
        let at = Duration::ZERO;
        let selectors = [
            pattern.map(Selector::Pattern),
            given(self.pid.concat()).map(Selector::Pids),
            given(self.pidfile).map(Selector::Pidfiles),
            self.service.map(Selector::Service),
            given(self.port.concat()).map(Selector::Ports),
            given(self.name.into_iter().map(Vec::from).collect()).map(Selector::Names),
            given(self.exe).map(Selector::Exes),
            given(variables?).map(Selector::Variables),
            given(self.parent.concat()).map(Selector::Parents),
            self.older.map(|age| Selector::Older { age, at }),
            given(self.user).map(Selector::Users),
            given(self.cwd).map(Selector::Dirs),
        ];
        let selectors = Vec::from_iter(selectors.into_iter().flatten());
        let first_role = selectors.first().map(Selector::role);
        ensure!(first_role != Some(Role::Narrows), NO_SELECTOR);

        let containers = if self.containers {
            Containers::Match
        } else if self.no_containers {
            Containers::Ignore
        } else {
            Containers::Spare
        };
        let exclude = self.exclude.into_iter();
        Ok(Query {
            selectors,
            purpose,
            containers,
            most_roots: self.max,
            children: !self.no_children,
            exclude: exclude.map(OsString::into_encoded_bytes).collect(),
            shows_commands,
            ..Query::default()
        })
    }
}

fn given<T>(values: Vec<T>) -> Option<Vec<T>> {
    (!values.is_empty()).then_some(values)
}

fn pattern(text: OsString, style: Style) -> Result<Pattern> {
    Pattern::new(text.into_encoded_bytes(), style).map_err(|cause| {
        let cause = Escaped::of(&cause);
        anyhow!(
            "cannot use the pattern: {cause}\n\nA regex is written like: -E 'shop-[0-9]+\\.jar'"
        )
    })
}

/// The message does not quote the value, which may be a secret.
fn variable(entry: OsString) -> Result<Vec<u8>> {
    const FORM: &str = "it is written like: --env APP=shop";
    let entry = entry.into_encoded_bytes();
    let equals =
        memchr::memchr(b'=', &entry).with_context(|| format!("--env has no '='; {FORM}"))?;
    let (key, value) = (&entry[..equals], &entry[equals + 1..]);
    ensure!(!key.is_empty(), "--env has no KEY; {FORM}");
    ensure!(
        key.trim_ascii() == key,
        "the KEY of --env has white space around it; {FORM}"
    );
    ensure!(
        !value.trim_ascii().is_empty(),
        "the value of --env {} is empty; is a variable unset?",
        Escaped(key)
    );
    Ok(entry)
}

impl StoppingArgs {
    pub(super) fn check_for_a_manager(&self) -> Result<()> {
        let options = [
            ("-s", self.signal.is_some()),
            ("--schedule", self.schedule.is_some()),
            ("--no-kill", self.no_kill),
            ("--signal-all", self.signal_all),
            ("--stop-cmd", self.stop_cmd.is_some()),
            ("--before-kill", self.before_kill.is_some()),
        ];
        if let Some((option, _)) = options.iter().find(|(_, is_given)| *is_given) {
            bail!(
                "{option} has no effect with --service, or with a COMMAND that calls a manager: the manager sends the signals"
            );
        }

        Ok(())
    }

    fn validate(self) -> Result<Stopping> {
        ensure!(
            !(self.signal == Some(Signal::KILL) && self.no_kill),
            "-s KILL contradicts --no-kill; use another signal, such as -s TERM"
        );
        let options = ScheduleOptions {
            signal: self.signal,
            timeout: self.timeout,
            kill_wait: self.kill_wait,
            no_kill: self.no_kill,
            whole: self.schedule,
        };
        let schedule = options.applied_to(Schedule::usual());
        ensure!(
            self.stop_cmd.is_none() || !schedule.steps.is_empty(),
            "--stop-cmd would get no time before KILL; leave KILL out of -s or --schedule"
        );
        Ok(Stopping {
            schedule,
            options,
            stop_cmd: self.stop_cmd,
            signal_all: self.signal_all,
            thread_dump: self.thread_dump,
            poll_interval: self.polling.poll_interval,
            pre_stop: self.pre_stop,
            before_kill: self.before_kill,
            hook_timeout: self.hook_timeout,
        })
    }
}

impl OutputArgs {
    fn with_format(&self, format: Format) -> Output {
        let volume = if self.quiet {
            Volume::Quiet
        } else if self.verbose {
            Volume::Verbose
        } else {
            Volume::Normal
        };
        Output {
            format,
            show_args: self.show_args,
            volume,
            live: true,
        }
    }
}
