//! Text from a process or a user is escaped before it reaches a terminal.

use std::{
    ffi::OsStr,
    fmt::{self, Write},
    os::unix::ffi::OsStrExt,
};

/// Bytes from a process or a user. Displaying them escapes whatever could steer a terminal,
/// reorder a line or start a new one.
#[derive(Clone, Copy)]
pub struct Escaped<'a>(pub &'a [u8]);

impl<'a> Escaped<'a> {
    pub fn of(text: &'a (impl AsRef<OsStr> + ?Sized)) -> Escaped<'a> {
        Escaped(text.as_ref().as_bytes())
    }
}

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for chunk in self.0.utf8_chunks() {
            for c in chunk.valid().chars() {
                if c.is_control() || moves_text(c) {
                    write!(f, "{}", c.escape_default())?;
                } else {
                    f.write_char(c)?;
                }
            }
            write!(f, "{}", chunk.invalid().escape_ascii())?;
        }
        Ok(())
    }
}

/// Bidi controls, and the line and paragraph separators.
fn moves_text(c: char) -> bool {
    let is_mark = matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}');
    is_mark || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `shop (812)`, `shop (812) and tee (813)`, or `shop (812) and 7 more`.
pub fn name_some(mut all: impl ExactSizeIterator<Item = impl fmt::Display>) -> String {
    let count = all.len();
    match (all.next(), all.next()) {
        (None, _) => "nobody".into(),
        (Some(only), None) => only.to_string(),
        (Some(first), Some(second)) if count == 2 => format!("{first} and {second}"),
        (Some(first), _) => format!("{first} and {} more", count - 1),
    }
}

/// `1 thread`, or `2 threads`.
pub fn plural(count: usize, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}

/// Text as one word of a command that someone may paste into a shell.
pub fn shell_word(text: &[u8]) -> String {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-./:@+,".contains(byte);
    let word = Escaped(text).to_string();
    if !text.is_empty() && text.iter().all(is_plain) {
        return word;
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn keeps_letters_and_escapes_the_rest() {
        let bytes = ["商店 é\n\x1b[2J\u{202e}\u{9b}".as_bytes(), b"\xff"].concat();
        assert_eq!(
            Escaped(&bytes).to_string(),
            r"商店 é\n\u{1b}[2J\u{202e}\u{9b}\xff"
        );
    }

    proptest! {
        #![proptest_config(crate::model::seeded(512))]

        #[test]
        fn a_shell_reads_a_word_back(text in "[ -~]*") {
            prop_assert_eq!(shlex::split(&shell_word(text.as_bytes())), Some(vec![text]));
        }

        #[test]
        fn no_control_gets_through(bytes: Vec<u8>) {
            prop_assert!(!Escaped(&bytes).to_string().contains(char::is_control));
        }
    }
}
