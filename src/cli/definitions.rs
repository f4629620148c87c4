//! Every verb and flag. Help, the manual and completions are made from these. Each description
//! fits on one line at 80 columns.

use crate::{
    model::{
        Accepted, Concern, Endpoint, Outcome, Pid, Port, Schedule, ServiceName, Signal, Statuses,
        User, duration,
    },
    programs::variables,
};
use clap::{
    Args, Parser, Subcommand, ValueHint,
    builder::{OsStringValueParser, TypedValueParser},
};
use std::{ffi::OsString, path::PathBuf, time::Duration};

const DEPLOYING: &str = "Deploying";
const STARTING: &str = "Starting, where no manager does";
const DRAINING: &str = "Draining";
const READINESS: &str = "Readiness (all must hold)";

/// Stop services safely: ask, wait, force, and say what happened
#[derive(Parser)]
#[command(name = "gracestop", bin_name = "gracestop", version)]
#[command(subcommand_value_name = "VERB", subcommand_help_heading = "Verbs")]
pub struct Cli {
    #[command(subcommand)]
    pub verb: Verb,
}

// Deferred, so that a start pays for one verb's arguments.
#[derive(Subcommand)]
#[command(defer = true)]
pub enum Verb {
    /// Ask processes to exit, wait, and kill what is left
    #[command(override_usage = "gracestop stop [PATTERN] [OPTIONS]")]
    Stop(StopArgs),
    /// Replace a service, and wait until the new release is ready
    #[command(
        override_usage = "gracestop restart PATTERN|--service NAME [OPTIONS]\n       \
        gracestop restart [PATTERN] [OPTIONS] --log FILE -- COMMAND [ARG...]"
    )]
    Restart(Box<RestartArgs>),
    /// Show what `stop` would act on, and what it would spare
    #[command(override_usage = "gracestop list [PATTERN] [OPTIONS]")]
    List(ListArgs),
    /// Wait until processes are gone, or until a service is ready
    #[command(override_usage = "gracestop wait [PATTERN] [OPTIONS]")]
    Wait(WaitArgs),
    /// Run a command, and stop all that it leaves behind
    #[command(override_usage = "gracestop run [OPTIONS] -- COMMAND [ARG...]")]
    Run(RunArgs),
    /// Print a completion script for a shell
    Completions {
        /// The shell that will read it
        #[arg(value_parser = ["bash", "zsh", "fish"])]
        shell: String,
    },
}

#[derive(Args, Clone)]
pub struct StopArgs {
    #[command(flatten)]
    pub selectors: SelectorArgs,
    #[command(flatten)]
    pub stopping: StoppingArgs,
    /// First refuse new connections, and let open ones end
    #[arg(long, value_name = "D", value_parser = duration::parse_limit)]
    #[arg(allow_negative_numbers = true, help_heading = DRAINING)]
    pub drain: Option<Duration>,
    /// A connection this quiet is done [default: 500ms]
    #[arg(long, value_name = "D", value_parser = duration::parse_limit)]
    #[arg(allow_negative_numbers = true, help_heading = DRAINING)]
    pub drain_idle: Option<Duration>,
    /// Wait for a respawn [default: 2s under a manager]
    #[arg(long, value_name = "D", value_parser = duration::parse)]
    #[arg(allow_negative_numbers = true, help_heading = "Stopping")]
    pub settle: Option<Duration>,
    /// Show the targets and the plan; send nothing
    #[arg(long, help_heading = "Stopping")]
    pub dry_run: bool,
    /// Show the targets and ask on the terminal
    #[arg(long, help_heading = "Stopping")]
    pub confirm: bool,
    /// Exit 9 on any sign that work was lost
    #[arg(long, help_heading = "Output")]
    pub require_graceful: bool,
    /// Exit 0 on absent,forced,respawned or a concern
    #[arg(long, value_name = "OUTCOMES", value_delimiter = ',', value_parser = accepted)]
    #[arg(help_heading = "Output")]
    pub ok: Vec<Accepted>,
    /// Print the result as one line of JSON
    #[arg(long, help_heading = "Output")]
    pub json: bool,
    #[command(flatten)]
    pub output: OutputArgs,
}

#[derive(Args, Clone)]
#[command(mut_arg("drain", |it| it.help("Keep new connections out, and let open ones end")))]
#[command(mut_arg("timeout", |it| it.help("The grace period [default: 30s; 2m if managed]")))]
#[command(mut_arg("settle", |it| it.help("Wait for a respawn before COMMAND starts")))]
#[command(mut_arg("dry_run", |it| it.help("Check the start, show the plan, change nothing")))]
#[command(mut_arg("dry_run", |it| it.help_heading(DEPLOYING)))]
#[command(mut_arg("service", |it| it.help_heading(DEPLOYING).display_order(0)))]
#[command(mut_arg("overlap", |it| it.display_order(1)))]
#[command(mut_arg("max", |it| it.help("Refuse more than N separate trees [default: 1]")))]
#[command(mut_arg("ok", |it| it.help("Once it is ready, exit 0 on forced or a concern")))]
pub struct RestartArgs {
    /// Start the new release beside the old, and switch
    #[arg(long, conflicts_with = "hold_connections", help_heading = DEPLOYING)]
    pub overlap: bool,
    /// Or stop the old one first, while clients wait
    #[arg(long, help_heading = DEPLOYING)]
    pub hold_connections: bool,
    /// If it is not ready, this puts the old code back
    #[arg(long, value_name = "CMD", value_parser = filled(), value_hint = ValueHint::CommandString)]
    #[arg(help_heading = DEPLOYING)]
    pub rollback: Option<OsString>,
    #[command(flatten)]
    pub checks: CheckArgs,
    /// The release writes this text to the file of --log
    #[arg(long, value_name = "TEXT", value_parser = filled(), requires = "log")]
    #[arg(allow_hyphen_values = true, help_heading = READINESS)]
    pub ready_log: Option<OsString>,

    /// Give up waiting after this long
    #[arg(long, value_name = "D", default_value = "2m", value_parser = duration::parse_limit)]
    #[arg(allow_negative_numbers = true, help_heading = READINESS)]
    pub ready_timeout: Duration,

    /// They must keep holding this long
    #[arg(long, value_name = "D", default_value = "1s", value_parser = duration::parse)]
    #[arg(allow_negative_numbers = true, help_heading = READINESS)]
    pub min_uptime: Duration,

    /// The file to which the new release writes
    #[arg(long, value_name = "FILE", value_parser = path(), value_hint = ValueHint::FilePath)]
    #[arg(help_heading = STARTING)]
    pub log: Option<PathBuf>,
    /// Start it in this directory
    #[arg(long, value_name = "DIR", value_parser = path(), value_hint = ValueHint::DirPath)]
    #[arg(help_heading = STARTING)]
    pub chdir: Option<PathBuf>,
    /// Write the PID of the new release to this file
    #[arg(long, value_name = "FILE", value_parser = path(), value_hint = ValueHint::FilePath)]
    #[arg(help_heading = STARTING)]
    pub write_pidfile: Option<PathBuf>,
    /// Run COMMAND as this user
    #[arg(long = "as", value_name = "USER", value_parser = filled())]
    #[arg(value_hint = ValueHint::Username, help_heading = STARTING)]
    pub as_user: Option<OsString>,
    /// Pass these variables on to the user of --as
    #[arg(long, value_name = "NAME,...", value_parser = variable_names)]
    #[arg(help_heading = STARTING)]
    pub keep_env: Vec<Box<[String]>>,

    #[command(flatten)]
    pub stop: StopArgs,
    /// What to start, if not the same as before
    #[arg(last = true, help_heading = None)]
    pub command: Vec<OsString>,
}

#[derive(Args, Clone)]
pub struct ListArgs {
    #[command(flatten)]
    pub selectors: SelectorArgs,
    /// Print only the targets' PIDs, one on each line
    #[arg(long = "pids", conflicts_with = "json", help_heading = "Output")]
    pub only_pids: bool,
    /// Add each one's parent, ports, requests and log
    #[arg(long, conflicts_with = "only_pids", help_heading = "Output")]
    pub explain: bool,
    /// Print the result as one line of JSON
    #[arg(long, help_heading = "Output")]
    pub json: bool,
    #[command(flatten)]
    pub output: OutputArgs,
}

#[derive(Args, Clone)]
pub struct WaitArgs {
    #[command(flatten)]
    pub selectors: SelectorArgs,
    #[command(flatten)]
    pub checks: CheckArgs,
    /// The limit for each check
    #[arg(long, value_name = "D", default_value = "30s", value_parser = duration::parse)]
    #[arg(allow_negative_numbers = true, help_heading = READINESS)]
    pub hook_timeout: Duration,
    /// Give up [default: forever, or 2m with a check]
    #[arg(short, long, value_name = "D", value_parser = duration::parse_limit)]
    #[arg(allow_negative_numbers = true, help_heading = "Waiting")]
    pub timeout: Option<Duration>,
    #[command(flatten, next_help_heading = "Waiting")]
    pub polling: PollingArgs,
    /// Print the result as one line of JSON
    #[arg(long, help_heading = "Output")]
    pub json: bool,
    #[command(flatten)]
    pub output: OutputArgs,
}

#[derive(Args, Clone)]
pub struct RunArgs {
    /// The program to run, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    pub command: Vec<OsString>,
    /// Start it in this directory, looked up anew each time
    #[arg(long, value_name = "DIR", value_parser = path(), value_hint = ValueHint::DirPath)]
    #[arg(help_heading = "Starting")]
    pub chdir: Option<PathBuf>,
    /// Stop it after this long
    #[arg(long, value_name = "D", default_value = "forever", value_parser = duration::parse_limit)]
    #[arg(allow_negative_numbers = true, help_heading = "Stopping")]
    pub limit: Duration,
    #[command(flatten)]
    pub stopping: StoppingArgs,
    /// Exit 0 on these statuses of COMMAND, such as 143
    #[arg(long, value_name = "N,...", value_delimiter = ',', value_parser = status)]
    #[arg(allow_negative_numbers = true, help_heading = "Output")]
    pub ok_status: Vec<u8>,
    /// After --limit, exit as COMMAND did, not with 124
    #[arg(long, help_heading = "Output")]
    pub preserve_status: bool,
    #[command(flatten)]
    pub output: OutputArgs,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Selectors (give PATTERN or one of these; all must hold)")]
pub struct SelectorArgs {
    /// Selects by this text in the command line
    #[arg(group = "text", help_heading = None)]
    pub pattern: Option<OsString>,
    /// For one that starts with a dash, where `--` is taken
    #[arg(long = "pattern", value_name = "PATTERN", group = "text", hide = true)]
    #[arg(allow_hyphen_values = true)]
    pub dashed_pattern: Option<OsString>,
    /// It has one of these PIDs
    #[arg(short, long, value_name = "N,...", value_parser = pids, allow_negative_numbers = true)]
    pub pid: Vec<Box<[Pid]>>,
    /// This file names it
    #[arg(long, value_name = "FILE", value_parser = path(), value_hint = ValueHint::FilePath)]
    pub pidfile: Vec<PathBuf>,
    /// It is this service of systemd or another manager
    #[arg(long, value_name = "NAME")]
    pub service: Option<ServiceName>,

    /// It listens here: 8080, 53/udp, unix:PATH
    #[arg(long, value_name = "[ADDR:]N", value_parser = endpoints, allow_negative_numbers = true)]
    pub port: Vec<Box<[Endpoint]>>,
    /// Its program, script or title has this name
    #[arg(long, value_parser = filled().try_map(bare_name))]
    pub name: Vec<Box<[u8]>>,
    /// It runs this executable
    #[arg(long, value_name = "PATH", value_parser = path(), value_hint = ValueHint::FilePath)]
    pub exe: Vec<PathBuf>,
    /// It was started with this variable
    #[arg(long, value_name = "KEY=VALUE")]
    pub env: Vec<OsString>,
    /// It is a child of this process
    #[arg(long, value_name = "PID", value_parser = pids, allow_negative_numbers = true)]
    pub parent: Vec<Box<[Pid]>>,
    /// Only those that run as this user
    #[arg(short, long, value_parser = filled().map(user), value_hint = ValueHint::Username)]
    #[arg(help_heading = "Modifiers")]
    pub user: Vec<User>,
    /// Only those that work in this directory or below
    #[arg(long, value_name = "DIR", value_parser = path(), value_hint = ValueHint::DirPath)]
    #[arg(help_heading = "Modifiers")]
    pub cwd: Vec<PathBuf>,
    /// Only those that started more than this long ago
    #[arg(long, value_name = "D", value_parser = duration::parse, allow_negative_numbers = true)]
    #[arg(help_heading = "Modifiers")]
    pub older: Option<Duration>,

    /// PATTERN is a regular expression
    #[arg(short = 'E', long, requires = "text", help_heading = "Modifiers")]
    pub regex: bool,
    /// PATTERN is a whole word: shop, not shop-admin
    #[arg(long, requires = "text", help_heading = "Modifiers")]
    pub word: bool,
    /// PATTERN ignores case
    #[arg(long, requires = "text", help_heading = "Modifiers")]
    pub ignore_case: bool,
    /// Drop command lines with TEXT, and their subtrees
    #[arg(long, value_name = "TEXT", value_parser = filled(), help_heading = "Modifiers")]
    pub exclude: Vec<OsString>,
    /// Leave out the descendants of the matches
    #[arg(long, help_heading = "Modifiers")]
    pub no_children: bool,
    /// Processes in containers match like any other
    #[arg(long, help_heading = "Modifiers")]
    pub containers: bool,
    /// Processes in containers do not match at all
    #[arg(long, conflicts_with = "containers", help_heading = "Modifiers")]
    pub no_containers: bool,
    /// Refuse if more than N separate trees match
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    #[arg(help_heading = "Modifiers")]
    pub max: Option<usize>,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Stopping")]
pub struct StoppingArgs {
    /// The first signal, or 0 to wait [default: TERM]
    #[arg(short, long, value_name = "SIG", allow_negative_numbers = true)]
    pub signal: Option<Signal>,
    /// The grace period, or forever [default: 30s]
    #[arg(short, long, value_name = "D")]
    #[arg(value_parser = duration::parse_limit, allow_negative_numbers = true)]
    pub timeout: Option<Duration>,
    /// How long to wait after KILL [default: 5s]
    #[arg(long, value_name = "D", value_parser = duration::parse)]
    #[arg(allow_negative_numbers = true)]
    pub kill_wait: Option<Duration>,
    /// Never send KILL
    #[arg(long)]
    pub no_kill: bool,
    /// All steps, such as TERM/20s/INT/10s/KILL/5s
    #[arg(long, value_name = "STEPS")]
    #[arg(conflicts_with_all = ["signal", "timeout", "kill_wait", "no_kill"])]
    pub schedule: Option<Schedule>,
    /// Ask workers at once, not after their master
    #[arg(long)]
    pub signal_all: bool,
    /// Run this shell command before the first signal
    #[arg(long, value_name = "CMD", value_parser = filled(), value_hint = ValueHint::CommandString)]
    pub pre_stop: Option<OsString>,
    /// Ask with this shell command, not with the signal
    #[arg(long, value_name = "CMD", value_parser = filled(), value_hint = ValueHint::CommandString)]
    pub stop_cmd: Option<OsString>,

    /// Run this shell command before KILL
    #[arg(long, value_name = "CMD", value_parser = filled(), value_hint = ValueHint::CommandString)]
    pub before_kill: Option<OsString>,
    /// The limit for each hook
    #[arg(long, value_name = "D", default_value = "30s", value_parser = duration::parse)]
    #[arg(allow_negative_numbers = true)]
    pub hook_timeout: Duration,
    /// Make each JVM print its threads at the deadline
    #[arg(long)]
    pub thread_dump: bool,
    #[command(flatten)]
    pub polling: PollingArgs,
}

#[derive(Args, Clone)]
#[command(next_help_heading = READINESS)]
pub struct CheckArgs {
    /// It listens on this port, or answers a GET with 2xx
    #[arg(long, value_name = "PORT|URL", allow_negative_numbers = true)]
    pub ready: Vec<String>,
    /// The statuses that count for a URL: 200-399,401
    #[arg(long, value_name = "LIST", allow_negative_numbers = true)]
    pub ready_status: Option<Statuses>,

    /// This shell command exits 0
    #[arg(long, value_name = "CMD", value_parser = filled(), value_hint = ValueHint::CommandString)]
    pub ready_cmd: Vec<OsString>,
}

#[derive(Args, Clone)]
pub struct PollingArgs {
    /// How often to look for children
    #[arg(long, value_name = "D", default_value = "1s", value_parser = interval)]
    #[arg(allow_negative_numbers = true)]
    pub poll_interval: Duration,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    /// Show arguments, which may hold passwords
    #[arg(long)]
    pub show_args: bool,
    /// Print only warnings and errors
    #[arg(short, long)]
    pub quiet: bool,
    /// Print every event
    #[arg(short, long, conflicts_with = "quiet")]
    pub verbose: bool,
}

/// An empty value is nearly always a variable that was not set.
fn filled() -> impl TypedValueParser<Value = OsString> {
    OsStringValueParser::new().try_map(|value| match value.as_encoded_bytes().trim_ascii() {
        [] => Err("the value is empty; is a variable unset?"),
        _ => Ok(value),
    })
}

fn path() -> impl TypedValueParser<Value = PathBuf> {
    filled().map(PathBuf::from)
}

fn user(text: OsString) -> User {
    let text = text.to_string_lossy();
    let name = text.trim();
    name.parse().map_or(User::Name(name.into()), User::Id)
}

/// Spaces and newlines separate too, as in `$GRACESTOP_PIDS` and the output of `list --pids`.
fn pids(text: &str) -> Result<Box<[Pid]>, &'static str> {
    let words = Vec::from_iter(text.split_whitespace()).join(",");
    words
        .replace(",,", ",")
        .split(',')
        .map(str::parse)
        .collect()
}

/// The list is split here, so that an error quotes the whole, in which a password can be recognised.
pub fn endpoints(text: &str) -> Result<Box<[Endpoint]>, &'static str> {
    let one = |text: &str| match text.trim().strip_prefix("unix:") {
        Some(path) => {
            let path = std::path::absolute(path)
                .map_err(|_| "a Unix socket is written like unix:/run/shop.sock")?;
            Ok(Port::unix(&PathBuf::from_iter(path.components())).into())
        }
        None => text.parse(),
    };
    text.split(',').map(one).collect()
}

fn variable_names(text: &str) -> Result<Box<[String]>, &'static str> {
    let name = |text: &str| match text.trim() {
        "" => Err("a name is empty; is a variable unset?"),
        name if variables::is_name(name.as_bytes()) => Ok(name.to_owned()),
        _ => Err("give names without values, such as JAVA_OPTS,DB_URL"),
    };
    text.split(',').map(name).collect()
}

fn status(text: &str) -> Result<u8, &'static str> {
    let status = text.trim().parse();
    status.map_err(|_| "a status is a number from 0 to 255, such as 143")
}

fn bare_name(name: OsString) -> Result<Box<[u8]>, &'static str> {
    let name = name.as_encoded_bytes().trim_ascii();
    if name.contains(&b'/') {
        return Err("a name has no slash, such as nginx; give a path to --exe or as PATTERN");
    }
    Ok(name.into())
}

fn interval(text: &str) -> Result<Duration, &'static str> {
    let interval = duration::parse(text)?;
    if interval < Duration::from_millis(10) {
        return Err("the shortest interval is 10ms");
    }
    Ok(interval)
}

fn accepted(text: &str) -> Result<Accepted, String> {
    use Outcome::{Absent, Forced, Respawned, Unclean};
    let outcomes = [Absent, Forced, Respawned, Unclean];
    let outcomes = outcomes.map(|outcome| (outcome.name(), Accepted::Outcome(outcome)));
    let concerns = Concern::NAMES.map(|(concern, name)| (name, Accepted::Concern(concern)));
    let all = [&outcomes[..], &concerns].concat();
    let word = text.trim().to_ascii_lowercase().replace('-', "_");
    match all.iter().find(|(name, _)| *name == word) {
        Some(&(_, accepted)) => Ok(accepted),
        None => {
            let names = Vec::from_iter(all.iter().map(|&(name, _)| name)).join(", ");
            Err(format!("list any of {names}, such as absent,forced"))
        }
    }
}
