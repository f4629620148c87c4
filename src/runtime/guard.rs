//! Undoing what a phase has set up, however the verb ends.

use super::Runtime;
use std::ops::{Deref, DerefMut};

/// A guard stands in for the runtime, and calls `undo` when it is dropped.
#[must_use]
pub struct Guard<'r, 'a> {
    runtime: &'r mut Runtime<'a>,
    undo: fn(&mut Runtime),
}

impl<'a> Runtime<'a> {
    /// `undo` cannot wait, and has to be harmless when there is nothing left to undo.
    pub fn guard(&mut self, undo: fn(&mut Runtime)) -> Guard<'_, 'a> {
        Guard {
            runtime: self,
            undo,
        }
    }
}

impl<'a> Deref for Guard<'_, 'a> {
    type Target = Runtime<'a>;

    fn deref(&self) -> &Runtime<'a> {
        self.runtime
    }
}

impl<'a> DerefMut for Guard<'_, 'a> {
    fn deref_mut(&mut self) -> &mut Runtime<'a> {
        self.runtime
    }
}

impl Drop for Guard<'_, '_> {
    fn drop(&mut self) {
        (self.undo)(self.runtime);
    }
}
