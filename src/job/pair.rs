//! The two releases of an overlap, as the `run` above them knows them.
//!
//! One of them has the clients at every moment, and `run` exits when that one does. The other is the
//! *loser* once `restart` has gone, and `run` stops what is left of it.

use crate::model::{Exit, Pid, Side};

pub struct Pair {
    /// The commands, by `Side`, and how they have ended.
    pids: [Pid; 2],
    exits: [Option<Exit>; 2],
    first_to_exit: Option<Side>,
    /// The release to which `restart` has last steered the clients.
    pub chosen: Side,
    /// The other release is on its way out, so it cannot take over any more.
    pub is_choice_final: bool,
    /// `restart` has hung up, or has no say any more.
    pub is_abandoned: bool,
}

impl Pair {
    pub fn new(old: Pid, new: Pid) -> Pair {
        Pair {
            pids: [old, new],
            exits: [None; 2],
            first_to_exit: None,
            chosen: Side::Old,
            is_choice_final: false,
            is_abandoned: false,
        }
    }

    /// When a listener closes, the kernel gives its clients to the one that is left.
    pub fn serving(&self) -> Side {
        match self.first_to_exit {
            Some(side) if !self.is_choice_final => side.other(),
            _ => self.chosen,
        }
    }

    pub fn pid(&self, side: Side) -> Pid {
        self.pids[side as usize]
    }

    pub fn exit(&self, side: Side) -> Option<Exit> {
        self.exits[side as usize]
    }

    /// The sides whose command has not been reaped.
    pub fn live(&self) -> impl Iterator<Item = Side> {
        let both = [Side::Old, Side::New].into_iter();
        both.filter(|&side| self.exit(side).is_none())
    }

    /// Returns the side whose command that was, if it was one.
    pub fn note_exit(&mut self, pid: Pid, exit: Exit) -> Option<Side> {
        let side = self.live().find(|&side| self.pid(side) == pid)?;
        self.exits[side as usize] = Some(exit);
        self.first_to_exit.get_or_insert(side);
        Some(side)
    }

    pub fn abandon(&mut self) {
        self.chosen = self.serving();
        self.is_choice_final = true;
        self.is_abandoned = true;
    }
}
