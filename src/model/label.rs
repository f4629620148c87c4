//! What an operator calls a process: `shop.jar`, and not `java`.
//!
//! A label goes into logs, and arguments may hold secrets. So an argument is taken only if it is
//! certain to be the script. `programs::script` guesses more freely, for `--name`.

use super::{
    Process, file_name,
    programs::{SHELLS, is_among, is_comm_of},
};

const LONGEST: usize = 80;

/// How an interpreter's options are written. A short option that is in no list is not known.
struct Syntax {
    names: &'static [&'static str],
    flags: &'static [u8],
    /// Their value is the rest of the word, or else the next word.
    valued: &'static [u8],
    /// With one of these there is no script.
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
        names: &["python", "pypy"],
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

/// `None` if the arguments were not read, or name nothing.
pub fn of(process: &Process) -> Option<Vec<u8>> {
    // A title such as `rq:worker:5f3a` has its details after a colon.
    let title = || process.called()?.split(|&byte| byte == b':').next();
    let names = [script(process), title()].into_iter();
    let name = names.flatten().find(|name| !name.is_empty())?;
    Some(name[..name.len().min(LONGEST)].to_vec())
}

fn script(process: &Process) -> Option<&[u8]> {
    let program = process.program();
    let mut args = process.command.as_ref().ok()?.args();
    // A title may have overwritten a part of the arguments.
    let first = file_name(args.next()?);
    if first.contains(&b' ') || first.contains(&b':') {
        return None;
    }
    let args = args.skip_while(|&arg| arg == program);
    let syntax = SYNTAXES.iter().find(|known| is_among(known.names, program));
    let path = match syntax {
        Some(syntax) => syntax.script(args),
        None if is_among(&["java"], program) => jar_or_class(args),
        None => None,
    };
    // After a `#!` line, the kernel names the process for its script.
    let is_comm = |name: &&[u8]| is_comm_of(name, &process.stat.comm);
    path.map(file_name)
        .or_else(|| process.script().ok()?.filter(is_comm))
}

impl Syntax {
    fn script<'a>(&self, mut args: impl Iterator<Item = &'a [u8]>) -> Option<&'a [u8]> {
        let mut is_certain = true;
        while let Some(arg) = args.next() {
            if !arg.starts_with(b"-") && !arg.starts_with(b"+") {
                return (is_certain || self.is_script_file(arg)).then_some(arg);
            }
            match self.option(arg) {
                Opt::Complete => {}
                Opt::TakesNext => {
                    args.next();
                }
                Opt::Unknown => is_certain = false,
                Opt::NoScript => return None,
                Opt::Module(name) => return Some(name),
            }
        }
        None
    }

    fn option<'a>(&self, word: &'a [u8]) -> Opt<'a> {
        let name = word.split(|&byte| byte == b'=').next().unwrap_or(word);
        match word {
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

fn jar_or_class<'a>(mut args: impl Iterator<Item = &'a [u8]>) -> Option<&'a [u8]> {
    const LONG_FLAGS: &[&str] = &["--enable-preview", "--show-version", "--module"];
    let mut is_certain = true;
    while let Some(arg) = args.next() {
        if let Some(module) = arg.strip_prefix(b"--module=") {
            return Some(module);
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
            _ => return is_certain.then_some(arg),
        }
    }
    None
}

fn is_one_of(options: &[&str], word: &[u8]) -> bool {
    options.iter().any(|option| option.as_bytes() == word)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{CommandLine, Pid, Stat, Status, Stdin};

    /// Each `|` of `line` separates two arguments.
    fn label(exe: &str, comm: &str, line: &str) -> String {
        let process = Process {
            pid: Pid::INIT,
            stat: Stat {
                comm: comm.into(),
                ..Stat::default()
            },
            status: Status {
                process: Pid::INIT,
                uid: 0,
                gid: 0,
                contained: false,
                masks: None,
            },
            age: Default::default(),
            suspended: false,
            may_signal: true,
            exe: Some(exe.into()),
            command: Ok(CommandLine::new(line.replace('|', "\0").into())),
            label: None,
            stdin: Stdin::Other,
        };
        String::from_utf8(of(&process).unwrap()).unwrap()
    }

    fn check(cases: &[(&str, &str)]) {
        for (line, expected) in cases {
            let program = line.split(' ').next().unwrap();
            let line = line.replace(' ', "|");
            assert_eq!(label(program, program, &line), *expected, "{line}");
        }
    }

    #[test]
    fn an_interpreter_goes_by_what_it_runs() {
        check(&[
            ("java -Xmx1g -Dkey=x -jar /opt/shop.jar x", "shop.jar"),
            ("java -jar -Xmx1g shop.jar", "shop.jar"),
            ("java @jvm.options -jar shop.jar", "shop.jar"),
            ("java -cp a.jar:b.jar shop.Main x", "shop.Main"),
            ("java --add-exports a/b=c --enable-preview Main", "Main"),
            ("java -p lib -m shop/shop.Main", "shop.Main"),
            ("java --module-path lib --module=shop", "shop"),
            ("python3.11 -u -W ignore /bin/celery worker", "celery"),
            ("python3 -um http.server 80", "http.server"),
            ("python3 -mcelery worker", "celery"),
            ("node -r ./hook.js --max-old-space-size=9 web", "web"),
            ("node --inspect server.js", "server.js"),
            ("bash -euo pipefail +x ./start.sh x", "start.sh"),
            ("busybox sh start.sh", "start.sh"),
            ("perl -w -Mlocale -I lib shop", "shop"),
            ("php -d a=b artisan serve", "artisan"),
        ]);
    }

    #[test]
    fn no_value_and_no_code_is_shown() {
        check(&[
            ("python3 -c secret", "python3"),
            ("python3 -uBsIc secret", "python3"),
            ("python3 -csecret secret.py", "python3"),
            ("python3 - secret", "python3"),
            ("python3 -X secret", "python3"),
            ("python3 --check-hash-based-pycs secret a.py", "python3"),
            ("node --eval secret.js", "node"),
            ("node --eval=code secret.js", "node"),
            ("node --title secret server.js", "node"),
            ("node --import secret.js", "node"),
            ("bash -ce secret", "bash"),
            ("bash -oe secret a.sh", "bash"),
            ("bash --rcfile secret.sh", "bash"),
            ("sh -s secret", "sh"),
            ("perl -0777ne secret.pl", "perl"),
            ("ruby -E secret -e secret", "ruby"),
            ("java @arguments secret", "java"),
            ("java @arguments --password secret", "java"),
            ("java --add-modules secret", "java"),
            ("mysql -p secret", "mysql"),
        ]);
    }

    #[test]
    fn anything_else_goes_by_the_name_that_it_was_started_under() {
        let cases = [
            (
                "redis-check-rdb",
                "/bin/redis-server *:6379",
                "redis-server",
            ),
            (
                "python3.11",
                "[celeryd: a@b:MainProcess] -active-",
                "celeryd",
            ),
            ("python3.11", "rq:worker:5f3a|rest-of-a-value", "rq"),
            ("node", "npm start", "npm"),
            ("bash", "-bash", "bash"),
            ("my shop", "/opt/my shop|x", "my shop"),
        ];
        for (exe, line, expected) in cases {
            assert_eq!(label(exe, "other", line), expected);
        }
        assert_eq!(label("guile", "shop", "guile|-s|/opt/shop"), "shop");
        assert_eq!(label("a", "a", &"x".repeat(9999)).len(), LONGEST);
    }
}
