//! The manual pages, made from the same definitions and tables as the program. They are committed
//! in `man`; `UPDATE_MAN=1 cargo test --lib manual` writes them anew.

use super::{definitions::Cli, help};
use crate::{
    model::{Concern, Pattern, Pid, Schedule, Selector, SpareReason},
    programs::{
        kinds,
        managers::{MANAGERS, Manager},
        variables,
    },
};
use clap::CommandFactory;
use clap_mangen::{
    Man,
    roff::{Roff, bold, roman},
};

const OVERVIEW: &str = "gracestop finds processes, asks them to exit, waits up to a deadline, \
kills what is left, and says what happened in its exit code. It never signals a process that has \
taken over a target's PID, and what it could not see or would not touch is never reported as \
gone.

Messages go to stderr. Stdout holds only the result. Arguments may hold passwords, so only list, \
--confirm and --show-args show them. No file or environment variable changes what is selected or \
sent; NO_COLOR turns colour off.";

const SELECTING: &str = "A process matches when all the selectors hold; a repeated selector holds \
if any of its values does. The targets are the matches that are not spared, and all their \
descendants. A PATTERN is literal, is looked for in the arguments joined by spaces, and follows \
-- if it starts with a dash.

An outcome speaks for the selectors alone. The workers of a dead master escape --pidfile. A \
child that is born and orphaned between two looks is a target only if it is proven to be a fork of \
one: it has run no other program, and has random addresses that no older process but a target has. \
PATTERN with --cwd or --user is the surest way.

--port with an address also selects a listener on the wildcard, and commas list several ports. \
localhost is either loopback address, and unix:PATH is a Unix socket. With \
no listener left, it is refused while a process holds a connection from that port, unless the port \
is ephemeral. --name is the file name of the executable, script or jar, the first word of the \
title, or the kernel's name if that is under 15 bytes. --exe resolves links, and still matches once \
the file has been replaced. --env reads the environment that a process was started with. --parent \
passes over gracestop and its pipeline, and refuses PID 1. In a pid file of numbers alone, a \
further line counts if it has the user, executable and script of the first.";

const STOPPING: &str = "A target is deferred, and gets no graceful signal, while a target above \
it lives or another target writes to the pipe on its stdin, and in that case for 1s more. A shell \
defers nobody, unless it has a trap for the signal: then it does for a third of the step, and 10s \
at most. su and runuser get no graceful signal while they have a child, nor screen while it runs \
more than interactive shells, nor a script without a trap that controls a terminal and has work \
below it. A child born during a step is waited for, and gets nothing in that step, unless all that \
were asked have simply died. A suspended target gets CONT after its signal.

In the last tenth of the last graceful step comes the last call, for each target that has not \
been asked. It leaves out su, runuser, screen and the readers of a pipe, as above. A target that \
neither catches nor blocks the signal gets it only 200ms before the end. Where no KILL follows, \
it also leaves out the workers of a master that catches or blocks the signal.

KILL goes to all targets. So that no fork escapes it, each first gets a mark that its children \
inherit: a random value as its soft limit on file locks, which Linux does not enforce. A target \
that cannot be marked gets STOP instead. run needs neither, since it adopts every orphan.

--thread-dump sends QUIT to each JVM that catches it, and waits 1s: before KILL, at the end under \
--no-kill, and before the first signal when the limit of run has passed. The dump goes to the \
JVM's stdout or, on OpenJ9, to a javacore file.

Hooks run as /bin/sh -c CMD, outside the grace period, with GRACESTOP_PIDS set to the topmost \
live targets. Those may be wrappers such as su, so do not give them to jstack. A hook that fails \
or times out is a warning, and the stop goes on, except as --require-graceful says.";

const CONCERNS: &str = "Every stop looks for these signs that work was lost, and names them in its \
summary. They change no exit code without --require-graceful. Then any concern that is not \
in --ok makes the outcome unclean, and a --pre-stop hook that fails makes it refused.";

const BLIND_SPOTS: &str = "No concern is no proof. Requests are inferred from the counters of TCP \
connections: one is in flight if its client spoke last. That misses an answer that has begun to \
stream, the first request on TLS 1.3, most of HTTP/2, and a request that only crosses the close of \
its connection. A long poll counts as a request, and so may an idle WebSocket or database client. \
Before Linux 6.15, an exit status is seen only until the target's parent has reaped it.";

const RUNNING: &str = "COMMAND keeps the terminal, streams, signal state and limits that \
gracestop was given. All its descendants are targets, however they detach. They are stopped when \
--limit passes, when a process sends gracestop TERM or INT, or when they outlive COMMAND by 1s. \
As PID 1, gracestop reaps every orphan. A child named signal-witness tells it which signals went to \
the whole process group, so that COMMAND does not get those twice.

gracestop restart --overlap, by root or the user of run, has it start COMMAND a second time. The links in \
--chdir are followed anew then. run exits when the release that has the clients does, and with its \
status. TERM stops both releases. If restart is killed, run stops the one that has no clients.";

const SIGNALS_OF_RUN: &[(&str, &str)] = &[
    (
        "TERM",
        "Starts the stop. More than 1s into it, a further one goes on to COMMAND.",
    ),
    (
        "INT",
        "The same. As PID 1 with no -s or --schedule, INT is also the first signal of the stop, and \
         a target that ignores it gets TERM.",
    ),
    (
        "INT, QUIT and WINCH from the terminal",
        "Nothing, since COMMAND has had them.",
    ),
    (
        "TSTP, TTIN, TTOU",
        "From the terminal or to the group, they suspend gracestop too. Otherwise they go on to \
         COMMAND.",
    ),
    ("CHLD", "Never goes on."),
    (
        "KILL; 32 and 33, which the C library reserves",
        "If one ends gracestop, COMMAND gets TERM.",
    ),
    ("STOP", "Suspends gracestop alone."),
    (
        "any other, real-time signals too",
        "Goes on to COMMAND, and does not end gracestop.",
    ),
];

const DRAINING: &str = "--drain D is for a server with no graceful shutdown. After the pre-stop hook, \
a gate turns new connections away, and the first signal waits up to D: until no request is in flight, \
no client is in the queue or in its handshake, and each connection has closed or has been quiet for \
--drain-idle. With --drain-idle forever, each must close. --drain 0 waits for nothing, changes no \
answer and warns of nothing. The gate covers the targets' TCP \
listeners in gracestop's own network namespace, narrowed by --port, and never one that also serves \
another process. It needs CAP_NET_ADMIN and Linux 5.12; without it, --drain warns and only waits. It \
is a table of nf_tables that goes with gracestop however that ends. It lifts at once on Ctrl-Z, and \
within 10s after STOP.

With that right and a netfilter queue, the next HTTP/1 answer on each connection tells its client to \
close. For that, gracestop reads request lines and the heads of answers, and keeps and shows nothing of \
them. It overwrites keep-alive, or else the Date line, or else the version, and no other byte. TLS, \
HTTP/2, FastCGI, WebSockets and other protocols are not changed, and only waited for.

--stop-cmd takes the place of the first signal. It runs as a hook does, after the drain, and its \
connections pass the gate. If it fails, the signal goes out. The signal 0 sends nothing, and \
only waits.";

const RESTARTING: &str = "restart stops as gracestop-stop(1) does, starts the new release, waits until that \
is ready, and exits. It supervises nothing. A PATTERN that starts with a dash follows --pattern.

Nothing is signalled if COMMAND cannot be run in this directory, or a file cannot be written. Root \
follows no link of another user to either file. Nothing is signalled either if another restart of the \
service is under way, another process would keep its port, a URL holds while nothing matches and no \
port is checked, a manager would restart it, or more than \
--max (1) trees match. Without --as, the service must be the caller's own; if it is down, root is \
refused where --user, the log or the pid file shows that it is another user's. The warning \
context_changed says which limits, variables or directory of the old release COMMAND would not have.

COMMAND starts once the old release is gone. It waits up to 2s for the old listeners to close, and for \
a newcomer to go that is the same program or has a port of the service. Nothing to stop is no fault. \
After forced or unclean it starts all the same, and the exit code says so. Whatever --ok says, only a \
ready release or a dry run exits 0. From the pre-stop hook on, HUP does not interrupt a restart.

COMMAND gets a session of its own, stdin from /dev/null, no other descriptor, no ambient capability, \
and every signal at its default. With --as it gets that user's ids and groups, and both files are \
opened with that user's rights. If that changes the user, its environment holds only PATH, HOME, USER, \
LOGNAME, SHELL, TZ, the locale, and the variables of --keep-env.

The new release is COMMAND, its descendants, and the matches that start after it. So COMMAND may be a \
start script that exits 0. If it exits otherwise, or the new release exits, the outcome is not_ready \
at once. A port holds once the release has accepted a connection, on which gracestop sends nothing. \
With no check, the ports of --port are the check. With no port check, the release must accept on some \
port if the old one listened, unless all checks are commands that ask no port of this host. The checks \
then go on for --min-uptime, about once a second, and two failures in a row make it not_ready. A release \
that is not ready is left as it is.

With --hold-connections, the old release is drained for up to 30s by default. New connections wait at the gate until the checks hold and the release \
accepts on their port, or until restart ends. The old release's ports are among the checks. A \
client that gives up connecting sooner fails. If a running release cannot be gated, as on a Unix socket, \
that is an error.

With --overlap, COMMAND starts beside the old release, on the same TCP ports, under a tracer. Clients \
stay with the old release until the checks hold for the new one. After --min-uptime the old one is \
drained, for up to 30s by default, and stopped, and all checks run once more. A failure or an \
interruption before its first signal goes back to it. Where that cannot work, it is refused before \
anything starts. Never use it for a service that owns files, or must not run twice for another reason. \
It is refused for a service with a Unix path or a UDP port, unless --port names the ports that count. \
Hooks and --stop-cmd reach the old release alone.

In both ways, the connections of the checks reach the new release alone. A check that connects only to \
something else, such as a proxy, comes once the clients have been admitted.

--rollback CMD runs as a hook does if the new release is not ready or an overlap goes back, and has to put the old code back. \
Unless the old release still serves, the new one is then stopped, and COMMAND or the manager starts the \
service once more, with the port and URL checks. A hold lasts through all of this. The outcome is still not_ready.

With no COMMAND, no manager and no run, the service starts as its topmost process was started: with the same \
arguments, directory, environment, user, groups, limits, umask and log, and with nothing of the caller's but the cgroup. \
--chdir and --log replace the directory and the log. With nothing running, it is absent. It is refused before any \
signal if the process has rewritten its arguments or its environment, if its program or script cannot be found \
from them, if a stream is a pipe or a socket and --log does not settle that, if the link to its directory \
has moved, if it gained rights at its start or has changed its user, or if it is confined otherwise than gracestop.

With --overlap and no COMMAND, a managed service must be the command of gracestop-run(1). \
That run starts its command a second time, with its own user, environment and output. The old release \
gets the signals and deadlines of that run, as far as restart gives none.

Otherwise, with no COMMAND, a managed service is restarted by its manager. A COMMAND that is its client, or a sh -c that calls \
that, is run as it is, and judged by what happens to the targets. --log is then needed only for --ready-log. A main process that exits or is replaced makes it not_ready.";

const READINESS: &str = "With --ready or --ready-cmd, gracestop waits until all checks hold while \
the service lives, and keeps searching while nothing matches. A port counts if the service listens \
there, itself or through a manager that is above it or publishes its container; wait with no \
selector takes anyone. A URL counts if a GET is \
answered with 2xx or a status of --ready-status, with no proxy and no redirect; for https, use --ready-cmd. A command runs as a hook \
does, and only its last failure is shown. --hook-timeout limits each try.";

const JSON: &[(&str, &str)] = &[
    ("schema", "1. Later versions only add keys."),
    (
        "outcome, exit_code, elapsed_ms",
        "The outcome is named as under EXIT STATUS, whatever --ok makes of the code.",
    ),
    (
        "processes",
        "The targets: pid, ppid, name (of the executable), label (as in messages), user, role \
         (match or child), outcome (stopped, forced, survived, denied or running), signals \
         (without STOP and CONT), exit (an object with code or signal, or null) and elapsed_ms.",
    ),
    (
        "processes[].diagnosis, stdout",
        "For a target that was forced or survived, and under --explain. The first has state, \
         threads, signal, catches, ignores, blocks, cpu_ms, listening and connections. What was \
         not observed is null.",
    ),
    (
        "processes[].manager, directory, in_flight",
        "Under --explain. manager is null, or has name and the command in stop.",
    ),
    (
        "concerns",
        "code, message and pid of each sign that work was lost.",
    ),
    (
        "requests",
        "in_flight at the first signal, the connections that were idle then, cut, and crossed, for those that met the close of a kept connection; or null where they could not be counted.",
    ),
    (
        "started",
        "For restart, the pid of the new release's topmost process, and ready_ms from its start, or \
         null if it is not ready. It is null if COMMAND was not started.",
    ),
    (
        "serving",
        "After restart, new if the new release is ready, and old if the old one still runs or is back. Otherwise it is null.",
    ),
    (
        "rolled_back",
        "true if --rollback has succeeded and the service serves, false if it has run otherwise, and else null.",
    ),
    ("spared", "pid, name, label and reason."),
    (
        "newcomers",
        "pid, ppid, name and label of each new match. They are never signalled.",
    ),
    (
        "command",
        "In the entries of those three arrays, for list and --show-args.",
    ),
    (
        "warnings, error",
        "Each has code and message, and pid if it is about one process. error is null unless \
         there was an error or a refusal. These warning codes are fixed: signal_ignored, \
         hook_failed, hook_timeout, supervised, manager_warning, spared_listener, port_still_held, \
         no_gate, drain_timeout, not_listening, socket_vanished, unsure_check, unmatched, context_changed, code_rewritten, not_ready.",
    ),
];

fn prose(roff: &mut Roff, text: &str) {
    for (index, paragraph) in text.split("\n\n").enumerate() {
        if index > 0 {
            roff.control("PP", []);
        }
        roff.text([roman(paragraph)]);
    }
}

fn terms(roff: &mut Roff, terms: &[(impl AsRef<str>, impl AsRef<str>)]) {
    for (term, meaning) in terms {
        roff.control("TP", [])
            .text([bold(term.as_ref())])
            .text([roman(meaning.as_ref())]);
    }
}

fn concerns(roff: &mut Roff) {
    prose(roff, CONCERNS);
    let meaning = |concern| match concern {
        Concern::RequestsCut => {
            "a connection had a request in flight, and was closed with no answer"
        }
        Concern::Killed => "a target died of a KILL that gracestop did not send",
        Concern::Crashed => {
            "a target failed while it shut down, or died of SEGV, ABRT, BUS, ILL or FPE"
        }
        Concern::CodeRewritten => {
            "a JVM's jar was written over in place, so its shutdown may have failed to load classes"
        }
        Concern::LastCall => {
            "a target ended only on a signal of its own near the deadline, so its master may have been waiting for it"
        }
        Concern::NoHandler => "a target neither caught nor blocked its signal, and died of it",
    };
    terms(
        roff,
        &Concern::NAMES.map(|(concern, name)| (name, meaning(concern))),
    );
    prose(roff.control("PP", []), BLIND_SPOTS);
}

fn spared(roff: &mut Roff) {
    prose(
        roff,
        "A match is left alone for these reasons. --pid, --pidfile, --port and --parent override \
         subshell, peer, bystander and container. wait --pid may name an ancestor or PID 1.",
    );
    terms(roff, &SpareReason::TABLE);
    let kinds = [
        ("Shells", kinds::SHELLS),
        ("Launchers", kinds::LAUNCHERS),
        ("Bystanders", kinds::BYSTANDERS),
    ];
    for (kind, names) in kinds {
        prose(
            roff.control("PP", []),
            &format!("{kind}: {}.", names.join(", ")),
        );
    }
    prose(
        roff,
        "A bystander is not spared if --name, --exe or the start of PATTERN names it, nor a \
         script above a peer if --name or the whole PATTERN is its file name.",
    );
}

fn managers(roff: &mut Roff) {
    prose(
        roff,
        "--service NAME selects the main processes of a service of systemd, supervisord, pm2, runit or s6, \
         and MANAGER:NAME picks the manager. stop and restart then ask that manager, through its client from \
         PATH and as its user. They signal only what it leaves below a shell or npm. -t defaults to 2m, and a KILL by the manager is forced.\n\n\
         Otherwise, if a manager would restart a target, the warning supervised gives the command that stops \
         it for good. stop then watches for a respawn for 2s, or for --settle, and ends at the \
         first. A manager that holds the port of --port is spared, and the outcome is refused, \
         unless PATTERN, --name, --exe, --pid or --pidfile picks it too.",
    );
    let row = |manager: &Manager| {
        let role = match (manager.restarts, manager.listens_for_others) {
            (Some(_), true) => "Restarts, and holds ports",
            (Some(_), false) => "Restarts",
            (None, _) => "Holds ports",
        };
        let command = match &manager.client {
            Some(client) => format!("--service {}:NAME", client.key),
            None => format!("{} {}", manager.stop, manager.placeholder),
        };
        (manager.name, format!("{role}. Use {command}."))
    };
    terms(roff, &Vec::from_iter(MANAGERS.iter().map(row)));
}

fn marks_of_ci_agents(roff: &mut Roff) {
    prose(
        roff,
        "COMMAND never gets the variables by which a CI agent finds and kills what a job leaves behind.",
    );
    let row = |(agent, names): &(&'static str, &[&str])| (*agent, names.join(", "));
    terms(
        roff,
        &Vec::from_iter(variables::OF_CI_AGENTS.iter().map(row)),
    );
}

fn limits() -> String {
    format!(
        "A duration is at most a year; -t, --limit, --drain and --ready-timeout also take forever, inf or infinity. A \
         schedule has at most {} steps. A pid file has at most {} bytes and a PID up to {}. A \
         pattern with --regex or --ignore-case has at most {} bytes, and takes at most {} MiB. A process whose files in /proc do not answer \
         within 1s leads to an error. The static build knows only the users in /etc/passwd and the groups in /etc/group.",
        Schedule::MOST_STEPS,
        Selector::PIDFILE_SIZE_LIMIT,
        Pid::HIGHEST,
        Pattern::LONGEST_REGEX,
        Pattern::SIZE_LIMIT_MIB,
    )
}

/// `verb` is empty for the main page.
fn page(command: &clap::Command, verb: &str) -> String {
    let man = Man::new(command.clone()).title(
        command
            .get_display_name()
            .unwrap_or("gracestop")
            .to_uppercase(),
    );
    let man = man
        .date("2026-12-29")
        .source(concat!("gracestop ", env!("CARGO_PKG_VERSION")))
        .manual("User Commands");
    let mut page = Vec::new();
    man.render_title(&mut page).unwrap();
    man.render_name_section(&mut page).unwrap();

    let mut roff = Roff::new();
    let usage = command.clone().render_usage().to_string();
    prose(
        roff.control("SH", ["SYNOPSIS"]),
        usage.trim_start_matches("Usage: "),
    );
    let stores = format!(
        "--overlap is refused for these programs, which own their data: {}.",
        kinds::DATA_STORES.join(", ")
    );
    let description = match verb {
        "" => vec![OVERVIEW],
        "stop" => vec![SELECTING, STOPPING, DRAINING],
        "restart" => vec![RESTARTING, &stores, READINESS, DRAINING],
        "list" => vec![SELECTING],
        "wait" => vec![SELECTING, READINESS],
        "run" => vec![RUNNING, STOPPING],
        _ => vec!["Prints a script that completes gracestop's verbs and options."],
    };
    prose(
        roff.control("SH", ["DESCRIPTION"]),
        &description.join("\n\n"),
    );
    roff.to_writer(&mut page).unwrap();
    man.render_options_section(&mut page).unwrap();
    if verb.is_empty() {
        man.render_subcommands_section(&mut page).unwrap();
    }

    let mut roff = Roff::new();
    if verb != "completions" {
        terms(roff.control("SH", ["EXIT STATUS"]), &help::exit_codes(verb));
        if verb == "restart" {
            marks_of_ci_agents(roff.control("SH", ["ENVIRONMENT"]));
        }
        if verb == "run" {
            terms(roff.control("SH", ["SIGNALS"]), SIGNALS_OF_RUN);
        }
        if matches!(verb, "" | "stop" | "restart" | "run") {
            concerns(roff.control("SH", ["CONCERNS"]));
        }
        if verb != "run" {
            spared(roff.control("SH", ["SPARED PROCESSES"]));
            managers(roff.control("SH", ["MANAGERS"]));
            terms(roff.control("SH", ["JSON"]), JSON);
        }
        prose(roff.control("SH", ["LIMITS"]), &limits());
    }
    terms(roff.control("SH", ["EXAMPLES"]), help::examples(verb));
    prose(
        roff.control("SH", ["SEE ALSO"]),
        if verb.is_empty() {
            "kill(1), pkill(1), timeout(1)"
        } else {
            "gracestop(1)"
        },
    );
    roff.to_writer(&mut page).unwrap();

    // Each rendering defines the apostrophe again.
    let page = String::from_utf8(page).unwrap();
    let preamble = Roff::new().render();
    preamble.clone() + &page.replace(&preamble, "")
}

#[test]
fn the_committed_pages_are_current() {
    let mut main = Cli::command().disable_help_subcommand(true);
    main.build();
    let verbs = main.get_subcommands().map(|verb| {
        (
            format!("gracestop-{}.1", verb.get_name()),
            page(verb, verb.get_name()),
        )
    });
    for (name, page) in verbs.chain([("gracestop.1".into(), page(&main, ""))]) {
        let path = format!("{}/man/{name}", env!("CARGO_MANIFEST_DIR"));
        if std::env::var_os("UPDATE_MAN").is_some() {
            std::fs::write(&path, &page).unwrap();
        }
        assert!(
            std::fs::read_to_string(path).is_ok_and(|old| old == page),
            "{name} is stale; run UPDATE_MAN=1 cargo test --lib manual"
        );
    }
}
