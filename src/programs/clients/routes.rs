//! Working out, from what a manager's process shows, how its client reaches that very process.

use super::{Clues, Route, ServiceEntry};
use std::path::Path;

pub fn systemd(clues: &Clues) -> Option<Route> {
    let mut route = Route::default();
    route.options.push("--no-ask-password".into());
    if !clues.is_init {
        clues.args.iter().find(|arg| *arg == "--user")?;
        route.user = Some(clues.user);
        route.options.push("--user".into());
        route.variables.push(runtime_directory(clues.user));
    }
    Some(route)
}

/// The variable by which `systemctl --user` finds the systemd of this user.
pub fn runtime_directory(user: u32) -> (&'static str, String) {
    ("XDG_RUNTIME_DIR", format!("/run/user/{user}"))
}

/// The configuration has the password, and the address of a server that has no Unix socket.
pub fn supervisord(clues: &Clues) -> Option<Route> {
    let directory = clues.directory.clone().unwrap_or_default();
    let configuration = configuration_in(&clues.args).unwrap_or("supervisord.conf");
    let mut route = Route {
        settings: Some(("-c", directory.join(configuration))),
        ..Route::default()
    };

    // supervisord binds `supervisor.sock.PID`, and then gives that its final name.
    let has_a_pid = |path: &&std::path::PathBuf| {
        path.extension()
            .is_some_and(|pid| pid.to_string_lossy().parse::<u32>().is_ok())
    };
    if let Some(socket) = clues.sockets.iter().find(has_a_pid) {
        let path = directory.join(socket).with_extension("");
        let url = format!("unix://{}", path.display());
        route.options = vec!["-s".into(), url];
    }
    Some(route)
}

/// In a home where no daemon listens, the client would start one.
pub fn pm2(clues: &Clues) -> Option<Route> {
    let socket = clues.sockets.iter().find(|it| it.ends_with("rpc.sock"))?;
    let home = clues.directory.as_ref()?.join(socket.parent()?);
    Some(Route {
        variables: vec![("PM2_HOME", home.display().to_string())],
        ..Route::default()
    })
}

/// runit and s6 work in the directory of their service. The argument is often a link to it, under another name.
pub fn service_directory(clues: &Clues) -> Option<Route> {
    let directory = clues.directory.as_ref()?;
    let id = directory.display().to_string();
    let paths = [Path::new(clues.args.last()?), directory];
    let file_names = paths.iter().filter_map(|path| path.file_name());
    let mut names = Vec::from_iter(file_names.map(|name| name.to_string_lossy().into()));
    names.push(id.clone());

    let service = ServiceEntry {
        id,
        names,
        program: Some(directory.join("run")),
        ..ServiceEntry::default()
    };
    Some(Route {
        service: Some(service),
        ..Route::default()
    })
}

/// Finds the FILE of `-c FILE`, `-cFILE`, `-nc FILE`, `--config FILE` or `--configuration=FILE`.
fn configuration_in<'a>(args: &'a [String]) -> Option<&'a str> {
    const FLAGS: [char; 4] = ['n', 's', 'k', 't'];
    let after_option = |arg: &'a String| match arg.strip_prefix("--c") {
        Some(rest) if rest.starts_with('o') => Some(rest.split_once('=').map_or("", |it| it.1)),
        _ => arg
            .strip_prefix('-')?
            .trim_start_matches(FLAGS)
            .strip_prefix('c'),
    };
    let mut args = args.iter();
    match args.find_map(after_option)? {
        "" => args.next().map(String::as_str),
        value => Some(value),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_of_supervisord_is_found_however_its_option_is_written() {
        for line in [
            "-c a",
            "-ca",
            "-nc a",
            "-n -sca",
            "--config a",
            "--configuration=a",
        ] {
            let line = format!("python3 -s supervisord --childlogdir b {line}");
            let args = Vec::from_iter(line.split(' ').map(String::from));
            assert_eq!(configuration_in(&args), Some("a"), "{line}");
        }
    }
}
