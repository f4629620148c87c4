use super::*;
use crate::{
    job::testing::*,
    model::{Awaiting, Connection, Counts, NoLastAnswers, Phase, Socket, duration::FOREVER},
};

/// A drain of 10 s. A reading is taken every 20 ms.
struct Trial {
    drain: Drain,
    load: Load,
    now: u64,
    /// The ports of the clients that are to get a last answer, and whether their head is next.
    diverted: Vec<(u16, bool)>,
    warnings: Vec<Note>,
}

impl Trial {
    fn new() -> Trial {
        Trial::with_idle_time(millis(500))
    }

    fn with_idle_time(drain_idle: Duration) -> Trial {
        let stop = Stop {
            drain: Some(millis(10_000)),
            drain_idle,
            ..Stop::default()
        };
        Trial {
            drain: Drain::new(Some(&stop)),
            load: Load {
                is_listening: true,
                ..Load::default()
            },
            now: 0,
            diverted: Vec::new(),
            warnings: Vec::new(),
        }
    }

    /// Adds a connection that has been idle for a while. Returns its index, which is its client's port too.
    fn connect(&mut self) -> usize {
        let index = self.load.connections.len();
        let connection = Connection {
            cookie: index as u64,
            socket: Socket {
                peer_port: index as u16,
                ..listener(80)
            },
            peer: [127, 0, 0, 1].into(),
            phase: Phase::Open,
            is_multipath: false,
            counts: Counts::AFTER_HANDSHAKE,
            has_resent: false,
            has_unsent: false,
            unread: 0,
            has_unacknowledged: false,
            close_is_acknowledged: false,
            owes_acknowledgement: false,
            since_data_in: millis(600),
            since_data_out: millis(600),
            since_acknowledgement_in: millis(600),
        };
        self.load.connections.push((connection, Awaiting::No));
        index
    }

    fn ask(&mut self, index: usize) {
        let (connection, awaiting) = &mut self.load.connections[index];
        connection.counts.bytes_in += 100;
        connection.since_data_in = Duration::ZERO;
        *awaiting = Awaiting::Yes;
    }

    fn answer(&mut self, index: usize) {
        let (connection, awaiting) = &mut self.load.connections[index];
        connection.counts.bytes_out += 100;
        connection.since_data_out = Duration::ZERO;
        *awaiting = Awaiting::No;
    }

    fn chat(&mut self, index: usize) {
        self.answer(index);
        self.ask(index);
    }

    fn sight(&mut self, index: usize, sighting: Sighting) {
        let flow = self.load.connections[index].0.flow();
        self.drain
            .note_sightings(vec![(flow, sighting)], &mut at(self.now));
    }

    /// Takes readings until `is_over`, and returns that time. `talk` acts before each.
    fn wait(
        &mut self,
        is_gated: bool,
        mut talk: impl FnMut(&mut Trial),
        is_over: impl Fn(&mut Drain, &mut Outbox) -> bool,
    ) -> u64 {
        loop {
            talk(self);
            let mut out = at(self.now);
            let flows = self
                .drain
                .note_load(Ok(self.load.clone()), is_gated, &mut out)
                .unwrap();
            if self.drain.last_answers.begin_giving(&flows) {
                let flows = flows.iter();
                self.diverted = flows
                    .map(|(flow, &is_next)| (flow.client.port(), is_next))
                    .collect();
            }
            let is_over = is_over(&mut self.drain, &mut out);
            self.warnings.extend_from_slice(&out.journal.warnings);
            if is_over {
                return self.now;
            }
            self.now += 20;
            for (connection, _) in &mut self.load.connections {
                connection.since_data_in += millis(20);
                connection.since_data_out += millis(20);
            }
        }
    }

    /// Drains until that is over, or the gate is to open again.
    fn run(&mut self, talk: impl FnMut(&mut Trial)) -> u64 {
        let ends = self.drain.begin(&mut at(self.now)).unwrap();
        self.wait(true, talk, |drain, out| {
            drain.should_open_gate(out.now) || drain.poll(ends, out)
        })
    }

    fn run_with_open_gate(&mut self, talk: impl FnMut(&mut Trial)) -> u64 {
        let ends = self.drain.begin_with_open_gate(&mut at(self.now)).unwrap();
        self.wait(false, talk, |drain, out| {
            drain.poll_with_open_gate(ends, out)
        })
    }

    fn timeout(&self) -> &str {
        let mut timeouts = self
            .warnings
            .iter()
            .filter(|it| it.code == Code::DrainTimeout);
        let timeout = timeouts.next().unwrap();
        assert!(timeouts.next().is_none());
        &timeout.message
    }
}

#[test]
fn it_ends_at_once_with_an_idle_connection_and_the_idle_time_after_a_request() {
    let mut trial = Trial::new();
    trial.connect();
    assert_eq!(trial.run(|_| {}), 0);

    for (idle, ended) in [
        (millis(0), 2000),
        (millis(500), 2500),
        (millis(3000), 5000),
        (FOREVER, 10_000),
    ] {
        let mut trial = Trial::with_idle_time(idle);
        trial.connect();
        trial.ask(0);
        assert_eq!(
            trial.run(|it| if it.now == 2000 {
                it.answer(0)
            }),
            ended
        );
        assert_eq!(trial.drain.is_finished, idle != FOREVER);
    }
}

#[test]
fn a_connection_that_its_client_has_closed_is_not_waited_for_forever() {
    let mut trial = Trial::with_idle_time(FOREVER);
    trial.connect();
    trial.load.connections[0].0.phase = Phase::ClosedByClient;
    assert_eq!(trial.run(|_| {}), 0);
}

#[test]
fn the_warning_says_what_has_kept_it_and_what_helps() {
    let cases = [
        (Sighting::Foreign, "another protocol", "--drain 0"),
        (Sighting::NoRoom, "room", "Date"),
        (Sighting::Ignored, "after a last answer", "Date"),
        (Sighting::Pipelined, "pipelined", "--drain 0"),
    ];
    for (sighting, cause, cure) in cases {
        let mut trial = Trial::new();
        trial.connect();
        trial.connect();
        trial.ask(1);
        let ended = trial.run(|it| {
            it.sight(0, sighting);
            it.chat(0);
        });
        assert_eq!(ended, 10_000);
        for words in [cause, cure, "about 1 request still in flight"] {
            assert!(trial.timeout().contains(words), "{}", trial.timeout());
        }
    }
}

#[test]
fn a_missing_right_is_told_only_once_a_kept_connection_needs_it() {
    for is_kept in [false, true] {
        let mut trial = Trial::new();
        trial.connect();
        trial.ask(0);
        let failure = NoLastAnswers::NoFirewall("it needs a right".into());
        trial.drain.last_answers.note_failure(failure, &mut at(0));
        trial.run(|it| {
            if is_kept {
                it.chat(0)
            }
        });
        assert_eq!(trial.warnings.len(), 1 + usize::from(is_kept));
        assert_eq!(
            trial
                .timeout()
                .contains("it needs a right; or, if the server"),
            is_kept
        );
        assert_eq!(trial.diverted, []);
    }
}

#[test]
fn only_a_client_that_is_known_to_wait_has_a_head_next_and_no_other_protocol_stays_diverted() {
    let mut trial = Trial::new();
    for index in 0..6 {
        trial.connect();
        trial.ask(index);
    }
    trial.answer(1);
    trial.load.connections[2].1 = Awaiting::Likely;
    trial.load.connections[3].0.has_unacknowledged = true;
    trial.load.connections[4].0.is_multipath = true;
    trial.run(|it| it.sight(5, Sighting::Foreign));
    assert_eq!(
        trial.diverted,
        [(0, true), (1, false), (2, false), (3, false)]
    );
}

#[test]
fn the_idle_rest_of_a_pool_is_waited_for_for_two_seconds_after_a_last_answer_to_its_host() {
    let mut trial = Trial::new();
    trial.connect();
    trial.connect();
    trial.ask(1);
    let ended = trial.run(|it| {
        if it.now == 100 {
            it.sight(1, Sighting::Told);
            it.load.connections.pop();
        }
    });
    assert_eq!((ended, trial.warnings), (2100, vec![]));

    let mut trial = Trial::new();
    trial.connect();
    trial.sight(0, Sighting::Told);
    trial.load.connections[0].0.peer = [127, 0, 0, 2].into();
    assert_eq!(trial.run(|_| {}), 0);
}

#[test]
fn it_goes_on_for_a_request_that_comes_just_before_the_first_signal() {
    let mut trial = Trial::new();
    trial.connect();
    trial.run(|_| {});
    assert_eq!(trial.drain.resume_if_asked(millis(10)), None);
    trial.sight(0, Sighting::Asked);
    assert_eq!(trial.drain.resume_if_asked(millis(10_000)), None);
    assert_eq!(
        trial.drain.resume_if_asked(millis(10)),
        Some(millis(10_000))
    );
    assert!(!trial.drain.poll(millis(10_000), &mut at(10)));
}

#[test]
fn it_waits_for_a_handshake_that_was_under_way_and_for_the_request_that_follows() {
    let handshake = |peer_port| Socket {
        peer_port,
        ..listener(80)
    };
    let mut trial = Trial::with_idle_time(Duration::ZERO);
    trial.load.handshakes = vec![handshake(0)];
    let ended = trial.run(|it| match it.now {
        3000 => {
            // This handshake is for the new release.
            it.load.handshakes = vec![handshake(1)];
            it.connect();
            it.load.connections[0].0.has_resent = true;
        }
        6000 => it.ask(0),
        6100 => it.answer(0),
        _ => {}
    });
    assert_eq!((ended, trial.warnings), (6100, vec![]));
}

#[test]
fn with_an_open_gate_it_waits_only_for_the_connections_that_were_there() {
    let mut trial = Trial::new();
    trial.connect();
    trial.ask(0);
    let ended = trial.run_with_open_gate(|it| match it.now {
        20 => {
            it.connect();
            it.ask(1);
        }
        3000 => it.answer(0),
        _ => {}
    });
    assert_eq!((ended, &trial.diverted[..]), (3500, &[(0, false)][..]));
    assert_eq!(
        trial.run(|it| if it.now == 9000 {
            it.answer(1)
        }),
        9500
    );
    assert_eq!(trial.warnings, []);
}

#[test]
fn behind_the_gate_of_a_hold_nothing_endless_is_waited_for_again() {
    let mut trial = Trial::new();
    trial.connect();
    trial.ask(0);
    trial.load.on_unix_sockets = 1;
    assert_eq!(trial.run_with_open_gate(|_| {}), 10_000);
    trial.connect();
    assert_eq!(trial.run(|it| it.chat(1)), 11_020);
    assert!(trial.timeout().contains("Unix socket"));
}

#[test]
fn a_request_that_is_in_flight_at_the_limit_of_a_hold_gets_five_seconds() {
    let mut trial = Trial::new();
    trial.connect();
    assert_eq!(trial.run_with_open_gate(|it| it.answer(0)), 10_000);
    trial.connect();
    trial.ask(1);
    assert_eq!(trial.run(|it| it.answer(0)), 15_000);
}

#[test]
fn the_gate_opens_again_for_a_stream_that_has_come_just_before_it_closed() {
    let mut trial = Trial::new();
    assert_eq!(trial.run_with_open_gate(|_| {}), 0);
    trial.connect();
    let stream = |it: &mut Trial| {
        if it.now <= 4000 {
            it.answer(0)
        }
    };
    assert_eq!(trial.run(stream), 1020);
    assert!(trial.drain.should_open_gate(millis(1020)));
    assert_eq!(trial.run_with_open_gate(stream), 4500);
    assert_eq!((trial.run(stream), trial.warnings), (4500, vec![]));
}

#[test]
fn answers_behind_a_last_one_are_lost_unless_their_client_stays() {
    let mut trial = Trial::new();
    for index in 0..2 {
        trial.connect();
        trial.sight(index, Sighting::Stranded(2));
    }
    trial.sight(0, Sighting::Ignored);
    assert_eq!(trial.drain.last_answers.stranded(), 2);
}

#[test]
fn one_reading_that_stalls_does_not_leave_the_rest_of_the_drain_without_any() {
    let mut drain = Trial::new().drain;
    drain.begin(&mut at(0));
    drain.note_load(Ok(Load::default()), true, &mut at(0));
    drain.note_load(Ok(Load::default()), true, &mut at(4000));

    assert!(drain.readings.begin_if_due(&mut at(6000)));
}
