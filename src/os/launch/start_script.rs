//! The script that keeps the start of a service, when the only process that knew it has gone.

use crate::model::{Heritage, Launch, Limit};
use std::{
    ffi::OsStr,
    fs::File,
    io::{self, Write},
    os::unix::ffi::OsStrExt,
    path::{self, PathBuf},
};

/// The variables may hold secrets, so this is in memory, and only its owner can read it.
const TEMPLATE: &str = "/dev/shm/gracestop-start-XXXXXX";

pub fn save(launch: &Launch, heritage: &Heritage) -> io::Result<PathBuf> {
    let text = text(launch, heritage)?;
    let (file, path) = nix::unistd::mkstemp(TEMPLATE)?;
    File::from(file).write_all(&text)?;
    Ok(path)
}

fn text(launch: &Launch, heritage: &Heritage) -> io::Result<Vec<u8>> {
    let directory = path::absolute(launch.start_directory().expect("a heritage has one"))?;
    let settings = &heritage.settings;
    let mut text = format!("umask {:03o}\n", settings.umask).into_bytes();
    let mut limits = settings.limits.iter();
    if let Some(files) = limits.find(|it| it.name == Limit::OPEN_FILES) {
        writeln!(text, "ulimit -Sn {}", files.soft)?;
    }
    if let Some(error_log) = &heritage.error_log {
        text.extend(b"exec 2>>");
        push_word(&mut text, error_log.as_os_str());
    }
    text.extend(b"\ncd");
    push_word(&mut text, directory.as_os_str());
    text.extend(b" || exit\nunset PWD OLDPWD\n");

    // Other users can see arguments, so `env` gets only the variables whose names a shell cannot hold.
    let mut words = Vec::new();
    for (name, value) in &heritage.variables {
        let assignment = [&**name, value].join(OsStr::new("="));
        if is_a_shell_name(name.as_bytes()) {
            text.extend(b"command export");
            push_word(&mut text, &assignment);
            text.push(b'\n');
        } else {
            words.push(assignment);
        }
    }
    text.extend(b"exec /usr/bin/env --");
    for word in words.iter().chain([&launch.program]).chain(&launch.args) {
        push_word(&mut text, word);
    }
    text.push(b'\n');
    Ok(text)
}

fn is_a_shell_name(name: &[u8]) -> bool {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    name.iter().all(is_plain) && !name.first().is_some_and(u8::is_ascii_digit)
}

/// Unlike a word in a message, this keeps every byte.
fn push_word(text: &mut Vec<u8>, word: &OsStr) {
    let parts = Vec::from_iter(word.as_bytes().split(|&byte| byte == b'\''));
    text.extend(b" '");
    text.extend(parts.join(&br"'\''"[..]));
    text.push(b'\'');
}
