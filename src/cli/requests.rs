//! The checks that span several arguments, and the conversion to an `Order`.

use super::definitions::{
    Accepted, ListArgs, OutputArgs, RestartArgs, RunArgs, SelectorArgs, StopArgs, StoppingArgs,
    WaitArgs,
};
use crate::model::{
    Consent, Containers, Escaped, Format, Grace, Identity, Launch, Outcome, Output, Pattern, Plan,
    Purpose, Query, Readiness, Restart, Run, Schedule, Selector, Signal, Step, Stop, Stopping,
    Style, Successor, User, Volume, duration::FOREVER,
};
use anyhow::{Context, Result, anyhow, ensure};
use std::{ffi::OsString, io::IsTerminal, path::PathBuf, time::Duration};

const READY_TIMEOUT: Duration = Duration::from_secs(120);

/// What to do, to which processes, and what to show of it.
pub struct Order {
    pub plan: Plan,
    pub query: Query,
    pub output: Output,
}

impl Order {
    fn new(plan: Plan, query: Query, output: Output) -> Order {
        Order {
            plan,
            query,
            output,
        }
    }
}

impl StopArgs {
    pub fn validate(self) -> Result<Order> {
        let (stop, query, output) = self.validate_parts()?;
        Ok(Order::new(Plan::Stop(stop), query, output))
    }

    fn validate_parts(self) -> Result<(Stop, Query, Output)> {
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
        let output = self.output.with_format(json_if(self.json));
        let purpose = if self.dry_run {
            Purpose::Show
        } else {
            Purpose::Stop
        };
        let query = self
            .selectors
            .validate(purpose, output.show_args || self.confirm)?;
        let mut ok = Vec::new();
        let mut except = Vec::new();
        for accepted in self.ok {
            match accepted {
                Accepted::Outcome(outcome) => ok.push(outcome),
                Accepted::Concern(concern) => except.push(concern),
            }
        }
        let grace = if self.require_graceful {
            Grace::Required { except }
        } else {
            Grace::Optional
        };
        let stop = Stop {
            stopping: self.stopping.validate()?,
            consent,
            drain: self.drain,
            settle: self.settle,
            ok,
            grace,
        };
        Ok((stop, query, output))
    }
}

impl RestartArgs {
    pub fn validate(mut self) -> Result<Order> {
        let (mut stop, mut query, output) = self.stop.validate_parts()?;
        let launch = Launch {
            kept_variables: self.keep_env.concat(),
            program: self.command.remove(0),
            args: self.command,
            log: self.log.into(),
            pidfile: self.write_pidfile.map(PathBuf::from),
            user: (self.as_user).map(|user| user.to_string_lossy().trim().into()),
        };
        ensure!(
            !launch.program.is_empty(),
            "COMMAND is empty; is a variable unset?"
        );
        ensure!(
            launch.pidfile.as_ref().map(absolute) != Some(absolute(&launch.log)),
            "--log and --write-pidfile name the same file"
        );

        let mut readiness = self.checks.validate(self.ready_timeout)?;
        readiness.min_uptime = self.min_uptime;
        readiness.check_timeout = stop.stopping.hook_timeout;
        if readiness.has_no_check() {
            readiness.ports = query.endpoints().to_vec();
        }
        // One COMMAND does not replace three instances.
        query.most_roots.get_or_insert(1);
        let files = Vec::from_iter(launch.pidfile.iter().chain([&launch.log]).cloned());
        query.successor = match launch.user {
            Some(_) => Successor::AsChosenUser,
            None => Successor::AsCaller(files),
        };
        stop.ok.push(Outcome::Absent);
        let restart = Restart {
            stop,
            holds_connections: self.hold_connections,
            identities: identities(&launch, &query, &readiness),
            launch,
            readiness,
        };
        Ok(Order::new(Plan::Restart(Box::new(restart)), query, output))
    }
}

/// Two restarts are of one service if they agree in any of these.
fn identities(launch: &Launch, query: &Query, readiness: &Readiness) -> Vec<Identity> {
    let directory = absolute(&".".into());
    let start = (
        &launch.program,
        &launch.args,
        directory,
        absolute(&launch.log),
    );
    let mut texts = vec![query.fingerprint(absolute), format!("{start:?}")];
    texts.extend(
        launch
            .pidfile
            .iter()
            .map(|path| format!("{:?}", absolute(path))),
    );

    let ports = readiness.ports.iter().chain(query.endpoints());
    let ports = ports.copied().map(Identity::Port);
    texts.into_iter().map(Identity::Text).chain(ports).collect()
}

fn absolute(path: &PathBuf) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| path.clone())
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
        let show_args = self.output.show_args || format != Format::Pids;
        let output = Output {
            show_args,
            ..self.output.with_format(format)
        };
        let query = self.selectors.validate(Purpose::Show, show_args)?;
        let explain = self.explain;
        Ok(Order::new(Plan::List { explain }, query, output))
    }
}

impl WaitArgs {
    pub fn validate(self) -> Result<Order> {
        if !self.checks.is_empty() {
            return self.validate_with_checks();
        }
        let output = self.output.with_format(json_if(self.json));
        let query = self.selectors.validate(Purpose::Wait, output.show_args)?;
        let plan = Plan::Wait {
            timeout: self.timeout.unwrap_or(FOREVER),
            poll_interval: self.polling.poll_interval,
        };
        Ok(Order::new(plan, query, output))
    }

    fn validate_with_checks(self) -> Result<Order> {
        let output = self.output.with_format(json_if(self.json));
        let query = if self.selectors.is_empty() {
            Query::default()
        } else {
            self.selectors.validate(Purpose::Wait, output.show_args)?
        };
        let timeout = self.timeout.unwrap_or(READY_TIMEOUT);
        let readiness = Readiness {
            is_for_anyone: query.selectors.is_empty(),
            check_timeout: self.hook_timeout,
            ..self.checks.validate(timeout)?
        };
        Ok(Order::new(Plan::WaitUntilReady(readiness), query, output))
    }
}

impl RunArgs {
    pub fn validate(mut self) -> Result<Order> {
        // The command shares the terminal, and would write into a line that is being redrawn.
        let output = Output {
            live: false,
            ..self.output.with_format(Format::Nothing)
        };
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
            limit: self.limit,
            ok_statuses: self.ok_status,
            preserves_status: self.preserve_status,
            passes_int_on: std::process::id() == 1 && !has_own_signal,
        });
        Ok(Order::new(plan, query, output))
    }
}

fn json_if(json: bool) -> Format {
    if json { Format::Json } else { Format::Nothing }
}

impl SelectorArgs {
    fn is_empty(&self) -> bool {
        let texts = [
            &self.pidfile,
            &self.name,
            &self.exe,
            &self.env,
            &self.user,
            &self.cwd,
        ];
        self.pattern.is_none()
            && self.dashed_pattern.is_none()
            && self.older.is_none()
            && self.port.is_empty()
            && self.pid.is_empty()
            && self.parent.is_empty()
            && texts.iter().all(|values| values.is_empty())
    }

    fn validate(self, purpose: Purpose, shows_commands: bool) -> Result<Query> {
        let mut selectors = Vec::new();
        if let Some(text) = self.pattern.or(self.dashed_pattern) {
            let style = Style {
                regex: self.regex,
                word: self.word,
                ignore_case: self.ignore_case,
            };
            selectors.push(Selector::Pattern(
                pattern(text, style).context("cannot use the pattern")?,
            ));
        }
        if !self.pid.is_empty() {
            selectors.push(Selector::Pids(self.pid.concat()));
        }
        if !self.pidfile.is_empty() {
            selectors.push(Selector::Pidfiles(
                self.pidfile.into_iter().map(Into::into).collect(),
            ));
        }
        if !self.port.is_empty() {
            selectors.push(Selector::Ports(self.port.concat()));
        }
        if !self.name.is_empty() {
            let trimmed = |name: &OsString| name.as_encoded_bytes().trim_ascii().to_vec();
            selectors.push(Selector::Names(self.name.iter().map(trimmed).collect()));
        }
        if !self.exe.is_empty() {
            selectors.push(Selector::Exes(
                self.exe.into_iter().map(Into::into).collect(),
            ));
        }
        if !self.env.is_empty() {
            let entries: Result<_> = self.env.into_iter().map(variable).collect();
            selectors.push(Selector::Variables(entries?));
        }
        if !self.parent.is_empty() {
            selectors.push(Selector::Parents(self.parent.concat()));
        }
        ensure!(
            !selectors.is_empty(),
            "say which processes: a PATTERN, --pid, --pidfile, --port, --name, --exe, --env or \
             --parent\n\nFor example: gracestop stop shop.jar"
        );
        if let Some(age) = self.older {
            selectors.push(Selector::Older {
                age,
                at: Duration::ZERO,
            });
        }
        if !self.user.is_empty() {
            selectors.push(Selector::Users(self.user.iter().map(user).collect()));
        }
        if !self.cwd.is_empty() {
            selectors.push(Selector::Dirs(
                self.cwd.into_iter().map(Into::into).collect(),
            ));
        }

        let containers = if self.containers {
            Containers::Match
        } else if self.no_containers {
            Containers::Ignore
        } else {
            Containers::Spare
        };
        Ok(Query {
            selectors,
            purpose,
            successor: Successor::None,
            containers,
            most_roots: self.max,
            children: !self.no_children,
            exclude: self
                .exclude
                .into_iter()
                .map(OsString::into_encoded_bytes)
                .collect(),
            shows_commands,
        })
    }
}

fn pattern(text: OsString, style: Style) -> Result<Pattern> {
    Pattern::new(text.into_encoded_bytes(), style).map_err(|cause| {
        anyhow!(
            "{}\n\nA regex is written like: -E 'shop-[0-9]+\\.jar'",
            Escaped::of(&cause)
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

fn user(text: &OsString) -> User {
    let text = text.to_string_lossy();
    text.trim()
        .parse()
        .map_or_else(|_| User::Name(text.trim().into()), User::Id)
}

impl StoppingArgs {
    fn validate(self) -> Result<Stopping> {
        let signal = self.signal.unwrap_or(Signal::TERM);
        ensure!(
            !(signal == Signal::KILL && self.no_kill),
            "-s KILL contradicts --no-kill; use another signal, such as -s TERM"
        );
        let mut from_flags = Schedule {
            steps: Vec::new(),
            kill: (!self.no_kill).then_some(self.kill_wait),
        };
        if signal != Signal::KILL {
            from_flags.steps.push(Step {
                signal,
                wait: self.timeout,
            });
        }
        Ok(Stopping {
            schedule: self.schedule.unwrap_or(from_flags),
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
