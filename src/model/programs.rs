//! What gracestop knows about particular programs.

use super::{CommandLine, file_name};

/// The kernel cuts its name for a process to this many bytes.
pub const COMM_LENGTH: usize = 15;

pub const SHELLS: &[&str] = &["sh", "dash", "bash", "zsh", "ksh", "mksh", "ash", "fish"];

pub const LAUNCHERS: &[&str] = &["sudo", "su", "doas", "runuser", "env", "timeout", "flock"];

/// They run one program and exit with it, so a manager above them sees that exit.
pub const WRAPPERS: &[&str] = &["npm", "yarn", "pnpm", "tini", "dumb-init"];

/// They answer a signal by killing their child 2 s later.
pub const SU: &[&str] = &["su", "runuser"];

/// It hangs up on its children when it exits. Its server calls itself SCREEN.
pub const SCREEN: &[&str] = &["screen", "SCREEN"];

/// They suspend themselves when their child is suspended.
pub const MIRROR_STOP: &[&str] = &["su", "runuser", "sudo", "doas", "script", "nsenter"];

/// One executable for many programs.
pub const MULTI_CALL: &[&str] = &["busybox", "toybox", "coreutils"];

/// Programs whose arguments mention a service without being it.
pub const BYSTANDERS: &[&str] = &[
    "less",
    "more",
    "most",
    "pager",
    "man",
    "vi",
    "vim",
    "vim.basic",
    "vim.tiny",
    "view",
    "nvim",
    "nano",
    "emacs",
    "mcedit",
    "cat",
    "head",
    "tail",
    "multitail",
    "lnav",
    "tee",
    "grep",
    "egrep",
    "fgrep",
    "rg",
    "sed",
    "awk",
    "gawk",
    "mawk",
    "jq",
    "watch",
    "journalctl",
    "systemctl",
    "logger",
    "ps",
    "pgrep",
    "pidwait",
    "lsof",
    "strace",
    "curl",
    "wget",
    "tar",
    "cp",
    "mv",
    "tmux",
    "screen",
    "SCREEN",
    "ssh",
    "scp",
    "sftp",
    "sudo",
    "su",
    "doas",
    "runuser",
];

/// Whether `name` is one of `programs`, with or without a version such as `3.11`.
pub fn is_among(programs: &[&str], name: &[u8]) -> bool {
    let end = name
        .iter()
        .rposition(|byte| !b"0123456789.-".contains(byte))
        .map_or(0, |last| last + 1);
    programs
        .iter()
        .any(|program| program.as_bytes() == &name[..end])
}

/// The name in `/usr/bin/tail -f`, `nginx: master process`, `(sd-pam)` or a login shell's `-bash`.
pub fn first_word(text: &[u8]) -> &[u8] {
    let word = text.split(|&byte| byte == b' ').next().unwrap_or_default();
    let word = unbracketed(file_name(word));
    word.strip_prefix(b"-").unwrap_or(word)
}

/// Without the marks that titles put around a name.
pub fn unbracketed(mut word: &[u8]) -> &[u8] {
    while let [b'[' | b']' | b'(' | b')' | b':', rest @ ..]
    | [rest @ .., b'[' | b']' | b'(' | b')' | b':'] = word
    {
        word = rest;
    }
    word
}

struct Interpreter {
    names: &'static [&'static str],
    /// Short options after which there is code and no script.
    code: &'static [u8],
    /// Options whose value is the next argument.
    valued: &'static [&'static str],
}

const INTERPRETERS: &[Interpreter] = &[
    Interpreter {
        names: SHELLS,
        code: b"cs",
        valued: &["-o", "-O", "-eo", "-euo"],
    },
    Interpreter {
        names: &["python", "pypy"],
        code: b"c",
        valued: &["-W", "-X"],
    },
    Interpreter {
        names: &["node", "nodejs"],
        code: b"ep",
        valued: &["-r", "--require", "--import"],
    },
    Interpreter {
        names: &["perl", "ruby", "lua", "tclsh"],
        code: b"eE",
        valued: &["-I", "-r"],
    },
    Interpreter {
        names: &["php"],
        code: b"r",
        valued: &["-d", "-c", "-S", "-t"],
    },
    Interpreter {
        names: &["java"],
        code: b"",
        valued: &["-cp", "-classpath", "--class-path", "-p", "--add-opens"],
    },
];

/// What follows an interpreter's options.
enum Operand<'a> {
    File(&'a [u8]),
    Code,
    Nothing,
}

fn interpreter(program: &[u8]) -> Option<&'static Interpreter> {
    INTERPRETERS
        .iter()
        .find(|interpreter| is_among(interpreter.names, program))
}

fn operand<'a>(program: &[u8], command: &'a CommandLine) -> Operand<'a> {
    let code = interpreter(program).map_or(&[][..], |known| known.code);
    let valued = interpreter(program).map_or(&[][..], |known| known.valued);
    let mut args = command.args().skip(1).skip_while(|&arg| arg == program);
    while let Some(arg) = args.next() {
        match arg {
            _ if valued.iter().any(|option| option.as_bytes() == arg) => {
                args.next();
            }
            [b'-', b'-', ..] => {}
            // A longer cluster is an option with its value, such as perl's `-Mlocale`.
            [b'-', letters @ .., last] if letters.len() < 4 && code.contains(last) => {
                return Operand::Code;
            }
            [b'-', ..] => {}
            _ => return Operand::File(arg),
        }
    }
    Operand::Nothing
}

/// Whether an interpreter was given a script or code to run.
pub fn runs_code(program: &[u8], command: &CommandLine) -> bool {
    !matches!(operand(program, command), Operand::Nothing)
}

/// The file name of the script that `program` runs, if it is an interpreter. An unknown interpreter
/// is recognised when a `#!` line started it: the kernel then takes `comm` from the script.
pub fn script<'a>(program: &[u8], comm: &[u8], command: &'a CommandLine) -> Option<&'a [u8]> {
    let Operand::File(path) = operand(program, command) else {
        return None;
    };
    let name = file_name(path);
    let started_by_script = is_comm_of(name, comm) && comm != program;
    (interpreter(program).is_some() || started_by_script).then_some(name)
}

/// Whether the kernel would cut `name` to `comm`.
pub fn is_comm_of(name: &[u8], comm: &[u8]) -> bool {
    &name[..name.len().min(COMM_LENGTH)] == comm
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_script() {
        let cases = [
            (
                "python3.11",
                "python3 -u -W ignore /opt/shop.py other",
                Some("shop.py"),
            ),
            ("bash", "bash -eu -o pipefail ./start.sh", Some("start.sh")),
            ("sh", "busybox sh start.sh", Some("start.sh")),
            ("java", "java -cp lib/a.jar -jar shop.jar", Some("shop.jar")),
            ("guile", "/usr/bin/guile -s /opt/scripted", Some("scripted")),
            ("dash", "sh -ec /opt/shop", None),
            ("node", "node -e shop", None),
            ("less", "less /opt/shop", None),
        ];
        for (program, line, expected) in cases {
            let command = CommandLine::new(line.replace(' ', "\0").into());
            assert_eq!(
                script(program.as_bytes(), b"scripted", &command),
                expected.map(str::as_bytes),
                "{line}"
            );
        }
    }
}
