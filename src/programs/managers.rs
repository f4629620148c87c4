//! The programs that restart a service or keep its port open, and how to act through each.

use super::{
    clients::{ManagerClient, Services, replies, routes},
    kinds::PYTHONS,
};

#[derive(Debug)]
pub struct Manager {
    pub name: &'static str,
    /// What its executable, its title or its script is called.
    pub programs: &'static [&'static str],
    /// What runs that script.
    pub interpreters: &'static [&'static str],
    /// How to find what it calls a child, if it restarts its children.
    pub restarts: Option<Naming>,
    /// Whether the manager listens on behalf of another process.
    pub listens_for_others: bool,
    /// The command that stops a service. The service's name follows.
    pub stop: &'static str,
    /// Stands for a name that could not be found.
    pub placeholder: &'static str,
    /// The client is `None` if `--service` cannot go through it.
    pub client: Option<ManagerClient>,
}

/// Where the name of a service is found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Naming {
    /// The name is in the child's cgroup.
    Unit,
    /// The name is in the child's environment.
    SupervisorVariables,
    Pm2Variables,
    /// The manager has this one service, and works in its directory.
    Directory,
}

pub const MANAGERS: &[Manager] = &[
    Manager {
        name: "systemd",
        programs: &["systemd"],
        interpreters: &[],
        restarts: Some(Naming::Unit),
        listens_for_others: true,
        stop: "systemctl stop",
        placeholder: "UNIT",
        client: Some(ManagerClient {
            key: "systemd",
            route: routes::systemd,
            services: Services::Listed {
                words: replies::systemd_question,
                read: replies::systemd_units,
            },
            pids: &["systemctl", "show", "--property=MainPID", "--"],
            lists_all_pids: false,
            read_pids: replies::numbers,
            also_replies_with: &[],
            stop: &[&["systemctl", "stop", "--"]],
            // A unit that has started too often would be stopped, and not started.
            start: &[
                &["systemctl", "reset-failed", "--"],
                &["systemctl", "start", "--"],
            ],
            restart: &[
                &["systemctl", "reset-failed", "--"],
                &["systemctl", "restart", "--"],
            ],
            waits: true,
            stops_in_turn: false,
            restart_verbs: &["restart"],
            reload: "systemctl daemon-reload",
            under_run: |exe| format!("this line in its unit: ExecStart={exe} run"),
            log: |it| {
                // --user-unit would show root only its own units.
                let filter = if it.is_of_a_user {
                    "_SYSTEMD_USER_UNIT="
                } else {
                    "-u "
                };
                format!("journalctl {filter}{}", it.id)
            },
            tails: |route, id, seconds| {
                let mut call = words(&["journalctl", "--quiet", "--output=cat", "--lines=20"]);
                call.push(format!("--since=-{seconds}s"));
                call.extend(match route.user {
                    None => ["--unit".into(), id.into()],
                    Some(user) => [format!("_SYSTEMD_USER_UNIT={id}"), format!("_UID={user}")],
                });
                vec![call]
            },
        }),
    },
    Manager {
        name: "supervisord",
        programs: &["supervisord", "supervisord.py", "supervisor.supervisord"],
        interpreters: PYTHONS,
        restarts: Some(Naming::SupervisorVariables),
        listens_for_others: true,
        stop: "supervisorctl stop",
        placeholder: "NAME",
        client: Some(ManagerClient {
            key: "supervisord",
            route: routes::supervisord,
            services: Services::Listed {
                words: |_| vec!["supervisorctl".into(), "status".into()],
                read: replies::supervisord_programs,
            },
            // `status` shows no PID until `startsecs` have passed.
            pids: &["supervisorctl", "pid"],
            lists_all_pids: false,
            read_pids: replies::numbers,
            // These two statuses mean that a program is not running.
            also_replies_with: &[3, 7],
            stop: &[&["supervisorctl", "stop"]],
            start: &[&["supervisorctl", "start"]],
            restart: &[&["supervisorctl", "restart"]],
            waits: true,
            stops_in_turn: false,
            restart_verbs: &["restart"],
            reload: "supervisorctl update",
            under_run: |exe| format!("this line in its section: command={exe} run"),
            log: |it| {
                let stream = if it.has_stderr { "stderr" } else { "stdout" };
                format!("{} tail {} {stream}", it.client, it.id)
            },
            tails: |_, id, _| {
                let tail = |stream| words(&["supervisorctl", "tail", id, stream]);
                vec![tail("stdout"), tail("stderr")]
            },
        }),
    },
    Manager {
        name: "pm2",
        programs: &["PM2", "pm2-runtime", "pm2-docker"],
        interpreters: &["node", "nodejs"],
        restarts: Some(Naming::Pm2Variables),
        listens_for_others: true,
        stop: "pm2 stop",
        placeholder: "NAME",
        client: Some(ManagerClient {
            key: "pm2",
            route: routes::pm2,
            services: Services::Listed {
                words: |_| vec!["pm2".into(), "jlist".into()],
                read: replies::pm2_apps,
            },
            pids: &["pm2", "jlist"],
            lists_all_pids: true,
            read_pids: replies::pm2_pids,
            also_replies_with: &[],
            stop: &[&["pm2", "stop"]],
            start: &[&["pm2", "restart"]],
            restart: &[&["pm2", "restart"]],
            waits: true,
            stops_in_turn: true,
            restart_verbs: &["restart"],
            reload: "",
            under_run: |exe| format!("pm2 start {exe} --name NAME -- run"),
            log: |it| format!("{} logs --nostream {}", it.client, it.id),
            tails: |_, id, _| {
                let tail = |stream| words(&["pm2", "logs", "--nostream", "--raw", stream, id]);
                vec![tail("--out"), tail("--err")]
            },
        }),
    },
    Manager {
        name: "runsv",
        programs: &["runsv"],
        interpreters: &[],
        restarts: Some(Naming::Directory),
        listens_for_others: false,
        stop: "sv stop",
        placeholder: "SERVICE",
        client: Some(ManagerClient {
            key: "runit",
            route: routes::service_directory,
            services: Services::OneInItsDirectory,
            pids: &["sv", "status"],
            lists_all_pids: false,
            read_pids: replies::runit_pid,
            also_replies_with: &[],
            stop: &[&["sv", "down"]],
            start: &[&["sv", "up"]],
            // `sv restart` gives up after 7 s, or never sees a release that crashes at once.
            restart: &[&["sv", "term"], &["sv", "cont"], &["sv", "up"]],
            waits: false,
            stops_in_turn: false,
            restart_verbs: &["restart"],
            reload: "",
            under_run: in_run_script,
            log: |it| format!("the logger in {}/log, or else the output of runsv", it.id),
            tails: |_, _, _| Vec::new(),
        }),
    },
    Manager {
        name: "s6-supervise",
        programs: &["s6-supervise"],
        interpreters: &[],
        restarts: Some(Naming::Directory),
        listens_for_others: false,
        stop: "s6-svc -d",
        placeholder: "DIRECTORY",
        client: Some(ManagerClient {
            key: "s6",
            route: routes::service_directory,
            services: Services::OneInItsDirectory,
            pids: &["s6-svstat", "-o", "pid"],
            lists_all_pids: false,
            read_pids: replies::numbers,
            also_replies_with: &[],
            stop: &[&["s6-svc", "-d"]],
            start: &[&["s6-svc", "-u"]],
            // `-r` does not heed `timeout-kill`.
            restart: &[&["s6-svc", "-du"]],
            waits: false,
            stops_in_turn: false,
            restart_verbs: &["-r", "-ru", "-t", "-du"],
            reload: "",
            under_run: in_run_script,
            log: |it| {
                format!(
                    "the logger in {}/log, or else the output of s6-supervise",
                    it.id
                )
            },
            tails: |_, _, _| Vec::new(),
        }),
    },
    Manager::of_containers("docker-proxy", &["docker-proxy"], "docker stop"),
    Manager::of_containers("dockerd", &["dockerd"], "docker stop"),
    Manager::of_containers("rootlesskit", &["rootlesskit"], "docker stop"),
    Manager::of_containers(
        "rootlessport",
        &["rootlessport", "containers-rootlessport"],
        "podman stop",
    ),
    Manager::of_containers("conmon", &["conmon"], "podman stop"),
    Manager::of_containers("pasta", &["pasta", "pasta.avx2"], "podman stop"),
    Manager::of_containers("slirp4netns", &["slirp4netns"], "podman stop"),
];

/// The loggers of runit and s6. Each writes the file `current` in the directory that it is given last.
pub const LOGGERS: &[&str] = &["svlogd", "s6-log"];

/// The clients of all the managers that have one.
pub fn clients() -> impl Iterator<Item = &'static ManagerClient> {
    MANAGERS.iter().flat_map(|manager| &manager.client)
}

fn in_run_script(exe: &str) -> String {
    format!("this last line in its run script: exec {exe} run")
}

fn words(words: &[&str]) -> Vec<String> {
    words.iter().copied().map(String::from).collect()
}

impl Manager {
    /// A manager that keeps the published ports of a container open, and restarts nothing.
    const fn of_containers(
        name: &'static str,
        programs: &'static [&'static str],
        stop: &'static str,
    ) -> Manager {
        Manager {
            name,
            programs,
            interpreters: &[],
            restarts: None,
            listens_for_others: true,
            stop,
            placeholder: "CONTAINER",
            client: None,
        }
    }
}
