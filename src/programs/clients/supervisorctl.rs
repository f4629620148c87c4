//! What has to be found out about supervisord's programs, apart from their list.

use super::ServiceEntry;

/// Finds out what is in the way of a restart. `ask` runs the client, and returns its stdout.
pub fn look_ahead(entries: &mut [ServiceEntry], ask: impl Fn(&[&str]) -> String) {
    // `reread` reads the files, and changes no program.
    let changes = ask(&["supervisorctl", "reread"]);
    for entry in entries.iter_mut() {
        let says =
            |name: &String, change| changes.lines().any(|it| it == format!("{name}: {change}"));
        let mut names = entry.names.iter();
        entry.is_outdated = names.any(|name| says(name, "changed") || says(name, "disappeared"));
    }

    // supervisord looks for the program before it finds that there is nothing to start.
    let mut words = vec!["supervisorctl", "start"];
    let running = entries.iter().filter(|it| it.is_running);
    words.extend(running.map(|it| it.id.as_str()));
    if words.len() == 2 {
        return;
    }
    let reply = ask(&words);
    for (words, cause) in [
        ("ERROR (no such file)", "its program is missing"),
        (
            "ERROR (file is not executable)",
            "its program cannot be run",
        ),
    ] {
        if reply.lines().any(|line| line.ends_with(words)) {
            entries[0].cannot_start = Some(cause.into());
        }
    }
}

/// Where supervisord looks for its file if none is named, apart from its working directory.
pub const USUAL_FILES: [&str; 2] = ["/etc/supervisord.conf", "/etc/supervisor/supervisord.conf"];

/// The patterns of the files that this one includes. They are relative to its directory.
pub fn includes(settings: &str) -> Vec<String> {
    let value = value_in(settings, |section| section == "include", "files");
    let patterns = value.iter().flat_map(|it| it.split_whitespace());
    patterns.map(|it| it.replace("%(here)s", ".")).collect()
}

/// Whether the entry has `stopasgroup`, which no call of the client shows.
pub fn signals_group(settings: &str, entry: &ServiceEntry) -> bool {
    let value = setting_of(settings, entry, "stopasgroup").unwrap_or_default();
    ["true", "yes", "on", "1"].contains(&value.to_lowercase().as_str())
}

pub fn setting_of(settings: &str, entry: &ServiceEntry, key: &str) -> Option<String> {
    let (group, process) = entry.id.split_once(':').unwrap_or_default();
    let is_its_own = |section: &str| {
        let program = section.strip_prefix("program:");
        // In a group, the name of a process mostly begins with that of its program.
        program.is_some_and(|it| it == group || group != process && process.starts_with(it))
    };
    Some(value_in(settings, is_its_own, key)?.trim().into())
}

/// The value comes with its further lines, which are indented, and without comments.
fn value_in(settings: &str, is_wanted: impl Fn(&str) -> bool, key: &str) -> Option<String> {
    let mut is_in_section = false;
    let mut lines = settings
        .lines()
        .map(|line| line.split([';', '#']).next().unwrap_or_default());
    let first = lines.find_map(|line| {
        if let Some(section) = line.trim().strip_prefix('[') {
            is_in_section = is_wanted(section.trim_end_matches(']'));
        }
        let (name, value) = line.split_once(['=', ':'])?;
        (is_in_section && name.trim().eq_ignore_ascii_case(key)).then_some(value)
    })?;
    let further = lines.take_while(|line| line.starts_with([' ', '\t']) && !line.contains('='));
    Some(further.fold(first.to_owned(), |value, line| value + line))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn its_settings_are_read_as_people_write_them() {
        let settings = "[include]\r\nfiles = a.conf ; old.conf\r\n  %(here)s/b/*.ini\r\n\
                        [program:jobs]\r\n  stopasgroup = True ; why not\r\n  user=shop\r\n\
                        [program:jobs2]\r\n;stopasgroup=true\r\n";
        assert_eq!(includes(settings), ["a.conf", "./b/*.ini"]);
        for (id, expected) in [
            ("jobs:jobs", true),
            ("all:jobs_01", true),
            ("jobs2:jobs2", false),
        ] {
            let entry = ServiceEntry {
                id: id.into(),
                ..ServiceEntry::default()
            };
            assert_eq!(signals_group(settings, &entry), expected, "{id}");
        }
    }
}
