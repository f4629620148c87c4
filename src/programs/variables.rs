//! What gracestop knows about environment variables. A name that ends in `*` is a prefix.

/// A CI agent sets these, and when the job ends it kills every process that has them.
pub const OF_CI_AGENTS: &[(&str, &[&str])] = &[
    (
        "Jenkins",
        &[
            "BUILD_ID",
            "JENKINS_NODE_COOKIE",
            "JENKINS_SERVER_COOKIE",
            "HUDSON_COOKIE",
            "HUDSON_SERVER_COOKIE",
        ],
    ),
    ("GitHub Actions", &["RUNNER_TRACKING_ID"]),
    ("Azure Pipelines", &["VSTS_PROCESS_LOOKUP_ID"]),
];

/// What a program of another user gets of the caller's environment.
const HARMLESS: &[&str] = &["PATH", "TZ", "LANG", "LANGUAGE", "LC_*"];

/// These variables describe a login, a terminal or a shell, and no service depends on them.
const OF_A_SESSION: &[&str] = &[
    "_",
    "PWD",
    "OLDPWD",
    "SHLVL",
    "SHELL",
    "USER",
    "LOGNAME",
    "MAIL",
    "MOTD_SHOWN",
    "SSH_*",
    "SUDO_*",
    "DOAS_USER",
    "XDG_*",
    "DBUS_SESSION_BUS_ADDRESS",
    "GPG_*",
    "INVOCATION_ID",
    "JOURNAL_STREAM",
    "SYSTEMD_EXEC_PID",
    "TERM",
    "TERMCAP",
    "TERMINFO",
    "TERM_*",
    "COLORTERM",
    "COLUMNS",
    "LINES",
    "LC_TERMINAL*",
    "TMUX",
    "TMUX_*",
    "STY",
    "WINDOW",
    "WINDOWID",
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "XAUTHORITY",
    "PS1",
    "PS2",
    "PROMPT_COMMAND",
    "HISTCONTROL",
    "HISTFILE*",
    "HISTSIZE",
    "HISTTIMEFORMAT",
    "LS_COLORS",
    "LESS",
    "LESSOPEN",
    "LESSCLOSE",
    "PAGER",
    "EDITOR",
    "VISUAL",
    "BASH_FUNC_*",
];

/// A version manager's shim, npm and their like set these on the way to the program, for each release anew.
const OF_A_LAUNCHER: &[&str] = &[
    "PYENV_*",
    "_PYENV_*",
    "RBENV_*",
    "NODENV_*",
    "JENV_*",
    "ASDF_*",
    "npm_*",
    "INIT_CWD",
    "COLOR",
    "NODE",
    "COREPACK_*",
    "PNPM_SCRIPT_SRC_DIR",
    "YARN_WRAP_OUTPUT",
    "BERRY_BIN_FOLDER",
    "PROJECT_CWD",
    "UV",
    "UV_RUN_RECURSION_DEPTH",
    LINK_OF_CHDIR,
];

/// Each of these tells a program of a socket that it has inherited.
const OF_DESCRIPTORS: &[&str] = &[
    "LISTEN_FDS",
    "GUNICORN_FD",
    "NODE_CHANNEL_FD",
    "WERKZEUG_SERVER_FD",
    "SERVER_STARTER_PORT",
    "EINHORN_FDS",
    "UNICORN_FD",
    "PUMA_INHERIT_*",
];

/// The PWD of a release has no links, so gracestop notes the value of `--chdir` here if that has one.
pub const LINK_OF_CHDIR: &str = "GRACESTOP_CHDIR";

pub fn names_a_descriptor(name: &[u8]) -> bool {
    is_listed(OF_DESCRIPTORS, name)
}

pub fn is_of_a_ci_agent(name: &[u8]) -> bool {
    OF_CI_AGENTS.iter().any(|(_, names)| is_listed(names, name))
}

pub fn is_harmless(name: &[u8]) -> bool {
    is_listed(HARMLESS, name)
}

/// Whether a new release that starts without it has lost something.
pub fn would_be_missed(name: &[u8]) -> bool {
    !is_listed(OF_A_SESSION, name) && !is_listed(OF_A_LAUNCHER, name) && !is_of_a_ci_agent(name)
}

/// Whether the text can be a variable's name. Spring and its like allow dots and dashes.
pub fn is_name(name: &[u8]) -> bool {
    let is_allowed = |byte: &u8| byte.is_ascii_alphanumeric() || b"_.-".contains(byte);
    let starts_well = |first: &u8| first.is_ascii_alphabetic() || *first == b'_';
    name.first().is_some_and(starts_well) && name.iter().all(is_allowed)
}

/// The KEY of `KEY=VALUE`.
pub fn name_in(entry: &[u8]) -> Option<&[u8]> {
    let name = &entry[..memchr::memchr(b'=', entry)?];
    is_name(name).then_some(name)
}

fn is_listed(list: &[&str], name: &[u8]) -> bool {
    list.iter().any(|listed| match listed.strip_suffix('*') {
        Some(prefix) => name.starts_with(prefix.as_bytes()),
        None => name == listed.as_bytes(),
    })
}
