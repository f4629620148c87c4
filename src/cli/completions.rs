//! The completion scripts. clap's know only fixed values, so a stand-in is offered for each kind that
//! the shell has to look up, and is then replaced by a call of a function.

use super::definitions::Cli;
use clap::{Arg, CommandFactory, ValueHint, builder::PossibleValuesParser};
use clap_complete::Shell;

/// The kind, its options, and a command that prints its values in all three shells.
const LOOKED_UP: [(&str, &[&str], &str); 5] = [
    ("pids", &["pid", "parent"], "ps -A -o pid= | tr -d ' '"),
    ("users", &["user", "as_user"], "cut -d : -f 1 /etc/passwd"),
    (
        "ports",
        &["port", "ready"],
        "ss -Hltn | awk '{ n = split($4, part, \":\"); print part[n] }' | sort -un",
    ),
    (
        "names",
        &["name"],
        "ps -A -o comm= | tr -cd 'A-Za-z0-9._\\n-' | sort -u",
    ),
    (
        "services",
        &["service"],
        "systemctl list-units -t service --all --plain --no-legend | sed -n 's/^\\([A-Za-z0-9@._-]*\\)[.]service .*/\\1/p'",
    ),
];

const SIGNALS: [&str; 9] = [
    "TERM", "INT", "QUIT", "HUP", "USR1", "USR2", "WINCH", "KILL", "0",
];
const DURATIONS: [&str; 4] = ["10s", "30s", "2m", "10m"];
const OUTCOMES: [&str; 3] = ["absent", "forced", "absent,forced"];

pub fn script(shell: Shell) -> String {
    let mut main = Cli::command();
    // The verbs get their options only now.
    main.build();
    let mut main = main.mut_subcommands(|verb| verb.mut_args(with_values));
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut main, "gracestop", &mut script);
    let mut script = String::from_utf8(script).expect("the definitions are text");

    let mut functions = String::new();
    for (kind, _, command) in LOOKED_UP {
        let name = format!("_gracestop_{kind}");
        let (function, offered, call) = match shell {
            Shell::Fish => (
                format!("function {name}; begin; {command}; end 2>/dev/null; end\n"),
                format!("@{kind}@\\t''"),
                format!("({name})"),
            ),
            _ => (
                format!("{name}() {{ {{ {command}; }} 2>/dev/null; }}\n"),
                format!("@{kind}@"),
                format!("$({name})"),
            ),
        };
        functions += &function;
        script = script.replace(&offered, &call);
    }

    // Where nothing fits, bash would offer file names.
    let offer = "COMPREPLY=($(compgen -W";
    let only_those = "compopt +o default +o bashdefault 2>/dev/null";
    let mut script = script.replace(offer, &format!("{only_those}; {offer}"));
    // zsh reads its first line to see what the script is for.
    let start = if shell == Shell::Zsh {
        script.find('\n').map_or(0, |end| end + 1)
    } else {
        0
    };
    script.insert_str(start, &functions);
    script
}

fn with_values(option: Arg) -> Arg {
    let id = option.get_id().as_str();
    let is_duration = option.get_value_names().is_some_and(|it| it[0] == "D");
    let takes_a_value = !option.is_positional() && option.get_action().takes_values();
    let values = match LOOKED_UP.iter().find(|(_, ids, _)| ids.contains(&id)) {
        Some((kind, ..)) => vec![&*format!("@{kind}@").leak()],
        None if id == "signal" => SIGNALS.into(),
        None if id == "ok" => OUTCOMES.into(),
        None if is_duration => DURATIONS.into(),
        None if takes_a_value && option.get_value_hint() == ValueHint::Unknown => {
            return option.value_hint(ValueHint::Other);
        }
        None => return option,
    };
    option.value_parser(PossibleValuesParser::new(values))
}
