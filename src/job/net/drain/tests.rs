use super::*;
use crate::{
    job::{protocol::Request, testing::*},
    model::{Connection, Counts, Phase, Socket},
};

/// A drain of 10 s, and its one connection. A reading is taken every 20 ms.
struct Trial {
    drain: Drain,
    connection: Connection,
    awaits_answer: bool,
    now: u64,
    /// When answers were held back, and let go.
    holds: Vec<(u64, bool)>,
    warnings: Vec<Code>,
}

impl Trial {
    fn new() -> Trial {
        let connection = Connection {
            cookie: 1,
            socket: Socket {
                peer_port: 40_000,
                ..listener(80)
            },
            peer: [127, 0, 0, 1].into(),
            phase: Phase::Open,
            is_multipath: false,
            counts: Counts::AFTER_HANDSHAKE,
            written: 0,
            unsent: 0,
            retry_time: millis(204),
            has_unread: false,
            has_unacknowledged: false,
            close_is_acknowledged: false,
            owes_acknowledgement: false,
            since_data_in: QUIET,
            since_data_out: QUIET,
            since_acknowledgement_in: QUIET,
        };
        let mut drain = Drain::new(Some(millis(10_000)));
        drain.begin(&mut at(0));
        Trial {
            drain,
            connection,
            awaits_answer: false,
            now: 0,
            holds: Vec::new(),
            warnings: Vec::new(),
        }
    }

    fn ask(&mut self) {
        self.connection.counts.bytes_in += 100;
        self.awaits_answer = true;
    }

    fn answer(&mut self, size: u32) {
        self.connection.written += u64::from(size);
        self.connection.unsent += size;
        self.awaits_answer = false;
    }

    fn read(&mut self, out: &mut Outbox) {
        if !self.drain.is_holding_answers() {
            self.connection.unsent = 0;
        }
        let connections = vec![(self.connection, self.awaits_answer)];
        self.drain.read_began = out.now();
        self.drain.note_load(
            Ok(Load {
                connections,
                is_listening: true,
                ..Load::default()
            }),
            out,
        );
    }

    /// Returns when the drain has ended. `talk` acts before each reading.
    fn run(&mut self, mut talk: impl FnMut(&mut Trial)) -> u64 {
        loop {
            talk(self);
            let mut out = at(self.now);
            self.read(&mut out);
            let is_over = self.drain.poll(millis(10_000), true, &mut out);
            for request in requests(&mut out) {
                if let Request::HoldAnswers(flows, _) = request {
                    self.holds.push((self.now, !flows.is_empty()));
                }
            }
            self.warnings.extend(warnings(&out));
            if is_over {
                return self.now;
            }
            self.now += 20;
        }
    }

    /// A client that asks again as soon as it has its answer, which takes 100 ms.
    fn take_turns(&mut self, answer_size: u32) {
        if self.awaits_answer && self.now % 100 == 0 {
            self.answer(answer_size);
        } else if !self.awaits_answer && self.connection.unsent == 0 {
            self.ask();
        }
    }
}

#[test]
fn it_ends_at_once_with_an_idle_connection_and_half_a_second_after_a_request() {
    assert_eq!(Trial::new().run(|_| {}), 0);

    let mut trial = Trial::new();
    trial.ask();
    let ended = trial.run(|it| {
        if it.now == 2000 {
            it.answer(100)
        }
    });
    assert_eq!((ended, trial.holds), (2500, vec![]));
}

#[test]
fn at_its_limit_it_warns_and_goes_on() {
    let mut trial = Trial::new();
    trial.ask();
    assert_eq!(trial.run(|_| {}), 10_000);
    assert_eq!(trial.warnings, [Code::DrainTimeout]);
}

#[test]
fn a_client_that_keeps_asking_has_its_next_answer_held() {
    let mut trial = Trial::new();
    assert_eq!(trial.run(|it| it.take_turns(100)), 1000);
    assert_eq!((trial.holds, trial.warnings), (vec![(400, true)], vec![]));
}

#[test]
fn a_stream_is_never_held() {
    let mut trial = Trial::new();
    trial.connection.since_data_out = Duration::ZERO;
    assert_eq!(trial.run(|it| it.answer(100)), 10_000);
    assert_eq!(trial.holds, []);
}

#[test]
fn what_is_no_whole_answer_is_let_go_at_once_and_for_good() {
    for (size, let_go) in [(13, 600), (64 * 1024, 500)] {
        let mut trial = Trial::new();
        trial.run(|it| it.take_turns(size));
        assert_eq!(trial.holds, [(400, true), (let_go, false)]);
    }
}

#[test]
fn so_is_a_client_that_does_not_wait_for_its_answer() {
    let mut trial = Trial::new();
    trial.run(|it| {
        if it.now % 40 == 0 {
            it.ask()
        } else {
            it.answer(100)
        }
    });
    assert_eq!(trial.holds, [(400, true), (440, false)]);
}

#[test]
fn a_hold_that_does_not_end_the_drain_is_given_up_in_time() {
    let mut trial = Trial::new();
    trial.run(|it| {
        if it.now < 500 {
            it.take_turns(100)
        }
    });
    assert_eq!(trial.holds, [(400, true), (2400, false)]);
}

#[test]
fn a_client_whose_answer_would_leave_too_late_is_not_held() {
    let mut trial = Trial::new();
    trial.connection.retry_time = millis(400);
    trial.run(|it| it.take_turns(100));
    assert_eq!(trial.holds, []);
}

#[test]
fn with_an_open_gate_it_waits_only_for_the_work_that_was_there() {
    let mut trial = Trial::new();
    let ends = trial.drain.begin_with_open_gate(&mut at(0)).unwrap();
    let is_time_for_the_gate = |trial: &mut Trial, time| {
        trial.read(&mut at(time));
        trial.drain.poll_with_open_gate(ends, &mut at(time))
    };
    trial.ask();
    assert!(!is_time_for_the_gate(&mut trial, 0));
    assert!(!is_time_for_the_gate(&mut trial, 9000));
    trial.answer(100);
    trial.ask();
    assert!(is_time_for_the_gate(&mut trial, 9020));
}

#[test]
fn a_slow_reading_puts_off_the_next_only_while_no_answer_is_held() {
    let reads_soon_after_a_slow_one = |trial: &mut Trial| {
        let load = trial.drain.load.clone().unwrap();
        trial.drain.read_began = millis(trial.now);
        trial.drain.note_load(load, &mut at(trial.now + 200));
        let mut out = at(trial.now + 250);
        trial.drain.read_if_due(Vec::new(), &mut out);
        !out.is_idle()
    };
    let mut idle = Trial::new();
    idle.run(|_| {});
    assert!(!reads_soon_after_a_slow_one(&mut idle));
    let mut held = Trial::new();
    held.run(|it| it.take_turns(100));
    assert!(reads_soon_after_a_slow_one(&mut held));
}

#[test]
fn one_reading_that_stalls_does_not_leave_the_rest_of_the_drain_without_any() {
    let mut trial = Trial::new();
    trial.ask();
    trial.read(&mut at(0));
    let load = trial.drain.load.clone().unwrap();
    trial.drain.note_load(load, &mut at(4000));

    let mut out = at(6000);
    trial.drain.read_if_due(Vec::new(), &mut out);
    assert!(!out.is_idle());
}
