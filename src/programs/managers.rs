//! The programs that restart a service or hold its port, and how to stop it through each.

#[derive(Debug)]
pub struct Manager {
    pub name: &'static str,
    /// What its executable, its title or its script is called.
    pub programs: &'static [&'static str],
    /// What runs that script.
    pub interpreter: Option<&'static str>,
    /// How to find what it calls a child, if it restarts its children.
    pub restarts: Option<Naming>,
    /// Whether it listens on behalf of another process.
    pub holds_ports: bool,
    /// The command that stops a service. The service's name follows.
    pub stop: &'static str,
    /// Stands for a name that could not be found.
    pub placeholder: &'static str,
}

/// Where the name of a service is found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Naming {
    /// In the child's cgroup.
    Unit,
    /// In the child's environment.
    SupervisorVariables,
    Pm2Variables,
    /// The manager has this one service, and works in its directory.
    Directory,
}

pub const MANAGERS: &[Manager] = &[
    Manager {
        name: "systemd",
        programs: &["systemd"],
        interpreter: None,
        restarts: Some(Naming::Unit),
        holds_ports: true,
        stop: "systemctl stop",
        placeholder: "UNIT",
    },
    Manager {
        name: "supervisord",
        programs: &["supervisord", "supervisord.py", "supervisor.supervisord"],
        interpreter: Some("python"),
        restarts: Some(Naming::SupervisorVariables),
        holds_ports: true,
        stop: "supervisorctl stop",
        placeholder: "NAME",
    },
    Manager {
        name: "pm2",
        programs: &["PM2", "pm2-runtime", "pm2-docker"],
        interpreter: Some("node"),
        restarts: Some(Naming::Pm2Variables),
        holds_ports: true,
        stop: "pm2 stop",
        placeholder: "NAME",
    },
    Manager {
        name: "runsv",
        programs: &["runsv"],
        interpreter: None,
        restarts: Some(Naming::Directory),
        holds_ports: false,
        stop: "sv stop",
        placeholder: "SERVICE",
    },
    Manager {
        name: "s6-supervise",
        programs: &["s6-supervise"],
        interpreter: None,
        restarts: Some(Naming::Directory),
        holds_ports: false,
        stop: "s6-svc -d",
        placeholder: "DIRECTORY",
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

impl Manager {
    /// One that holds the published ports of a container, and restarts nothing.
    const fn of_containers(
        name: &'static str,
        programs: &'static [&'static str],
        stop: &'static str,
    ) -> Manager {
        Manager {
            name,
            programs,
            interpreter: None,
            restarts: None,
            holds_ports: true,
            stop,
            placeholder: "CONTAINER",
        }
    }
}
