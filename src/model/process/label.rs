//! What an operator calls a process: `shop.jar`, and not `java`.
//!
//! A label goes into logs, and arguments may hold secrets. So an argument is taken only if it is
//! certain to be the script. `--name` takes a guess too.

use super::facts::{CommandLine, Fact};
use crate::{
    model::Process,
    programs::{interpreters::Operand, kinds::file_name},
};

const LONGEST: usize = 80;

impl Process {
    pub fn note_command(&mut self, command: Fact<CommandLine>) {
        self.command = command;
        self.label = of(self).or(self.label.take());
    }
}

/// Returns `None` if the arguments were not read, or name nothing.
fn of(process: &Process) -> Option<Vec<u8>> {
    // A title such as `rq:worker:5f3a` has its details after a colon, and a long one runs on into the variables.
    let title = || process.called()?.split(|byte| b":=".contains(byte)).next();
    let names = [script(process), title()].into_iter();
    let name = names.flatten().find(|name| !name.is_empty())?;
    Some(name[..name.len().min(LONGEST)].to_vec())
}

fn script(process: &Process) -> Option<&[u8]> {
    let mut args = process.command.as_ref().ok()?.args();
    // A title may have overwritten a part of the arguments.
    let first = file_name(args.next()?);
    if first.contains(&b' ') || first.contains(&b':') {
        return None;
    }
    match process.operand().ok()?? {
        Operand::Script(path) => Some(file_name(path)),
        Operand::Guess(_) | Operand::Code | Operand::Nothing => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{CommandLine, Fault, Pid, Stat, Status, Stdin};

    /// Each `|` of `line` separates two arguments.
    fn label(exe: &str, comm: &str, line: &str) -> String {
        let mut process = Process {
            pid: Pid::INIT,
            stat: Stat {
                comm: comm.into(),
                ..Stat::default()
            },
            status: Status {
                inner_pid: Pid::INIT,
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
            command: Err(Fault::NotRead),
            label: None,
            stdin: Stdin::Other,
        };
        process.note_command(Ok(CommandLine::new(line.replace('|', "\0").into())));
        let label = of(&process).unwrap();
        assert_eq!(
            process.is_named(&label),
            Ok(true),
            "a label works as --name: {line}"
        );
        String::from_utf8(label).unwrap()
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
