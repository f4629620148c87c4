//! The Ansible role, over real SSH, against three hosts that each have network and PID namespaces
//! of their own. `scripts/test-fleet` runs it.

#[path = "../harness/mod.rs"]
mod harness;

use harness::*;
use serde_json::json;
use std::{
    net::TcpStream,
    sync::atomic::{AtomicBool, Ordering},
};

const HOSTS: [usize; 3] = [1, 2, 3];
/// It would do something else if it passed through a shell.
const PATTERN: &str = "release; $(touch injected) 'one'";

/// Starts the hosts, with the service running on each, and writes the inventory.
fn fleet(w: &World, second_host: &str) {
    let dir = w.path("").display().to_string();
    w.sh("ssh-keygen -qt ed25519 -N '' -f host-key && ssh-keygen -qt ed25519 -N '' -f key")
        .exits(0);
    w.sh("ip link add fleet up type bridge && ip address add 192.0.2.254/24 dev fleet")
        .exits(0);
    let sshd_conf = format!(
        "HostKey {dir}host-key
         AuthorizedKeysFile {dir}key.pub
         StrictModes no
         PidFile none
         Subsystem sftp internal-sftp\n"
    );
    w.write("sshd.conf", sshd_conf);
    w.write("known", format!("192.0.2.* {}", w.read("host-key.pub")));
    // Its label would be another if it passed through a template.
    std::os::unix::fs::symlink("shop", w.path("{{7*7}}")).unwrap();
    let start = format!(
        "export GRACESTOP_TEST_WORLD={dir}
         exec setsid -f '{dir}{{{{7*7}}}}' listen=0.0.0.0:8080 web \"$@\" >/dev/null 2>&1"
    );
    w.script("start", &start);
    w.script(
        "boot",
        "mount -t tmpfs none /run; mkdir /run/sshd; echo booted
         until ip link set eth0 up 2>/dev/null; do sleep 0.01; done
         ip link set lo up; ip address add 192.0.2.$1/24 dev eth0
         shift; ./start \"$@\"
         /usr/sbin/sshd -De -f sshd.conf",
    );
    let binary = w
        .sh(&format!("ls {PROJECT}/target/dist/*/gracestop"))
        .exits(0)
        .out;
    let mut hosts = serde_json::Map::new();
    for n in HOSTS {
        let words = if n == 2 { second_host } else { "" };
        let boot = w.launch(
            w.command(&format!(
                "unshare --net --pid --fork --mount-proc ./boot {n} id=host{n} {words}"
            ))
            .arg(PATTERN),
        );
        boot.wait_until_it_says("booted");
        w.sh(&format!(
            "ip link add to{n} master fleet up type veth peer name eth0 netns {}",
            boot.pid()
        ))
        .exits(0);
        boot.wait_until_it_says("listening");
        w.ready(&format!("host{n}"));
        let variables = json!({
            "ansible_host": format!("192.0.2.{n}"),
            "gracestop_path": format!("{dir}gracestop-{n}"),
            "service_start": [format!("{dir}start"), format!("id=host{n}"), PATTERN],
        });
        hosts.insert(format!("host{n}"), variables);
    }
    let ssh_args = format!(
        "-F none -i {dir}key -o UserKnownHostsFile={dir}known \
         -o ControlMaster=auto -o ControlPersist=60"
    );
    let variables = json!({
        "ansible_python_interpreter": "/usr/bin/python3",
        "ansible_remote_tmp": "/run/ansible",
        "ansible_pipelining": true,
        "ansible_ssh_args": ssh_args,
        "gracestop_binary": binary.trim(),
        "gracestop_args": ["-t", 2, "--no-kill", "--", PATTERN],
        "service_port": 8080,
        "gracestop_pause": 0,
    });
    w.write(
        "hosts.json",
        json!({"service": {"hosts": hosts, "vars": variables}}).to_string(),
    );
    w.write(
        "stop.yml",
        "- {hosts: service, gather_facts: false, roles: [gracestop]}",
    );
}

fn play(w: &World, args: &str) -> Done {
    let dir = w.path("").display().to_string();
    let homes = format!("HOME={dir} ANSIBLE_HOME={dir} ANSIBLE_ROLES_PATH={PROJECT}/ansible/roles");
    w.run(&format!(
        "env LC_ALL=C.UTF-8 {homes} ansible-playbook -i hosts.json {args}"
    ))
}

fn roll(w: &World) -> Done {
    play(w, &format!("{PROJECT}/ansible/rolling-restart.yml"))
}

/// Each host's count of changed tasks, from the recap.
fn changed(done: Done) -> Vec<usize> {
    done.exits(0)
        .out
        .split(" changed=")
        .skip(1)
        .map(|rest| rest.split(' ').next().unwrap().parse().unwrap())
        .collect()
}

fn serving() -> usize {
    HOSTS
        .iter()
        .filter(|n| TcpStream::connect(format!("192.0.2.{n}:8080")).is_ok())
        .count()
}

/// The service's PID as the test sees it. The one that it logs is that of its host's namespace.
fn service_on(w: &World, host: usize) -> i32 {
    let is_on_host = |pid: &i32| {
        w.read(&format!("/proc/{pid}/cmdline"))
            .contains(&format!("id=host{host}"))
    };
    running("shop").into_iter().find(is_on_host).unwrap()
}

fn starts(w: &World) -> [usize; 3] {
    HOSTS.map(|n| w.events(&format!("ready host{n}")).len())
}

/// Also returns what `sample` has given again and again meanwhile.
fn during(roll: impl FnOnce() -> Done, sample: impl Fn() -> usize + Sync) -> (Done, Vec<usize>) {
    let rolled = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let watch = scope.spawn(|| {
            let mut samples = Vec::new();
            until("the roll", || {
                samples.push(sample());
                rolled.load(Ordering::Relaxed).then_some(())
            });
            samples
        });
        let done = roll();
        rolled.store(true, Ordering::Relaxed);
        (done, watch.join().unwrap())
    })
}

/// Also returns the fewest hosts that took a connection at any time.
fn with_fewest_serving(roll: impl FnOnce() -> Done) -> (Done, usize) {
    let (done, counts) = during(roll, serving);
    (done, counts.into_iter().min().unwrap())
}

#[test]
fn a_roll_keeps_two_hosts_serving() {
    sandboxed(&[Root], |w| {
        fleet(w, "");
        let (done, fewest) = with_fewest_serving(|| roll(w));
        done.exits(0);
        assert_eq!(fewest, 2);
        assert_eq!(serving(), 3);
        assert_eq!(starts(w), [2; 3]);
    });
}

/// Writes the variables for a roll with `restart`, and returns the arguments that use them.
fn restarts(w: &World, words: &[&str]) -> String {
    let dir = w.path("").display().to_string();
    let shop = [
        "env",
        &format!("{WORLD}={dir}"),
        &format!("{dir}shop"),
        "id={{ inventory_hostname }}",
        PATTERN,
    ];
    let log = format!("{dir}{{{{ inventory_hostname }}}}.log");
    let variables = json!({
        "gracestop_args": [PATTERN, "--log", log, "--ready", 8080, "--drain", 5, "--hold-connections"],
        "gracestop_start": ([&shop, words].concat()),
    });
    w.write("restart.json", variables.to_string());
    format!("{PROJECT}/ansible/rolling-restart.yml -e @restart.json")
}

#[test]
fn a_roll_with_restart_refuses_no_connection() {
    sandboxed(&[Root], |w| {
        fleet(w, "");
        let roll = restarts(w, &["listen=0.0.0.0:8080", "serve"]);
        assert_eq!(changed(play(w, &format!("{roll} --check"))), [1; 3]);
        assert_eq!(starts(w), [1; 3]);
        let (done, fewest) = with_fewest_serving(|| play(w, &roll));
        done.exits(0);
        assert_eq!((fewest, starts(w)), (3, [2; 3]));
        // Each has outlived its SSH session.
        w.sh("pkill -x ssh").exits(0);
        HOSTS
            .into_iter()
            .for_each(|host| w.assert_untouched(service_on(w, host)));
    });
}

/// The hosts have no systemd, and the role gives every manager the same arguments.
#[test]
fn a_roll_under_a_manager_overlaps_or_rolls_back_and_refuses_no_connection() {
    sandboxed(&[Root], |w| {
        fleet(w, "");
        let dir = w.path("").display().to_string();
        w.script(
            "good/start",
            &format!("{WORLD}={dir} exec {dir}shop id=$1 web listen=0.0.0.0:8080"),
        );
        w.script("bad/start", "exit 1");
        w.run("ln -s good current").exits(0);
        for n in HOSTS {
            let shop = service_on(w, n);
            w.script(
                &format!("host{n}/orders/run"),
                &format!("exec {dir}bin/gracestop run --chdir {dir}current -- ./start host{n}"),
            );
            let on_host = format!(
                "nsenter --target {} --net --pid --mount --wd={dir}",
                parent(shop)
            );
            w.run(&format!("gracestop stop --pid {shop}")).exits(0);
            w.start(&format!("{on_host} runsv host{n}/orders"));
        }

        let roll = |way: &str| {
            let args = [way, "--rollback", &format!("ln -sfn good {dir}current")];
            let variables = json!({"gracestop_service": "orders", "gracestop_args": args});
            w.write("restart.json", variables.to_string());
            with_fewest_serving(|| {
                play(
                    w,
                    &format!("{PROJECT}/ansible/rolling-restart.yml -e @restart.json"),
                )
            })
        };
        let (done, fewest) = roll("--overlap");
        assert_eq!((changed(done), fewest, starts(w)), (vec![2; 3], 3, [3; 3]));

        w.run("ln -sfn bad current").exits(0);
        let (done, fewest) = roll("--hold-connections");
        assert!(done.exits(2).out.contains("the old code serves again"));
        assert_eq!((fewest, starts(w)), (3, [4, 3, 3]));
    });
}

#[test]
fn a_roll_with_overlap_leaves_the_old_release_where_the_new_one_fails() {
    sandboxed(&[Root], |w| {
        fleet(w, "");
        let roll = |words: &[&str]| {
            let roll = restarts(w, words);
            w.write(
                "restart.json",
                w.read("restart.json")
                    .replace("--hold-connections", "--overlap"),
            );
            with_fewest_serving(|| play(w, &roll))
        };
        let (done, fewest) = roll(&["listen=nowhere"]);
        assert!(done.exits(2).out.contains("still serves"));
        assert_eq!((fewest, starts(w)), (3, [1; 3]));

        let (done, fewest) = roll(&["listen=0.0.0.0:8080", "serve"]);
        done.exits(0);
        assert_eq!((fewest, starts(w)), (3, [2; 3]));
    });
}

/// Rolls over two hosts behind a new nginx, and returns how many requests have failed. `settings` are
/// those of each server in its upstream, and `options` are for Ansible.
fn failures_behind_nginx(w: &World, settings: &str, options: &str) -> usize {
    // The third host stays out of it: with two, nginx has no other to fall back on.
    let configuration = format!(
        "daemon off; pid nginx.pid; error_log stderr; events {{}}
         http {{ access_log off;
             upstream shop {{ server 192.0.2.1:8080 {settings}; server 192.0.2.2:8080 {settings}; }}
             server {{ listen 127.0.0.1:80; location / {{ proxy_pass http://shop; }} }} }}"
    );
    w.write("nginx.conf", configuration);
    let nginx =
        w.spawn_sh("mount -t tmpfs none /var/lib/nginx && exec nginx -p . -c nginx.conf -e stderr");
    http::wait_for_port(80);

    // As a real release does, it takes a moment to start.
    w.script("slow", "sleep 1; exec \"$@\"");
    let variables = json!({
        "gracestop_args": ["--port", 8080, "--log", "{{ inventory_hostname }}.log", "--drain", 5],
        "gracestop_start": ["./slow", "env", format!("{WORLD}={}", w.path("").display()), "./shop", "web", "listen=0.0.0.0:8080"],
        "gracestop_chdir": w.path(""),
    });
    w.write("restart.json", variables.to_string());
    // The playbook's own pause holds, unless `options` give another.
    w.write(
        "hosts.json",
        w.read("hosts.json").replace("gracestop_pause", "unused"),
    );

    let roll =
        format!("{PROJECT}/ansible/rolling-restart.yml -l host1,host2 -e @restart.json {options}");
    let ask = || usize::from(!http::send(80, "/", "").is_ok_and(http::is_done));
    let (done, answers) = during(|| play(w, &roll), ask);
    nginx.kill_group();

    let out = done.exits(0).out;
    let mut lines = out.lines();
    lines.find(|line| line.contains("Give the balancer time"));
    assert_eq!(lines.next(), Some("ok: [host1]"), "{out}");
    assert!(w.path("host1.log").exists());
    assert!(answers.len() > 50);
    answers.iter().sum()
}

#[test]
fn a_roll_fails_no_request_behind_nginx_with_its_default_settings() {
    sandboxed(&[Root], |w| {
        fleet(w, "");
        assert_eq!(failures_behind_nginx(w, "", ""), 0);
    });
}

/// The two rolls differ only in the pause. nginx leaves a host alone for 30 s here, because on a slow
/// machine Ansible itself can take nginx's usual 10 s to get from one host to the next.
#[test]
fn it_is_the_pause_that_saves_the_requests_behind_nginx() {
    sandboxed(&[Root], |w| {
        fleet(w, "");
        let failures_with_pause = |seconds: u32| {
            let options = format!("-e gracestop_pause={seconds}");
            failures_behind_nginx(w, "fail_timeout=30s", &options)
        };
        assert_eq!(failures_with_pause(35), 0);
        assert!(failures_with_pause(0) > 0, "the control lost nothing");
    });
}

#[test]
fn check_mode_works_where_the_temporary_directory_is_noexec() {
    sandboxed(&[Root], |w| {
        std::fs::create_dir(w.path("tmp")).unwrap();
        w.run("mount -t tmpfs -o noexec none tmp").exits(0);
        fleet(w, "");
        let environment = json!({"TMPDIR": w.path("tmp")});
        w.write("noexec.yml", format!("- {{hosts: host1, gather_facts: false, roles: [gracestop], environment: {environment}}}"));
        assert_eq!(changed(play(w, "noexec.yml --check")), [1]);
        assert!(!w.run("ls -A").out.contains(".gracestop"));
    });
}

#[test]
fn a_release_that_is_not_ready_halts_the_roll() {
    sandboxed(&[Root], |w| {
        fleet(w, "");
        let done = play(w, &restarts(w, &["listen=nowhere"]));
        assert!(done.exits(2).out.contains("not_ready"));
        assert_eq!((serving(), starts(w)), (2, [1; 3]));
        w.assert_untouched(service_on(w, 2));
    });
}

#[test]
fn check_mode_touches_nothing_and_a_second_stop_changes_nothing() {
    sandboxed(&[Root], |w| {
        fleet(w, "");
        assert_eq!(changed(play(w, "stop.yml --check")), [1; 3]);
        assert_eq!(serving(), 3);
        assert!(!w.path("gracestop-1").exists());
        for host in HOSTS {
            w.assert_untouched(service_on(w, host));
        }
        assert_eq!(changed(play(w, "stop.yml")), [2; 3]);
        assert_eq!(serving(), 0);
        assert_eq!(changed(play(w, "stop.yml")), [0; 3]);
    });
}

#[test]
fn the_check_mode_keyword_is_a_dry_run_wherever_it_stands() {
    sandboxed(&[Root], |w| {
        fleet(w, "");
        let plays = "
- {hosts: host1, gather_facts: false, check_mode: true, roles: [gracestop]}
- {hosts: host2, gather_facts: false, roles: [{role: gracestop, check_mode: true}]}
- hosts: host3
  gather_facts: false
  tasks:
    - {check_mode: true, block: [include_role: {name: gracestop}]}
    - assert: {that: gracestop_result.outcome == 'matched'}";
        w.write("rehearse.yml", plays);
        assert_eq!(changed(play(w, "rehearse.yml")), [1; 3]);
        for host in HOSTS {
            w.assert_untouched(service_on(w, host));
            assert!(!w.path(format!("gracestop-{host}")).exists());
        }
    });
}

#[test]
fn a_rescue_gets_the_result_of_the_stop_that_failed() {
    sandboxed(&[Root], |w| {
        fleet(w, "stubborn");
        let plays = "
- hosts: host2
  gather_facts: false
  tasks:
    - block: [import_role: {name: gracestop}]
      rescue:
        - debug: {msg: 'first {{ gracestop_result.outcome }} {{ ansible_failed_result.rc }}'}
    - block: [{include_role: {name: gracestop}, vars: {gracestop_args: [--no-such-flag]}}]
      rescue:
        - debug: {msg: 'second {{ gracestop_result is none }} {{ ansible_failed_result.rc }}'}";
        w.write("rescue.yml", plays);
        let out = play(w, "rescue.yml").exits(0).out;
        assert!(out.contains("first survived 5"), "{out}");
        assert!(out.contains("second True 2"), "{out}");
    });
}

#[test]
fn a_roll_that_could_not_start_the_service_does_not_stop_it() {
    sandboxed(&[Root], |w| {
        fleet(w, "");
        let playbook = format!("{PROJECT}/ansible/rolling-restart.yml");
        let done = play(w, &format!("{playbook} -e service_start=./start"));
        assert!(done.exits(2).out.contains("a list of arguments"));
        w.assert_untouched(service_on(w, 1));
    });
}

#[test]
fn a_survivor_halts_the_roll() {
    sandboxed(&[Root], |w| {
        fleet(w, "stubborn");
        assert!(roll(w).exits(2).out.contains("survived"));
        assert_eq!(starts(w), [2, 1, 1]);
        w.assert_untouched(service_on(w, 3));
    });
}

#[test]
fn a_concern_is_a_warning_and_stays_text() {
    sandboxed(&[Root], |w| {
        fleet(w, "exit=1");
        let out = play(w, "stop.yml").exits(0);
        let warnings = Vec::from_iter(out.err.lines().filter(|line| line.contains("crashed")));
        assert_eq!(warnings.len(), 1, "{out:#?}");
        assert!(
            warnings[0].starts_with("[WARNING]: host2: {{7*7}} ("),
            "{out:#?}"
        );
    });
}
