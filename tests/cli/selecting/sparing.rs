//! Who matches and is left alone, and when that makes `absent` a lie.

use crate::harness::*;

#[test]
fn the_calling_shells_live_on() {
    sandboxed(&[], |w| {
        w.script(
            "opt/shop/deploy.sh",
            "echo $$ >caller; (sh -c 'gracestop stop shop --json; echo done >&2')
             echo deployed >&2",
        );
        let pid = w.start("./shop");
        let json = w
            .run("opt/shop/deploy.sh")
            .exits(0)
            .says("done\ndeployed")
            .json();
        assert_eq!(json.targets(), [pid]);
        assert_eq!(
            json.spared(w.read("caller").trim().parse().unwrap()),
            "ancestor"
        );
        w.run("sh -c 'gracestop stop shop -q; echo $?'")
            .prints("3\n")
            .says_nothing();
    });
}

#[test]
fn an_exact_selector_on_our_own_line_is_refused() {
    sandboxed(&[], |w| {
        let pid = w.start("./shop");
        for script in [
            "gracestop stop -p $$,PID; exit $?",
            "exec gracestop stop -p $$,PID",
            "gracestop stop -p 1,PID",
        ] {
            w.sh(&script.replace("PID", &pid.to_string()))
                .exits(7)
                .says("never signalled");
        }
        w.assert_untouched(pid);
    });
}

#[test]
fn a_deploy_tool_that_matches_is_absent_with_a_warning() {
    sandboxed(&[], |w| {
        let json = w
            .run("xargs -a /dev/null gracestop stop shop --json --ok absent")
            .exits(0)
            .json();
        assert_eq!(json["outcome"], "absent");
        assert!(json.warning("ancestor").contains("xargs"));
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn an_ancestor_that_listens_is_likely_the_service() {
    sandboxed(&[], |w| {
        w.script(
            "redeploy",
            "gracestop stop shop --ok absent 2>said; echo $? >status",
        );
        w.start("./shop listen=127.0.0.1:8080 worker=./redeploy");
        w.wait_for("status", "\n");
        assert_eq!(w.read("status"), "7\n");
        assert!(w.read("said").contains("setsid -f"));
    });
}

#[test]
fn pid_1_is_refused_when_it_is_the_service() {
    sandboxed(&[Root, Tool("nsenter")], |w| {
        w.start("unshare --pid --fork --mount-proc ./shop");
        let enter = format!("nsenter -t {} -p -m -w", running("shop")[0]);
        let json = w
            .run(&format!("{enter} gracestop stop shop --ok absent --json"))
            .exits(7)
            .json();
        assert_eq!(json.spared(1), "init");
        w.assert_untouched(running("shop")[0]);
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn readers_of_our_output_get_every_line() {
    sandboxed(&[], |w| {
        w.start("./shop");
        // Both readers are running before gracestop looks, and neither is a known bystander.
        w.sh("cp \"$(command -v tee)\" copy-out").exits(0);
        let stop = "until [ -e shop.1 ] && [ -e shop.2 ]; do :; done; gracestop stop shop --json";
        w.sh(&format!(
            "{{ {stop}; }} | ./copy-out shop.1 | ./copy-out shop.2"
        ))
        .exits(0);
        let json: serde_json::Value = serde_json::from_str(&w.read("shop.2")).unwrap();
        let own = json["spared"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|spared| spared["reason"] == "self");
        assert_eq!(own.count(), 2);
        assert_eq!(json["outcome"], "stopped");
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn a_reader_of_our_output_is_spared_below_a_target_too() {
    sandboxed(&[], |w| {
        w.script(
            "entry",
            "exec 3<&0 </dev/null; ./helper <&3 & exec ./shop 3<&-",
        );
        let both = "until [ $(grep -c ready events) = 2 ]; do :; done";
        let stop = "gracestop stop --name shop --json 2>&1 >&4";
        let json = w
            .sh(&format!("{{ {{ {both}; {stop}; }} | ./entry; }} 4>&1"))
            .json();
        assert_eq!(json.targets(), [w.ready("shop")]);
        assert_eq!(json.spared(w.ready("helper")), "self");
    });
}

#[test]
fn tee_after_gracestop_lives() {
    sandboxed(&[], |w| {
        w.start("./shop drain=100");
        w.sh("gracestop stop shop 2>&1 | tee shop.log").exits(0);
        assert!(w.read("shop.log").contains("stopped"));
    });
}

#[test]
fn bystanders_are_spared_unless_they_are_asked_for() {
    sandboxed(&[], |w| {
        w.write("shop.log", "line\n");
        let tail = w.spawn("tail -f shop.log");
        tail.wait_until_it_says("line");
        w.program("tail2");
        let pid = w.start("./tail2 shop");
        let json = w.json("stop shop", 0);
        assert_eq!(json.targets(), [pid]);
        assert_eq!(json.spared(tail.pid()), "bystander");
        w.run("gracestop stop shop").exits(3).says("spared tail");
        for selectors in [
            "'tail -f shop'",
            "shop --name tail",
            &format!("--pid {}", tail.pid()),
        ] {
            assert_eq!(
                w.json(&format!("list {selectors}"), 0).targets(),
                [tail.pid()]
            );
        }
    });
}

#[test]
fn a_bystanders_children_count_only_if_they_match_and_a_targets_always() {
    sandboxed(&[], |w| {
        w.program("tmux");
        w.script("pane", "exec ./helper id=pane");
        w.start("./tmux worker=./pane 'worker=./shop \"worker=./tmux id=below shop\"'");
        let [tmux, _, shop, below] = ["tmux", "pane", "shop", "below"].map(|id| w.ready(id));
        let json = w.json("list shop", 0);
        assert_eq!(json.targets(), [shop, below]);
        assert_eq!(json.spared(tmux), "bystander");
    });
}

#[test]
fn a_subshell_of_the_caller_is_spared_even_as_an_orphan() {
    sandboxed(&[], |w| {
        w.script(
            "deploy-shop",
            "( (./helper; :) & ); until grep -q helper events; do :; done
             gracestop stop shop --json",
        );
        let json = w.run("./deploy-shop").exits(3).json();
        assert_eq!(json.spared(parent(w.ready("helper"))), "subshell");
    });
}

#[test]
fn an_earlier_run_of_the_calling_script_is_likely_the_service() {
    sandboxed(&[], |w| {
        w.script(
            "shop.sh",
            "gracestop stop shop.sh --ok absent || exit\n./helper\necho",
        );
        let first = w.start("./shop.sh");
        let script = parent(first);
        w.run("./shop.sh").exits(7).says("flock");
        w.assert_untouched(first);
        assert!(alive(script));
    });
}

#[test]
fn two_deploys_at_once_leave_each_other_alone() {
    sandboxed(&[], |w| {
        let pid = w.start("./shop gate");
        let deploy = |id| {
            w.spawn_sh(&format!(
                "timeout 100 sh -c 'gracestop stop shop --json; : {id}'; echo done >&2"
            ))
        };
        let first = deploy(1);
        first.wait_until_it_says("sent TERM");
        let second = deploy(2);
        let first_shell = first.pid();
        second.wait_until_it_says("sent TERM");
        // The first takes its final look while the second is still there.
        let later = running("gracestop").into_iter().max().unwrap();
        kill(later, libc::SIGSTOP);
        w.open_gate();
        assert_eq!(first.finish().exits(0).says("done").json().targets(), [pid]);
        kill(later, libc::SIGCONT);
        let json = second.finish().exits(0).says("done").json();
        assert_eq!(json.targets(), [pid]);
        assert_eq!(json.spared(first_shell), "peer");
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn a_container_is_spared_unless_a_flag_decides() {
    sandboxed(&[], |w| {
        w.script("entry", "exec ./shop id=inside");
        w.start("unshare --pid --fork ./entry");
        let inside = running("shop")[0];
        let host = w.start("./shop");
        assert_eq!(
            w.json("list shop --containers", 0).targets(),
            [inside, host]
        );
        assert_eq!(
            w.json(&format!("list --pid {inside}"), 0).targets(),
            [inside]
        );
        let json = w.json("stop shop", 0);
        assert_eq!(json.targets(), [host]);
        assert_eq!(json.spared(inside), "container");
        assert!(
            w.json("stop shop --ok absent", 7)
                .error()
                .contains("--containers")
        );
        w.json("wait shop", 7);
        assert!(
            w.json("stop shop --no-containers", 3)
                .pids("spared")
                .is_empty()
        );
        w.assert_untouched(inside);
    });
}

#[test]
fn the_shell_of_a_later_deploy_gets_half_a_second_to_end() {
    sandboxed(&[], |w| {
        let pid = w.start("./shop gate");
        let first = w.spawn("gracestop stop shop --json");
        w.wait_until_asked("shop");
        let second = w.spawn_sh("gracestop list shop; ./helper; :");
        w.ready("helper");
        w.open_gate();
        let json = first.finish().exits(8).json();
        assert_eq!(json.pids("newcomers"), [second.pid()]);
        assert!(json.elapsed_ms() >= json.exit_ms(pid) + 500);
    });
}

#[test]
fn the_shell_of_an_earlier_deploy_that_goes_on_is_no_newcomer() {
    sandboxed(&[], |w| {
        w.start("./shop gate");
        let earlier = w.spawn_sh("gracestop wait shop -v; ./helper; :");
        earlier.wait_until_it_says("shop (");
        let peer = running("gracestop")[0];
        let stop = w.spawn("gracestop stop shop --json");
        w.wait_until_asked("shop");
        kill(peer, libc::SIGKILL);
        w.ready("helper");
        w.open_gate();
        assert_eq!(stop.finish().exits(0).json().spared(earlier.pid()), "peer");
    });
}

#[test]
fn a_regex_that_begins_with_a_bystanders_name_asks_for_it() {
    sandboxed(&[], |w| {
        w.program("ssh");
        let pid = w.start("./ssh -N shop");
        assert_eq!(w.json("list -E 'ssh.*shop'", 0).targets(), [pid]);
        assert_eq!(w.json("list -E '.*shop'", 3).spared(pid), "bystander");
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn a_bystander_that_listens_gets_a_warning() {
    sandboxed(&[], |w| {
        w.program("ssh");
        w.start("./ssh shop");
        w.run("gracestop stop shop -q").exits(3).says_nothing();
        let tunnel = w.start("./ssh shop listen=127.0.0.1:5432");
        let json = w.json("stop shop", 3);
        assert!(
            json.warning("spared_listener")
                .contains(&format!("--pid {tunnel}"))
        );
        w.assert_untouched(tunnel);
    });
}

#[test]
fn a_script_above_a_peer_is_a_target_if_it_is_named() {
    sandboxed(&[], |w| {
        w.script(
            "worker.sh",
            "while :; do gracestop wait -v --name helper; done",
        );
        w.start("./helper");
        for selectors in ["--name worker.sh", "worker.sh", "./worker.sh"] {
            let script = w.spawn("./worker.sh");
            script.wait_until_it_says("matches");
            assert_eq!(w.json("stop worker", 3).spared(script.pid()), "peer");
            assert_eq!(w.json(&format!("stop {selectors}"), 0).targets().len(), 2);
            assert!(!alive(script.pid()));
        }
    });
}

#[test]
fn a_screen_that_runs_a_service_is_refused_and_an_idle_one_is_not() {
    sandboxed(&[Tool("screen")], |w| {
        let screen = "env SCREENDIR=screens screen -c /dev/null -dmS";
        let shop = w.start(&format!("{screen} arena ./shop drain=100"));
        let json = w.json("stop arena --ok absent", 7);
        let (_, advice) = json.error().split_once("use ").unwrap();
        let (pid, _) = advice.split_once(" to ").unwrap();
        w.assert_untouched(shop);
        w.json(&format!("stop {pid}"), 0);
        assert_eq!(w.got("shop"), ["TERM"]);
        assert!(w.drained("shop"));

        w.program("less");
        w.start(&format!("{screen} reading ./less"));
        w.json("stop reading", 3);
    });
}

#[test]
fn wait_may_name_its_caller_and_two_do_not_wait_for_each_other() {
    sandboxed(&[], |w| {
        let wait = "(gracestop wait --pid $$ -v 2>>said; echo ended $? >>events) &";
        let caller = w.spawn_sh(&format!("{wait} {wait} exec ./shop"));
        w.ready("shop");
        let seen = format!("({}) matches", caller.pid());
        until("both to wait", || {
            (w.read("said").matches(&seen).count() == 2).then_some(())
        });
        assert!(w.events("ended").is_empty());
        kill(caller.pid(), libc::SIGTERM);
        until("both to end", || {
            (w.events("ended") == ["0", "0"]).then_some(())
        });
        assert_eq!(w.json("wait --pid 1 -t 0 --no-children", 5).targets(), [1]);
    });
}
