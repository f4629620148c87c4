//! Reading what the managers' clients print. Each reader returns `None` for a text that is no reply,
//! such as a complaint.

use super::ServiceEntry;
use serde_json::Value;
use std::time::Duration;

const UNIT_PROPERTIES: &str = "--property=Id,Names,LoadState,ActiveState,MainPID,RefuseManualStart,TimeoutStopUSec,\
    ExecStart,ExecStartPre,RootDirectory,RootImage,BindPaths,BindReadOnlyPaths,\
    NeedDaemonReload,KillMode,ExecStop,RequiredBy,BoundBy,ConsistsOf,WorkingDirectory";

/// With one of these settings, a unit may find other files than gracestop sees.
const CHANGE_THE_FILES: [&str; 5] = [
    "ExecStartPre",
    "RootDirectory",
    "RootImage",
    "BindPaths",
    "BindReadOnlyPaths",
];

/// What no unit's name can hold is escaped as systemd does it, so that it is never a pattern.
pub fn systemd_question(name: Option<&str>) -> Vec<String> {
    let stem = match name {
        Some(name) => String::from_iter(name.trim_end_matches(".service").bytes().map(escaped)),
        None => String::from("*"),
    };
    let unit = format!("{stem}.service");
    let words = ["systemctl", "show", UNIT_PROPERTIES, "--", &unit];
    words.map(String::from).into()
}

fn escaped(byte: u8) -> String {
    if byte.is_ascii_alphanumeric() || b":-_.@\\".contains(&byte) {
        char::from(byte).to_string()
    } else {
        format!("\\x{byte:02x}")
    }
}

/// A paragraph of `KEY=VALUE` lines for each unit.
pub fn systemd_units(text: &str) -> Option<Vec<ServiceEntry>> {
    let mut entries = Vec::new();
    for unit in text.split("\n\n") {
        let value = |key: &str| {
            unit.lines()
                .find_map(|line| line.strip_prefix(key)?.strip_prefix('='))
        };
        let has_main_process = value("MainPID")? != "0";
        let cannot_start = match value("LoadState")? {
            "not-found" if !has_main_process => continue,
            "loaded" if value("RefuseManualStart") == Some("yes") => {
                Some("it has RefuseManualStart=yes".into())
            }
            "loaded" => None,
            state => Some(format!("its unit file is {state}")),
        };

        let is_set = |key: &&str| value(key).is_some_and(|value| !value.is_empty());
        let may_get_other_files = CHANGE_THE_FILES.iter().any(is_set);
        let program =
            value("ExecStart").and_then(|line| line.strip_prefix("{ path=")?.split(" ; ").next());
        // In a list, a name with a backslash is quoted, and that is doubled.
        let unquoted = |name: &str| name.trim_matches('"').replace(r"\\", r"\");
        let names = value("Names")?.split(' ').map(unquoted);
        let names = names.flat_map(|name| [name.trim_end_matches(".service").to_owned(), name]);
        entries.push(ServiceEntry {
            id: value("Id")?.into(),
            names: names.collect(),
            program: program
                .filter(|path| path.starts_with('/') && !may_get_other_files)
                .map(Into::into),
            directory: value("WorkingDirectory")
                .map(|path| path.trim_start_matches(['!', '-']))
                .filter(|path| path.starts_with('/'))
                .map(Into::into),
            cannot_start,
            has_no_main_process: !has_main_process && value("ActiveState") == Some("active"),
            is_outdated: value("NeedDaemonReload") == Some("yes"),
            stops_all: !matches!(value("KillMode"), Some("process" | "none")),
            has_dependents: ["RequiredBy", "BoundBy", "ConsistsOf"].iter().any(is_set),
            has_stop_step: is_set(&"ExecStop"),
            kills_after: value("TimeoutStopUSec")
                .and_then(|time| humantime::parse_duration(time).ok()),
            ..ServiceEntry::default()
        });
    }
    Some(entries)
}

/// Lines such as `web:orders   RUNNING   pid 812, uptime 0:01:12`.
pub fn supervisord_programs(text: &str) -> Option<Vec<ServiceEntry>> {
    const STATES: [&str; 8] = [
        "STOPPED", "STARTING", "RUNNING", "BACKOFF", "STOPPING", "EXITED", "FATAL", "UNKNOWN",
    ];
    let entry = |line: &str| {
        let mut words = line.split_whitespace();
        let name = words.next()?;
        let state = words.next().filter(|state| STATES.contains(state))?;
        let (group, process) = name.split_once(':').unwrap_or((name, name));
        Some(ServiceEntry {
            // With its group, even a program that is called `all` is one program.
            id: format!("{group}:{process}"),
            names: vec![name.into(), group.into()],
            // Named one by one, each would start only after the `startsecs` of the last.
            group: Some(format!("{group}:*")),
            is_running: state == "RUNNING",
            ..ServiceEntry::default()
        })
    };
    text.lines().map(entry).collect()
}

pub fn pm2_apps(text: &str) -> Option<Vec<ServiceEntry>> {
    const USUAL_KILL_TIMEOUT_MS: u64 = 1600;
    const USUAL_LISTEN_TIMEOUT_MS: u64 = 3000;
    let apps = pm2_list(text)?;
    let entry = |app: &Value| {
        let settings = &app["pm2_env"];
        let time =
            |key: &str, usual| Duration::from_millis(settings[key].as_u64().unwrap_or(usual));
        let (id, name) = (app["pm_id"].as_u64()?.to_string(), app["name"].as_str()?);
        // The client tries a word as a name and as a namespace before it tries it as an id.
        let takes_the_id = |other: &Value| {
            other["name"] != name && (other["name"] == *id || other["pm2_env"]["namespace"] == *id)
        };
        let schedule = settings["cron_restart"].as_str().filter(|it| *it != "0");
        Some(ServiceEntry {
            names: vec![name.into()],
            program: settings["pm_exec_path"].as_str().map(Into::into),
            directory: settings["pm_cwd"].as_str().map(Into::into),
            cannot_be_named: apps
                .iter()
                .any(takes_the_id)
                .then(|| format!("its id is {id}, and another app goes by that name")),
            trigger: schedule.map(|_| "its cron_restart".into()),
            has_no_listener: settings["exec_mode"] == "cluster_mode",
            kills_after: Some(time("kill_timeout", USUAL_KILL_TIMEOUT_MS)),
            starts_within: if settings["wait_ready"] == true {
                time("listen_timeout", USUAL_LISTEN_TIMEOUT_MS)
            } else {
                Duration::ZERO
            },
            id,
            ..ServiceEntry::default()
        })
    };
    apps.iter().map(entry).collect()
}

/// An app is found by its name, since one that is deleted and started anew gets another id.
pub fn pm2_pids(text: &str, entries: &[ServiceEntry]) -> Option<Vec<i32>> {
    let mut apps = pm2_list(text)?;
    apps.retain(|app| app["name"] == *entries[0].names[0]);
    let pid = |app: &Value| app["pid"].as_i64()?.try_into().ok();
    Some(apps.iter().filter_map(pid).collect())
}

/// A notice may come before the list, as when the client is newer than the daemon.
fn pm2_list(text: &str) -> Option<Vec<Value>> {
    text.lines()
        .find_map(|line| serde_json::from_str(line).ok())
}

/// Each line has a PID, perhaps after `MainPID=`. That is 0 or -1 for a service that is down.
pub fn numbers(text: &str, entries: &[ServiceEntry]) -> Option<Vec<i32>> {
    let number = |line: &str| line.trim().trim_start_matches("MainPID=").parse().ok();
    let numbers = Option::<Vec<i32>>::from_iter(text.lines().map(number));
    numbers.filter(|numbers| numbers.len() == entries.len())
}

/// `run: DIRECTORY: (pid 812) 12s`, which the same about its logger may follow.
pub fn runit_pid(text: &str, entries: &[ServiceEntry]) -> Option<Vec<i32>> {
    let (state, rest) = text.split_once(&format!(": {}: ", entries[0].id))?;
    match state {
        "run" => {
            let (pid, _) = rest.strip_prefix("(pid ")?.split_once(')')?;
            Some(vec![pid.parse().ok()?])
        }
        "down" | "finish" => Some(Vec::new()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_id(id: &str) -> [ServiceEntry; 1] {
        [ServiceEntry {
            id: id.into(),
            names: vec![id.into()],
            ..ServiceEntry::default()
        }]
    }

    #[test]
    fn a_name_reaches_systemd_as_no_pattern() {
        for (name, unit) in [
            ("shop", "shop.service"),
            ("shop@1.service", "shop@1.service"),
            ("shop.socket", "shop.socket.service"),
            ("sh*p", r"sh\x2ap.service"),
            ("/dev/sda", r"\x2fdev\x2fsda.service"),
        ] {
            assert_eq!(systemd_question(Some(name))[3..], ["--", unit]);
        }
    }

    #[test]
    fn a_complaint_is_no_answer() {
        let complaints = [
            "unix:///run/supervisor.sock no such file",
            "error: <class 'PermissionError'>, [Errno 13] Permission denied",
            "warning: /etc/sv/shop: unable to open supervise/ok: access denied",
        ];
        for text in complaints {
            assert_eq!(
                [
                    systemd_units(text),
                    supervisord_programs(text),
                    pm2_apps(text)
                ],
                [None, None, None]
            );
            for read in [numbers, pm2_pids, runit_pid] {
                assert_eq!(read(text, &with_id("/etc/sv/shop")), None);
            }
        }
    }

    #[test]
    fn the_logger_of_runit_is_not_the_service() {
        let logger = "; run: log: (pid 7) 99s";
        assert_eq!(
            runit_pid(&format!("run: /s: (pid 8) 1s{logger}"), &with_id("/s")),
            Some(vec![8])
        );
        assert_eq!(
            runit_pid(&format!("down: /s: 1s{logger}"), &with_id("/s")),
            Some(vec![])
        );
    }

    #[test]
    fn the_time_limit_of_a_unit_is_read_as_systemd_prints_it() {
        let limit = |text: &str| {
            let unit = format!(
                "Id=a.service\nNames=a.service\nLoadState=loaded\nMainPID=8\nTimeoutStopUSec={text}\n"
            );
            systemd_units(&unit).unwrap()[0].kills_after
        };
        assert_eq!(limit("1min 30s"), Some(Duration::from_secs(90)));
        assert_eq!(limit("infinity"), None);
    }
}
