//! Quoting what the user has typed, without the parts that may be secret.

use super::Escaped;
use std::fmt::Display;

/// A word of the command line, without the value of `KEY=VALUE`, the query of a URL, or the user
/// and password of an address.
pub fn word(text: &[u8]) -> String {
    let text = Escaped(text).to_string();
    let value = text.find(['=', '?']);
    match (text.rfind('@'), value) {
        // The text between the two may be a password with a `=` in it, or a value with an `@`.
        (Some(at), Some(value)) if value < at => {
            let end = text.find(':').map_or(value, |colon| colon.min(value));
            format!("{}...", &text[..=end])
        }
        (Some(at), _) if text[..at].contains(':') => {
            format!("...@{}", word(&text.as_bytes()[at + 1..]))
        }
        (_, Some(value)) => format!("{}...", &text[..=value]),
        (_, None) => text,
    }
}

/// The message for a program that cannot be started. People put variables and whole commands in
/// its place, and those may hold passwords.
pub fn cannot_run(program: &[u8], cause: impl Display) -> String {
    let mut words = program.split(u8::is_ascii_whitespace);
    let first = words.next().unwrap_or_default();
    let mut parts = first.split(|&byte| byte == b'=');
    let key = parts.next().unwrap_or_default();

    if parts.next().is_some() && !key.contains(&b'/') {
        let key = Escaped(key);
        return format!(
            "cannot run {key}=...: it is a variable, and no program; put env before it"
        );
    }
    let more = if words.next().is_some() { " ..." } else { "" };
    format!("cannot run {}{more}: {cause}", word(first))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_keeps_only_what_cannot_be_secret() {
        let cases = [
            ("8080/sctp", "8080/sctp"),
            ("shop@2.service", "shop@2.service"),
            ("KEY=secret", "KEY=..."),
            ("KEY=me:secret@db", "KEY=..."),
            ("me:secret@db:5432", "...@db:5432"),
            ("me:se@cret@db/up?secret", "...@db/up?..."),
            ("me:sec=ret@db:5432", "me:..."),
        ];
        for (text, shown) in cases {
            assert_eq!(word(text.as_bytes()), shown);
        }
    }

    #[test]
    fn a_program_is_named_without_its_arguments() {
        let message = |program: &str| cannot_run(program.as_bytes(), "cause");
        assert_eq!(message("./shop"), "cannot run ./shop: cause");
        assert_eq!(message("mysql -psecret"), "cannot run mysql ...: cause");
        assert!(message("KEY=a/secret shop").starts_with("cannot run KEY=...: it is a variable"));
    }
}
