//! Reading what the managers' clients print. Each reader returns `None` for a text that is no answer,
//! such as a complaint.

use super::Entry;
use serde_json::Value;
use std::time::Duration;

const UNIT_PROPERTIES: &str = "--property=Id,Names,LoadState,ActiveState,MainPID,RefuseManualStart,TimeoutStopUSec,\
    ExecStart,ExecStartPre,RootDirectory,RootImage,BindPaths,BindReadOnlyPaths";

/// What no unit's name can hold is escaped as systemd does it, so that it is never a pattern.
pub fn systemd_question(name: Option<&str>) -> Vec<String> {
    let escaped = |byte: u8| match byte.is_ascii_alphanumeric() || b":-_.@\\".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("\\x{byte:02x}"),
    };
    let stem = match name {
        Some(name) => name
            .trim_end_matches(".service")
            .bytes()
            .map(escaped)
            .collect(),
        None => String::from("*"),
    };
    [
        "systemctl",
        "show",
        UNIT_PROPERTIES,
        "--",
        &format!("{stem}.service"),
    ]
    .map(String::from)
    .into()
}

/// A paragraph of `KEY=VALUE` lines for each unit.
pub fn systemd_units(text: &str) -> Option<Vec<Entry>> {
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
        let may_get_other_files = [
            "ExecStartPre",
            "RootDirectory",
            "RootImage",
            "BindPaths",
            "BindReadOnlyPaths",
        ]
        .iter()
        .any(is_set);
        let program =
            value("ExecStart").and_then(|line| line.strip_prefix("{ path=")?.split(" ; ").next());
        let names = value("Names")?
            .split(' ')
            .flat_map(|name| [name.trim_end_matches(".service"), name]);
        entries.push(Entry {
            id: value("Id")?.into(),
            names: names.map(String::from).collect(),
            program: program
                .filter(|path| path.starts_with('/') && !may_get_other_files)
                .map(Into::into),
            cannot_start,
            has_no_main_process: !has_main_process && value("ActiveState") == Some("active"),
            has_no_listener: false,
            kills_after: value("TimeoutStopUSec")
                .and_then(|time| humantime::parse_duration(time).ok()),
        });
    }
    Some(entries)
}

/// Lines such as `web:orders   RUNNING   pid 812, uptime 0:01:12`.
pub fn supervisord_programs(text: &str) -> Option<Vec<Entry>> {
    let entry = |line: &str| {
        let mut words = line.split_whitespace();
        let name = words.next()?;
        words
            .next()
            .filter(|state| state.bytes().all(|byte| byte.is_ascii_uppercase()))?;
        let (group, process) = name.split_once(':').unwrap_or((name, name));
        Some(Entry {
            // With its group, even a program that is called `all` is one program.
            id: format!("{group}:{process}"),
            names: vec![name.into(), group.into()],
            ..Entry::default()
        })
    };
    text.lines().map(entry).collect()
}

pub fn pm2_apps(text: &str) -> Option<Vec<Entry>> {
    const USUAL_KILL_TIMEOUT_MS: u64 = 1600;
    let entry = |app: &Value| {
        let settings = &app["pm2_env"];
        let kill_timeout = settings["kill_timeout"]
            .as_u64()
            .unwrap_or(USUAL_KILL_TIMEOUT_MS);
        Some(Entry {
            id: app["pm_id"].to_string(),
            names: vec![app["name"].as_str()?.into()],
            program: settings["pm_exec_path"].as_str().map(Into::into),
            has_no_listener: settings["exec_mode"] == "cluster_mode",
            kills_after: Some(Duration::from_millis(kill_timeout)),
            ..Entry::default()
        })
    };
    pm2_list(text)?.iter().map(entry).collect()
}

pub fn pm2_pids(text: &str, ids: &[&str]) -> Option<Vec<i32>> {
    let mut apps = pm2_list(text)?;
    apps.retain(|app| ids.contains(&app["pm_id"].to_string().as_str()));
    Some(
        apps.iter()
            .filter_map(|app| app["pid"].as_i64()?.try_into().ok())
            .collect(),
    )
}

/// A notice may come before the list, as when the client is newer than the daemon.
fn pm2_list(text: &str) -> Option<Vec<Value>> {
    text.lines()
        .find_map(|line| serde_json::from_str(line).ok())
}

/// One on each line. It is 0 or -1 for a service that is down.
pub fn numbers(text: &str, ids: &[&str]) -> Option<Vec<i32>> {
    let numbers = Option::<Vec<i32>>::from_iter(text.lines().map(|line| line.trim().parse().ok()));
    numbers.filter(|numbers| numbers.len() == ids.len())
}

/// `run: DIRECTORY: (pid 812) 12s`, which the same about its logger may follow.
pub fn runit_pid(text: &str, ids: &[&str]) -> Option<Vec<i32>> {
    let (state, rest) = text.split_once(&format!(": {}: ", ids[0]))?;
    match state {
        "run" => Some(vec![
            rest.strip_prefix("(pid ")?
                .split(')')
                .next()?
                .parse()
                .ok()?,
        ]),
        "down" | "finish" => Some(Vec::new()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
                assert_eq!(read(text, &["/etc/sv/shop"]), None);
            }
        }
    }

    #[test]
    fn the_logger_of_runit_is_not_the_service() {
        let logger = "; run: log: (pid 7) 99s";
        assert_eq!(
            runit_pid(&format!("run: /s: (pid 8) 1s{logger}"), &["/s"]),
            Some(vec![8])
        );
        assert_eq!(
            runit_pid(&format!("down: /s: 1s{logger}"), &["/s"]),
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
