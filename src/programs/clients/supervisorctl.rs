//! What supervisord has to be asked apart from its list of programs.

use super::{Ask, Entry};

pub fn look_ahead(entries: &mut [Entry], ask: Ask) {
    // It reads the files, and changes no program.
    let changes = ask(&["supervisorctl", "reread"]);
    for entry in entries.iter_mut() {
        let says =
            |name: &String, change| changes.lines().any(|it| it == format!("{name}: {change}"));
        let mut names = entry.names.iter();
        entry.is_outdated = names.any(|name| says(name, "changed") || says(name, "disappeared"));
    }

    // It looks for the program before it finds that there is nothing to start.
    let mut words = vec!["supervisorctl", "start"];
    words.extend(
        entries
            .iter()
            .filter(|it| it.is_running)
            .map(|it| it.id.as_str()),
    );
    if words.len() == 2 {
        return;
    }
    let answer = ask(&words);
    for (words, cause) in [
        ("ERROR (no such file)", "its program is missing"),
        (
            "ERROR (file is not executable)",
            "its program cannot be run",
        ),
    ] {
        if answer.lines().any(|line| line.ends_with(words)) {
            entries[0].cannot_start = Some(cause.into());
        }
    }
}
