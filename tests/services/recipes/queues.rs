//! celery and rq in the middle of a job, with Redis as the broker.

use crate::{harness::*, recipe::*, recipes::python::python};

struct Kind {
    name: &'static str,
    /// QUEUE stands for the name of its queue.
    worker: &'static str,
    ready: &'static str,
    /// The Redis key of the queue `orders`.
    key: &'static str,
}

const CELERY: Kind = Kind {
    name: "celery",
    worker: "celery -A jobs worker -l info -c 1 --without-mingle -n QUEUE --pidfile QUEUE.pid -Q QUEUE",
    ready: " ready.",
    key: "orders",
};

const RQ: Kind = Kind {
    name: "rq",
    worker: "rq worker --with-scheduler --pid QUEUE.pid QUEUE",
    ready: "Listening on",
    key: "rq:queue:orders",
};

impl Kind {
    fn start_worker(&self, w: &World, queue: &str) -> Job {
        let worker = w.spawn(&(python() + &self.worker.replace("QUEUE", queue)));
        worker.wait_until_it_says(self.ready);
        worker
    }

    /// A worker with one job in hand, which lasts until `release`, and another waiting.
    fn busy_worker(&self, w: &World) -> Job {
        w.write("hold", "");
        w.run(&format!("redis-cli del {}", self.key)).exits(0);
        let send = format!("jobs.send_to_{}('orders')", self.name);
        w.run(&format!(
            "{}python -c \"import jobs; {send}; {send}\"",
            python()
        ))
        .exits(0);
        let worker = self.start_worker(w, "orders");
        wait_for(&worker, 1, "started");
        worker
    }

    /// A job is lost if it is neither finished nor in the queue.
    fn loss(&self, w: &World, worker: &Job) -> Loss {
        let queued = w.run(&format!("redis-cli llen {}", self.key)).exits(0).out;
        let queued: usize = queued.trim().parse().unwrap();
        Loss {
            lost: 2 - queued - logged(worker, "finished").len(),
            of: 2,
        }
    }
}

fn release(w: &World) {
    std::fs::remove_file(w.path("hold")).unwrap();
}

fn mid_job(w: &World, kind: &Kind) {
    w.spawn("redis-server --bind 127.0.0.1 --save ''")
        .wait_until_it_says("Ready to accept connections");
    let other_worker = kind.start_worker(w, "mail");

    // At a deadline that the job outlasts, nothing below the worker is signalled.
    let worker = kind.busy_worker(w);
    let hurried = Recipe::titled(kind.name).with("-t 10m", "-t 1s");
    let stop = hurried.spawn(w, "PIDFILE=orders.pid").finish();
    assert_eq!(asked(&stop.exits(5).json()), [worker.pid()]);
    release(w);
    w.json("wait --pidfile orders.pid", 0);
    assert_eq!(kind.loss(w, &worker).lost, 0);

    let recipe = Recipe::titled(kind.name);
    recipe.prove(|way| {
        let worker = kind.busy_worker(w);
        let json = std::thread::scope(|scope| {
            if way == Way::Recipe {
                let hold = w.path("hold");
                scope.spawn(|| {
                    // Both say "warm shut", with a capital or without.
                    worker.wait_until_it_says("arm shut");
                    std::fs::remove_file(hold).unwrap();
                });
            }
            recipe.stop(w, way, worker.pid(), "PIDFILE=orders.pid")
        });
        assert!(!json.targets().contains(&other_worker.pid()));
        // With setproctitle, celery calls itself celeryd.
        let label = json.process(worker.pid())["label"].as_str().unwrap();
        assert_eq!(label.trim_end_matches('d'), kind.name);
        kind.loss(w, &worker)
    });
}

#[test]
fn rq_finishes_its_job_when_an_interrupted_stop_is_resumed() {
    sandboxed(&[], |w| {
        w.spawn("redis-server --bind 127.0.0.1 --save ''")
            .wait_until_it_says("Ready to accept connections");
        let worker = RQ.busy_worker(w);
        let first = w.spawn("gracestop stop --pidfile orders.pid -t 10m --no-kill");
        worker.wait_until_it_says("arm shut");
        kill(first.pid(), libc::SIGINT);
        let said = first.finish().err;

        let second = w.spawn(said.rsplit_once("use ").unwrap().1);
        second.wait_until_it_says("waiting for");
        release(w);
        second.finish().exits(0);
        assert_eq!(RQ.loss(w, &worker).lost, 0);
    });
}

#[test]
fn a_worker_that_cannot_reach_its_queue_is_not_ready_by_its_log() {
    sandboxed(&[], |w| {
        let restart = |recipe: &Recipe| {
            w.sh(&format!(
                "{} PIDFILE=orders.pid\n{}",
                crate::recipes::really_run::python_setup(),
                recipe.block("sh")
            ))
        };
        let recipe = Recipe::titled("A worker with no port");
        let redis = w.spawn("redis-server --bind 127.0.0.1 --save ''");
        redis.wait_until_it_says("Ready to accept connections");
        restart(&recipe).exits(0);
        restart(&recipe).exits(0);

        // It tries for ever to connect, so without the check it looks well.
        w.json("stop --port 6379", 0);
        let unchecked =
            Recipe::titled("A worker with no port").with("--ready-log ' ready.'", "--ok forced");
        restart(&unchecked.with("-t 10m --no-kill", "-t 1s")).exits(0);
        w.json("wait --pidfile orders.pid --ready-cmd true", 0);
        restart(&recipe.with("-t 10m --no-kill", "-t 1s --ready-timeout 3s"))
            .exits(10)
            .says("--ready-log has not found");
    });
}

#[test]
fn celery() {
    sandboxed(&[], |w| mid_job(w, &CELERY));
}

#[test]
fn rq() {
    sandboxed(&[], |w| mid_job(w, &RQ));
}
