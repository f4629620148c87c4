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
            let most_lines = if verb == "restart" { 60 } else { 48 };
            assert!(short.lines().count() <= most_lines, "{short}");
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
