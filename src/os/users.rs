//! The user database.

use crate::model::Escaped;
use nix::unistd::{Uid, User};
use std::{cell::RefCell, collections::HashMap};

pub fn own() -> u32 {
    Uid::effective().as_raw()
}

pub fn id(name: &str) -> Option<u32> {
    Some(User::from_name(name).ok()??.uid.as_raw())
}

/// Looks each user up once. The number stands in for a name that cannot be found.
#[derive(Default)]
pub struct Names(RefCell<HashMap<u32, String>>);

impl Names {
    pub fn of(&self, uid: u32) -> String {
        let look_up = || match User::from_uid(Uid::from_raw(uid)) {
            Ok(Some(user)) => Escaped::of(&user.name).to_string(),
            _ => uid.to_string(),
        };
        let mut names = self.0.borrow_mut();
        names.entry(uid).or_insert_with(look_up).clone()
    }
}
