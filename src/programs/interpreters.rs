//! What a command line runs: the one parser of interpreters' arguments.

use super::kinds::{PYTHONS, SHELLS, file_name, is_among};

/// These programs run their arguments as the same user, and in the same directory.
const PREFIXES: &[&str] = &["nohup", "setsid", "nice", "env"];

/// After one of these short options, some interpreter looks for its script in another directory.
const LOOKS_ELSEWHERE: &[u8] = b"CSmtx";

/// How an interpreter's options are written. A short option that is in no list is not known.
struct Syntax {
    names: &'static [&'static str],
    flags: &'static [u8],
    /// The value of these options is the rest of the word, or else the next word.
    valued: &'static [u8],
    /// With one of these options there is no script.
    code: &'static [u8],
    /// Long options that take the next word, which could pass for a script.
    long_valued: &'static [&'static str],
    extensions: &'static [&'static str],
}

const SYNTAXES: &[Syntax] = &[
    Syntax {
        names: SHELLS,
        flags: b"abefhilmnpuvxBCEHPT",
        valued: b"oO",
        code: b"cs",
        long_valued: &["--rcfile", "--init-file"],
        extensions: &[".sh", ".bash", ".zsh", ".fish"],
    },
    Syntax {
        names: PYTHONS,
        // A module follows -m as a script would.
        flags: b"bBdEiImOPqsSuvx",
        valued: b"WX",
        code: b"c",
        long_valued: &[],
        extensions: &[".py", ".pyz"],
    },
    Syntax {
        names: &["node", "nodejs"],
        flags: b"i",
        valued: b"rC",
        code: b"ep",
        long_valued: &["--require", "--import", "--loader", "--experimental-loader"],
        extensions: &[".js", ".mjs", ".cjs", ".ts"],
    },
    Syntax {
        names: &["perl"],
        flags: b"alnpsStTwWX",
        valued: b"IMm",
        code: b"eE",
        long_valued: &[],
        extensions: &[".pl"],
    },
    Syntax {
        names: &["ruby"],
        flags: b"adlnpsSvw",
        valued: b"CEIr",
        code: b"e",
        long_valued: &[],
        extensions: &[".rb"],
    },
    Syntax {
        names: &["php"],
        flags: b"fHnq",
        valued: b"cdStz",
        code: b"rRBE",
        long_valued: &[],
        extensions: &[".php", ".phar"],
    },
    Syntax {
        names: &["lua", "tclsh"],
        flags: b"iEW",
        valued: b"l",
        code: b"e",
        long_valued: &[],
        extensions: &[".lua", ".tcl"],
    },
];

/// What one word that starts with a dash says about the words after it.
enum Opt<'a> {
    Complete,
    TakesNext,
    Unknown,
    NoScript,
    Module(&'a [u8]),
}

/// The command that `nohup` or the like will run, if that is what `words` start with.
pub fn after_prefix<'a, 'b>(words: &'a [&'b [u8]]) -> Option<&'a [&'b [u8]]> {
    let (first, mut rest) = words.split_first()?;
    if !is_among(PREFIXES, file_name(first)) {
        return None;
    }
    loop {
        match *rest.first()? {
            word if word.starts_with(b"-") || word.starts_with(b"PATH=") => return None,
            word if word.contains(&b'=') && file_name(first) == b"env" => rest = &rest[1..],
            _ => return Some(rest),
        }
    }
}

/// What follows an interpreter's options.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand<'a> {
    /// A script, module, jar or class.
    Script(&'a [u8]),
    /// The word is probably a script. But an option before it is not known, and it may be that option's value.
    Guess(&'a [u8]),
    /// The code is in the arguments, or comes from stdin.
    Code,
    Nothing,
}

/// Returns `None` unless `program` is a known interpreter.
pub fn operand<'a>(program: &[u8], args: impl Iterator<Item = &'a [u8]>) -> Option<Operand<'a>> {
    match Syntax::of(program) {
        Some(syntax) => Some(match syntax.operand(args) {
            Operand::Guess(path) if syntax.is_script_file(path) => Operand::Script(path),
            operand => operand,
        }),
        None => is_among(&["java"], program).then(|| jar_or_class(args)),
    }
}

fn script_if(is_certain: bool, word: &[u8]) -> Operand<'_> {
    if is_certain {
        Operand::Script(word)
    } else {
        Operand::Guess(word)
    }
}

/// The file that an interpreter is sure to open.
#[derive(Debug, PartialEq, Eq)]
pub enum FileToRun<'a> {
    Script(&'a [u8]),
    Jar(&'a [u8]),
}

pub fn file_to_run<'a>(words: &[&'a [u8]]) -> Option<FileToRun<'a>> {
    let (first, args) = words.split_first()?;
    let program = file_name(first);
    let options = |operand: &'a [u8]| args.iter().take_while(move |&&arg| arg != operand);
    let Some(syntax) = Syntax::of(program) else {
        let Operand::Script(operand) = operand(program, args.iter().copied())? else {
            return None;
        };
        let is_jar = options(operand).any(|option| option == b"-jar");
        return is_jar.then_some(FileToRun::Jar(operand));
    };
    let Operand::Script(operand) = syntax.operand(args.iter().copied()) else {
        return None;
    };
    let looks_elsewhere = |option: &&[u8]| match option {
        [b'-', b'-', ..] => false,
        [b'-', letters @ ..] => letters
            .iter()
            .any(|letter| LOOKS_ELSEWHERE.contains(letter)),
        _ => false,
    };
    // A name with no such ending may be one that the interpreter completes.
    let is_file = syntax.is_script_file(operand);
    (is_file && !options(operand).any(looks_elsewhere)).then_some(FileToRun::Script(operand))
}

impl Syntax {
    fn of(program: &[u8]) -> Option<&'static Syntax> {
        SYNTAXES.iter().find(|known| is_among(known.names, program))
    }

    fn operand<'a>(&self, mut args: impl Iterator<Item = &'a [u8]>) -> Operand<'a> {
        let mut is_certain = true;
        while let Some(arg) = args.next() {
            if !arg.starts_with(b"-") && !arg.starts_with(b"+") {
                return script_if(is_certain, arg);
            }
            match self.option(arg) {
                Opt::Complete => {}
                Opt::TakesNext => {
                    args.next();
                }
                Opt::Unknown => is_certain = false,
                Opt::NoScript => return Operand::Code,
                Opt::Module(name) => return Operand::Script(name),
            }
        }
        Operand::Nothing
    }

    fn option<'a>(&self, word: &'a [u8]) -> Opt<'a> {
        let name = word.split(|&byte| byte == b'=').next().unwrap_or(word);
        match word {
            b"-" if self.names == SHELLS => Opt::Complete,
            b"-" => Opt::NoScript,
            b"--" => Opt::Complete,
            _ if is_one_of(&["--eval", "--print", "--command", "--run"], name) => Opt::NoScript,
            _ if is_one_of(self.long_valued, word) => Opt::TakesNext,
            [b'-', b'-', ..] if name != word => Opt::Complete,
            [b'-', b'-', ..] => Opt::Unknown,
            _ => self.short_options(&word[1..]),
        }
    }

    fn short_options<'a>(&self, letters: &'a [u8]) -> Opt<'a> {
        let is_python = self.names.contains(&"python");
        match letters {
            [] => Opt::Complete,
            [b'm', module @ ..] if is_python && !module.is_empty() => Opt::Module(module),
            [letter, ..] if self.code.contains(letter) => Opt::NoScript,
            [letter] if self.valued.contains(letter) => Opt::TakesNext,
            // A shell takes the next word, wherever the letter stands.
            [letter, ..] if self.valued.contains(letter) && self.names == SHELLS => Opt::NoScript,
            [letter, ..] if self.valued.contains(letter) => Opt::Complete,
            [letter, rest @ ..] if self.flags.contains(letter) => self.short_options(rest),
            _ if letters.iter().any(|letter| self.code.contains(letter)) => Opt::NoScript,
            _ => Opt::Unknown,
        }
    }

    fn is_script_file(&self, path: &[u8]) -> bool {
        let mut extensions = self.extensions.iter();
        extensions.any(|extension| path.ends_with(extension.as_bytes()))
    }
}

fn jar_or_class<'a>(mut args: impl Iterator<Item = &'a [u8]>) -> Operand<'a> {
    const LONG_FLAGS: &[&str] = &["--enable-preview", "--show-version", "--module"];
    let mut is_certain = true;
    while let Some(arg) = args.next() {
        if let Some(module) = arg.strip_prefix(b"--module=") {
            return Operand::Script(module);
        }
        let is_long = arg.starts_with(b"--") && !arg.contains(&b'=');
        match arg {
            b"-jar" => is_certain = true,
            // That file may name the class, and then the rest is the application's.
            [b'@', ..] => is_certain = false,
            _ if is_one_of(LONG_FLAGS, arg) && is_certain => {}
            _ if is_long || is_one_of(&["-cp", "-classpath", "-p"], arg) => {
                args.next();
            }
            [b'-', ..] => {}
            _ => return script_if(is_certain, arg),
        }
    }
    Operand::Nothing
}

fn is_one_of(options: &[&str], word: &[u8]) -> bool {
    options.iter().any(|option| option.as_bytes() == word)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<&[u8]> {
        line.split(' ').map(str::as_bytes).collect()
    }

    #[test]
    fn finds_what_an_interpreter_runs() {
        use Operand::{Code, Guess, Nothing, Script};
        let cases = [
            (
                "python3.11 -u -W ignore /opt/shop.py other",
                Some(Script(b"/opt/shop.py")),
            ),
            (
                "bash -eu -o pipefail ./start.sh",
                Some(Script(b"./start.sh")),
            ),
            (
                "java -cp lib/a.jar -jar shop.jar",
                Some(Script(b"shop.jar")),
            ),
            ("java @options Main", Some(Guess(b"Main"))),
            ("node --inspect server", Some(Guess(b"server"))),
            ("sh -ec /opt/shop", Some(Code)),
            ("node -e shop", Some(Code)),
            ("bash --login -", Some(Nothing)),
            ("less /opt/shop", None),
        ];
        for (line, expected) in cases {
            let words = words(line);
            assert_eq!(
                operand(words[0], words[1..].iter().copied()),
                expected,
                "{line}"
            );
        }
    }

    #[test]
    fn a_prefix_is_looked_through_only_where_it_changes_no_lookup() {
        let cases = [
            ("nohup java -jar a.jar", Some("java -jar a.jar")),
            ("/usr/bin/env A=1 B= nice a B=2", Some("nice a B=2")),
            ("nohup A=1 a", Some("A=1 a")),
            ("env PATH=/opt a", None),
            ("env -C /opt ./a", None),
            ("env A=1", None),
            ("sudo a", None),
        ];
        for (line, expected) in cases {
            let expected = expected.map(words);
            assert_eq!(after_prefix(&words(line)), expected.as_deref(), "{line}");
        }
    }

    #[test]
    fn a_file_is_named_only_if_it_must_be_there() {
        use FileToRun::{Jar, Script};
        let cases = [
            ("java -Xmx1g -jar a.jar b.jar", Some(Jar(b"a.jar"))),
            ("java -jar -server a", Some(Jar(b"a"))),
            ("java -cp a.jar Main -jar b.jar", None),
            ("java @options -jar a.war", Some(Jar(b"a.war"))),
            ("python3 -u -W ignore a.py -m", Some(Script(b"a.py"))),
            ("python3 -um a.py", None),
            ("python3 -ma.py", None),
            ("python3 -c code a.py", None),
            ("node --max-old-space-size=9 a.js", Some(Script(b"a.js"))),
            ("node --title a.js server", None),
            ("node server", None),
            ("ruby -C app a.rb", None),
            ("php -S :80 -t public a.php", None),
            ("less a.py", None),
        ];
        for (line, expected) in cases {
            assert_eq!(file_to_run(&words(line)), expected, "{line}");
        }
    }
}
