//! Matching a command line against PATTERN.

use crate::{
    model::{Code, Escaped, Note},
    programs::kinds::first_word,
};
use regex::bytes::{Regex, RegexBuilder};
use std::ops::Range;

/// The bytes that mean something in a regex.
const SYNTAX: &[u8] = br"\.+*?()|[]{}^$";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Style {
    pub regex: bool,
    pub word: bool,
    pub ignore_case: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Pattern {
    pub text: Vec<u8>,
    pub style: Style,
    /// The regex is `None` for plain text, which is searched for in a time in step with its length.
    regex: Option<Regex>,
    /// Under `--word`, this is the regex followed by the end of a word. In `shop-admin`, the
    /// plain regex `shop|shop-admin` finds only `shop`, which is no whole word there.
    before_a_break: Option<Regex>,
}

impl Pattern {
    /// The most memory, in MiB, that a compiled pattern may take.
    pub const SIZE_LIMIT_MIB: usize = 10;

    /// The time that a regex takes can grow with the square of its length.
    pub const LONGEST_REGEX: usize = 4096;

    pub fn new(text: Vec<u8>, style: Style) -> Result<Pattern, String> {
        if !style.regex && !style.ignore_case {
            return Ok(Pattern {
                text,
                style,
                ..Pattern::default()
            });
        }
        if text.len() > Pattern::LONGEST_REGEX {
            let most = Pattern::LONGEST_REGEX;
            return Err(format!(
                "with --regex or --ignore-case it has {most} bytes at most"
            ));
        }

        let mut source = String::new();
        for chunk in text.utf8_chunks() {
            if style.regex {
                source += chunk.valid();
            } else {
                source += &regex::escape(chunk.valid());
            }
            for byte in chunk.invalid() {
                source += &format!(r"(?-u:\x{byte:02x})");
            }
        }
        let compile = |source: &str| {
            let mut builder = RegexBuilder::new(source);
            builder
                .case_insensitive(style.ignore_case)
                .dot_matches_new_line(true);
            builder.size_limit(Pattern::SIZE_LIMIT_MIB << 20).build()
        };
        // The crate's message quotes the pattern over several lines, and gives the cause last.
        let regex = compile(&source).map_err(|error| {
            let message = error.to_string();
            let cause = message.lines().last().unwrap_or_default();
            cause.replace("error: ", "")
        })?;
        let mut before_a_break = None;
        if style.regex && style.word {
            before_a_break = compile(&format!(r"({source})(?:[^\w-]|$)")).ok();
        }
        Ok(Pattern {
            text,
            style,
            regex: Some(regex),
            before_a_break,
        })
    }

    pub fn is_match(&self, line: &[u8]) -> bool {
        if self.finds(line) {
            return true;
        }
        // A regex's `.` does not match a byte that is not UTF-8, so try again with those replaced.
        let has_odd_bytes = self.style.regex && std::str::from_utf8(line).is_err();
        has_odd_bytes && self.finds(String::from_utf8_lossy(line).as_bytes())
    }

    fn finds(&self, line: &[u8]) -> bool {
        let plain = |from| self.find_at(line, from);
        if !self.style.word {
            return plain(0).is_some();
        }
        let before_a_break = |from| {
            let captures = self.before_a_break.as_ref()?.captures_at(line, from)?;
            Some(captures.get(1)?.range())
        };
        has_whole_word(line, plain) || has_whole_word(line, before_a_break)
    }

    fn find_at(&self, line: &[u8], from: usize) -> Option<Range<usize>> {
        if let Some(regex) = &self.regex {
            return Some(regex.find_at(line, from)?.range());
        }
        let start = from + memchr::memmem::find(&line[from..], &self.text)?;
        Some(start..start + self.text.len())
    }

    /// Whether some byte of it would mean something in a regex.
    pub fn has_regex_syntax(&self) -> bool {
        self.text.iter().any(|byte| SYNTAX.contains(byte))
    }

    /// Whether the pattern begins with the name of this program, or with a path to it.
    pub fn begins_with_name(&self, name: &[u8]) -> bool {
        let text = self.text.strip_prefix(b"^").unwrap_or(&self.text);
        let is_syntax = |byte: &u8| self.style.regex && SYNTAX.contains(byte);
        let literal = text.split(is_syntax).next().unwrap_or(text);
        self.is_same_text(first_word(text), name) || self.is_same_text(first_word(literal), name)
    }

    /// Compares a part of the pattern with other text, with or without regard to case.
    pub fn is_same_text(&self, part: &[u8], other: &[u8]) -> bool {
        part == other || self.style.ignore_case && part.eq_ignore_ascii_case(other)
    }

    /// Why this pattern would select nearly everything, if it would.
    pub fn too_broad(&self) -> Option<Note> {
        let why = if self.text.trim_ascii().is_empty() {
            "is empty; is a variable unset?"
        } else if !String::from_utf8_lossy(&self.text).contains(char::is_alphanumeric) {
            "has no letter or digit; is a variable unset?"
        } else if self.find_at(b"", 0).is_some() {
            "matches the empty string, and so every process; try a narrower one with gracestop list -E"
        } else {
            return None;
        };
        let message = format!("the pattern '{}' {why}", Escaped(&self.text));
        Some(Note::new(Code::BroadPattern, message))
    }
}

/// Whether any match begins and ends at a break. `find` gives the first match from an offset on.
fn has_whole_word(line: &[u8], find: impl Fn(usize) -> Option<Range<usize>>) -> bool {
    let mut from = Some(0);
    while let Some(found) = from.and_then(&find) {
        if is_break(line, found.start) && is_break(line, found.end) {
            return true;
        }
        from = (found.start + 1..line.len()).find(|&at| is_break(line, at));
    }
    false
}

/// Whether `at` is not in the middle of a word.
fn is_break(line: &[u8], at: usize) -> bool {
    let is_word = |c: Option<char>| c.is_some_and(|c| c.is_alphanumeric() || c == '_' || c == '-');
    let before = String::from_utf8_lossy(&line[at.saturating_sub(4)..at]);
    let after = String::from_utf8_lossy(&line[at..line.len().min(at + 4)]);
    !(is_word(before.chars().next_back()) && is_word(after.chars().next()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const WORD: Style = Style {
        regex: false,
        word: true,
        ignore_case: false,
    };
    const REGEX: Style = Style {
        regex: true,
        word: false,
        ignore_case: false,
    };

    fn matches(pattern: impl AsRef<[u8]>, style: Style, line: impl AsRef<[u8]>) -> bool {
        Pattern::new(pattern.as_ref().to_vec(), style)
            .unwrap()
            .is_match(line.as_ref())
    }

    #[test]
    fn words() {
        for line in [
            "/opt/shop/",
            "shop.jar",
            "shop",
            "pre-shop then shop",
            "«shop»",
        ] {
            assert!(matches("shop", WORD, line), "{line}");
        }
        for line in [
            "shop-admin",
            "pre-shop",
            "shop-1.0.jar",
            "shop_",
            "shopé",
            "商shop",
        ] {
            assert!(!matches("shop", WORD, line), "{line}");
        }
        assert!(matches("shop/", WORD, "/opt/shop/app.jar"));
        assert!(
            matches("a.a", WORD, "xa.a.a"),
            "an overlapping occurrence counts"
        );
        assert!(matches(
            "shop|shop-admin",
            Style {
                word: true,
                ..REGEX
            },
            "/opt/shop-admin/"
        ));
    }

    #[test]
    fn bytes_that_are_not_text() {
        assert!(matches(
            b"caf\xe9",
            Style {
                ignore_case: true,
                ..WORD
            },
            b"/CAF\xe9/"
        ));
        assert!(!matches(b"caf\xe9", Style::default(), b"caf\xe8"));
        assert!(matches("java.*shop", REGEX, b"java -Dx=\xe9\n shop"));
    }

    #[test]
    fn a_regex_names_the_program_that_it_begins_with() {
        let names_ssh = |text: &str, style| {
            Pattern::new(text.into(), style)
                .unwrap()
                .begins_with_name(b"ssh")
        };
        for text in ["ssh.*shop", r"^ssh\s+-L", "/usr/bin/ssh .*", "ssh$"] {
            assert!(names_ssh(text, REGEX), "{text}");
        }
        for text in [".*ssh", "sshd.*", "(ssh|shop)", "shop.*ssh"] {
            assert!(!names_ssh(text, REGEX), "{text}");
        }
        assert!(!names_ssh("ssh.jar", WORD));
    }

    #[test]
    fn broad_patterns() {
        let broad = |text: &str, style| {
            Pattern::new(text.into(), style)
                .unwrap()
                .too_broad()
                .is_some()
        };
        assert!(["", " ", "/", "-.-"].iter().all(|text| broad(text, WORD)));
        assert!(
            ["a*", "shop|", "^(x)?"]
                .iter()
                .all(|text| broad(text, REGEX))
        );
        assert!(!broad("商店", WORD));
        assert!(!broad("a*", WORD));
        assert!(!broad("a+", REGEX));
    }
}
