//! Input that is turned away before anything is sent, and the help.

use crate::harness::*;

#[test]
fn wrong_usage_shows_a_valid_form_and_sends_nothing() {
    sandboxed(&[], |w| {
        let pid = w.start("./shop");
        let long_schedule = format!("stop shop --schedule {}", ["TERM/1s"; 17].join("/"));
        let cases = [
            ("shop", "Usage: gracestop"),
            ("stpo shop", "'stop'"),
            ("stop --user root", "gracestop stop shop.jar"),
            ("stop shop extra", "Usage: gracestop stop"),
            ("stop shop --time 1", "--timeout"),
            ("stop shop -t 1M", "like 1m"),
            ("stop shop -t -1", "1m30s"),
            ("stop shop -t 99999999999999999999h", "a year"),
            ("stop shop --kill-wait forever", "1m30s"),
            ("stop shop --poll-interval 9ms", "10ms"),
            ("stop shop -s 99", "SIGTERM"),
            ("stop shop -s -9", "SIGTERM"),
            ("stop shop -s STOP", "TERM"),
            ("stop shop -s KILL --no-kill", "-s TERM"),
            ("stop shop --schedule TERM/1s -t 1", "cannot be used with"),
            ("stop shop --schedule KILL/1s/TERM/1s", "TERM/20s"),
            (&long_schedule, "more than 16 steps"),
            ("stop shop --ok survived", "absent,forced"),
            (
                "stop shop --containers --no-containers",
                "cannot be used with",
            ),
            ("stop shop --exclude ''", "empty"),
            ("stop shop --pre-stop ' '", "empty"),
            ("stop shop --confirm", "terminal"),
            ("stop --pid 0", "4321"),
            ("stop --pid -1", "4321"),
            ("stop --pid 5,", "4321"),
            ("stop --port 65536", "53/udp"),
            ("stop --port 8080,", "53/udp"),
            ("stop --port example.org:8080", "127.0.0.1:8080"),
            ("stop --port ::1:8080", "[::1]:8080"),
            ("stop --exe ''", "empty"),
            ("stop --env APP", "APP=shop"),
            ("stop --env APP=", "empty"),
            ("stop --parent 0", "4321"),
            ("stop --older 1h", "gracestop stop shop.jar"),
            ("stop shop --older forever", "1m30s"),
            ("stop --name ./shop", "nginx"),
            ("stop --name shop --word", "PATTERN"),
            ("wait shop --ready ''", "unset"),
            ("wait shop --ready 65536", "1 to 65535"),
            (
                "wait shop --ready localhost:8080/up",
                "http://127.0.0.1:8080/health",
            ),
            ("wait shop --ready https://shop/", "--ready-cmd"),
            ("wait shop --ready http://shop:99999/", "1 to 65535"),
            ("wait shop --ready-cmd ''", "empty"),
            ("wait --user root --ready 8080", "gracestop stop shop.jar"),
            ("stop -E 'shop('", "unclosed group"),
            ("stop -E '(shop{1000}){1000}'", "size limit"),
        ];
        for (args, form) in cases {
            w.run(&format!("gracestop {args} --json"))
                .exits(2)
                .says(form)
                .prints("");
        }
        w.assert_untouched(pid);
    });
}

#[test]
fn the_habits_of_other_tools_get_the_way_to_say_it() {
    sandboxed(&[], |w| {
        let pid = w.start("./shop");
        for (line, advice) in [
            ("stop -9 shop", "-s KILL"),
            ("stop shop -SIGKILL", "-s KILL"),
            ("-9 shop", "-s KILL"),
            ("stop -USR1 shop", "-s USR1"),
            ("stop -HUP shop", "for a reload"),
            ("stop -0 shop", "gracestop list"),
            ("stop -f shop", "whole command line"),
            ("stop -x shop", "--name"),
            ("stop -P 5", "--parent"),
            ("status shop", "gracestop list"),
            ("start shop", "gracestop restart"),
            ("billing", "gracestop stop billing"),
            (
                "stop shop.jar billing -t 5",
                r"gracestop stop -E 'shop\.jar|billing'",
            ),
            ("stop 12 13", "--pid 12,13"),
        ] {
            w.run(&format!("gracestop {line}")).exits(2).says(advice);
        }
        w.run(&format!("gracestop list --user nobody {pid}"))
            .exits(3)
            .says(&format!("use --pid {pid}"));
        w.run("gracestop stop shop.service")
            .exits(3)
            .says("use --service shop.service");
        w.assert_untouched(pid);
    });
}

#[test]
fn the_help_of_restart_says_what_holds_for_restart() {
    anywhere(&[], |w| {
        let help = w.run("gracestop restart --help").exits(0).out;
        for only_of_stop in [
            "absent,forced",
            "First refuse",
            "every target is gone",
            "under a manager]",
        ] {
            assert!(!help.contains(only_of_stop), "{only_of_stop}");
            assert!(w.run("gracestop stop --help").out.contains(only_of_stop));
        }
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn each_shell_completes_values_of_the_right_kind_and_no_file_names() {
    sandboxed(
        &[Tool("bash"), Tool("zsh"), Tool("fish"), Tool("ss")],
        |w| {
            let pid = w.start("./shop listen=127.0.0.1:8080").to_string();
            for (option, value) in [
                ("--ready", "8080"),
                ("--as", "nobody"),
                ("-s", "TERM"),
                ("--pid", &pid),
            ] {
                let bash = format!(
                    "source <(gracestop completions bash); COMP_WORDS=(gracestop restart {option} \"\"); COMP_CWORD=3; \
                _gracestop gracestop \"\" {option}; printf \"%s\\n\" ${{COMPREPLY[@]}}"
                );
                let fish = format!(
                    "gracestop completions fish | source; complete -C \"gracestop restart {option} \""
                );
                for line in [
                    format!("bash -c '{bash}'"),
                    format!("env HOME=. fish -c '{fish}'"),
                ] {
                    let offered = w.run(&line).exits(0).out;
                    assert!(
                        offered.split_whitespace().any(|it| it == value)
                            && !offered.contains("events"),
                        "{line}: {offered}"
                    );
                }
            }

            let mut zsh = w.terminal("zsh -f");
            zsh.keys("autoload compinit; compinit -uD; source <(gracestop completions zsh); echo loaded$?\n");
            zsh.expect("loaded0");
            zsh.keys("gracestop restart --ready \t");
            zsh.expect("8080");
            zsh.keys("\x15exit\n");
            zsh.finish();
        },
    );
}

#[test]
fn a_long_pattern_is_plain_text_or_is_turned_away() {
    sandboxed(&[], |w| {
        let long = "a".repeat(100_000);
        let pid = w.start(&format!("./shop {long}"));
        assert_eq!(w.json(&format!("list {long}"), 0).targets(), [pid]);
        w.json(&format!("list {long}b"), 3);
        for option in ["--regex", "--ignore-case"] {
            w.run(&format!("gracestop list {option} {long}"))
                .exits(2)
                .says("4096 bytes at most");
        }
    });
}

#[test]
fn a_broad_pattern_is_refused() {
    sandboxed(&[], |w| {
        let pid = w.start("./shop");
        for pattern in [
            "''",
            "' '",
            "/",
            "'' --name shop",
            "-E '.+'",
            "-E 'shop|'",
            "-E 'x*'",
        ] {
            assert_eq!(
                w.json(&format!("stop {pattern} --ok absent"), 7)["error"]["code"],
                "broad_pattern"
            );
        }
        w.assert_untouched(pid);
    });
}

#[test]
fn help_fits_80_columns_and_has_examples_and_exit_codes() {
    anywhere(&[], |w| {
        for (verb, code) in [
            ("stop", "respawned"),
            ("restart", "not_ready"),
            ("list", "matched"),
            ("wait", "survived"),
            ("run", "124"),
        ] {
            let help = w
                .run(&format!("env COLUMNS=200 gracestop {verb} --help"))
                .exits(0)
                .says_nothing()
                .out;
            assert!(help.contains(&format!("  gracestop {verb} ")));
            assert!(help.split("Exit codes").nth(1).unwrap().contains(code));
            assert!(help.lines().all(|line| line.len() <= 80), "{help}");

            let short = w.run(&format!("gracestop {verb} -h")).exits(0).out;
            assert!(
                short.lines().count() <= 24 && short.lines().all(|line| line.len() <= 80),
                "{short}"
            );
            assert!(help.contains("--show-args") && !short.contains("--show-args"));
            for help in [help, short] {
                assert!(help.find("Examples:").unwrap() < help.find("Options:").unwrap());
            }
        }
    });
}

#[test]
fn each_shell_completes_an_option() {
    anywhere(&[Tool("bash"), Tool("zsh"), Tool("fish")], |w| {
        let bash = "source <(gracestop completions bash); \
                    COMP_WORDS=(gracestop stop --thr); COMP_CWORD=2; \
                    _gracestop gracestop --thr stop; echo $COMPREPLY";
        w.run(&format!("bash -c '{bash}'"))
            .exits(0)
            .prints("--thread-dump\n");
        let fish = w.run(
            "env HOME=. fish -c 'gracestop completions fish | source; \
             complete -C \"gracestop stop --thr\"'",
        );
        assert!(fish.exits(0).out.starts_with("--thread-dump"));
        let mut zsh = w.terminal("zsh -f");
        zsh.keys(
            "autoload compinit; compinit -uD; source <(gracestop completions zsh); echo loaded$?\n",
        );
        zsh.expect("loaded0");
        zsh.keys("gracestop stop --thr\t");
        zsh.expect("ead-dump");
        zsh.keys("\x15exit\n");
        zsh.finish();
    });
}

#[test]
fn a_duration_may_be_days_or_have_no_end() {
    anywhere(&[], |w| {
        w.start("./shop TOKEN");
        for (given, plan) in [
            ("1d", "TERM/1day/"),
            ("inf", "TERM/forever/"),
            ("Infinity", "TERM/forever/"),
        ] {
            w.run(&format!("gracestop stop TOKEN --dry-run -t {given}"))
                .exits(0)
                .says(plan);
        }
    });
}
